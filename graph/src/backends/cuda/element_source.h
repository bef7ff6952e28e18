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
  size_t add_extra(uint64_t value);
};

/// Writes the statements that compute single elements of expressions, each at most once.
class ElementSource {
 public:
  ElementSource(const Expressions& expressions, Slots& slots) : expressions_(expressions), slots_(slots) {}

  /// The name of the element at the position `index`, which is a name too. It is loaded if the value is an input.
  std::string element(const Tensor& value, const std::string& index);
  const std::string& statements() const { return statements_; }
  /// The most elements of any value that it has met.
  int64_t reach() const { return reach_; }

 private:
  /// Gives `formula` a name, and returns that. Equal formulas share one.
  std::string named(const std::string& type, const std::string& formula);
  std::string position(const std::string& formula);
  std::string computed(const detail::Node& node, const std::string& index);
  std::string elementwise(const detail::Node& node, const std::string& index);
  std::string gathered(const detail::Node& node, const std::string& index);

  /// A run of places along an axis of the output that come from one input.
  struct Piece {
    Tensor input;
    int64_t first, step;
  };
  /// The element of an output that is made of `pieces`, and is zero outside them.
  std::string pieced(const Tensor& output, int axis, const std::vector<Piece>& pieces, const std::string& index);

  const Expressions& expressions_;
  Slots& slots_;
  std::string statements_;
  int name_count_ = 0;
  int64_t reach_ = 0;
  /// What the statements so far have defined, and is still in scope.
  std::map<std::string, std::string> formulas_;
  std::map<std::pair<const detail::TensorState*, std::string>, std::string> elements_;
};

}  // namespace lamina::cuda
