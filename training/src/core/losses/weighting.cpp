#include "core/losses/weighting.h"

#include <lamina/graph/error.h>
#include <lamina/graph/internal/distributed.h>
#include <lamina/graph/internal/ir.h>

#include <unordered_map>

#include "core/losses/targets.h"

namespace lamina::detail {
namespace {

/// Refuses arithmetic between a vector and a column, of which one follows from the targets and one from the
/// predictions.
void refuse_all_pairs(const std::deque<Node>& nodes, const Tensor& y_true, const Tensor& y_pred) {
  constexpr int of_targets = 1, of_predictions = 2;
  std::unordered_map<const TensorState*, int> origins = {{y_true.identity(), of_targets}};
  origins[y_pred.identity()] |= of_predictions;
  for (const Node& node : nodes) {
    int all = 0;
    const Tensor *vector = nullptr, *column = nullptr;
    for (const Tensor& input : node.inputs) {
      const int own = origins[input.identity()];
      all |= own;
      if (own == 0 || input.rank() == 0 || input.shape()[0] == 1) continue;
      if (input.rank() == 1) vector = &input;
      if (input.rank() == 2 && input.shape()[1] == 1) column = &input;
    }
    for (const Tensor& output : node.outputs) origins[output.identity()] = all;
    if (vector == nullptr || column == nullptr || origins[vector->identity()] == origins[column->identity()]) continue;
    require(node.outputs.size() != 1 || node.outputs[0].shape() != Shape{column->shape()[0], vector->shape()[0]},
            "'{}' gets the shapes {} and {}, and so pairs each target with every prediction. Give both the same rank.",
            node.op->name(), vector->shape(), column->shape());
  }
}

}  // namespace

Tensor divide_or_zero(const Tensor& a, const Tensor& b) {
  const Tensor is_zero = ops::equal(b, 0);
  // The inner `where` keeps NaN out of the gradient.
  return ops::where(is_zero, 0, a / ops::where(is_zero, 1, b));
}

bool lines_up(const Tensor& weights, const Tensor& values) {
  for (int axis = 0; axis < weights.rank(); ++axis) {
    const Dim length = weights.shape()[axis];
    if (length != 1 && (axis >= values.rank() || !compatible(length, values.shape()[axis]))) return false;
  }
  return true;
}

Tensor lined_up(const Tensor& weights, const Tensor& values) {
  if (!weights.defined()) return {};
  require(lines_up(weights, values), "{} shape {}, but the values to weigh have {}.",
          weights.dtype() == DType::boolean ? "the mask has" : "the sample weights have", weights.shape(),
          values.shape());
  Shape shape = weights.shape();
  shape.resize(values.rank(), 1);
  for (int axis = 0; axis < values.rank(); ++axis) {
    if (shape[axis] != 1) shape[axis] = values.shape()[axis];
  }
  return ops::reshape(ops::cast(weights, values.dtype()), shape);
}

Tensor weights_for(const Tensor& values, const Tensor& sample_weight, const Tensor& y_pred) {
  return weighted(lined_up(sample_weight, values), lined_up(y_pred.mask(), values));
}

Tensor weighted(const Tensor& values, const Tensor& weights) {
  if (!values.defined()) return weights;
  return weights.defined() ? values * weights : values;
}

Loss::Values score_function(const Config& description, Loss::Values function) {
  return [is_bare = description.is_null(), function = std::move(function)](const Tensor& y_true, const Tensor& y_pred) {
    if (!y_true.defined() || !y_pred.defined()) return function(y_true, y_pred);
    const auto [targets, predictions] = is_bare ? of_one_rank(y_true, y_pred) : std::pair(y_true, y_pred);
    const Recording recording;
    Tensor values = function(targets, predictions);
    refuse_all_pairs(recording.nodes, targets, predictions);
    return values;
  };
}

Tensor values_to_weigh(const Loss::Values& function, const Tensor& y_true, const Tensor& y_pred,
                       const Tensor& weights) {
  Shape finest;
  for (const Tensor& each : {weights, y_pred.mask()}) {
    Shape shape = each.defined() ? each.shape() : Shape();
    while (shape.rank() > 1 && shape.back() == 1) shape.pop_back();
    if (shape.rank() > finest.rank()) finest = shape;
  }
  if (finest.empty() || !y_pred.defined()) return function(y_true, y_pred);
  const bool needs_axis =
      finest.rank() == y_true.rank() && y_pred.rank() == y_true.rank() + 1 && y_pred.shape().back() == 1;
  const Tensor values = function(needs_axis ? ops::expand_dims(y_true, -1) : y_true, y_pred);
  return values.rank() == 0 ? ops::broadcast_to(values, finest) : values;
}

Tensor total_of(const Tensor& values, const Tensor& y_pred) {
  const bool has_rows = is_in_replica() && values.rank() > 0 && y_pred.rank() > 0 &&
                        (!values.shape()[0].known() || values.shape()[0] == y_pred.shape()[0]);
  return has_rows ? per_share(ops::sum(values)) : ops::sum(values);
}

}  // namespace lamina::detail
