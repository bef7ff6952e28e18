// BatchNormalization. The others are in sample_normalization.cpp, feature_normalization.cpp and
// spectral_normalization.cpp.

#include <lamina/graph/internal/distributed.h>
#include <lamina/layers/normalization.h>

#include <cmath>
#include <numeric>

#include "built_in/built_in.h"
#include "built_in/masks.h"
#include "built_in/scale_and_shift.h"

namespace lamina {
namespace {

struct Moments {
  Tensor mean, variance;
  /// The number of values behind them.
  Tensor count = {};
};

/// Those of the whole batch, from each rank's.
Moments over_all_ranks(const Moments& own) {
  // One transfer carries both, as raw moments. In float32 these would lose a variance that the mean dwarfs.
  const Tensor mean = ops::cast(own.mean, DType::float64);
  const Tensor weight = detail::per_share(ops::cast(own.count, DType::float64)), total = replica_mean(weight);
  const auto pooled = [&](const Tensor& value) { return replica_mean(value * weight) / total; };
  const Tensor all_mean = pooled(mean);
  const Tensor variance = pooled(ops::cast(own.variance, DType::float64) + ops::square(mean)) - ops::square(all_mean);
  return {ops::cast(all_mean, own.mean.dtype()), ops::cast(ops::relu(variance), own.mean.dtype())};
}

/// What the moving statistics follow. The mean of the ranks' own variances would lack the variance between the ranks.
Moments to_follow(const Moments& batch, bool is_synchronized) {
  if (is_synchronized || !detail::is_in_replica() ||
      detail::current_replication() == detail::Replication::with_own_statistics)
    return batch;
  return over_all_ranks({ops::stop_gradient(batch.mean), ops::stop_gradient(batch.variance), batch.count});
}

Ints axes_before_channels(const Tensor& x) {
  Ints axes(x.rank() - 1);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

/// For each channel of `x`, over the values that `mask` lets count, if there is one.
Moments moments_of(const Tensor& x, const Tensor& mask, bool is_synchronized) {
  const ops::ReduceOptions rows = {.axis = axes_before_channels(x)};
  Moments moments;
  if (mask.defined()) {
    Shape steps = x.shape();
    steps.back() = mask.shape().back();
    // Keras's epsilon, for a batch that is all padding.
    moments.count = ops::sum(ops::cast(ops::broadcast_to(mask, steps), x.dtype()), rows) + 1e-7;
    moments.mean = ops::sum(ops::where(mask, x, 0), rows) / moments.count;
    moments.variance = ops::sum(ops::square(ops::where(mask, x - moments.mean, 0)), rows) / moments.count;
  } else {
    moments.count = ops::size(x, rows.axis, x.dtype());
    moments.mean = ops::mean(x, rows);
    moments.variance = ops::var(x, rows);
  }
  return is_synchronized ? over_all_ranks(moments) : moments;
}

void move_toward(const Variable& average, const Tensor& value, double momentum) {
  average.assign(average * momentum + value * (1 - momentum));
}

struct BatchNormalizationBody : detail::ScaleAndShiftBody<BatchNormalizationOptions> {
  static constexpr auto class_name = "BatchNormalization";
  Variable moving_mean, moving_variance;
  /// Only with `renorm`.
  Variable moving_stddev, renorm_mean, renorm_stddev;

  void set_up() override {
    const RenormClipping limits = options.renorm_clipping.value_or(RenormClipping{});
    require(limits.rmin.value_or(-HUGE_VAL) <= limits.rmax.value_or(HUGE_VAL),
            "BatchNormalization's 'renorm_clipping' has an rmin above its rmax: {}.", write_value(limits));
  }

  void build(const Shape& input) override {
    require(input.rank() >= 2, "it needs inputs of shape (batch, …, channels), got {}.", input);
    add_scale_and_shift({fix_input_axis(input, options.axis)}, options.scale, options.center);
    const auto statistic = [&](const char* name, const Initializer& initializer) {
      return add_weight({.shape = weight_shape, .initializer = initializer, .trainable = false, .name = name});
    };
    moving_mean = statistic("moving_mean", options.moving_mean_initializer);
    moving_variance = statistic("moving_variance", options.moving_variance_initializer);
    if (!options.renorm) return;
    const Initializer stddev({},
                             [&](const Shape& shape) { return ops::sqrt(options.moving_variance_initializer(shape)); });
    moving_stddev = statistic("moving_stddev", stddev);
    renorm_mean = statistic("renorm_mean", options.moving_mean_initializer);
    renorm_stddev = statistic("renorm_stddev", stddev);
  }

  Tensor call(const Tensor& x, const CallArgs& args) override {
    const auto channels_last = [&](const Tensor& value) { return ops::moveaxis(value, options.axis, -1); };
    const Tensor y =
        args.training && trainable()
            ? by_batch(channels_last(x), x.mask().defined() ? channels_last(detail::mask_over(x)) : Tensor())
            : normalized(channels_last(x), {moving_mean, moving_variance}, scale(), shift());
    return ops::moveaxis(y, -1, options.axis);
  }

  Tensor by_batch(const Tensor& x, const Tensor& mask) const {
    const bool is_synchronized =
        detail::is_in_replica() &&
        (options.synchronized || detail::current_replication() == detail::Replication::with_batch_norm);
    Tensor y;
    Moments batch;
    if (options.renorm || mask.defined() || is_synchronized) {
      batch = moments_of(x, mask, is_synchronized);
      if (options.renorm) return renormalized(x, batch, to_follow(batch, is_synchronized));
      y = normalized(x, batch, scale(), shift());
    } else {
      const ops::Normalized fused = ops::batch_norm(x, scale(), shift(), options.epsilon);
      y = fused.output;
      batch = {fused.mean, fused.variance};
      if (detail::is_in_replica()) batch.count = ops::size(x, axes_before_channels(x), DType::float64);
    }
    const Moments followed = to_follow(batch, is_synchronized);
    move_toward(moving_mean, followed.mean, options.momentum);
    move_toward(moving_variance, followed.variance, options.momentum);
    return y;
  }

  /// Batch renormalization (Ioffe, 2017): r and d take the batch's statistics to the averages, as constants.
  Tensor renormalized(const Tensor& x, const Moments& batch, const Moments& followed) const {
    const Tensor stddev = ops::sqrt(batch.variance + options.epsilon);
    const Tensor usual_stddev = ops::maximum(renorm_stddev, std::sqrt(options.epsilon));
    const RenormClipping limits = options.renorm_clipping.value_or(RenormClipping{});
    const double dmax = limits.dmax.value_or(HUGE_VAL);
    const Tensor r = ops::clip(stddev / usual_stddev, limits.rmin.value_or(0), limits.rmax.value_or(HUGE_VAL));
    const Tensor d = ops::clip((batch.mean - renorm_mean) / usual_stddev, -dmax, dmax);
    const Tensor followed_stddev = ops::sqrt(followed.variance + options.epsilon);
    move_toward(renorm_mean, followed.mean, options.renorm_momentum);
    move_toward(renorm_stddev, followed_stddev, options.renorm_momentum);
    move_toward(moving_mean, followed.mean, options.momentum);
    move_toward(moving_stddev, followed_stddev, options.momentum);
    moving_variance.assign(ops::relu(ops::square(moving_stddev) - options.epsilon));
    return normalized(x, batch, scale() * ops::stop_gradient(r), scale() * ops::stop_gradient(d) + shift());
  }

  Tensor normalized(const Tensor& x, const Moments& moments, const Tensor& scale, const Tensor& offset) const {
    const Tensor factor = scale * ops::rsqrt(moments.variance + options.epsilon);
    const Tensor shift = offset - moments.mean * factor;
    return x * factor + shift;
  }
};

}  // namespace

BatchNormalization::BatchNormalization(BatchNormalizationOptions options)
    : Layer(detail::make_built_in<BatchNormalizationBody>(std::move(options))) {}

void detail::add_normalization_layers(Registry<Layer>& registry) { add_layers<BatchNormalizationBody>(registry); }

}  // namespace lamina
