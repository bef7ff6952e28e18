#pragma once

#include <lamina/graph/tensor.h>

#include <string>

namespace lamina::test {

inline const std::vector<std::string> devices = {"reference", "cpu"};

/// Uniform values that owe nothing to lamina's own random numbers.
Tensor seeded(const Shape& shape, uint64_t seed, double low = -1, double high = 1, DType dtype = DType::float32);

/// Two results that are both NaN are most often both wrong.
enum class NaNs : uint8_t { differ, match };

/// Empty if both have one spec and each value is within `tolerance` * (1 + |expected|); else the first difference.
std::string mismatch(const Tensor& found, const Tensor& expected, double tolerance = 0, NaNs nans = NaNs::differ);
std::string mismatch(const Tensors& found, const Tensors& expected, double tolerance = 0, NaNs nans = NaNs::differ);

}  // namespace lamina::test
