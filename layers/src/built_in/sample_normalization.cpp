// The normalizations that take their statistics from each sample alone.

#include <lamina/graph/network_ops.h>
#include <lamina/layers/normalization.h>

#include "built_in/axes.h"
#include "built_in/built_in.h"
#include "built_in/scale_and_shift.h"
#include "built_in/unit_norm.h"
#include "core/layer_state.h"

namespace lamina {
namespace {

void require_an_axis(const IntList& axes, const char* class_name) {
  require(!axes.empty(), "{}'s 'axis' needs at least one axis.", class_name);
}

/// The order of the axes of a weight. Keras sorts them as they are written, so negative ones come first.
Ints in_weight_order(Ints axes) {
  std::sort(axes.begin(), axes.end());
  return axes;
}

Tensor flat(const Tensor& x) { return detail::merge_axes(x, 0, x.rank()); }

/// Applies a function of rows to `x`, with these axes as one row.
Tensor along_axes(const Tensor& x, const Ints& axes, const std::function<Tensor(const Tensor&)>& of_rows) {
  const Ints sorted = detail::sorted_axes(x.shape(), axes), others = detail::other_axes(x.rank(), sorted);
  const Ints order = detail::joined(others, sorted);
  const Tensor moved = ops::transpose(x, order);
  const Tensor rows = of_rows(detail::merge_axes(moved, static_cast<int>(others.size()), x.rank()));
  return ops::transpose(ops::reshape(rows, moved.shape()), detail::inverse_order(order));
}

struct LayerNormalizationBody : detail::ScaleAndShiftBody<LayerNormalizationOptions> {
  static constexpr auto class_name = "LayerNormalization";

  void set_up() override {
    require_an_axis(options.axis, class_name);
    detail::state_of(*this).rounds_inputs = false;
  }

  void build(const Shape& input) override {
    Shape shape;
    for (const int64_t axis : in_weight_order(options.axis)) shape.emplace_back(fix_input_axis(input, axis));
    add_scale_and_shift(shape, options.scale || options.rms_scaling, options.center && !options.rms_scaling);
  }

  Tensor call(const Tensor& x, const CallArgs& /*args*/) override {
    return along_axes(x, options.axis, [&](const Tensor& rows) {
      if (!options.rms_scaling) return ops::layer_norm(rows, flat(scale()), flat(shift()), options.epsilon);
      // Despite its name, Keras's option divides by the standard deviation.
      return rows * ops::rsqrt(ops::var(rows, {.axis = -1, .keepdims = true}) + options.epsilon) * flat(scale());
    });
  }
};

struct GroupNormalizationBody : detail::ScaleAndShiftBody<GroupNormalizationOptions> {
  static constexpr auto class_name = "GroupNormalization";

  void set_up() override {
    require(options.groups > 0 || options.groups == -1,
            "GroupNormalization's 'groups' must be more than 0, or -1 for a group for each channel, got {}.",
            options.groups);
    detail::state_of(*this).rounds_inputs = false;
  }

  void build(const Shape& input) override {
    const int64_t channels = fix_input_axis(input, options.axis);
    require(channels > 0 && channels % options.groups == 0, "its {} groups do not divide the {} channels of shape {}.",
            options.groups, channels, input);
    add_scale_and_shift({channels}, options.scale, options.center);
  }

  Tensor call(const Tensor& x, const CallArgs& /*args*/) override {
    const int axis = x.shape().axis(options.axis);
    require(axis > 0, "its axis {} is the batch axis of shape {}.", options.axis, x.shape());
    const int64_t channels = weight_shape[0], groups = options.groups == -1 ? channels : options.groups;
    Shape shape = x.shape();
    shape[axis] = channels / groups;
    shape.insert(shape.begin() + axis, groups);
    const ops::ReduceOptions group = {.axis = detail::other_axes(shape.rank(), {0, axis}), .keepdims = true};
    const Shape by_channel = detail::only_along(shape, {axis, axis + 1});

    const Tensor grouped = ops::reshape(x, shape), centered = grouped - ops::mean(grouped, group);
    const Tensor inverse_deviation = ops::rsqrt(ops::mean(ops::square(centered), group) + options.epsilon);
    const Tensor factor = inverse_deviation * ops::reshape(scale(), by_channel);
    return ops::reshape(centered * factor + ops::reshape(shift(), by_channel), x.shape());
  }
};

struct RMSNormalizationBody : LayerBody<RMSNormalizationOptions> {
  static constexpr auto class_name = "RMSNormalization";
  Variable scale;

  void set_up() override { require_an_axis(options.axis, class_name); }

  void build(const Shape& input) override {
    Shape shape;
    for (const int64_t axis : in_weight_order(options.axis)) shape.emplace_back(fix_input_axis(input, axis));
    scale = add_weight({.shape = shape, .initializer = "ones", .name = "scale"});
  }

  Tensor call(const Tensor& x, const CallArgs& /*args*/) override {
    const auto scaled_by = [&](const Tensor& gamma) {
      return along_axes(x, options.axis,
                        [&](const Tensor& rows) { return ops::rms_norm(rows, flat(gamma), options.epsilon); });
    };
    // Keras lines the scale up with the last axes, whichever were normalized. Where it cannot, it fails.
    const bool fits_the_end = scale.shape().rank() <= x.rank() &&
                              compatible(scale.shape(), Shape(x.shape().end() - scale.shape().rank(), x.shape().end()));
    const bool is_at_the_end = detail::sorted_axes(x.shape(), options.axis)[0] == x.rank() - scale.shape().rank();
    return fits_the_end && !is_at_the_end ? scaled_by(ops::ones(scale.shape(), scale.dtype())) * scale
                                          : scaled_by(scale);
  }
};

struct UnitNormalizationBody : LayerBody<UnitNormalizationOptions> {
  static constexpr auto class_name = "UnitNormalization";
  static constexpr bool passes_mask = true;

  void set_up() override { require_an_axis(options.axis, class_name); }
  Tensor call(const Tensor& x, const CallArgs& /*args*/) override {
    return detail::with_unit_norm(ops::cast(x, options.dtype), options.axis, 1e-12);
  }
};

}  // namespace

LayerNormalization::LayerNormalization(LayerNormalizationOptions options)
    : Layer(detail::make_built_in<LayerNormalizationBody>(std::move(options))) {}
GroupNormalization::GroupNormalization(GroupNormalizationOptions options)
    : Layer(detail::make_built_in<GroupNormalizationBody>(std::move(options))) {}
RMSNormalization::RMSNormalization(RMSNormalizationOptions options)
    : Layer(detail::make_built_in<RMSNormalizationBody>(std::move(options))) {}
UnitNormalization::UnitNormalization(UnitNormalizationOptions options)
    : Layer(detail::make_built_in<UnitNormalizationBody>(std::move(options))) {}

void detail::add_sample_normalization_layers(Registry<Layer>& registry) {
  add_layers<GroupNormalizationBody, LayerNormalizationBody, RMSNormalizationBody, UnitNormalizationBody>(registry);
}

}  // namespace lamina
