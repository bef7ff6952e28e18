#pragma once

// Layers that change the lengths of the space axes.

#include <lamina/layers/data_format.h>
#include <lamina/layers/layer.h>

namespace lamina {

/// One number for all sides, `{1, 2}` for both sides of each axis, or `{{0, 1}, {2, 3}}` for before and after each.
/// A 1D layer reads `{1, 2}` as before and after.
struct Margins {
  Margins(int all) : items{all} {}
  Margins(std::initializer_list<IntList> items = {}) : items(items) {}
  static Margins from_config(const Config& config);
  Config config() const;

  std::vector<IntList> items;
};

struct ZeroPaddingOptions {
  LAMINA_LAYER_OPTIONS((Margins, padding, 1), (DataFormat, data_format, {}))
};
struct ZeroPadding1D : Layer {
  explicit ZeroPadding1D(ZeroPaddingOptions options = {});
};
struct ZeroPadding2D : Layer {
  explicit ZeroPadding2D(ZeroPaddingOptions options = {});
};
struct ZeroPadding3D : Layer {
  explicit ZeroPadding3D(ZeroPaddingOptions options = {});
};

struct Cropping1DOptions {
  LAMINA_LAYER_OPTIONS((Margins, cropping, 1))
};
struct Cropping1D : Layer {
  explicit Cropping1D(Cropping1DOptions options = {});
};
struct CroppingOptions {
  /// Default: 0 in 2D and 1 in 3D.
  LAMINA_LAYER_OPTIONS((Margins, cropping, {}), (DataFormat, data_format, {}))
};
struct Cropping2D : Layer {
  explicit Cropping2D(CroppingOptions options = {});
};
struct Cropping3D : Layer {
  explicit Cropping3D(CroppingOptions options = {});
};

struct UpSampling1DOptions {
  LAMINA_LAYER_OPTIONS((int, size, 2, positive))
};
/// Repeats each step `size` times.
struct UpSampling1D : Layer {
  explicit UpSampling1D(UpSampling1DOptions options = {});
};
struct UpSampling2DOptions {
  /// `interpolation` is as for Resizing.
  LAMINA_LAYER_OPTIONS((IntList, size, 2, positive), (DataFormat, data_format, {}),
                       (std::string, interpolation, "nearest"))
};
struct UpSampling2D : Layer {
  explicit UpSampling2D(UpSampling2DOptions options = {});
};
struct UpSampling3DOptions {
  LAMINA_LAYER_OPTIONS((IntList, size, 2, positive), (DataFormat, data_format, {}))
};
struct UpSampling3D : Layer {
  explicit UpSampling3D(UpSampling3DOptions options = {});
};

struct ResizingOptions {
  /// `interpolation`: "nearest", "bilinear", "bicubic", "lanczos3", "lanczos5" or "area".
  LAMINA_LAYER_OPTIONS((int, height, {}, required, positive), (int, width, {}, required, positive),
                       (std::string, interpolation, "bilinear"), (bool, crop_to_aspect_ratio, false),
                       (bool, pad_to_aspect_ratio, false), (std::string, fill_mode, "constant", one_of("constant")),
                       (double, fill_value, 0), (bool, antialias, false), (DataFormat, data_format, {}))
  static Config unsupported();
};
struct Resizing : Layer {
  explicit Resizing(ResizingOptions options);
};

struct CenterCropOptions {
  LAMINA_LAYER_OPTIONS((int, height, {}, required, positive), (int, width, {}, required, positive),
                       (DataFormat, data_format, {}))
  static Config unsupported();
};
/// A picture that is too small is cut to the aspect ratio, and resized.
struct CenterCrop : Layer {
  explicit CenterCrop(CenterCropOptions options);
};

}  // namespace lamina
