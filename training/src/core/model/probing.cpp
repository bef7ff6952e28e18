#include "core/model/probing.h"

#include <lamina/graph/internal/ir.h>

#include <algorithm>
#include <cmath>

namespace lamina::detail {

DistinctWeights::DistinctWeights(const Network& model) {
  const EagerScope outside_traces;
  for (const Variable& weight : model.trainable_weights()) {
    std::vector<double> values = weight.to_vector<double>();
    if (values.empty() || std::ranges::count(values, values[0]) != std::ssize(values)) continue;
    replaced_.emplace_back(weight, weight);
    for (size_t i = 0; i < values.size(); ++i) values[i] += std::sin(static_cast<double>(i + 1)) / 8;
    weight.assign(converted(tensor(values, weight.shape()), weight.dtype()));
  }
}

DistinctWeights::~DistinctWeights() {
  const EagerScope outside_traces;
  for (const auto& [weight, value] : replaced_) weight.assign(value);
}

bool differ_beyond_rounding(const Tensor& one, const Tensor& other) {
  const std::vector<double> a = one.to_vector<double>(), b = other.to_vector<double>();
  double largest = 0, gap = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    largest = std::max(largest, std::abs(a[i]));
    gap = std::max(gap, std::abs(a[i] - b[i]));
  }
  return gap > 1e-4 * largest;
}

}  // namespace lamina::detail
