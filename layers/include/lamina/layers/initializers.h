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

  /// By Keras's name: "glorot_uniform", "zeros", …
  Initializer(const char* name);
  /// Your own. `description` is what a saved model holds; add its class to `initializer_registry` to load that.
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
  LAMINA_OPTIONS((double, value, 0))
};
struct IdentityOptions {
  LAMINA_OPTIONS((double, gain, 1))
};
struct OrthogonalOptions {
  LAMINA_OPTIONS((double, gain, 1), (Seed, seed, {}))
};
struct NormalOptions {
  LAMINA_OPTIONS((double, mean, 0), (double, stddev, 0.05, non_negative), (Seed, seed, {}))
};
struct UniformOptions {
  LAMINA_OPTIONS((double, minval, -0.05), (double, maxval, 0.05), (Seed, seed, {}))
};
struct VarianceScalingOptions {
  LAMINA_OPTIONS((double, scale, 1, positive), (std::string, mode, "fan_in", one_of("fan_in", "fan_out", "fan_avg")),
                 (std::string, distribution, "truncated_normal",
                  one_of("truncated_normal", "normal", "untruncated_normal", "uniform")),
                 (Seed, seed, {}), (Axes, input_axes, {}), (Axes, output_axes, {}))
};
struct FanOptions {
  LAMINA_OPTIONS((Seed, seed, {}), (Axes, input_axes, {}), (Axes, output_axes, {}))
};

struct Zeros : Initializer {
  Zeros();
};
struct Ones : Initializer {
  Ones();
};
struct Constant : Initializer {
  explicit Constant(const ConstantOptions& options = {});
};
struct Identity : Initializer {
  explicit Identity(const IdentityOptions& options = {});
};
struct Orthogonal : Initializer {
  explicit Orthogonal(const OrthogonalOptions& options = {});
};
struct RandomNormal : Initializer {
  explicit RandomNormal(const NormalOptions& options = {});
};
/// Values beyond two standard deviations are drawn again.
struct TruncatedNormal : Initializer {
  explicit TruncatedNormal(const NormalOptions& options = {});
};
struct RandomUniform : Initializer {
  explicit RandomUniform(const UniformOptions& options = {});
};
struct VarianceScaling : Initializer {
  explicit VarianceScaling(const VarianceScalingOptions& options = {});
};
struct GlorotUniform : Initializer {
  explicit GlorotUniform(const FanOptions& options = {});
};
struct GlorotNormal : Initializer {
  explicit GlorotNormal(const FanOptions& options = {});
};
struct HeUniform : Initializer {
  explicit HeUniform(const FanOptions& options = {});
};
struct HeNormal : Initializer {
  explicit HeNormal(const FanOptions& options = {});
};
struct LecunUniform : Initializer {
  explicit LecunUniform(const FanOptions& options = {});
};
struct LecunNormal : Initializer {
  explicit LecunNormal(const FanOptions& options = {});
};

}  // namespace initializers
}  // namespace lamina
