#pragma once

#include <lamina/layers/data_format.h>
#include <lamina/layers/layer.h>

namespace lamina {

struct DropoutOptions {
  /// `noise_shape` is that of the mask, which broadcasts; `unknown` in it stands for the input's length.
  LAMINA_LAYER_OPTIONS((std::optional<double>, rate, {}, required, fraction),
                       (std::optional<Shape>, noise_shape, {}, positive), (std::optional<int64_t>, seed, {}))
};

/// In training, zeroes each value with probability `rate` and scales up the rest.
struct Dropout : Layer {
  explicit Dropout(DropoutOptions options);
};

/// The Dropout for selu: it keeps a mean of 0 and a variance of 1.
struct AlphaDropout : Layer {
  explicit AlphaDropout(DropoutOptions options);
};

struct GaussianNoiseOptions {
  LAMINA_LAYER_OPTIONS((std::optional<double>, stddev, {}, required, non_negative), (std::optional<int64_t>, seed, {}))
};
/// In training, adds normal noise.
struct GaussianNoise : Layer {
  explicit GaussianNoise(GaussianNoiseOptions options);
};

struct GaussianDropoutOptions {
  LAMINA_LAYER_OPTIONS((std::optional<double>, rate, {}, required, fraction), (std::optional<int64_t>, seed, {}))
};
/// In training, multiplies by normal noise with the mean and the variance of Dropout's.
struct GaussianDropout : Layer {
  explicit GaussianDropout(GaussianDropoutOptions options);
};

struct SpatialDropout1DOptions {
  LAMINA_LAYER_OPTIONS((std::optional<double>, rate, {}, required, fraction), (std::optional<int64_t>, seed, {}))
  static Config unsupported();
};
struct SpatialDropoutOptions {
  LAMINA_LAYER_OPTIONS((std::optional<double>, rate, {}, required, fraction), (DataFormat, data_format, {}),
                       (std::optional<int64_t>, seed, {}))
  static Config unsupported();
};
/// Dropout of whole channels.
struct SpatialDropout1D : Layer {
  explicit SpatialDropout1D(SpatialDropout1DOptions options);
};
struct SpatialDropout2D : Layer {
  explicit SpatialDropout2D(SpatialDropoutOptions options);
};
struct SpatialDropout3D : Layer {
  explicit SpatialDropout3D(SpatialDropoutOptions options);
};

}  // namespace lamina
