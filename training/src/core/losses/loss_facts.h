#pragma once

// What a loss expects of an output, as its description shows.

#include <lamina/training/losses.h>

namespace lamina::detail {

/// Empty for a loss without a description.
std::string class_of(const Loss& loss);
bool is_built_in(const Loss& loss);

/// Whether it has `from_logits: true`.
bool takes_logits(const Loss& loss);
/// Whether it is a cross-entropy, or the like, that takes the logarithm of the output.
bool takes_probabilities(const Loss& loss);
bool is_hinge(const Loss& loss);
bool is_binary_crossentropy(const Loss& loss);
/// Set if each position has one of several classes, as a number or one-hot: the output's axis that holds them.
std::optional<int> class_axis_of(const Loss& loss);

}  // namespace lamina::detail
