#include <lamina/graph/device.h>
#include <lamina/graph/random.h>

#include <cmath>

#include "../support/catch.h"
#include "../support/tensors.h"
#include "ops/philox.h"

namespace lamina::test {
namespace {

constexpr int draws = 40000;

/// Whether the mean of independent `values` is within five standard errors of what their distribution has.
bool has_mean(const Tensor& values, double mean, double stddev) {
  return std::abs(ops::mean(ops::cast(values, DType::float64)).item<double>() - mean) < 5 * stddev / std::sqrt(draws);
}
bool has_share(const Tensor& events, double share) { return has_mean(events, share, std::sqrt(share * (1 - share))); }

TEST_CASE("Philox gives Random123's known answers", "[graph]") {
  using philox::Words;
  CHECK(philox::block(0, 0, 0) == Words{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8});
  CHECK(philox::block(~0ULL, ~0ULL, ~0ULL) == Words{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd});
  CHECK(philox::block(0x299f31d0a4093822, 0x0370734413198a2e, 0x85a308d3243f6a88) ==
        Words{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1});
}

TEST_CASE("random draws have their distributions", "[graph]") {
  const DeviceScope device(GENERATE(from_range(devices)));
  const SeedGenerator seed(1);

  const Tensor uniform = random::uniform({draws}, seed, 2, 6);
  CHECK(ops::min(uniform).item<double>() >= 2);
  CHECK(ops::max(uniform).item<double>() < 6);
  CHECK(has_mean(uniform, 4, 4 / std::sqrt(12)));
  CHECK(has_share(uniform < 3, 0.25));

  const Tensor z = (random::normal({draws}, seed, 3, 2) - 3) / 2;
  CHECK(has_mean(z, 0, 1));
  CHECK(has_mean(z * z, 1, std::sqrt(2)));
  CHECK(has_share(ops::abs(z) > 2, 0.0455));
  CHECK(has_mean(z * random::normal({draws}, seed), 0, 1));
  CHECK(has_mean(ops::slice(z, {.start = 1}) * ops::slice(z, {.stop = -1}), 0, 1));

  const Tensor dropped = random::dropout(ops::ones({draws}), 0.75, seed);
  CHECK(has_share(ops::equal(dropped, 0), 0.75));
  CHECK(mismatch(dropped, ops::sign(dropped) * 4) == "");
}

TEST_CASE("a draw follows from the seed, the counter and the index alone", "[graph]") {
  const auto second_draw = [](const char* device, int64_t seed, int length) {
    const DeviceScope scope(device);
    const SeedGenerator generator(seed);
    random::uniform({length}, generator);
    return ops::slice(random::uniform({length}, generator), {.stop = 100});
  };
  const Tensor draw = second_draw("reference", 5, 100);
  CHECK(mismatch(second_draw("cpu", 5, 1000), draw) == "");
  CHECK(mismatch(second_draw("cpu", 6, 100), draw) != "");
  CHECK(mismatch(random::uniform({100}, SeedGenerator(5)), draw) != "");
}

TEST_CASE("set_random_seed restarts the sequence of seeds", "[graph]") {
  set_random_seed(3);
  const int64_t first = next_random_seed();
  CHECK(next_random_seed() != first);
  set_random_seed(3);
  CHECK(next_random_seed() == first);
}

}  // namespace
}  // namespace lamina::test
