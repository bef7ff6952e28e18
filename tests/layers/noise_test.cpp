#include <lamina/graph/device.h>
#include <lamina/graph/function.h>
#include <lamina/io/yaml.h>
#include <lamina/layers/dropout.h>

#include <cmath>

#include "../support/catch.h"
#include "../support/tensors.h"

namespace lamina::test {
namespace {

const CallArgs training = {.training = true};

// Margins are five standard errors of 40,000 values.
void check_moments(const Tensor& values, double mean, double variance) {
  const Tensor z = (ops::cast(values, DType::float64) - mean) / std::sqrt(variance);
  CHECK(ops::mean(z).item<double>() == Approx(0).margin(0.025));
  CHECK(ops::var(z).item<double>() == Approx(1).margin(0.036));
}

TEST_CASE("noise has Keras's mean and variance in training", "[noise]") {
  const DeviceScope device(GENERATE(from_range(devices)));
  const Tensor threes = ops::full({200, 200}, 3);
  check_moments(GaussianNoise({.stddev = 0.5, .seed = 1})(threes, training), 3, 0.25);
  check_moments(GaussianDropout({.rate = 0.2, .seed = 1})(threes, training), 3, 9 * 0.25);

  const Tensor x = random::normal({200, 200}, SeedGenerator(2));
  const Tensor y = AlphaDropout({.rate = 0.3, .seed = 1})(x, training);
  check_moments(y, 0, 1);
  // Dropped values become -1.7581 * 0.7 / sqrt(0.7 * (1 + 0.3 * 1.7581^2)).
  CHECK(ops::mean(ops::cast(ops::abs(y + 1.059548) < 1e-5, DType::float32)).item<double>() ==
        Approx(0.3).margin(0.012));
}

TEST_CASE("spatial dropout drops whole channels of each sample", "[noise]") {
  struct Spatial {
    Layer layer;
    Shape shape;
    IntList space;
  };
  for (const Spatial& each : std::vector<Spatial>{
           {SpatialDropout1D({.rate = 0.75, .seed = 1}), {50, 3, 40}, 1},
           {SpatialDropout2D({.rate = 0.75, .seed = 1}), {50, 2, 3, 40}, {1, 2}},
           {SpatialDropout2D({.rate = 0.75, .data_format = "channels_first", .seed = 1}), {50, 40, 2, 3}, {2, 3}},
           {SpatialDropout3D({.rate = 0.75, .seed = 1}), {50, 2, 2, 2, 40}, {1, 2, 3}},
           {SpatialDropout3D({.rate = 0.75, .data_format = "channels_first", .seed = 1}),
            {50, 40, 2, 2, 2},
            {2, 3, 4}}}) {
    CAPTURE(to_text(each.layer.config()));
    const Tensor y = each.layer(ops::ones(each.shape), training), channels = ops::max(y, {.axis = each.space});
    CHECK(mismatch(ops::min(y, {.axis = each.space}), channels) == "");
    CHECK(mismatch(channels * (channels - 4), ops::zeros({50, 40})) == "");
    CHECK(ops::mean(channels).item<double>() == Approx(1).margin(0.2));
    for (const int axis : {0, 1}) CHECK(ops::mean(ops::var(channels, {.axis = axis})).item<double>() > 2);
    CHECK_THROWS_WITH(each.layer(ops::ones({2, 2})), Says("space axes and channels, got shape (2, 2)"));
  }
}

TEST_CASE("noise is new at each call, follows from its seed, and is absent outside training", "[noise]") {
  const std::string yaml = GENERATE("AlphaDropout: {rate: 0.5, noise_shape: [null, 1, null], seed: 3}",
                                    "GaussianDropout: {rate: 0.5, seed: 3}", "GaussianNoise: {stddev: 2, seed: 3}",
                                    "SpatialDropout1D: {rate: 0.5, seed: 3}");
  CAPTURE(yaml);
  const Layer layer = layer_registry().make(parse_yaml(yaml)), same_seed = layer_registry().make(parse_yaml(yaml));
  const Tensor x = seeded({8, 2, 8}, 1);
  const auto step = function([&](const Tensor& batch) { return layer(batch, training); });
  const Tensor first = step(x), second = step(x);
  CHECK(mismatch(first, second) != "");
  CHECK(mismatch(same_seed(x, training), first, 1e-6) == "");
  CHECK(mismatch(same_seed(x, training), second, 1e-6) == "");
  CHECK(mismatch(layer(x), x) == "");
}

}  // namespace
}  // namespace lamina::test
