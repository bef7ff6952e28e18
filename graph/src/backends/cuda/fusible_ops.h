#pragma once

// Ops that only the cuda backend's lowering records, and that only generated code computes.

#include <lamina/graph/op.h>

#include "ops/window.h"

namespace lamina::cuda {

/// The mean or the variance of float32 values over all axes but the last. Both come from one reading of them.
struct ChannelMoment {
  static constexpr auto name = "channel_moment";
  static constexpr auto effect = Effect::pure;
  LAMINA_OPTIONS((bool, is_variance, false))
  static Spec infer(const Specs& inputs) { return {{inputs[0].shape.back()}, inputs[0].dtype}; }
};

/// A loop over a window, in which each channel keeps to itself.
struct OverWindow {
  static constexpr auto name = "over_window";
  static constexpr auto effect = Effect::pure;
  static constexpr bool takes_storage_types = true;
  /// `input_shape` is that of the side over which the window slides. The jobs, with their inputs:
  /// - `winner` (x) gives the tap at which each window has its maximum;
  /// - `select` (x, winners) gives the values at those taps;
  /// - `route` (dy, winners) adds each dy at its tap;
  /// - `depthwise` (x, kernel) and `depthwise_grad` (dy, kernel) are a convolution with one filter for each channel.
  LAMINA_OPTIONS((std::string, job, "winner", one_of("winner", "select", "route", "depthwise", "depthwise_grad")),
                 (prim::Window, window, {}), (Shape, input_shape, {}))

  bool is_backward() const { return job == "route" || job == "depthwise_grad"; }
  Spec infer(const Specs& inputs) const;
};

}  // namespace lamina::cuda
