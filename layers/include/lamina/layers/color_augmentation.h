#pragma once

// Layers that change the colors of pictures, and move no pixel. All but AutoContrast do nothing at inference.

#include <lamina/layers/augmentation.h>

namespace lamina {

struct RandomHueOptions {
  LAMINA_LAYER_OPTIONS(  //
      (Interval, factor, {}, required, between(0, 1),
       "The range of the turn, where 1 gives the opposite color; f means 0 to f."),
      LAMINA_VALUE_RANGE_OPTION,  //
      LAMINA_DATA_FORMAT_OPTION,  //
      LAMINA_SEED_OPTION)
  static Config unsupported();
};
/// Turns the hue of each RGB picture, in either direction. It keeps the shape.
struct RandomHue : Layer {
  explicit RandomHue(RandomHueOptions options);
};

struct RandomSaturationOptions {
  LAMINA_LAYER_OPTIONS(  //
      (Interval, factor, {}, required, between(-1, 1),
       "The range of f, where 0 or less is gray, 0.5 is no change and 1 is full color; f means -f to f."),
      LAMINA_VALUE_RANGE_OPTION,  //
      LAMINA_DATA_FORMAT_OPTION,  //
      LAMINA_SEED_OPTION)
  static Config unsupported();
};
/// Scales the saturation of each RGB picture by f / (1 - f). It keeps the shape.
struct RandomSaturation : Layer {
  explicit RandomSaturation(RandomSaturationOptions options);
};

struct RandomColorJitterOptions {
  LAMINA_LAYER_OPTIONS(           //
      LAMINA_VALUE_RANGE_OPTION,  //
      (std::optional<Interval>, brightness_factor, {}, between(-1, 1),
       "The factor of RandomBrightness; null leaves the brightness alone."),
      (std::optional<Interval>, contrast_factor, {}, between(0, 1),
       "The factor of RandomContrast; null leaves the contrast alone."),
      (std::optional<Interval>, saturation_factor, {}, between(-1, 1),
       "The factor of RandomSaturation; null leaves the saturation alone."),
      (std::optional<Interval>, hue_factor, {}, between(0, 1), "The factor of RandomHue; null leaves the hue alone."),
      LAMINA_SEED_OPTION,  //
      LAMINA_DATA_FORMAT_OPTION)
  static Config unsupported();
};
/// Applies RandomBrightness, RandomContrast, RandomSaturation and RandomHue, in that order. It keeps the shape.
struct RandomColorJitter : Layer {
  explicit RandomColorJitter(RandomColorJitterOptions options = {});
};

struct RandomColorDegenerationOptions {
  LAMINA_LAYER_OPTIONS(  //
      (Interval, factor, {}, required, between(-1, 1),
       "The range of the gray copy's share, which adds color if it is negative; f means -f to f."),
      LAMINA_VALUE_RANGE_OPTION,  //
      LAMINA_DATA_FORMAT_OPTION,  //
      LAMINA_SEED_OPTION)
  static Config unsupported();
};
/// Blends each picture with its gray copy. It keeps the shape.
struct RandomColorDegeneration : Layer {
  explicit RandomColorDegeneration(RandomColorDegenerationOptions options);
};

struct RandomGrayscaleOptions {
  LAMINA_LAYER_OPTIONS(  //
      (double, factor, 0.5, between(0, 1), "The chance that a picture becomes gray."),
      LAMINA_DATA_FORMAT_OPTION,  //
      LAMINA_SEED_OPTION)
  static Config unsupported();
};
/// Makes some pictures gray, and keeps their three channels. It keeps the shape.
struct RandomGrayscale : Layer {
  explicit RandomGrayscale(RandomGrayscaleOptions options = {});
};

struct RandomInvertOptions {
  LAMINA_LAYER_OPTIONS(  //
      (Interval, factor, 1.0, between(0, 1), "The range of the chance that a picture is inverted; f means 0 to f."),
      LAMINA_VALUE_RANGE_OPTION,  //
      LAMINA_SEED_OPTION,         //
      LAMINA_DATA_FORMAT_OPTION)
  static Config unsupported();
};
/// Turns some pictures into their negatives. It keeps the shape.
struct RandomInvert : Layer {
  explicit RandomInvert(RandomInvertOptions options = {});
};

struct RandomPosterizationOptions {
  LAMINA_LAYER_OPTIONS(  //
      (IntList, factor, {}, required, between(1, 8),
       "The bits to keep: from low to high - 1, or exactly n for [n, n]; f means [1, f]."),
      LAMINA_VALUE_RANGE_OPTION,  //
      LAMINA_DATA_FORMAT_OPTION,  //
      LAMINA_SEED_OPTION)
  static Config unsupported();
};
/// Keeps only the highest of the 8 bits of each value. It keeps the shape.
struct RandomPosterization : Layer {
  explicit RandomPosterization(RandomPosterizationOptions options);
};

struct SolarizationOptions {
  LAMINA_LAYER_OPTIONS(  //
      (Interval, addition_factor, 0.0, between(0, 1),
       "The range of what is added first, as shares of value_range's width; f means 0 to f."),
      (Interval, threshold_factor, 0.0, between(0, 1),
       "The range of thresholds, as shares of value_range's width; f means 0 to f."),
      LAMINA_VALUE_RANGE_OPTION,  //
      LAMINA_SEED_OPTION,         //
      LAMINA_DATA_FORMAT_OPTION)
  static Config unsupported();
};
/// Brightens each picture, and then inverts its values from a threshold up. It keeps the shape.
struct Solarization : Layer {
  explicit Solarization(SolarizationOptions options = {});
};

struct AutoContrastOptions {
  LAMINA_LAYER_OPTIONS(           //
      LAMINA_VALUE_RANGE_OPTION,  //
      (DataFormat, data_format, {}, "Must be channels_last, since Keras stretches the wrong axes otherwise."))
  static Config unsupported();
};
/// Stretches each channel of each picture over the whole range of values, also at inference. It keeps the shape.
struct AutoContrast : Layer {
  explicit AutoContrast(AutoContrastOptions options = {});
};

struct EqualizationOptions {
  LAMINA_LAYER_OPTIONS(           //
      LAMINA_VALUE_RANGE_OPTION,  //
      (int, bins, 256, between(2, 65536), "The number of bins in each histogram."), LAMINA_DATA_FORMAT_OPTION)
  static Config unsupported();
};
/// Flattens the histogram of each channel of each picture. As in Keras, it acts in training only. It keeps the shape.
struct Equalization : Layer {
  explicit Equalization(EqualizationOptions options = {});
};

}  // namespace lamina
