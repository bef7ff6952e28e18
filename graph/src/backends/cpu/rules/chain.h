#pragma once

#include <lamina/graph/op.h>

#include "compiler/editor.h"

namespace lamina::cpu {

/// Elementwise ops on float32 and bool that run one tile at a time, so that only the last one's result is stored.
/// Values are numbered from the inputs, which broadcast to `shape`, on through the results of `ops`.
struct Chain {
  static constexpr auto name = "elementwise_chain";
  static constexpr auto effect = Effect::pure;
  static constexpr size_t max_inputs = 16, max_operands = 3;
  /// `operands` has `max_operands` numbers for each op, filled up with -1. A "cast" is from bool to float32.
  LAMINA_OPTIONS((std::vector<std::string>, ops, {}), (Ints, operands, {}), (Shape, shape, {}),
                 (bool, gives_bool, false))

  Ints operands_of(size_t step) const;
  Spec infer(const Specs& inputs) const;
  Tensors decompose(const Tensors& inputs) const;
};

/// The rewrite rule that makes chains.
void fuse_elementwise(detail::GraphEditor& editor, const detail::Node& node);

}  // namespace lamina::cpu
