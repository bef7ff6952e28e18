#pragma once

// Layers that change the lengths of the space axes.

#include <lamina/layers/data_format.h>
#include <lamina/layers/layer.h>

namespace lamina {

/// The widths to pad or crop: one number for all sides, `{1, 2}` for both sides of each axis, or `{{0, 1}, {2, 3}}` for
/// before and after each. A 1D layer reads `{1, 2}` as before and after.
struct Margins {
  Margins(int all) : items{all} {}
  Margins(std::initializer_list<IntList> items = {}) : items(items) {}
  static Margins from_config(const Config& config);
  Config config() const;

  std::vector<IntList> items;
};

struct ZeroPaddingOptions {
  LAMINA_LAYER_OPTIONS(  //
      (Margins, padding, 1,
       "The zeros to add: one count for all sides, or for each axis a count or a pair (before, after)."),
      (DataFormat, data_format, {}, "Whether the channels are the last axis or the one after the batch axis."))
};
/// Pads (batch, steps, channels) with zeros at both ends of the time axis.
struct ZeroPadding1D : Layer {
  explicit ZeroPadding1D(ZeroPaddingOptions options = {});
};
/// Pads (batch, height, width, channels) with zeros at both ends of each space axis.
struct ZeroPadding2D : Layer {
  explicit ZeroPadding2D(ZeroPaddingOptions options = {});
};
/// Pads (batch, depth, height, width, channels) with zeros at both ends of each space axis.
struct ZeroPadding3D : Layer {
  explicit ZeroPadding3D(ZeroPaddingOptions options = {});
};

struct Cropping1DOptions {
  LAMINA_LAYER_OPTIONS((Margins, cropping, 1, "The steps to cut off: one count for both ends, or a pair (start, end)."))
};
/// Cuts steps off both ends of (batch, steps, channels).
struct Cropping1D : Layer {
  explicit Cropping1D(Cropping1DOptions options = {});
};
struct CroppingOptions {
  LAMINA_LAYER_OPTIONS(  //
      (Margins, cropping, {},
       "What to cut off: one count for all sides, or for each axis a count or a pair (before, after)."),
      (DataFormat, data_format, {}, "Whether the channels are the last axis or the one after the batch axis."))
};
/// Cuts rows and columns off the edges of (batch, height, width, channels). By default it cuts off nothing.
struct Cropping2D : Layer {
  explicit Cropping2D(CroppingOptions options = {});
};
/// Cuts slices off the sides of (batch, depth, height, width, channels). By default it cuts 1 off each side.
struct Cropping3D : Layer {
  explicit Cropping3D(CroppingOptions options = {});
};

struct UpSampling1DOptions {
  LAMINA_LAYER_OPTIONS((int, size, 2, positive, "How many times each step is repeated."))
};
/// Repeats each step `size` times, and gives (batch, steps * `size`, channels).
struct UpSampling1D : Layer {
  explicit UpSampling1D(UpSampling1DOptions options = {});
};
struct UpSampling2DOptions {
  LAMINA_LAYER_OPTIONS(  //
      (IntList, size, 2, positive, "The factor by which the space axes grow: one for all, or one for each."),
      (DataFormat, data_format, {}, "Whether the channels are the last axis or the one after the batch axis."),
      (std::string, interpolation, "nearest",
       "How new pixels are computed: nearest, bilinear, bicubic, lanczos3, lanczos5 or area."))
};
/// Enlarges the height and width of (batch, height, width, channels) by the factors in `size`.
struct UpSampling2D : Layer {
  explicit UpSampling2D(UpSampling2DOptions options = {});
};
struct UpSampling3DOptions {
  LAMINA_LAYER_OPTIONS(  //
      (IntList, size, 2, positive, "The factor by which the space axes grow: one for all, or one for each."),
      (DataFormat, data_format, {}, "Whether the channels are the last axis or the one after the batch axis."))
};
/// Repeats the values of (batch, depth, height, width, channels) along each space axis, by the factors in `size`.
struct UpSampling3D : Layer {
  explicit UpSampling3D(UpSampling3DOptions options = {});
};

struct ResizingOptions {
  LAMINA_LAYER_OPTIONS(  //
      (int, height, {}, required, positive, "The output's height in pixels."),
      (int, width, {}, required, positive, "The output's width in pixels."),
      (std::string, interpolation, "bilinear",
       "How new pixels are computed: nearest, bilinear, bicubic, lanczos3, lanczos5 or area."),
      (bool, crop_to_aspect_ratio, false, "Cuts the picture to the new aspect ratio instead of stretching it."),
      (bool, pad_to_aspect_ratio, false, "Pads the picture to the new aspect ratio instead of stretching it."),
      (std::string, fill_mode, "constant", one_of("constant"), "How pad_to_aspect_ratio fills the margins."),
      (double, fill_value, 0, "The value of the margins that pad_to_aspect_ratio adds."),
      (bool, antialias, false, "Smooths a picture that shrinks, so that fine patterns do not alias."),
      (DataFormat, data_format, {}, "Whether the channels are the last axis or the one after the batch axis."))
  static Config unsupported();
};
/// Resizes pictures to (batch, `height`, `width`, channels). It gives floats, which are rounded for a picture of
/// integers.
struct Resizing : Layer {
  explicit Resizing(ResizingOptions options);
};

struct CenterCropOptions {
  LAMINA_LAYER_OPTIONS(  //
      (int, height, {}, required, positive, "The output's height in pixels."),
      (int, width, {}, required, positive, "The output's width in pixels."),
      (DataFormat, data_format, {}, "Whether the channels are the last axis or the one after the batch axis."))
  static Config unsupported();
};
/// Keeps the middle of each picture, and gives (batch, `height`, `width`, channels). A picture that is too small is cut
/// to the aspect ratio, and resized.
struct CenterCrop : Layer {
  explicit CenterCrop(CenterCropOptions options);
};

}  // namespace lamina
