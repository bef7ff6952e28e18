#include "backends/cpu/rules/lean_recurrence.h"

#include <lamina/graph/ops.h>

#include <algorithm>

#include "backends/cpu/rules/rules.h"

namespace lamina::cpu {
namespace {

/// Whether only gradients of the recurrence read this output, each in its proper place and under the same mask.
bool is_ignored_where_masked(const GraphEditor& editor, const Node& forward, size_t output, size_t input) {
  const Tensor& value = forward.outputs[output];
  const std::vector<const Node*> readers = editor.readers(value);
  return readers.size() == editor.use_count(value) && std::ranges::all_of(readers, [&](const Node* reader) {
           const auto* gradient = reader->op->as<prim::RecurrenceGrad>();
           return gradient != nullptr && gradient->is_masked && same(reader->inputs[input], value) &&
                  same(reader->inputs[prim::RecurrenceGrad::optional_inputs], forward.inputs[prim::Recurrence::mask]);
         });
}

}  // namespace

std::vector<size_t> LeanRecurrence::kept_outputs() const {
  using Whole = prim::Recurrence;
  std::vector<size_t> kept;
  if (keeps_states) kept.push_back(Whole::states);
  if (keeps_steps) kept.insert(kept.end(), {Whole::earlier_states, Whole::gates, Whole::inner});
  kept.push_back(Whole::last_state);
  if (recurrence.is_lstm()) kept.push_back(Whole::last_carry);
  return kept;
}

Specs LeanRecurrence::infer(const Specs& inputs) const {
  const Specs all = recurrence.infer(inputs);
  Specs kept;
  for (const size_t output : kept_outputs()) kept.push_back(all[output]);
  return kept;
}

Tensors LeanRecurrence::decompose(const Tensors& inputs) const {
  using Whole = prim::Recurrence;
  const Tensors all = record(recurrence, inputs);
  Tensors kept;
  for (const size_t output : kept_outputs()) {
    const bool is_masked = inputs.size() > Whole::mask && (output == Whole::gates || output == Whole::inner);
    kept.push_back(is_masked ? prim::where_leading(inputs[Whole::mask], all[output], ops::zeros({}, all[0].dtype()))
                             : all[output]);
  }
  return kept;
}

// reverse_time(reverse_time(x)) -> x
void merge_reversals(GraphEditor& editor, const Node& node) {
  if (node.op->as<prim::ReverseTime>() == nullptr) return;
  if (const Node* inner = editor.producer<prim::ReverseTime>(node.inputs[0]))
    editor.replace(node.outputs[0], inner->inputs[0]);
}

void drop_unread_steps(GraphEditor& editor, const Node& node) {
  using Whole = prim::Recurrence;
  const auto* recurrence = float_op<Whole>(node);
  if (recurrence == nullptr) return;
  if (node.inputs.size() > Whole::mask &&
      !(is_ignored_where_masked(editor, node, Whole::gates, prim::RecurrenceGrad::gates) &&
        is_ignored_where_masked(editor, node, Whole::inner, prim::RecurrenceGrad::inner)))
    return;
  const auto is_read = [&](size_t output) { return editor.use_count(node.outputs[output]) > 0; };
  const LeanRecurrence lean{*recurrence, is_read(Whole::states),
                            is_read(Whole::earlier_states) || is_read(Whole::gates) || is_read(Whole::inner)};
  Tensors old_values;
  for (const size_t output : lean.kept_outputs()) old_values.push_back(node.outputs[output]);
  replace_all(editor, old_values, record(lean, node.inputs));
}

}  // namespace lamina::cpu
