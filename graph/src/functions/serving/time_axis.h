#pragma once

#include <lamina/graph/op.h>

#include <optional>

#include "ops/window.h"

namespace lamina::detail {

/// Where a tensor has the steps of a sequence. A reshape may merge time with its neighbours, so the axis is a row-major
/// block of (outer, time, inner).
struct TimeAxis {
  int axis = 0;
  int64_t outer = 1, inner = 1;
  /// How many earlier steps lie in front, as a padding does in the whole sequence.
  int64_t lead = 0;

  TimeAxis at(int other) const { return {other, outer, inner, lead}; }
  bool is_plain() const { return outer == 1 && inner == 1 && lead == 0; }
  int64_t length(int64_t steps) const { return outer * (lead + steps) * inner; }
  bool operator==(const TimeAxis&) const = default;
};
/// The time axis of each input of an op; nothing for one that is the same at all steps.
using TimeAxes = std::vector<std::optional<TimeAxis>>;

template <class... Definitions>
bool is_op_among(const Op& op) {
  return (... || (op.as<Definitions>() != nullptr));
}
bool broadcasts_elementwise(const Op& op);
/// The window of a convolution or a pool; null for any other op.
const prim::Window* window_in(const Op& op);

/// The time axis of the op's outputs, if each of their steps follows from the same step of its inputs alone. Nothing
/// for an op that mixes steps, and for one that is not built in. At least one input has a time axis.
std::optional<TimeAxis> time_axis_after(const Op& op, const Specs& inputs, const TimeAxes& times, const Spec& output);

}  // namespace lamina::detail
