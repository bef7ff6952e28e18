#pragma once

// Layers that put values into categories without a vocabulary, and that turn categories into vectors.

#include <lamina/layers/lookup.h>

namespace lamina {

struct CategoryEncodingOptions {
  LAMINA_LAYER_OPTIONS(  //
      (int, num_tokens, {}, required, positive, "The vectors' width; the numbers go from 0 to num_tokens - 1."),
      (std::string, output_mode, "multi_hot", one_of("one_hot", "multi_hot", "count", "binary"),
       "Whether each number gets a vector, or one vector marks or counts the numbers of a row."))
  static Config unsupported();
};
/// Turns whole numbers into vectors that mark or count them. Negative ones are left out, and one that is too large is
/// an error. It takes (batch, tokens) and gives (batch, num_tokens); one_hot adds that axis, or puts it in the place of
/// a last one of length 1. Its call takes `count_weights`.
struct CategoryEncoding : Layer {
  explicit CategoryEncoding(CategoryEncodingOptions options);
};

struct DiscretizationOptions {
  LAMINA_LAYER_OPTIONS(  //
      (GivenList<double>, bin_boundaries, {}, "The boundaries between the bins, in rising order."),
      (std::optional<int>, num_bins, {}, between(2, 1 << 24),
       "Without boundaries, the layer adapts this many equally full bins to the data."),
      (double, epsilon, 0.01, positive, "The error that is allowed in the quantiles that it adapts."),
      (std::string, output_mode, "int", one_of("int", "one_hot", "multi_hot", "count"),
       "Whether the output is the bins' numbers, or a vector that marks or counts them."))
  static Config unsupported();
};
/// Gives each value the number of its bin. A bin includes its lower boundary. It keeps the shape, or gives vectors as
/// CategoryEncoding does.
struct Discretization : Layer {
  explicit Discretization(DiscretizationOptions options = {});
  /// Sets the boundaries to the quantiles of all these values.
  void adapt(const Tensor& values) const;
  std::vector<double> bin_boundaries() const;
};

struct HashingOptions {
  LAMINA_LAYER_OPTIONS(  //
      (int64_t, num_bins, {}, required, positive, "The number of bins, that of mask_value included."),
      (Config, mask_value, {}, "The integer or string for padding, which alone gets bin 0; null reserves none."),
      (OptionalIntList, salt, {}, non_negative, "One or two numbers that key SipHash; null uses FarmHash64."),
      (std::string, output_mode, "int", one_of("int", "one_hot", "multi_hot", "count"),
       "Whether the output is the bins' numbers, or a vector that marks or counts them."),
      (bool, strings, false, "Whether its input holds strings; a config sets this from the input's dtype."))
  static Config unsupported();
};
/// Gives each integer or string one of `num_bins` numbers, by the same hash as Keras. It keeps the shape, or gives
/// vectors as CategoryEncoding does.
struct Hashing : Layer {
  explicit Hashing(HashingOptions options);
  /// With `strings`, the numbers that the layer is called on: int32, (strings, 1).
  Tensor ids(const std::vector<std::string>& strings) const;
};

}  // namespace lamina
