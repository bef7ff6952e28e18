#pragma once

// Suspects are values such as NaN, infinities and no-data markers, which do no harm only where something masks them.

#include <span>

#include "core/checks/taint.h"

namespace lamina::detail {

/// The values of an array that are no suspects.
struct Limits {
  double low, high;

  /// The values whose squares do not overflow.
  static Limits of(DType dtype);
  bool hold(double value) const { return value >= low && value <= high; }
};

Ints rows_with_suspects(const Tensor& array, const Limits& bounds);

struct Suspect {
  int64_t row;
  double value;
  /// "nan at [3, 0]"
  std::string text;
};

/// The first suspect of `inputs[index]` that reaches an output of the graph. There are `bounds` for each input.
std::optional<Suspect> first_to_arrive(const Graph& graph, const Tensors& inputs, const std::vector<Limits>& bounds,
                                       size_t index, const TaintRules& rules);

/// The end of a refusal: why this suspect of the inputs or of the targets does harm, and what to do.
std::string harm_of(const Suspect& suspect, bool is_target);

/// Refuses a suspect in a caller's memory that would reach an output or the state of a Predictor's graph. `inputs` ends
/// with that state, which has neither names nor shapes here. Without a suspect, it allocates nothing.
void require_no_suspects(const Graph& graph, const std::vector<std::string>& names, std::span<const Shape> shapes,
                         std::span<void* const> inputs);

}  // namespace lamina::detail
