#pragma once

#include <lamina/layers/data_format.h>
#include <lamina/layers/layer.h>

namespace lamina {

struct DropoutOptions {
  LAMINA_LAYER_OPTIONS(  //
      (std::optional<double>, rate, {}, required, fraction, "The share of values dropped in training."),
      (std::optional<Shape>, noise_shape, {}, positive,
       "The shape of the random mask, which broadcasts; null (C++: unknown) stands for the input's length."),
      (std::optional<int64_t>, seed, {}, "Fixes the layer's random draws; null derives them from the run's seed."))
};

/// In training, zeroes each value with probability `rate` and scales up the rest. It keeps the shape.
struct Dropout : Layer {
  explicit Dropout(DropoutOptions options);
};

/// The Dropout for selu networks, which preserves a mean of 0 and a variance of 1. It keeps the shape.
struct AlphaDropout : Layer {
  explicit AlphaDropout(DropoutOptions options);
};

struct GaussianNoiseOptions {
  LAMINA_LAYER_OPTIONS(  //
      (std::optional<double>, stddev, {}, required, non_negative, "The noise's standard deviation."),
      (std::optional<int64_t>, seed, {}, "Fixes the layer's random draws; null derives them from the run's seed."))
};
/// In training, adds normal noise. It keeps the shape.
struct GaussianNoise : Layer {
  explicit GaussianNoise(GaussianNoiseOptions options);
};

struct GaussianDropoutOptions {
  LAMINA_LAYER_OPTIONS(  //
      (std::optional<double>, rate, {}, required, fraction, "Sets the noise's variance to rate / (1 - rate)."),
      (std::optional<int64_t>, seed, {}, "Fixes the layer's random draws; null derives them from the run's seed."))
};
/// In training, multiplies by normal noise with the mean and the variance of Dropout's. It keeps the shape.
struct GaussianDropout : Layer {
  explicit GaussianDropout(GaussianDropoutOptions options);
};

struct SpatialDropout1DOptions {
  LAMINA_LAYER_OPTIONS(  //
      (std::optional<double>, rate, {}, required, fraction, "The share of channels dropped in training."),
      (std::optional<int64_t>, seed, {}, "Fixes the layer's random draws; null derives them from the run's seed."))
  static Config unsupported();
};
struct SpatialDropoutOptions {
  LAMINA_LAYER_OPTIONS(  //
      (std::optional<double>, rate, {}, required, fraction, "The share of channels dropped in training."),
      (DataFormat, data_format, {}, "Whether the channels are the last axis or the one after the batch axis."),
      (std::optional<int64_t>, seed, {}, "Fixes the layer's random draws; null derives them from the run's seed."))
  static Config unsupported();
};
/// In training, drops whole channels of (batch, steps, channels). It keeps the shape.
struct SpatialDropout1D : Layer {
  explicit SpatialDropout1D(SpatialDropout1DOptions options);
};
/// In training, drops whole channels of (batch, height, width, channels). It keeps the shape.
struct SpatialDropout2D : Layer {
  explicit SpatialDropout2D(SpatialDropoutOptions options);
};
/// In training, drops whole channels of (batch, depth, height, width, channels). It keeps the shape.
struct SpatialDropout3D : Layer {
  explicit SpatialDropout3D(SpatialDropoutOptions options);
};

}  // namespace lamina
