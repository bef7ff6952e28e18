#pragma once

#include <map>

#include "backends/cuda/expressions.h"

namespace lamina::cuda {

/// The arguments of a generated kernel.
struct Slots {
  Tensors inputs, outputs;
  std::vector<uint64_t> extras = {};

  size_t of_input(const Tensor& value) const;
  size_t of_output(const Tensor& value) const;
  size_t of_scratch() const { return inputs.size() + outputs.size(); }
  size_t of_extra(uint64_t value);
};

/// The element `lane` after the one that `base` names.
struct Position {
  std::string base;
  int64_t lane = 0;
  /// Whether `base` is the first of a pack: a multiple of the width, with all of whose lanes the thread is concerned.
  bool is_packed = false;

  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 takes the comparison with 0 in it for one with a pointer.
  auto operator<=>(const Position&) const = default;
};

/// Writes the statements that compute single elements of expressions, each at most once. The lanes of a pack share
/// their loads and what else they have in common.
class ElementSource {
 public:
  /// `finished` are outputs of the kernel that an earlier pass has written.
  ElementSource(const Expressions& expressions, Slots& slots, int64_t width, Tensors finished = {})
      : expressions_(expressions), slots_(slots), width_(width), finished_(std::move(finished)) {}

  /// The element as a name. It is loaded if the value is an input or finished.
  std::string element(const Tensor& value, const Position& position);
  /// Says that `formula` gives the element.
  void define(const Tensor& value, const Position& position, const std::string& formula);
  const std::string& statements() const { return statements_; }
  /// The largest count that its positions must hold.
  int64_t reach() const { return reach_; }

 private:
  /// Gives `formula` a name, and returns that. Equal formulas share one.
  std::string named(const std::string& type, const std::string& formula);
  std::string new_name() { return format_text("v{}", name_count_++); }
  std::string index(const std::string& formula);
  std::string index(const Position& position);
  /// Where a position in an array of `lengths` lies in another array.
  Position mapped(const Position& position, const Ints& lengths, const Ints& strides, int64_t start = 0);
  /// The same column of another row, in an array of rows of this length.
  Position in_row(const std::string& row, const Position& column, int64_t length);
  /// The positions that are worked out together with this one in a block of statements.
  std::vector<Position> lanes_with(const Position& position, bool can_share) const;
  /// Runs `write`, whose names end with it.
  void in_scope(const std::function<void()>& write);

  std::string loaded(const Tensor& value, size_t slot, const Position& position);
  std::string computed(const detail::Node& node, const Position& position);
  std::string elementwise(const detail::Node& node, const Position& position);
  std::string gathered(const detail::Node& node, const Position& position);
  std::string over_window(const detail::Node& node, const Position& position);

  /// A run of places along an axis of the output that come from one input.
  struct Piece {
    Tensor input;
    int64_t first, step;
  };
  /// The element of an output that is made of `pieces`, and is zero outside them.
  std::string pieced(const Tensor& output, int axis, const std::vector<Piece>& pieces, const Position& position);

  const Expressions& expressions_;
  Slots& slots_;
  int64_t width_;
  Tensors finished_;
  std::string statements_;
  int name_count_ = 0;
  int64_t reach_ = 0;
  /// What the statements so far have defined, and is still in scope.
  std::map<std::string, std::string> formulas_;
  std::map<std::pair<const detail::TensorState*, Position>, std::string> elements_;
};

}  // namespace lamina::cuda
