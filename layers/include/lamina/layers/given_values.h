#pragma once

#include <lamina/graph/config.h>
#include <lamina/graph/tensor.h>

namespace lamina {

/// An option's values: a number, numbers in nested braces, or by default none.
struct GivenValues {
  GivenValues() = default;
  GivenValues(double value) : values(tensor(value, DType::float64)) {}
  GivenValues(std::initializer_list<NestedValues> rows) : values(tensor(rows, DType::float64)) {}
  static GivenValues from_config(const Config& config);
  Config config() const;

  Tensor values;
};

}  // namespace lamina
