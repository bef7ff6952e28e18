#include "ops/seeds.h"

#include <lamina/graph/random.h>

#include <mutex>
#include <numbers>
#include <random>

#include "ir/context.h"
#include "ops/philox.h"
#include "ops/random.h"

namespace lamina {
namespace {

struct SeedSequence {
  std::mutex mutex;
  uint64_t seed = std::random_device{}();
  uint64_t drawn = 0;
};

SeedSequence& seed_sequence() {
  static SeedSequence sequence;
  return sequence;
}

Tensor key_of(int64_t seed, int64_t counter) { return tensor(Ints{seed, counter}, {2}); }

}  // namespace

void set_random_seed(int64_t seed) {
  SeedSequence& sequence = seed_sequence();
  const std::lock_guard lock(sequence.mutex);
  sequence.seed = seed;
  sequence.drawn = 0;
}

int64_t next_random_seed() {
  SeedSequence& sequence = seed_sequence();
  const std::lock_guard lock(sequence.mutex);
  const philox::Words words = philox::block(sequence.seed, sequence.drawn++, 0);
  return static_cast<int64_t>((uint64_t{words[0]} << 31) ^ words[1]);
}

void detail::change_seed_sequence(uint64_t (*change)(uint64_t)) {
  SeedSequence& sequence = seed_sequence();
  const std::lock_guard lock(sequence.mutex);
  for (uint64_t* number : {&sequence.seed, &sequence.drawn}) *number = change(*number);
}

SeedGenerator::SeedGenerator(std::optional<int64_t> seed)
    : state_(key_of(seed ? *seed : next_random_seed(), 0), {.name = "seed_generator_state", .role = Role::rng}) {}

Tensor SeedGenerator::next() const {
  Tensor key = state_.read();
  state_.assign(key + key_of(0, 1));
  // Each rank draws from its own stretch of counters, so the state is the same on all.
  return detail::is_in_replica() ? key + key_of(0, int64_t{detail::thread_context().replica.rank} << 44) : key;
}

Tensor random::uniform(const Shape& shape, const SeedGenerator& seed, double low, double high) {
  const Tensor unit = record(prim::RandomUniform{shape}, {seed.next()});
  return low == 0 && high == 1 ? unit : unit * (high - low) + low;
}

Tensor random::normal(const Shape& shape, const SeedGenerator& seed, double mean, double stddev) {
  // Box and Muller's transform. 1 - u is never 0.
  const Tensor radius = ops::sqrt(ops::log(1 - uniform(shape, seed)) * -2);
  const Tensor angle = uniform(shape, seed, 0, 2 * std::numbers::pi);
  return radius * ops::cos(angle) * stddev + mean;
}

Tensor random::dropout(const Tensor& x, double rate, const SeedGenerator& seed,
                       const std::optional<Shape>& noise_shape) {
  require(rate >= 0 && rate < 1, "dropout's rate must be at least 0 and less than 1, got {}.", rate);
  if (!noise_shape) return record(prim::Dropout{rate}, {x, seed.next()});
  return x * record(prim::Dropout{rate}, {ops::ones(*noise_shape, x.dtype()), seed.next()});
}

}  // namespace lamina
