#pragma once

// Layers that bend, blur or cover pictures at random in training. At inference they do nothing.

#include <lamina/layers/augmentation.h>
#include <lamina/layers/given_values.h>

namespace lamina {

struct RandomShearOptions {
  LAMINA_LAYER_OPTIONS(  //
      (Interval, x_factor, 0.0, between(-1, 1),
       "The range of horizontal shifts for each row, in pixels and in either direction; f means -f to f."),
      (Interval, y_factor, 0.0, between(-1, 1),
       "The range of vertical shifts for each column, in pixels and in either direction; f means -f to f."),
      LAMINA_INTERPOLATION_OPTION,  //
      LAMINA_FILL_MODE_OPTION,      //
      LAMINA_FILL_VALUE_OPTION,     //
      LAMINA_DATA_FORMAT_OPTION,    //
      LAMINA_SEED_OPTION)
  static Config unsupported();
};
/// Slants each picture about its top left corner. It keeps the shape.
struct RandomShear : Layer {
  explicit RandomShear(RandomShearOptions options = {});
};

struct RandomPerspectiveOptions {
  LAMINA_LAYER_OPTIONS(  //
      (Interval, factor, 1.0, between(0, 1), "The range of the chance that a picture is changed; f means 0 to f."),
      (double, scale, 1.0, between(0, 1), "A corner moves by up to half of this share of the picture's size."),
      LAMINA_INTERPOLATION_OPTION,  //
      (double, fill_value, 0, "The value outside the picture."),
      LAMINA_SEED_OPTION,  //
      LAMINA_DATA_FORMAT_OPTION)
  static Config unsupported();
};
/// Moves three corners of some pictures, as if they were seen from another side. The top left corner stays. It keeps
/// the shape.
struct RandomPerspective : Layer {
  explicit RandomPerspective(RandomPerspectiveOptions options = {});
};

struct RandomElasticTransformOptions {
  LAMINA_LAYER_OPTIONS(  //
      (Interval, factor, 1.0, between(0, 1), "The range of the chance that a picture is changed; f means 0 to f."),
      (Interval, scale, 1.0, non_negative,
       "The range of the distortion's strength, drawn once for a batch; f means 0 to f."),
      LAMINA_INTERPOLATION_OPTION,  //
      (std::string, fill_mode, "reflect", one_of("reflect", "mirror", "wrap", "nearest", "constant"),
       "How the places that fall outside the picture are filled."),
      LAMINA_FILL_VALUE_OPTION,   //
      LAMINA_VALUE_RANGE_OPTION,  //
      LAMINA_SEED_OPTION,         //
      LAMINA_DATA_FORMAT_OPTION)
  static Config unsupported();
};
/// Moves the pixels of some pictures along a smooth random field. It keeps the shape.
struct RandomElasticTransform : Layer {
  explicit RandomElasticTransform(RandomElasticTransformOptions options = {});
};

struct RandomSharpnessOptions {
  LAMINA_LAYER_OPTIONS(  //
      (Interval, factor, {}, required, between(0, 1),
       "The range of sharpness, where 0 blurs, 0.5 is no change and 1 sharpens; f means 0 to f."),
      LAMINA_VALUE_RANGE_OPTION,  //
      LAMINA_DATA_FORMAT_OPTION,  //
      LAMINA_SEED_OPTION)
  static Config unsupported();
};
/// Blurs or sharpens each picture. It keeps the shape.
struct RandomSharpness : Layer {
  explicit RandomSharpness(RandomSharpnessOptions options);
};

struct RandomGaussianBlurOptions {
  LAMINA_LAYER_OPTIONS(  //
      (Interval, factor, 1.0, between(0, 1), "The range of the chance that a picture is blurred; f means 0 to f."),
      (IntList, kernel_size, 3, between(1, 1001),
       "The kernel's size, an odd number: one for both axes, or its width and height."),
      (Interval, sigma, 1.0, non_negative,
       "The range of standard deviations in pixels, drawn for each axis once for a batch; f means 0 to f."),
      LAMINA_VALUE_RANGE_OPTION,  //
      LAMINA_DATA_FORMAT_OPTION,  //
      LAMINA_SEED_OPTION)
  static Config unsupported();
};
/// Blurs some pictures with a Gaussian kernel, which sees zeros outside the picture. It keeps the shape.
struct RandomGaussianBlur : Layer {
  explicit RandomGaussianBlur(RandomGaussianBlurOptions options = {});
};

struct RandomErasingOptions {
  LAMINA_LAYER_OPTIONS(  //
      (Interval, factor, 1.0, between(0, 1),
       "The range of the chance that a picture is partly covered; f means 0 to f."),
      (Interval, scale, Interval(0.02, 0.33), between(0, 1),
       "The range of the covered share of the area; f means 0 to f."),
      (GivenValues, fill_value, {},
       "The rectangle's value: one number, or one for each of three channels; null is noise."),
      LAMINA_VALUE_RANGE_OPTION,  //
      LAMINA_SEED_OPTION,         //
      LAMINA_DATA_FORMAT_OPTION)
  static Config unsupported();
};
/// Covers a rectangle of some pictures. It keeps the shape.
struct RandomErasing : Layer {
  explicit RandomErasing(RandomErasingOptions options = {});
};

}  // namespace lamina
