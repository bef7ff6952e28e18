#include "tensors.h"

#include <lamina/graph/ops.h>
#include <lamina/graph/text.h>

#include <cmath>
#include <random>

namespace lamina::test {

Tensor seeded(const Shape& shape, uint64_t seed, double low, double high, DType dtype) {
  std::mt19937_64 engine(seed);
  std::vector<double> values(int64_t{shape.elements()});
  for (double& value : values) value = low + (high - low) * static_cast<double>(engine() >> 11) * 0x1p-53;
  return ops::cast(tensor(values, shape), dtype);
}

std::string mismatch(const Tensor& found, const Tensor& expected, double tolerance, NaNs nans) {
  if (found.spec() != expected.spec()) return format_text("found {}, expected {}", found.spec(), expected.spec());
  const std::vector<double> a = found.to_vector<double>(), b = expected.to_vector<double>();
  for (size_t i = 0; i < a.size(); ++i) {
    const bool is_near = std::isfinite(b[i]) && std::abs(a[i] - b[i]) <= tolerance * (1 + std::abs(b[i]));
    if (is_near || a[i] == b[i] || (nans == NaNs::match && std::isnan(a[i]) && std::isnan(b[i]))) continue;
    return format_text("value {} is {}, expected {}", i, a[i], b[i]);
  }
  return "";
}

std::string mismatch(const Tensors& found, const Tensors& expected, double tolerance, NaNs nans) {
  if (found.size() != expected.size()) return format_text("{} tensors, expected {}", found.size(), expected.size());
  for (size_t i = 0; i < found.size(); ++i) {
    const std::string difference = mismatch(found[i], expected[i], tolerance, nans);
    if (!difference.empty()) return format_text("tensor {}: {}", i, difference);
  }
  return "";
}

}  // namespace lamina::test
