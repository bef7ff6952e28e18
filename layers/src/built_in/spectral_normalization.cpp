#include <lamina/graph/internal/ir.h>
#include <lamina/layers/normalization.h>

#include <algorithm>

#include "built_in/built_in.h"
#include "built_in/unit_norm.h"
#include "core/layer_state.h"
#include "core/lora.h"
#include "core/quantizable.h"

namespace lamina {
namespace {

struct SpectralNormalizationBody : LayerBody<SpectralNormalizationOptions> {
  static constexpr auto class_name = "SpectralNormalization";
  /// `vector_u` estimates the kernel's first singular vector.
  Variable kernel, vector_u;

  void set_up() override {
    // Each is traced on its own.
    constexpr int most_rounds = 1000;
    require(options.power_iterations <= most_rounds, "'power_iterations' is above the limit of {}.", most_rounds);
    detail::state_of(*this).casts_inputs = false;
    add_sublayer("layer", options.layer);
    detail::keep_in_floats(options.layer);
  }

  void build_many(const Specs& inputs) override {
    detail::build_once(options.layer, inputs);
    require(detail::adapter_of(options.layer) == nullptr, "it cannot normalize a kernel that has a LoRA adapter.");
    require(detail::quantization_of(options.layer) == detail::Quantization::none,
            "it cannot normalize an int8 kernel.");
    const Variables& weights = detail::state_of(options.layer).trainable_weights;
    const auto found = std::find_if(weights.begin(), weights.end(), [](const Variable& weight) {
      return weight.name() == "kernel" || weight.name() == "embeddings";
    });
    require(found != weights.end() && found->shape().rank() > 0, "its layer, {} '{}', has no kernel and no embeddings.",
            options.layer.class_name(), options.layer.name());
    kernel = *found;
    // Keras's files have the kernel under the wrapper too.
    detail::state_of(*this).trainable_weights.push_back(kernel);
    vector_u = add_weight({.shape = {1, kernel.shape().back()},
                           .initializer = initializers::TruncatedNormal({.stddev = 0.02}),
                           .dtype = kernel.dtype(),
                           .trainable = false,
                           .name = "vector_u"});
  }

  Tensor call(const Tensor& x, const CallArgs& args) override {
    if (args.training && trainable() && options.layer.trainable()) normalize_kernel();
    return options.layer(x).with_mask({});
  }

  void normalize_kernel() const {
    const detail::PrecisionScope plain(detail::Precision::full);
    const Tensor matrix = ops::reshape(kernel, {-1, kernel.shape().back()});
    Tensor u = vector_u, image;
    for (int round = 0; round < options.power_iterations; ++round) {
      const Tensor v = detail::with_unit_norm(ops::matmul(matrix, ops::transpose(u)), {});
      image = ops::matmul(ops::transpose(v), matrix);
      u = detail::with_unit_norm(image, {});
    }
    const Tensor sigma = ops::sum(image * u), is_zero = ops::equal(sigma, 0);
    vector_u.assign(ops::where(is_zero, vector_u, u));
    kernel.assign(kernel / ops::where(is_zero, 1, sigma));
  }
};

}  // namespace

SpectralNormalization::SpectralNormalization(SpectralNormalizationOptions options)
    : Layer(detail::make_built_in<SpectralNormalizationBody>(std::move(options))) {}

void detail::add_spectral_normalization_layers(Registry<Layer>& registry) {
  add_layers<SpectralNormalizationBody>(registry);
}

}  // namespace lamina
