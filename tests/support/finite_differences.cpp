#include "finite_differences.h"

#include <lamina/graph/gradient.h>

namespace lamina::test {

Tensor score(const Tensors& outputs) {
  Tensor total = tensor(0);
  for (size_t i = 0; i < outputs.size(); ++i)
    total = total + ops::sum(ops::sin(outputs[i] + 0.3 * static_cast<double>(i + 1)));
  return total;
}

TensorFunction reverse_gradients(const TensorFunction& function) {
  return [function](const Tensors& inputs) {
    const GradientTape tape;
    return tape.gradients(score(function(inputs)), inputs, {.unconnected_zeros = true});
  };
}

Tensors numeric_tangents(const TensorFunction& function, const Tensors& inputs, const Tensors& tangents) {
  constexpr double step = 1e-6;
  const auto at = [&](double distance) {
    Tensors moved;
    for (size_t i = 0; i < inputs.size(); ++i) moved.push_back(inputs[i] + tangents[i] * distance);
    return function(moved);
  };
  Tensors slopes = at(step);
  const Tensors behind = at(-step);
  for (size_t i = 0; i < slopes.size(); ++i) slopes[i] = (slopes[i] - behind[i]) / (2 * step);
  return slopes;
}

Tensors numeric_gradients(const TensorFunction& function, const Tensors& inputs) {
  const TensorFunction scored = [&](const Tensors& x) { return Tensors{score(function(x))}; };
  Tensors zeros, gradients;
  for (const Tensor& input : inputs) zeros.push_back(ops::zeros_like(input));
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Shape& shape = inputs[i].shape();
    std::vector<double> slopes(int64_t{shape.elements()});
    for (size_t element = 0; element < slopes.size(); ++element) {
      std::vector<double> direction(slopes.size());
      direction[element] = 1;
      Tensors tangents = zeros;
      tangents[i] = tensor(direction, shape);
      slopes[element] = numeric_tangents(scored, inputs, tangents)[0].item<double>();
    }
    gradients.push_back(tensor(slopes, shape));
  }
  return gradients;
}

}  // namespace lamina::test
