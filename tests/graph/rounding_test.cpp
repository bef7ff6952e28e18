#include <lamina/graph/device.h>
#include <lamina/graph/function.h>
#include <lamina/graph/gradient.h>
#include <lamina/graph/internal/base.h>
#include <lamina/graph/internal/ir.h>

#include <cmath>

#include "../support/catch.h"
#include "../support/tensors.h"

namespace lamina::test {
namespace {

using detail::Precision;
using detail::rounded;

constexpr double infinity = std::numeric_limits<double>::infinity(), nan = std::numeric_limits<double>::quiet_NaN();

/// Pairs of a value and its rounding, which are tried with both signs.
void check_rounding(Precision precision, const std::vector<std::pair<double, double>>& cases) {
  std::vector<float> given, expected;
  for (const auto& [value, result] : cases) {
    for (const int sign : {1, -1}) {
      given.push_back(static_cast<float>(sign * value));
      expected.push_back(static_cast<float>(sign * result));
    }
  }
  for (const std::string& name : devices) {
    const DeviceScope device(name);
    const std::vector<float> found = rounded(tensor(given, {given.size()}), precision).to_vector<float>();
    for (size_t i = 0; i < given.size(); ++i) {
      CAPTURE(name, given[i], found[i]);
      CHECK((std::isnan(expected[i]) ? std::isnan(found[i]) : half::bits_of(found[i]) == half::bits_of(expected[i])));
    }
  }
}

TEST_CASE("values round to the nearest of 16 bits, and ties to the even one", "[precision]") {
  check_rounding(Precision::float16, {{0, 0},
                                      {1 + 0x1p-11, 1},
                                      {1 + 0x1p-11 + 0x1p-23, 1 + 0x1p-10},
                                      {1 + 0x3p-11, 1 + 0x1p-9},
                                      {2 - 0x1p-11, 2},
                                      {0x1p-25, 0},
                                      {0x1p-25 + 0x1p-48, 0x1p-24},
                                      {0x3p-25, 0x1p-23},
                                      {0x1p-14 - 0x1p-25, 0x1p-14},
                                      {65519.99, 65504},
                                      {65520, infinity},
                                      {infinity, infinity},
                                      {nan, nan}});
  check_rounding(Precision::bfloat16, {{0, 0},
                                       {1 + 0x1p-8, 1},
                                       {1 + 0x1p-8 + 0x1p-23, 1 + 0x1p-7},
                                       {1 + 0x3p-8, 1 + 0x1p-6},
                                       {0x1p-134, 0},
                                       {0x3p-134, 0x1p-132},
                                       {0x1.fefffep127, 0x1.fep127},
                                       {0x1.ffp127, infinity},
                                       {infinity, infinity},
                                       {nan, nan}});
}

TEST_CASE("a NaN stays one, whatever its payload", "[precision]") {
  for (const uint32_t bits : {0x7F800001U, 0x7FFFFFFFU, 0xFFFFFFFFU, 0xFF800001U}) {
    CHECK(std::isnan(half::from_float16(half::to_float16(half::float_of(bits)))));
    CHECK(std::isnan(half::from_bfloat16(half::to_bfloat16(half::float_of(bits)))));
  }
}

#ifdef __FLT16_MAX__
TEST_CASE("float16 agrees with the compiler's at each value, each tie and beside it", "[precision]") {
  const auto native = [](int bits) { return float{__builtin_bit_cast(_Float16, static_cast<uint16_t>(bits))}; };
  int differences = 0;
  for (const int sign : {0, 0x8000}) {
    for (int bits = sign; bits < sign + 0x7C00; ++bits) {
      const float value = native(bits), tie = (value + native(bits + 1)) / 2;
      differences += half::bits_of(half::from_float16(static_cast<uint16_t>(bits))) != half::bits_of(value);
      for (const float x : {value, tie, std::nextafter(tie, 0.F), std::nextafter(tie, 2 * tie)})
        differences += half::to_float16(x) != __builtin_bit_cast(uint16_t, static_cast<_Float16>(x));
    }
  }
  CHECK(differences == 0);
}
#endif

TEST_CASE("a gradient is rounded too, and only float32 is", "[precision]") {
  const DeviceScope device(GENERATE(from_range(devices)));
  const auto gradient = [](const Tensor& x) {
    const GradientTape tape;
    return tape.gradient(rounded(x, Precision::float16) * tensor({1 + 0x1p-11, 0x1p-26, 1e5}), x);
  };
  const Tensor x = tensor({1, 2, 3}), expected = tensor({1, 0, infinity});
  CHECK(gradient(x).to_vector<float>() == expected.to_vector<float>());
  CHECK(function(gradient)(x).to_vector<float>() == expected.to_vector<float>());
  CHECK(rounded(tensor(1 + 0x1p-11, DType::float64), Precision::float16).item<double>() == 1 + 0x1p-11);
}

TEST_CASE("a product in a scope rounds its operands and its result, but not its partial sums", "[precision]") {
  const DeviceScope device(GENERATE(from_range(devices)));
  // The operands become 256, 1, 1, 1. Their sum, 259, is a tie that goes to 260; rounding each partial sum gives 256.
  const Tensor a = tensor({{257, 1, 1, 1}}), b = tensor({{1}, {1}, {1}, {1 + 0x1p-9}});
  {
    const detail::PrecisionScope scope(Precision::bfloat16);
    CHECK(ops::matmul(a, b).item<float>() == 260);
    CHECK(ops::conv(ops::reshape(a, {1, 4, 1}), ops::reshape(b, {4, 1, 1})).item<float>() == 260);
    CHECK(ops::matmul(tensor({{257, -256}}), tensor({{1}, {1}})).item<float>() == 0);
  }
  CHECK(ops::matmul(a, b).item<float>() == 260 + 0x1p-9);
}

}  // namespace
}  // namespace lamina::test
