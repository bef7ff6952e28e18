#include "backends/cuda/terms.h"

#include <algorithm>
#include <numeric>

#include "backends/cuda/fusible_ops.h"
#include "ops/reduce.h"

namespace lamina::cuda {
namespace {

Ints reduced_axes(const Op& op, int rank) {
  if (const auto* sum = op.as<prim::Sum>()) return sum->axes;
  if (const auto* max = op.as<prim::Max>()) return max->axes;
  if (op.as<ChannelMoment>() == nullptr) return {rank - 1};
  Ints axes(rank - 1);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

}  // namespace

Terms::Terms(const detail::Node& reduction) {
  const Shape& shape = reduction.inputs[0].shape();
  const Ints axes = reduced_axes(*reduction.op, shape.rank()), all_strides = strides_of(shape);
  Shape kept = shape;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == 1) continue;
    const size_t side = std::ranges::count(axes, axis);
    lengths_[side].push_back(shape[axis]);
    strides_[side].push_back(all_strides[axis]);
    counts_[side] *= shape[axis];
    is_kept_fast_ = side == 0;
    if (side == 1) kept[axis] = 1;
  }
  result_of_term_ = offset_text("i", lengths_of(shape), broadcast_strides(kept, shape));
}

int64_t Terms::fast_length() const {
  const size_t side = is_kept_fast_ ? 0 : 1;
  const std::vector<AxisRun> runs = runs_of(lengths_[side], strides_[side]);
  return runs.empty() ? 1 : runs[0].length;
}

std::string Terms::position() const {
  return offset_text("kept", lengths_[0], strides_[0]) + " + " + offset_text("reduced", lengths_[1], strides_[1]);
}

Layout Terms::layout(int64_t width, bool may_split) const {
  return is_kept_fast_ ? Layout(results() / width, terms_of_result(), true, may_split, width)
                       : Layout(results(), terms_of_result() / width, false, may_split);
}

bool Terms::suits_one_block() const { return layout(std::gcd(fast_length(), 4), true).splits == 1; }

}  // namespace lamina::cuda
