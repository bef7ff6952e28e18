#pragma once

// An array in a config: a number, or lists of numbers within each other.

#include <lamina/graph/config.h>
#include <lamina/graph/tensor.h>

namespace lamina::detail {

/// Refuses an empty list, and rows that differ in shape. With `takes_bools`, true and false are 1 and 0.
NestedValues read_nested_numbers(const Config& config, bool takes_bools = false);
/// `dtype` decides whether the values are written as reals, integers or bools.
Config write_nested_numbers(const std::vector<double>& values, const Shape& shape, DType dtype = DType::float64);

}  // namespace lamina::detail
