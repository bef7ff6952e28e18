#pragma once

#include <lamina/graph/variable.h>

#include <memory>

namespace lamina {

namespace detail {
class Recording;
}

struct GradientOptions {
  /// The gradient of each target. Default: ones, which differentiates the sum of all targets.
  Tensors output_gradients = {};
  /// Gives zeros, not an undefined tensor, for a source that no target depends on.
  bool unconnected_zeros = false;
};

/// Remembers the ops of this thread while it lives, in eager code and in traces alike, so as to differentiate them.
/// Taking a gradient is recorded too, so a gradient can be differentiated again.
class GradientTape {
 public:
  GradientTape();
  ~GradientTape();
  GradientTape(const GradientTape&) = delete;
  GradientTape& operator=(const GradientTape&) = delete;

  /// One for each source. A variable's gradient sums over its reads. Integer tensors carry none.
  Tensors gradients(const TensorList& targets, const Variables& sources, const GradientOptions& options = {}) const;
  Tensors gradients(const TensorList& targets, const Tensors& sources, const GradientOptions& options = {}) const;
  Tensor gradient(const TensorList& targets, const Variable& source, const GradientOptions& options = {}) const;
  Tensor gradient(const TensorList& targets, const Tensor& source, const GradientOptions& options = {}) const;

 private:
  std::unique_ptr<detail::Recording> recording_;
};

}  // namespace lamina
