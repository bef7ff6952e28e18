#include <lamina/graph/random.h>
#include <lamina/io/yaml.h>
#include <lamina/layers/initializers.h>

#include <cmath>

#include "../support/catch.h"
#include "../support/tensors.h"

namespace lamina::test {
namespace {

Tensor initial(const std::string& yaml, const Shape& shape) {
  return Initializer::from_config(parse_yaml(yaml))(shape);
}

TEST_CASE("random initializers have Keras's spread and bounds", "[layers]") {
  struct Distribution {
    std::string yaml;
    double mean, stddev;
    /// How far from the mean values reach, in standard deviations; 0 if there is no bound.
    double reach;
  };
  // Cutting a normal distribution at two leaves it this standard deviation.
  constexpr double cut = 0.8796256610342398, truncated = 2 / cut, fan_in = 9 * 40, fan_out = 9 * 120;
  const double uniform = std::sqrt(3);
  set_random_seed(1);
  for (const auto& [yaml, mean, stddev, reach] :
       std::vector<Distribution>{{"glorot_uniform", 0, std::sqrt(2 / (fan_in + fan_out)), uniform},
                                 {"glorot_normal", 0, std::sqrt(2 / (fan_in + fan_out)), truncated},
                                 {"he_uniform", 0, std::sqrt(2 / fan_in), uniform},
                                 {"he_normal", 0, std::sqrt(2 / fan_in), truncated},
                                 {"lecun_uniform", 0, std::sqrt(1 / fan_in), uniform},
                                 {"lecun_normal", 0, std::sqrt(1 / fan_in), truncated},
                                 {"VarianceScaling: {scale: 3, mode: fan_out, distribution: untruncated_normal}", 0,
                                  std::sqrt(3 / fan_out), 0},
                                 {"random_normal", 0, 0.05, 0},
                                 {"TruncatedNormal: {mean: 1, stddev: 2}", 1, 2 * cut, truncated},
                                 {"RandomUniform: {minval: 1, maxval: 3}", 2, 1 / uniform, uniform}}) {
    CAPTURE(yaml);
    const Tensor z = (ops::cast(initial(yaml, {3, 3, 40, 120}), DType::float64) - mean) / stddev;
    // Five standard errors of 43,200 values are 0.024 for the mean, and at most 0.034 for the variance.
    CHECK(ops::mean(z).item<double>() == Approx(0).margin(0.024));
    CHECK(ops::var(z).item<double>() == Approx(1).margin(0.034));
    const auto furthest = ops::max(ops::abs(z)).item<double>();
    CHECK((reach == 0 ? furthest > 3.5 : furthest > 0.99 * reach && furthest < 1.00001 * reach));
  }
}

TEST_CASE("the other initializers give their exact values", "[layers]") {
  CHECK(mismatch(initial("zeros", {2}), tensor({0, 0})) == "");
  CHECK(mismatch(initial("ones", {2}), tensor({1, 1})) == "");
  CHECK(mismatch(initial("Constant: {value: 0.1}", {2}), tensor({0.1, 0.1})) == "");
  CHECK(mismatch(initial("Identity: {gain: 2}", {2, 3}), tensor({{2, 0, 0}, {0, 2, 0}})) == "");
  for (const Tensor& tall :
       {initial("Orthogonal: {gain: 2}", {5, 2}), ops::transpose(initial("Orthogonal: {gain: 2}", {2, 5}))})
    CHECK(mismatch(ops::matmul(ops::transpose(tall), tall), tensor({{4, 0}, {0, 4}}), 1e-5) == "");
}

TEST_CASE("an initializer repeats itself only with a seed of its own", "[layers]") {
  CHECK(mismatch(initial("HeNormal: {seed: 1}", {4, 4}), initial("HeNormal: {seed: 1}", {4, 4})) == "");
  CHECK(mismatch(initial("HeNormal", {4, 4}), initial("HeNormal", {4, 4})) != "");
}

}  // namespace
}  // namespace lamina::test
