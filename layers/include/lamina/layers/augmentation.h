#pragma once

// Layers that change pictures at random in training, each picture by a draw of its own. At inference they do nothing.

#include <lamina/layers/data_format.h>
#include <lamina/layers/layer.h>

namespace lamina {

/// `{low, high}`, or one number for the interval from minus that to plus that.
struct Interval {
  Interval() = default;
  Interval(double reach) : ends{reach} {}
  Interval(double low, double high) : ends{low, high} {}
  static Interval from_config(const Config& config);
  Config config() const;

  std::vector<double> ends;
};

struct RandomFlipOptions {
  LAMINA_LAYER_OPTIONS((std::string, mode, "horizontal_and_vertical",
                        one_of("horizontal", "vertical", "horizontal_and_vertical")),
                       (std::optional<int64_t>, seed, {}), (DataFormat, data_format, {}))
  static Config unsupported();
};
/// Flips half of the pictures. As in Keras 3, one draw decides for both axes.
struct RandomFlip : Layer {
  explicit RandomFlip(RandomFlipOptions options = {});
};

struct RandomRotationOptions {
  LAMINA_LAYER_OPTIONS((Interval, factor, {}, required),
                       (std::string, fill_mode, "reflect", one_of("reflect", "wrap", "nearest", "constant")),
                       (std::string, interpolation, "bilinear", one_of("nearest", "bilinear")),
                       (std::optional<int64_t>, seed, {}), (double, fill_value, 0), (DataFormat, data_format, {}))
  static Config unsupported();
};
/// `factor` is in whole turns, counterclockwise.
struct RandomRotation : Layer {
  explicit RandomRotation(RandomRotationOptions options);
};

struct RandomTranslationOptions {
  LAMINA_LAYER_OPTIONS((Interval, height_factor, {}, required, between(-1, 1)),
                       (Interval, width_factor, {}, required, between(-1, 1)),
                       (std::string, fill_mode, "reflect", one_of("reflect", "wrap", "nearest", "constant")),
                       (std::string, interpolation, "bilinear", one_of("nearest", "bilinear")),
                       (std::optional<int64_t>, seed, {}), (double, fill_value, 0), (DataFormat, data_format, {}))
  static Config unsupported();
};
/// The factors are fractions of the picture, downwards and to the right.
struct RandomTranslation : Layer {
  explicit RandomTranslation(RandomTranslationOptions options);
};

struct RandomZoomOptions {
  LAMINA_LAYER_OPTIONS((Interval, height_factor, {}, required, between(-1, 1)),
                       (std::optional<Interval>, width_factor, {}, between(-1, 1)),
                       (std::string, fill_mode, "reflect", one_of("reflect", "wrap", "nearest", "constant")),
                       (std::string, interpolation, "bilinear", one_of("nearest", "bilinear")),
                       (std::optional<int64_t>, seed, {}), (double, fill_value, 0), (DataFormat, data_format, {}))
  static Config unsupported();
};
/// A positive factor zooms out. Without a `width_factor`, the aspect ratio is kept.
struct RandomZoom : Layer {
  explicit RandomZoom(RandomZoomOptions options);
};

struct RandomCropOptions {
  LAMINA_LAYER_OPTIONS((int, height, {}, required, positive), (int, width, {}, required, positive),
                       (std::optional<int64_t>, seed, {}), (DataFormat, data_format, {}))
  static Config unsupported();
};
/// Takes one place for the whole batch. At inference, and where pictures are too small, it cuts them to the aspect
/// ratio and resizes them.
struct RandomCrop : Layer {
  explicit RandomCrop(RandomCropOptions options);
};

struct RandomContrastOptions {
  LAMINA_LAYER_OPTIONS((Interval, factor, {}, required), (Interval, value_range, Interval(0, 255)),
                       (std::optional<int64_t>, seed, {}), (DataFormat, data_format, {}))
  static Config unsupported();
};
/// Scales each channel's distance from its mean by 1 - low to 1 + high. A single factor is the high one.
struct RandomContrast : Layer {
  explicit RandomContrast(RandomContrastOptions options);
};

struct RandomBrightnessOptions {
  LAMINA_LAYER_OPTIONS((Interval, factor, {}, required), (Interval, value_range, Interval(0, 255)),
                       (std::optional<int64_t>, seed, {}), (DataFormat, data_format, {}))
  static Config unsupported();
};
/// Adds `factor` times the width of `value_range`.
struct RandomBrightness : Layer {
  explicit RandomBrightness(RandomBrightnessOptions options);
};

}  // namespace lamina
