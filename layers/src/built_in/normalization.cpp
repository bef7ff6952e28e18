#include <lamina/layers/normalization.h>

#include "built_in/built_in.h"

namespace lamina {
namespace {

struct BatchNormalizationBody : LayerBody<BatchNormalizationOptions> {
  static constexpr auto class_name = "BatchNormalization";
  Variable gamma, beta, moving_mean, moving_variance;

  void build(const Shape& input) override {
    require(input.rank() >= 2, "it needs inputs of shape (batch, …, channels), got {}.", input);
    const Shape shape = {fix_input_axis(input, options.axis)};
    if (options.scale) gamma = add_weight({.shape = shape, .initializer = options.gamma_initializer, .name = "gamma"});
    if (options.center) beta = add_weight({.shape = shape, .initializer = options.beta_initializer, .name = "beta"});
    moving_mean = add_weight(
        {.shape = shape, .initializer = options.moving_mean_initializer, .trainable = false, .name = "moving_mean"});
    moving_variance = add_weight({.shape = shape,
                                  .initializer = options.moving_variance_initializer,
                                  .trainable = false,
                                  .name = "moving_variance"});
  }

  Tensor call(const Tensor& x, const CallArgs& args) override {
    const Tensor channels_last = ops::moveaxis(x, options.axis, -1);
    const Tensor scale = options.scale ? gamma.read() : ops::ones(moving_mean.shape(), options.dtype);
    const Tensor offset = options.center ? beta.read() : ops::zeros(moving_mean.shape(), options.dtype);
    const Tensor y = args.training && trainable() ? by_batch(channels_last, scale, offset)
                                                  : by_averages(channels_last, scale, offset);
    return ops::moveaxis(y, -1, options.axis);
  }

  Tensor by_batch(const Tensor& x, const Tensor& scale, const Tensor& offset) const {
    const auto [y, mean, variance] = ops::batch_norm(x, scale, offset, options.epsilon);
    moving_mean.assign(moving_mean * options.momentum + mean * (1 - options.momentum));
    moving_variance.assign(moving_variance * options.momentum + variance * (1 - options.momentum));
    return y;
  }

  Tensor by_averages(const Tensor& x, const Tensor& scale, const Tensor& offset) const {
    const Tensor factor = scale * ops::rsqrt(moving_variance + options.epsilon);
    const Tensor shift = offset - moving_mean * factor;
    return x * factor + shift;
  }
};

}  // namespace

Config BatchNormalizationOptions::unsupported() {
  return detail::without_penalties(
      {"beta", "gamma"},
      {{"synchronized", false}, {"renorm", false}, {"renorm_clipping", nullptr}, {"renorm_momentum", 0.99}});
}

BatchNormalization::BatchNormalization(BatchNormalizationOptions options)
    : Layer(detail::make_built_in<BatchNormalizationBody>(std::move(options))) {}

void detail::add_normalization_layers(Registry<Layer>& registry) { add_layers<BatchNormalizationBody>(registry); }

}  // namespace lamina
