#include "backends/cpu/live_rows/support.h"

#include <algorithm>

#include "backends/cpu/live_rows/row_form.h"
#include "backends/cpu/runtime/kernels.h"
#include "ir/storage.h"
#include "ops/gelu.h"
#include "ops/layer_norm.h"
#include "ops/matmul.h"
#include "ops/pass_through.h"
#include "ops/projected_cross_entropy.h"
#include "ops/random.h"
#include "ops/recurrence.h"
#include "ops/reduce.h"
#include "ops/softmax.h"
#include "ops/stored_products.h"

namespace lamina::cpu {
namespace {

using detail::Node;

/// Larger constants are weights: the compiler folds no broadcast of this size.
constexpr size_t most_scanned_bytes = 16 << 10;

bool is_constant_zero(const Tensor& value) {
  if (!value.concrete() || value.spec().bytes() > most_scanned_bytes) return false;
  const std::byte* bytes = detail::bytes_of(value);
  return std::all_of(bytes, bytes + value.spec().bytes(), [](std::byte each) { return each == std::byte{0}; });
}

/// The input whose rows of zeros give rows of zeros in the first output.
std::optional<size_t> zero_keeping_input(const Op& op) {
  if (is_any_of<prim::Negative, prim::Abs, prim::Sign, prim::Relu, prim::Gelu, prim::Cast, prim::Divide, prim::Dropout,
                prim::MatMul, prim::Sum, prim::Max, prim::BroadcastTo, prim::Barrier, prim::Slice, prim::Unslice,
                prim::Transpose, prim::WideningMatMul, prim::QuantizeRows, prim::QuantizedMatMul>(op))
    return 0;
  if (is_any_of<prim::ReluGrad, prim::GeluGrad>(op)) return 1;
  if (is_any_of<prim::LayerNormGrad, prim::SparseSoftmaxCrossEntropyGrad>(op)) return 2;
  return {};
}

}  // namespace

Supports::Supports(const detail::Graph& graph, const Producers& producers, RowMasks& masks)
    : producers_(producers), masks_(masks) {
  for (const Node& node : graph.nodes) visit(node);
}

RowSet Supports::of(const Tensor& value) const {
  if (value.dtype() == DType::boolean && masks_.counts(elements(value.spec()))) return masks_.where(value, true);
  const Tensor root = producers_.root(value);
  if (const auto found = sets_.find(root.identity()); found != sets_.end()) return found->second;
  return is_constant_zero(root) ? RowSet::none() : RowSet::all();
}

/// Which rows of the first output lie where these rows of an input do.
RowSet Supports::in_result(const Node& node, size_t input, const RowSet& set) const {
  if (!set.is_some()) return set;
  const std::optional<RowForm> form = row_form(node, set.rows());
  return form && form->reads_rows(input) && !form->sums[0] ? set : RowSet::all();
}

RowSet Supports::of_operand(const Node& node, size_t input) const {
  const RowSet set = in_result(node, input, of(node.inputs[input]));
  // Where single numbers are chosen by a test of the results, as a loss clips them, few rows drop out.
  const bool chooses_numbers =
      is_any_of<prim::Where, prim::Multiply>(*node.op) && elements(node.outputs[0].spec()) == set.rows();
  const Node* maker = producers_.of(producers_.root(node.inputs[input]));
  const bool is_mask =
      node.inputs[input].dtype() == DType::boolean || (maker != nullptr && is_any_of<prim::Cast>(*maker->op));
  return chooses_numbers && is_mask ? masks_.usable(set, 0) : set;
}

RowSet Supports::selected(const Node& where, bool condition) const {
  if (condition) return of_operand(where, 0);
  Tensor flags = where.inputs[0];
  const Node* maker = producers_.of(flags);
  const bool is_broadcast = maker != nullptr && is_any_of<prim::BroadcastTo>(*maker->op);
  const RowSet unset =
      is_broadcast ? in_result(*maker, 0, masks_.where(maker->inputs[0], false)) : masks_.where(flags, false);
  const RowSet set = in_result(where, 0, unset);
  return elements(where.outputs[0].spec()) == set.rows() ? masks_.usable(set, 0) : set;
}

RowSet Supports::steps_of(const Node& pass) const {
  if (const auto* gradient = pass.op->as<prim::RecurrenceGrad>())
    return gradient->is_masked ? of(pass.inputs[prim::RecurrenceGrad::optional_inputs]) : RowSet::all();
  return pass.inputs.size() > prim::Recurrence::mask ? of(pass.inputs[prim::Recurrence::mask]) : RowSet::all();
}

RowSet Supports::queries_of(const Node& gradient) const {
  const RowSet set = masks_.usable(of(gradient.inputs.back()), producers_.position(gradient));
  return set.rows() == elements_between(gradient.inputs[0].shape(), 0, 2) ? set : RowSet::all();
}

RowSet Supports::of_result(const Node& node) const {
  const Op& op = *node.op;
  if (is_any_of<prim::Where>(op))
    return (selected(node, true) & of_operand(node, 1)) | (selected(node, false) & of_operand(node, 2));
  const bool is_logical = node.outputs[0].dtype() == DType::boolean;
  if (is_any_of<prim::Multiply>(op) || (is_logical && is_any_of<prim::Minimum>(op)))
    return of_operand(node, 0) & of_operand(node, 1);
  if (is_any_of<prim::Add, prim::Subtract, prim::Maximum, prim::Minimum, prim::Concatenate>(op)) {
    RowSet set = RowSet::none();
    for (size_t input = 0; input < node.inputs.size(); ++input) set = set | of_operand(node, input);
    return set;
  }
  const std::optional<size_t> input = zero_keeping_input(op);
  RowSet set = input ? of_operand(node, *input) : RowSet::all();
  if (const auto* unslice = op.as<prim::Unslice>(); unslice != nullptr && set.is_all())
    return masks_.sliced(unslice->shape, unslice->range);
  return set;
}

void Supports::visit(const Node& node) {
  if (node.outputs.empty()) return;
  if (is_any_of<prim::DotProductAttentionGrad>(*node.op)) {
    const RowSet queries = queries_of(node), keys = masks_.attended(node, queries);
    for (size_t i = 0; i < node.outputs.size(); ++i) sets_[node.outputs[i].identity()] = i == 0 ? queries : keys;
  } else if (const auto* pass = node.op->as<prim::RecurrenceGrad>()) {
    sets_[node.outputs[prim::RecurrenceGrad::projected].identity()] = steps_of(node);
    if (!pass->forward.is_lstm()) sets_[node.outputs[prim::RecurrenceGrad::second].identity()] = steps_of(node);
  } else if (const auto* entropy = node.op->as<prim::ProjectedCrossEntropy>()) {
    if (entropy->gives_dx)
      sets_[node.outputs[prim::ProjectedCrossEntropy::dx].identity()] =
          of(node.inputs[prim::ProjectedCrossEntropy::counts]);
  } else if (RowSet set = of_result(node); !set.is_all()) {
    sets_[node.outputs[0].identity()] = std::move(set);
  }
}

}  // namespace lamina::cpu
