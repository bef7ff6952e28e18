#pragma once

#include <lamina/graph/variable.h>

#include <optional>

namespace lamina {

/// Makes all that follows repeatable: initial weights, dropout and shuffling. Without it, each process draws a seed.
void set_random_seed(int64_t seed);
/// Gives the next seed in the sequence that `set_random_seed` began.
int64_t next_random_seed();

/// A stream of draws. Each is a pure function of the seed, a counter and the element's index, so it is the same on any
/// number of threads. The counter is a variable: a compiled function draws anew at each call.
class SeedGenerator {
 public:
  explicit SeedGenerator(std::optional<int64_t> seed = {});

  /// The key of one draw.
  Tensor next() const;
  /// The variable that holds the seed and the counter.
  const Variable& state() const { return state_; }

 private:
  Variable state_;
};

namespace random {

// Random numbers

/// Draws float32 numbers evenly from `low` up to, but without, `high`.
Tensor uniform(const Shape& shape, const SeedGenerator& seed, double low = 0, double high = 1);
/// Draws float32 numbers from a normal distribution.
Tensor normal(const Shape& shape, const SeedGenerator& seed, double mean = 0, double stddev = 1);
/// Draws int32 numbers evenly from `low` up to, but without, `high`.
Tensor randint(const Shape& shape, int64_t low, int64_t high, const SeedGenerator& seed);
/// Draws class numbers with the probabilities `softmax(logits)`: logits (…, classes) give int32 (…, num_samples). A
/// class whose logit is minus infinity is never drawn.
Tensor categorical(const Tensor& logits, int64_t num_samples, const SeedGenerator& seed);
/// Puts the slices along an axis, by default the rows, into a random order. Each slice stays whole.
Tensor shuffle(const Tensor& x, const SeedGenerator& seed, int axis = 0);
/// Zeroes each value with probability `rate` and scales up the rest. The mask has `noise_shape`, if that is given.
Tensor dropout(const Tensor& x, double rate, const SeedGenerator& seed, const std::optional<Shape>& noise_shape = {});

}  // namespace random
}  // namespace lamina
