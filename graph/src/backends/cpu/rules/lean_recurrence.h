#pragma once

#include <lamina/graph/op.h>

#include <vector>

#include "compiler/editor.h"
#include "ops/recurrence.h"

namespace lamina::cpu {

/// A recurrence with only the outputs that are read. Its `gates` and `inner` are 0 at masked steps, which its gradient
/// ignores, so those steps need no product.
struct LeanRecurrence {
  static constexpr auto name = "lean_recurrence";
  static constexpr auto effect = Effect::pure;
  /// `keeps_steps` is for the gradient's inputs: `earlier_states`, `gates` and `inner`.
  LAMINA_OPTIONS((prim::Recurrence, recurrence, {}), (bool, keeps_states, false), (bool, keeps_steps, false))

  /// Which of the recurrence's outputs it has, in their order.
  std::vector<size_t> kept_outputs() const;
  Specs infer(const Specs& inputs) const;
  Tensors decompose(const Tensors& inputs) const;
};

/// The rewrite rule that cancels the two reversals after a Bidirectional's backward layer, and their gradients.
void merge_reversals(detail::GraphEditor& editor, const detail::Node& node);
/// The rewrite rule that records LeanRecurrence.
void drop_unread_steps(detail::GraphEditor& editor, const detail::Node& node);

}  // namespace lamina::cpu
