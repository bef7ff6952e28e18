#pragma once

// Scores logits of many classes from the product that makes them, so that nothing needs the logits themselves.

#include <lamina/graph/tensor.h>

#include <optional>

namespace lamina::detail {

/// Both have a value for each row of the logits, which is 0 where the row does not count.
struct ClassScores {
  Tensor cross_entropy, likeliest;
};

/// Nothing unless the open trace shows that the logits are a product with a table of many classes, perhaps with a bias.
/// No gradient passes through `logits` itself. `counts` is a bool for each label, or undefined if all count.
std::optional<ClassScores> scores_from_product(const Tensor& logits, const Tensor& labels, const Tensor& counts);

}  // namespace lamina::detail
