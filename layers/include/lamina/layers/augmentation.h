#pragma once

// Layers that change pictures at random in training, each picture by a draw of its own. At inference they do nothing.

#include <lamina/layers/data_format.h>
#include <lamina/layers/layer.h>

namespace lamina {

/// A range: `{low, high}`, or one number for the interval from minus that to plus that.
struct Interval {
  Interval() = default;
  Interval(double reach) : ends{reach} {}
  Interval(double low, double high) : ends{low, high} {}
  static Interval from_config(const Config& config);
  Config config() const;

  std::vector<double> ends;
};

// Options that many of these layers have.
#define LAMINA_SEED_OPTION \
  (std::optional<int64_t>, seed, {}, "Fixes the layer's random draws; null derives them from the run's seed.")
#define LAMINA_DATA_FORMAT_OPTION \
  (DataFormat, data_format, {}, "Whether the channels are the last axis or the one after the batch axis.")
#define LAMINA_FILL_MODE_OPTION                                                         \
  (std::string, fill_mode, "reflect", one_of("reflect", "wrap", "nearest", "constant"), \
   "How the places that fall outside the picture are filled.")
#define LAMINA_FILL_VALUE_OPTION (double, fill_value, 0, "The value outside the picture when fill_mode is constant.")
#define LAMINA_INTERPOLATION_OPTION \
  (std::string, interpolation, "bilinear", one_of("nearest", "bilinear"), "How values between pixels are computed.")
#define LAMINA_VALUE_RANGE_OPTION \
  (Interval, value_range, Interval(0, 255), "The lowest and highest pixel value; results are clipped to them.")

/// Pictures with their targets, as in the dictionary that Keras's augmentation layers take.
struct PictureBatch {
  Tensor images;
  /// Targets for each pixel, with or without an axis of channels. They move with the pictures, and keep their type.
  Tensors segmentation_masks = {};
  /// Targets for each picture. Only MixUp and CutMix change them, and need floats such as one-hot rows.
  Tensors labels = {};
};
/// Applies one draw of an augmentation layer to pictures and their targets. The draw comes from `seed`.
PictureBatch augment(const Layer& layer, const PictureBatch& batch, const SeedGenerator& seed);

struct RandomFlipOptions {
  LAMINA_LAYER_OPTIONS(  //
      (std::string, mode, "horizontal_and_vertical", one_of("horizontal", "vertical", "horizontal_and_vertical"),
       "Whether pictures are flipped left to right, top to bottom, or both at once."),
      LAMINA_SEED_OPTION,  //
      LAMINA_DATA_FORMAT_OPTION)
  static Config unsupported();
};
/// Flips half of the pictures. As in Keras 3, one draw decides for both axes. It takes (batch, height, width,
/// channels), and keeps the shape.
struct RandomFlip : Layer {
  explicit RandomFlip(RandomFlipOptions options = {});
};

struct RandomRotationOptions {
  LAMINA_LAYER_OPTIONS(  //
      (Interval, factor, {}, required, "The range of angles in whole turns, counterclockwise; f means -f to f."),
      LAMINA_FILL_MODE_OPTION,      //
      LAMINA_INTERPOLATION_OPTION,  //
      LAMINA_SEED_OPTION,           //
      LAMINA_FILL_VALUE_OPTION,     //
      LAMINA_DATA_FORMAT_OPTION)
  static Config unsupported();
};
/// Rotates each picture about its center. It takes (batch, height, width, channels), and keeps the shape.
struct RandomRotation : Layer {
  explicit RandomRotation(RandomRotationOptions options);
};

struct RandomTranslationOptions {
  LAMINA_LAYER_OPTIONS(  //
      (Interval, height_factor, {}, required, between(-1, 1),
       "The range of downward shifts, as shares of the height; f means -f to f."),
      (Interval, width_factor, {}, required, between(-1, 1),
       "The range of shifts to the right, as shares of the width; f means -f to f."),
      LAMINA_FILL_MODE_OPTION,      //
      LAMINA_INTERPOLATION_OPTION,  //
      LAMINA_SEED_OPTION,           //
      LAMINA_FILL_VALUE_OPTION,     //
      LAMINA_DATA_FORMAT_OPTION)
  static Config unsupported();
};
/// Shifts each picture along both axes. It takes (batch, height, width, channels), and keeps the shape.
struct RandomTranslation : Layer {
  explicit RandomTranslation(RandomTranslationOptions options);
};

struct RandomZoomOptions {
  LAMINA_LAYER_OPTIONS(  //
      (Interval, height_factor, {}, required, between(-1, 1),
       "The range of vertical zooms, as shares of the height; positive zooms out, and f means -f to f."),
      (std::optional<Interval>, width_factor, {}, between(-1, 1),
       "The range of horizontal zooms, as shares of the width; null keeps the aspect ratio."),
      LAMINA_FILL_MODE_OPTION,      //
      LAMINA_INTERPOLATION_OPTION,  //
      LAMINA_SEED_OPTION,           //
      LAMINA_FILL_VALUE_OPTION,     //
      LAMINA_DATA_FORMAT_OPTION)
  static Config unsupported();
};
/// Zooms each picture in or out about its center. It takes (batch, height, width, channels), and keeps the shape.
struct RandomZoom : Layer {
  explicit RandomZoom(RandomZoomOptions options);
};

struct RandomCropOptions {
  LAMINA_LAYER_OPTIONS(  //
      (int, height, {}, required, positive, "The output's height in pixels."),
      (int, width, {}, required, positive, "The output's width in pixels."),
      LAMINA_SEED_OPTION,  //
      LAMINA_DATA_FORMAT_OPTION)
  static Config unsupported();
};
/// Crops the whole batch at one random place, and gives (batch, `height`, `width`, channels). At inference, and where
/// pictures are too small, it cuts them to the aspect ratio and resizes them.
struct RandomCrop : Layer {
  explicit RandomCrop(RandomCropOptions options);
};

struct RandomContrastOptions {
  LAMINA_LAYER_OPTIONS(  //
      (Interval, factor, {}, required,
       "Contrast is scaled by 1 - low to 1 + high; one number is high, with a low of 0."),
      LAMINA_VALUE_RANGE_OPTION,  //
      LAMINA_SEED_OPTION,         //
      LAMINA_DATA_FORMAT_OPTION)
  static Config unsupported();
};
/// Scales each channel's distance from its mean. It takes (batch, height, width, channels), and keeps the shape.
struct RandomContrast : Layer {
  explicit RandomContrast(RandomContrastOptions options);
};

struct RandomBrightnessOptions {
  LAMINA_LAYER_OPTIONS(  //
      (Interval, factor, {}, required, "The range of shifts, as shares of value_range's width; f means -f to f."),
      LAMINA_VALUE_RANGE_OPTION,  //
      LAMINA_SEED_OPTION,         //
      LAMINA_DATA_FORMAT_OPTION)
  static Config unsupported();
};
/// Adds one random amount to all values of a picture. It takes (batch, height, width, channels), and keeps the shape.
struct RandomBrightness : Layer {
  explicit RandomBrightness(RandomBrightnessOptions options);
};

}  // namespace lamina
