#pragma once

#include <lamina/layers/layer.h>

namespace lamina::test {

struct CenterOptions {
  LAMINA_LAYER_OPTIONS((double, momentum, 0.99, between(0, 1)))
};

/// A user's own stateful layer: it subtracts the mean, and keeps a moving one.
struct CenterBody : LayerBody<CenterOptions> {
  static constexpr auto class_name = "Center";
  Variable mean;

  void build(const Shape& input) override {
    mean = add_weight({.shape = {input.back()}, .initializer = "zeros", .trainable = false, .name = "mean"});
  }
  Tensor call(const Tensor& x, const CallArgs& args) override {
    if (!args.training) return x - mean;
    Tensor batch_mean = ops::mean(x, {.axis = 0});
    mean.assign(options.momentum * mean + (1 - options.momentum) * batch_mean);
    return x - batch_mean;
  }
};
using Center = LayerOf<CenterBody>;

}  // namespace lamina::test
