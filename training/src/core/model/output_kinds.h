#pragma once

// What a model's outputs are, as its traced graph shows. Layers' classes and nesting play no part.

#include <lamina/training/model.h>

#include <mutex>

#include "core/losses/output_kind.h"

namespace lamina::detail {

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

/// A single unit above it stands for class 1: 0 for logits, and else 0.5. Any thread may call it.
double threshold_of(const Model& model, size_t output);

}  // namespace lamina::detail
