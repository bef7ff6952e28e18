#pragma once

// For finding out what a model's results depend on, by running it.

#include <lamina/layers/network.h>

namespace lamina::detail {

/// Weights that start out all alike, as zeros do, would hide what a model does once they are trained. While this lives,
/// their values differ.
class DistinctWeights {
 public:
  explicit DistinctWeights(const Network& model);
  ~DistinctWeights();
  DistinctWeights(const DistinctWeights&) = delete;
  DistinctWeights& operator=(const DistinctWeights&) = delete;

 private:
  std::vector<std::pair<Variable, Tensor>> replaced_;
};

bool differ_beyond_rounding(const Tensor& one, const Tensor& other);

}  // namespace lamina::detail
