#pragma once

#include <lamina/graph/tensor.h>

#include <string>

namespace lamina::test {

inline const std::vector<std::string> devices = {"reference", "cpu"};

/// Uniform values that owe nothing to lamina's own random numbers.
Tensor seeded(const Shape& shape, uint64_t seed, double low = -1, double high = 1, DType dtype = DType::float32);

/// Empty if both have one spec and each value is within `tolerance` * (1 + |expected|); else the first difference.
/// NaN matches NaN.
std::string mismatch(const Tensor& found, const Tensor& expected, double tolerance = 0);
std::string mismatch(const Tensors& found, const Tensors& expected, double tolerance = 0);

}  // namespace lamina::test
