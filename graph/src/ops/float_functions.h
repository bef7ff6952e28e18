#pragma once

// The functions of one float, a row each. From its row come an op's struct, its function in `ops::`, its derivative,
// its kernels on the reference and cpu backends, and its facts for fusion, streams and the checks of models.

#include <cmath>
#include <numbers>

// ROW(struct, name, cost, least value, greatest value, the value at the number x, the gradient from the tensors x, y,
// dy)
// clang-format off
#define LAMINA_FLOAT_FUNCTIONS(ROW) \
  ROW(Floor, floor, 1, -HUGE_VAL, HUGE_VAL, std::floor(x), Tensor()) \
  ROW(Sqrt, sqrt, 8, 0, HUGE_VAL, std::sqrt(x), dy * 0.5 / y) \
  ROW(Rsqrt, rsqrt, 8, 0, HUGE_VAL, 1 / std::sqrt(x), dy * -0.5 * y / x) \
  ROW(Exp, exp, 8, 0, HUGE_VAL, std::exp(x), dy * y) \
  ROW(Expm1, expm1, 20, -1, HUGE_VAL, std::expm1(x), dy * (y + 1)) \
  ROW(Erf, erf, 20, -1, 1, std::erf(x), dy * ops::exp(-ops::square(x)) * (2 * std::numbers::inv_sqrtpi)) \
  ROW(Log, log, 20, -HUGE_VAL, HUGE_VAL, std::log(x), dy / x) \
  ROW(Log1p, log1p, 20, -HUGE_VAL, HUGE_VAL, std::log1p(x), dy / (1 + x)) \
  ROW(Sin, sin, 20, -1, 1, std::sin(x), dy * ops::cos(x)) \
  ROW(Cos, cos, 20, -1, 1, std::cos(x), -dy * ops::sin(x)) \
  ROW(Tanh, tanh, 20, -1, 1, std::tanh(x), dy * (1 - ops::square(y))) \
  ROW(Sigmoid, sigmoid, 20, 0, 1, 1 / (1 + std::exp(-x)), dy * y * (1 - y)) \
  ROW(Softplus, softplus, 20, 0, HUGE_VAL, (x > 0 ? x : 0) + std::log1p(std::exp(-std::abs(x))), dy * ops::sigmoid(x))
// clang-format on
