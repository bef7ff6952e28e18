#include "backends/cpu/live_rows/row_form.h"

#include <algorithm>

#include "backends/cpu/rules/chain.h"
#include "ops/elementwise_facts.h"
#include "ops/gelu.h"
#include "ops/layer_norm.h"
#include "ops/matmul.h"
#include "ops/pass_through.h"
#include "ops/random.h"
#include "ops/reduce.h"
#include "ops/softmax.h"
#include "ops/stored_products.h"

namespace lamina::cpu {
namespace {

using detail::Node;
using InputKind = RowForm::Input::Kind;

/// The form in which the first `count` inputs have their rows in `axes` axes, and the others are shared.
RowForm plain_form(const Node& node, OpPtr op, int axes, size_t count = SIZE_MAX) {
  RowForm form{std::move(op), {}, std::vector<bool>(node.outputs.size(), false)};
  for (const Tensor& input : node.inputs)
    form.inputs.push_back({form.inputs.size() < count ? InputKind::rows : InputKind::shared, input.shape(), axes});
  return form;
}

std::optional<RowForm> elementwise_form(const Node& node, int64_t rows) {
  const Shape& result = node.outputs[0].shape();
  const int axes = row_axes(result, rows);
  if (axes == 0) return {};
  const bool broadcasts = is_any_of<prim::BroadcastTo>(*node.op);
  RowForm form{broadcasts ? op_of(prim::BroadcastTo{with_rows(result, axes, rows)}) : node.op, {}, {false}};
  bool has_rows = false;
  for (const Tensor& input : node.inputs) {
    Shape shape = input.shape();
    shape.insert(shape.begin(), result.size() - shape.size(), 1);
    const int64_t own_rows = Shape(shape.begin(), shape.begin() + axes).elements();
    if (own_rows == 1) {
      const auto rest = std::min<std::ptrdiff_t>(input.rank(), result.rank() - axes);
      form.inputs.push_back({InputKind::shared, Shape(shape.end() - rest, shape.end())});
      continue;
    }
    has_rows |= own_rows == rows;
    std::copy_n(result.begin(), axes, shape.begin());
    form.inputs.push_back({own_rows == rows ? InputKind::rows : InputKind::broadcast, shape, axes});
  }
  return has_rows ? std::optional(form) : std::nullopt;
}

std::optional<RowForm> product_form(const Node& node, const prim::MatMul& op, int64_t rows) {
  if (node.inputs[0].rank() != 2 || node.inputs[0].shape()[0] != rows || (op.transpose_a && op.transpose_b)) return {};
  RowForm form = plain_form(node, node.op, 1, op.transpose_a ? 2 : 1);
  form.sums = {op.transpose_a};
  return form;
}

RowForm stored_product_form(const Node& node) {
  RowForm form = plain_form(node, node.op, 1, 1);
  // That input has the rows' scales.
  if (is_any_of<prim::QuantizedMatMul>(*node.op)) form.inputs[2].kind = InputKind::rows;
  return form;
}

/// Those of `all` that lie within a row, as they are numbered once the rows have one axis.
Ints axes_in_row(const Ints& all, int axes) {
  Ints within;
  for (const int64_t axis : all) {
    if (axis >= axes) within.push_back(axis - axes + 1);
  }
  return within;
}

std::optional<RowForm> sum_form(const Node& node, const prim::Sum& op, int axes) {
  Ints summed = axes_in_row(op.axes, axes);
  if (summed.size() == op.axes.size()) return plain_form(node, op_of(prim::Sum{summed}), axes);
  if (node.inputs[0].dtype() != DType::float32) return {};
  for (int axis = 0; axis < axes; ++axis) {
    if (node.inputs[0].shape()[axis] != 1 && std::ranges::count(op.axes, axis) == 0) return {};
  }
  summed.insert(summed.begin(), 0);
  RowForm form = plain_form(node, op_of(prim::Sum{summed}), axes);
  form.sums = {true};
  return form;
}

/// An op that names axes, all of which must lie within a row. The result is null for any other.
OpPtr with_shifted_axes(const Op& op, int axes, int64_t rows) {
  const auto shift = [&](int& axis) { return (axis -= axes - 1) > 0; };
  if (const auto* found = op.as<prim::Slice>()) {
    prim::Slice slice = *found;
    return shift(slice.range.axis) ? op_of(slice) : nullptr;
  }
  if (const auto* found = op.as<prim::Unslice>()) {
    prim::Unslice unslice{found->range, with_rows(found->shape, axes, rows)};
    return shift(unslice.range.axis) ? op_of(unslice) : nullptr;
  }
  if (const auto* found = op.as<prim::Concatenate>()) {
    prim::Concatenate concatenate = *found;
    return shift(concatenate.axis) ? op_of(concatenate) : nullptr;
  }
  if (const auto* max = op.as<prim::Max>()) {
    const Ints within = axes_in_row(max->axes, axes);
    return within.size() == max->axes.size() ? op_of(prim::Max{within}) : nullptr;
  }
  const auto* transpose = op.as<prim::Transpose>();
  if (transpose == nullptr) return nullptr;
  for (int axis = 0; axis < axes; ++axis) {
    if (transpose->axes[axis] != axis) return nullptr;
  }
  Ints order = axes_in_row(transpose->axes, axes);
  order.insert(order.begin(), 0);
  return op_of(prim::Transpose{order});
}

std::optional<RowForm> last_axis_form(const Node& node, int axes) {
  const Op& op = *node.op;
  if (is_any_of<prim::Softmax, prim::ArgMax, prim::SoftmaxCrossEntropy, prim::SparseSoftmaxCrossEntropy,
                prim::SparseSoftmaxCrossEntropyGrad>(op))
    return plain_form(node, node.op, axes);
  if (is_any_of<prim::LayerNorm>(op)) return plain_form(node, node.op, axes, 1);
  if (!is_any_of<prim::LayerNormGrad>(op)) return {};
  RowForm form = plain_form(node, node.op, axes);
  form.inputs[1].kind = InputKind::shared;
  form.sums = {false, true, true};
  return form;
}

}  // namespace

int row_axes(const Shape& shape, int64_t rows) {
  int64_t product = 1;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    product *= shape[axis];
    if (product == rows) return axis + 1;
  }
  return 0;
}

