#pragma once

// What kind of numbers an output gives to its loss and its metrics.

#include <lamina/training/losses.h>

namespace lamina::detail {

struct OutputKind {
  enum class Form : uint8_t {
    /// The graph does not tell: an input that is passed on, a loop's result, or a user's op.
    unknown,
    /// Numbers of either sign that the weights can move anywhere: a linear layer's, also behind tanh or GELU.
    scores,
    /// Such scores, cut off below as by ReLU.
    rectified,
    /// Other numbers that are never negative, such as those of softplus.
    positive,
    /// From 0 to 1, as from a sigmoid.
    probabilities,
    /// Probabilities that add up to 1.
    softmax,
    /// Always 1.
    softmax_of_one_unit,
  };
  Form form = Form::unknown;

  bool is_probability() const { return form >= Form::probabilities; }
};

/// Whether the output's classes part at 0, as logits and a hinge loss's margins do.
bool gives_logits(const OutputKind& kind, const std::optional<Loss>& loss);

}  // namespace lamina::detail
