#include "core/lora.h"

#include <algorithm>

#include "core/layer_state.h"

namespace lamina::detail {

void AdapterBody::build_many(const Specs& /*inputs*/) {
  const Shape& whole = kernel.shape();
  Shape of_a(whole.begin(), whole.begin() + settings.split), of_b(whole.begin() + settings.split, whole.end());
  of_a.emplace_back(settings.rank);
  of_b.insert(of_b.begin(), settings.rank);
  const auto add = [&](const Shape& shape, const Initializer& initializer, const char* letter) {
    Variable weight = add_weight({.shape = shape,
                                  .initializer = "zeros",
                                  .regularizer = regularizer,
                                  .name = format_text("lora_{}_{}", kernel.name(), letter)});
    // A layer that is built for a file gets no first values, and most files have none for an adapter.
    weight.assign(initializer(shape, weight.dtype()));
    return weight;
  };
  a = add(of_a, "he_uniform", "a");
  b = add(of_b, "zeros", "b");
}

Tensor AdapterBody::merged(const Tensor& kernel_value, const Tensor& a_value, const Tensor& b_value) const {
  const PrecisionScope plain(Precision::full);
  const Tensor change =
      ops::matmul(ops::reshape(a_value, {-1, settings.rank}), ops::reshape(b_value, {settings.rank, -1}));
  return kernel_value + ops::reshape(change, kernel.shape()) * scale();
}

void LoraHost::require_adaptable() const {
  require(kernel.defined(), "LoRA needs a layer that is built. Call it once, or give it a 'lora_rank'.");
  require(adapter_ == nullptr, "it has a LoRA adapter already.");
  require(!has_constraint, "LoRA cannot keep the constraint on its {}.", kernel.name());
}

void LoraHost::add_adapter(const AdapterSettings& settings) {
  require_adaptable();
  require(settings.rank > 0 && settings.split >= 0 && settings.split < kernel.shape().rank(),
          "an adapter of rank {} cannot split the shape {} at axis {}.", settings.rank, kernel.shape(), settings.split);
  const EagerScope outside_traces;
  LayerState& host = state_of(dynamic_cast<const LayerBase&>(*this));
  const ContainerScope container(host.container);
  const auto body = std::make_shared<AdapterBody>();
  body->settings = settings;
  body->kernel = kernel;
  for (const auto& [weight, regularizer] : host.regularizers) {
    if (settings.is_in_config && weight == kernel) body->regularizer = regularizer;
  }
  const bool trains = !settings.is_in_config || host.trainable.get();
  const Layer layer = adopt_layer(body, "layers", "LoRA", "lora", trains, DType(host.dtype));
  state_of(layer).outer_path = host.outer_path + host.name + "/";
  build_once(layer, {});
  host.sublayers.push_back({"lora", layer});
  host.sublayer_bodies.insert(body.get());
  if (settings.is_in_config) set_frozen(kernel, true);
  adapter_ = body;
  has_adapter_.set(true);
}

}  // namespace lamina::detail
