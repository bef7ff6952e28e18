#include <lamina/layers/dropout.h>

#include <cmath>

#include "built_in/built_in.h"

namespace lamina {
namespace {

/// A layer that changes its input only in training, and only at a strength above 0.
template <class NoiseOptions>
struct NoiseBody : LayerBody<NoiseOptions> {
  static constexpr bool passes_mask = true;
  std::optional<SeedGenerator> generator;

  virtual Tensor disturb(const Tensor& x, double strength, const SeedGenerator& seed) const = 0;
  /// Refuses an input that the layer could not take in training.
  virtual void check(const Shape& /*input*/) const {}

  double strength() const {
    if constexpr (requires { this->options.stddev; }) {
      return this->options.stddev.value_or(0);
    } else {
      return this->options.rate.value_or(0);
    }
  }

  void build(const Shape& /*input*/) override {
    if (strength() > 0) generator = this->add_seed_generator(this->options.seed);
  }

  Tensor call(const Tensor& x, const CallArgs& args) override {
    check(x.shape());
    if (!args.training || !generator) return x;
    return disturb(is_floating(x.dtype()) ? x : ops::cast(x, this->options.dtype), strength(), *generator);
  }
};

std::optional<Shape> resolved_noise_shape(const std::optional<Shape>& noise_shape, const Shape& input) {
  if (!noise_shape) return {};
  Shape shape = *noise_shape;
  bool fits = shape.rank() <= input.rank();
  for (int back = 1; fits && back <= shape.rank(); ++back) {
    Dim& dim = shape.end()[-back];
    if (dim == unknown) dim = input.end()[-back];
    fits = dim == 1 || compatible(dim, input.end()[-back]);
  }
  require(fits, "its noise_shape {} does not broadcast to its input's {}.", *noise_shape, input);
  return shape;
}

struct DropoutBody : NoiseBody<DropoutOptions> {
  static constexpr auto class_name = "Dropout";

  void check(const Shape& input) const override { resolved_noise_shape(options.noise_shape, input); }
  Tensor disturb(const Tensor& x, double rate, const SeedGenerator& seed) const override {
    return random::dropout(x, rate, seed, resolved_noise_shape(options.noise_shape, x.shape()));
  }
};

struct AlphaDropoutBody : DropoutBody {
  static constexpr auto class_name = "AlphaDropout";

  Tensor disturb(const Tensor& x, double rate, const SeedGenerator& seed) const override {
    // The least value of selu.
    constexpr double saturation = -1.7580993408473766;
    const Shape shape = resolved_noise_shape(options.noise_shape, x.shape()).value_or(x.shape());
    const double factor = 1 / std::sqrt((1 - rate) * (1 + rate * saturation * saturation));
    return (ops::where(random::uniform(shape, seed) >= rate, x, saturation) - rate * saturation) * factor;
  }
};

struct GaussianNoiseBody : NoiseBody<GaussianNoiseOptions> {
  static constexpr auto class_name = "GaussianNoise";

  Tensor disturb(const Tensor& x, double stddev, const SeedGenerator& seed) const override {
    return x + random::normal(x.shape(), seed, 0, stddev);
  }
};

struct GaussianDropoutBody : NoiseBody<GaussianDropoutOptions> {
  static constexpr auto class_name = "GaussianDropout";

  Tensor disturb(const Tensor& x, double rate, const SeedGenerator& seed) const override {
    return x * random::normal(x.shape(), seed, 1, std::sqrt(rate / (1 - rate)));
  }
};

template <int Rank, class SpatialOptions>
struct SpatialDropoutBody : NoiseBody<SpatialOptions> {
  static constexpr auto class_name = std::array{"SpatialDropout1D", "SpatialDropout2D", "SpatialDropout3D"}[Rank - 1];

  /// Keras's constructor takes no `trainable`.
  Config arguments() const override {
    Config all = write_options(this->options);
    all.take("trainable");
    return all;
  }

  void check(const Shape& input) const override {
    require(input.rank() == Rank + 2, "it needs inputs with a batch axis, {} space axes and channels, got shape {}.",
            Rank, input);
  }

  Tensor disturb(const Tensor& x, double rate, const SeedGenerator& seed) const override {
    Shape shape = x.shape();
    int first_space_axis = 1;
    if constexpr (Rank > 1) first_space_axis = this->options.data_format.channels_first() ? 2 : 1;
    std::fill_n(shape.begin() + first_space_axis, Rank, 1);
    return random::dropout(x, rate, seed, shape);
  }
};
using SpatialDropout1DBody = SpatialDropoutBody<1, SpatialDropout1DOptions>;
using SpatialDropout2DBody = SpatialDropoutBody<2, SpatialDropoutOptions>;
using SpatialDropout3DBody = SpatialDropoutBody<3, SpatialDropoutOptions>;

}  // namespace

Config SpatialDropout1DOptions::unsupported() { return Config::map({{"noise_shape", nullptr}}); }
Config SpatialDropoutOptions::unsupported() { return SpatialDropout1DOptions::unsupported(); }

Dropout::Dropout(DropoutOptions options) : Layer(detail::make_built_in<DropoutBody>(std::move(options))) {}
AlphaDropout::AlphaDropout(DropoutOptions options)
    : Layer(detail::make_built_in<AlphaDropoutBody>(std::move(options))) {}
GaussianNoise::GaussianNoise(GaussianNoiseOptions options)
    : Layer(detail::make_built_in<GaussianNoiseBody>(std::move(options))) {}
GaussianDropout::GaussianDropout(GaussianDropoutOptions options)
    : Layer(detail::make_built_in<GaussianDropoutBody>(std::move(options))) {}
SpatialDropout1D::SpatialDropout1D(SpatialDropout1DOptions options)
    : Layer(detail::make_built_in<SpatialDropout1DBody>(std::move(options))) {}
SpatialDropout2D::SpatialDropout2D(SpatialDropoutOptions options)
    : Layer(detail::make_built_in<SpatialDropout2DBody>(std::move(options))) {}
SpatialDropout3D::SpatialDropout3D(SpatialDropoutOptions options)
    : Layer(detail::make_built_in<SpatialDropout3DBody>(std::move(options))) {}

void detail::add_dropout_layers(Registry<Layer>& registry) {
  add_layers<AlphaDropoutBody, DropoutBody, GaussianDropoutBody, GaussianNoiseBody, SpatialDropout1DBody,
             SpatialDropout2DBody, SpatialDropout3DBody>(registry);
}

}  // namespace lamina
