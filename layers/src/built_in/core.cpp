#include <lamina/layers/core.h>

#include <algorithm>

#include "built_in/built_in.h"
#include "built_in/masks.h"
#include "core/layer_state.h"
#include "core/lora.h"

namespace lamina {
namespace {

struct EmbeddingBody : detail::WithLora<LayerBody<EmbeddingOptions>> {
  static constexpr auto class_name = "Embedding";
  static constexpr bool reads_ids = true;

  void build(const Shape& /*input*/) override {
    kernel = add_weight({.shape = {options.input_dim, options.output_dim},
                         .initializer = options.embeddings_initializer,
                         .regularizer = options.embeddings_regularizer,
                         .constraint = options.embeddings_constraint,
                         .name = "embeddings"});
    build_adapter(options.embeddings_constraint);
  }

  Tensor call(const Tensor& ids, const CallArgs& /*args*/) override {
    // As in Keras, a float's fraction is cut off.
    const Tensor rows = is_floating(ids.dtype()) ? ops::sign(ids) * ops::floor(ops::abs(ids)) : ids;
    Tensor vectors = ops::gather(kernel, rows);
    if (const detail::AdapterBody* lora = adapter())
      vectors = vectors + ops::matmul(ops::gather(lora->a, rows) * lora->scale(), lora->b);
    return options.mask_zero ? vectors.with_mask(ops::not_equal(ids, 0)) : vectors;
  }
};

struct MaskingBody : LayerBody<MaskingOptions> {
  static constexpr auto class_name = "Masking";
  static constexpr bool makes_mask = true;

  Tensor call(const Tensor& x, const CallArgs& /*args*/) override {
    require(x.rank() >= 2, "it needs inputs of shape (batch, …, features), got {}.", x.shape());
    // The inputs were rounded, and would no longer equal a value that 16 bits cannot hold.
    const detail::Precision precision = options.dtype.precision();
    const Tensor mask =
        detail::any_along_last(precision == detail::Precision::full
                                   ? ops::not_equal(x, options.mask_value)
                                   : ops::not_equal(x, detail::rounded(tensor(options.mask_value), precision)));
    return ops::where(ops::expand_dims(mask, -1), x, 0).with_mask(mask);
  }
};

struct IdentityBody : LayerBody<IdentityOptions> {
  static constexpr auto class_name = "Identity";
  Tensors call_many(const Tensors& inputs, const CallArgs& /*args*/) override {
    if (options.adds_to_loss) std::ranges::for_each(inputs, add_loss);
    return inputs;
  }
};

struct ActivityRegularizationBody : LayerBody<ActivityRegularizationOptions> {
  static constexpr auto class_name = "ActivityRegularization";

  void set_up() override {
    detail::state_of(*this).activity_regularizer = regularizers::L1L2({options.l1, options.l2});
  }
  Tensor call(const Tensor& x, const CallArgs& /*args*/) override { return x; }
};

}  // namespace

Config EmbeddingOptions::unsupported() { return detail::without_quantization(); }

Embedding::Embedding(EmbeddingOptions options) : Layer(detail::make_built_in<EmbeddingBody>(std::move(options))) {}
Masking::Masking(MaskingOptions options) : Layer(detail::make_built_in<MaskingBody>(std::move(options))) {}
Identity::Identity(IdentityOptions options) : Layer(detail::make_built_in<IdentityBody>(std::move(options))) {}
ActivityRegularization::ActivityRegularization(ActivityRegularizationOptions options)
    : Layer(detail::make_built_in<ActivityRegularizationBody>(std::move(options))) {}

void detail::add_core_layers(Registry<Layer>& registry) {
  add_layers<ActivityRegularizationBody, EmbeddingBody, IdentityBody, MaskingBody>(registry);
}

}  // namespace lamina
