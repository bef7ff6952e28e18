#pragma once

#include <lamina/layers/layer.h>

namespace lamina::detail {

/// A normalization with Keras's `gamma` and `beta`, either of which may be absent.
template <class NormalizationOptions>
struct ScaleAndShiftBody : LayerBody<NormalizationOptions> {
  static constexpr bool passes_mask = true;
  Variable gamma, beta;
  Shape weight_shape;

  void add_scale_and_shift(const Shape& shape, bool scales, bool shifts) {
    const NormalizationOptions& given = this->options;
    weight_shape = shape;
    if (scales) {
      gamma = this->add_weight({.shape = shape,
                                .initializer = given.gamma_initializer,
                                .regularizer = given.gamma_regularizer,
                                .constraint = given.gamma_constraint,
                                .name = "gamma"});
    }
    if (shifts) {
      beta = this->add_weight({.shape = shape,
                               .initializer = given.beta_initializer,
                               .regularizer = given.beta_regularizer,
                               .constraint = given.beta_constraint,
                               .name = "beta"});
    }
  }

  Tensor scale() const { return gamma.defined() ? gamma.read() : ops::ones(weight_shape, this->options.dtype); }
  Tensor shift() const { return beta.defined() ? beta.read() : ops::zeros(weight_shape, this->options.dtype); }
};

}  // namespace lamina::detail
