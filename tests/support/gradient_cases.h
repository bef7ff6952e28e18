#pragma once

#include <lamina/graph/tensor.h>

#include <functional>
#include <string>

namespace lamina::test {

using TensorFunction = std::function<Tensors(const Tensors&)>;

/// A function of float64 tensors that is smooth around its seeded inputs.
struct GradientCase {
  std::string name;
  /// -n is an axis of length n that the input signature leaves unknown.
  std::vector<Ints> shapes;
  std::function<TensorList(const Tensors&)> body;
  /// The range of the inputs.
  double low = -2, high = 2;
  /// The highest derivative that is checked.
  int orders = 2;

  Tensors inputs() const;
  Specs signature() const;
};

/// Between them and their derivatives, these hold every op that has a gradient.
const std::vector<GradientCase>& gradient_cases();
void add_composed_cases(std::vector<GradientCase>& cases);
void add_control_cases(std::vector<GradientCase>& cases);
/// The ops whose gradient is zero by definition, or that take or give no floats.
const std::vector<std::string>& ops_without_gradient();

}  // namespace lamina::test
