#pragma once

// The ops that treat each row by itself, and how they run on fewer rows.

#include <optional>

#include "ir/graph.h"

namespace lamina::cpu {

/// How many of the first axes make up `rows` rows; 0 if none do.
int row_axes(const Shape& shape, int64_t rows);
/// The shape with one axis of `rows` in the place of its first `axes`.
Shape with_rows(const Shape& shape, int axes, int64_t rows);

/// A node whose first axes are merged into one of rows. Each row of an output follows from that row of the inputs, or
/// else the output is a sum of such terms over the rows.
struct RowForm {
  struct Input {
    enum class Kind : uint8_t {
      rows,
      /// All rows read all of it.
      shared,
      /// It has rows once it is broadcast to `shape`, as a table of positions has.
      broadcast,
    };
    Kind kind;
    /// The shape that the op takes it in. Unless it is shared, the first `axes` hold the rows.
    Shape shape;
    int axes = 0;
  };

  /// The op for inputs with one axis of rows. Their number is set by `for_rows`.
  OpPtr op;
  std::vector<Input> inputs;
  /// For each output, whether it is a sum over the rows.
  std::vector<bool> sums;

  bool reads_rows(size_t input) const { return inputs[input].kind == Input::Kind::rows; }
};

/// The result is empty for a node that mixes rows or has none, and for an op of which nothing is known.
std::optional<RowForm> row_form(const detail::Node& node, int64_t rows);

/// The op with this length for the first axis of any shape among its attributes.
OpPtr for_rows(const OpPtr& op, int64_t rows);

template <class Definition>
OpPtr op_of(Definition definition) {
  return std::make_shared<OpOf<Definition>>(std::move(definition));
}

template <class... Definitions>
bool is_any_of(const Op& op) {
  return (... || (op.as<Definitions>() != nullptr));
}

}  // namespace lamina::cpu
