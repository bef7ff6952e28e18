#pragma once

#include <lamina/graph/options.h>
#include <lamina/graph/registry.h>
#include <lamina/graph/tensor.h>

#include <functional>

namespace lamina {

/// Makes a weight's first values. Without a seed of its own, it draws from the sequence that `set_random_seed` began.
class Initializer {
 public:
  using Make = std::function<Tensor(const Shape& shape)>;

  /// Makes the initializer of this Keras name: "glorot_uniform", "zeros", …
  Initializer(const char* name);
  /// Makes your own initializer. `description` is what a saved model holds; add its class to `initializer_registry` to
  /// load that.
  Initializer(Config description, Make make);
  static Initializer from_config(const Config& config);

  Tensor operator()(const Shape& shape, DType dtype = DType::float32) const;
  const Config& config() const { return description_; }

 private:
  Config description_;
  Make make_;
};

Registry<Initializer>& initializer_registry();

namespace initializers {

using Seed = std::optional<int64_t>;
using Axes = std::optional<Ints>;

struct ConstantOptions {
  LAMINA_OPTIONS((double, value, 0, "The value of every element; in a config also an array that broadcasts."))
};
struct IdentityOptions {
  LAMINA_OPTIONS((double, gain, 1, "The value on the diagonal."))
};
struct OrthogonalOptions {
  LAMINA_OPTIONS(  //
      (double, gain, 1, "The factor by which the orthogonal matrix is multiplied."),
      (Seed, seed, {}, "Fixes the values drawn; null derives them from the run's seed."))
};
struct NormalOptions {
  LAMINA_OPTIONS(  //
      (double, mean, 0, "The center of the normal distribution."),
      (double, stddev, 0.05, non_negative, "The standard deviation, before any truncation."),
      (Seed, seed, {}, "Fixes the values drawn; null derives them from the run's seed."))
};
struct UniformOptions {
  LAMINA_OPTIONS(  //
      (double, minval, -0.05, "The lower end of the range that values are drawn from."),
      (double, maxval, 0.05, "The upper end of the range that values are drawn from."),
      (Seed, seed, {}, "Fixes the values drawn; null derives them from the run's seed."))
};
struct VarianceScalingOptions {
  LAMINA_OPTIONS(  //
      (double, scale, 1, positive, "The values' variance is this divided by the count that mode picks."),
      (std::string, mode, "fan_in", one_of("fan_in", "fan_out", "fan_avg"),
       "Whether the variance shrinks with the weight's number of inputs, of outputs, or their mean."),
      (std::string, distribution, "truncated_normal",
       one_of("truncated_normal", "normal", "untruncated_normal", "uniform"),
       "The distribution that values are drawn from; normal means truncated_normal."),
      (Seed, seed, {}, "Fixes the values drawn; null derives them from the run's seed."),
      (Axes, input_axes, {}, "The weight's axes that count as inputs; it needs output_axes too."),
      (Axes, output_axes, {}, "The weight's axes that count as outputs; it needs input_axes too."))
};
struct FanOptions {
  LAMINA_OPTIONS(  //
      (Seed, seed, {}, "Fixes the values drawn; null derives them from the run's seed."),
      (Axes, input_axes, {}, "The weight's axes that count as inputs; it needs output_axes too."),
      (Axes, output_axes, {}, "The weight's axes that count as outputs; it needs input_axes too."))
};

/// Fills with 0.
struct Zeros : Initializer {
  Zeros();
};
/// Fills with 1.
struct Ones : Initializer {
  Ones();
};
/// Fills with `value`.
struct Constant : Initializer {
  explicit Constant(const ConstantOptions& options = {});
};
/// Makes an identity matrix, times `gain`.
struct Identity : Initializer {
  explicit Identity(const IdentityOptions& options = {});
};
/// Makes a random matrix with orthonormal rows or columns, times `gain`.
struct Orthogonal : Initializer {
  explicit Orthogonal(const OrthogonalOptions& options = {});
};
/// Draws from a normal distribution.
struct RandomNormal : Initializer {
  explicit RandomNormal(const NormalOptions& options = {});
};
/// A RandomNormal that draws again where a value lies beyond two standard deviations.
struct TruncatedNormal : Initializer {
  explicit TruncatedNormal(const NormalOptions& options = {});
};
/// Draws from a uniform distribution.
struct RandomUniform : Initializer {
  explicit RandomUniform(const UniformOptions& options = {});
};
/// Draws values with the variance `scale` / n, where n is the weight's number of inputs (fan-in), of outputs (fan-out),
/// or their mean.
struct VarianceScaling : Initializer {
  explicit VarianceScaling(const VarianceScalingOptions& options = {});
};
/// Draws from a uniform distribution with the variance 2 / (fan-in + fan-out).
struct GlorotUniform : Initializer {
  explicit GlorotUniform(const FanOptions& options = {});
};
/// Draws from a truncated normal distribution with the variance 2 / (fan-in + fan-out).
struct GlorotNormal : Initializer {
  explicit GlorotNormal(const FanOptions& options = {});
};
/// Draws from a uniform distribution with the variance 2 / fan-in.
struct HeUniform : Initializer {
  explicit HeUniform(const FanOptions& options = {});
};
/// Draws from a truncated normal distribution with the variance 2 / fan-in.
struct HeNormal : Initializer {
  explicit HeNormal(const FanOptions& options = {});
};
/// Draws from a uniform distribution with the variance 1 / fan-in.
struct LecunUniform : Initializer {
  explicit LecunUniform(const FanOptions& options = {});
};
/// Draws from a truncated normal distribution with the variance 1 / fan-in.
struct LecunNormal : Initializer {
  explicit LecunNormal(const FanOptions& options = {});
};

}  // namespace initializers
}  // namespace lamina
