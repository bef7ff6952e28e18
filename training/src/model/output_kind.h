#pragma once

// What a model's outputs are, as its traced graph shows. Layers' classes and nesting play no part.

#include <lamina/training/model.h>

#include <mutex>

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

/// The kinds of a network's outputs, found when they are first asked for. Any thread may ask.
class OutputKinds {
 public:
  explicit OutputKinds(Network network) : network_(std::move(network)) {}
  OutputKind of(size_t output) const;

 private:
  Network network_;
  mutable std::mutex mutex_;
  /// The outputs that `kinds_` was found for. A Sequential may grow.
  mutable Tensors outputs_;
  mutable std::vector<OutputKind> kinds_;
};

OutputKind kind_of(const Model& model, size_t output);

/// Whether the output's classes part at 0, as logits and a hinge loss's margins do.
bool gives_logits(const OutputKind& kind, const std::optional<Loss>& loss);

/// A single unit above it stands for class 1: 0 for logits, and else 0.5. Any thread may call it.
double threshold_of(const Model& model, size_t output);

}  // namespace lamina::detail