Shape with_rows(const Shape& shape, int axes, int64_t rows) {
  Shape merged(shape.begin() + axes - 1, shape.end());
  merged[0] = rows;
  return merged;
}

std::optional<RowForm> row_form(const Node& node, int64_t rows) {
  const Op& op = *node.op;
  const auto is_empty = [](const Tensor& value) { return value.shape().elements() == 0; };
  if (node.inputs.empty() || std::ranges::any_of(node.inputs, is_empty) || std::ranges::any_of(node.outputs, is_empty))
    return {};
  if (prim::elementwise_facts(op) != nullptr ||
      is_any_of<prim::Gelu, prim::GeluGrad, prim::BroadcastTo, prim::Barrier>(op))
    return elementwise_form(node, rows);
  if (const auto* product = op.as<prim::MatMul>()) return product_form(node, *product, rows);

  const int axes = row_axes(node.inputs[0].shape(), rows);
  if (axes == 0) return {};
  if (is_any_of<prim::Dropout>(op)) return plain_form(node, node.op, axes, 1);
  if (is_any_of<prim::WideningMatMul, prim::QuantizeRows, prim::QuantizedMatMul>(op))
    return axes == 1 ? std::optional(stored_product_form(node)) : std::nullopt;
  if (const auto* sum = op.as<prim::Sum>()) return sum_form(node, *sum, axes);
  if (OpPtr shifted = with_shifted_axes(op, axes, rows)) return plain_form(node, std::move(shifted), axes);
  return axes < node.inputs[0].rank() ? last_axis_form(node, axes) : std::nullopt;
}

OpPtr for_rows(const OpPtr& op, int64_t rows) {
  const auto resized = [&](auto definition) {
    definition.shape[0] = rows;
    return op_of(std::move(definition));
  };
  if (const auto* broadcast = op->as<prim::BroadcastTo>()) return resized(*broadcast);
  if (const auto* unslice = op->as<prim::Unslice>()) return resized(*unslice);
  if (const auto* chain = op->as<Chain>()) return resized(*chain);
  return op;
}

}  // namespace lamina::cpu
