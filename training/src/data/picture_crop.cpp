#include "data/picture_crop.h"

#include <algorithm>
#include <cmath>

namespace lamina::detail {
namespace {

struct PictureSize {
  int64_t height, width;
};

/// The picture's size when it is scaled to cover `frame`.
PictureSize covering(PictureSize picture, PictureSize frame) {
  if (frame.height == frame.width) {
    const int64_t shortest = std::min(picture.height, picture.width);
    return {frame.height * picture.height / shortest, frame.width * picture.width / shortest};
  }
  // Only timm covers a frame that is no square, and there it rounds to the nearest.
  const auto height = static_cast<double>(picture.height), width = static_cast<double>(picture.width);
  const double ratio = std::min(height / static_cast<double>(frame.height), width / static_cast<double>(frame.width));
  return {std::llrint(height / ratio), std::llrint(width / ratio)};
}

/// A crop that is larger than the picture starts in front of it.
io::ResampledAxis centred(int64_t resized, int64_t kept, const PictureResizing& resizing) {
  const double half = static_cast<double>(resized - kept) / 2;
  const double as_torchvision = half > 0 ? std::nearbyint(half) : std::trunc(half);
  return {resized, static_cast<int64_t>(resizing.crops_as_torchvision ? as_torchvision : std::floor(half)), kept};
}

io::ResampleFilter filter_named(const std::string& name) {
  using enum io::ResampleFilter;
  return name == "bilinear" ? bilinear : (name == "bicubic" ? bicubic : lanczos);
}

}  // namespace

void resize_and_crop(const io::Picture& picture, const PictureResizing& resizing, int64_t height, int64_t width,
                     float* values) {
  PictureSize size = {uncropped(height, resizing.height_share), uncropped(width, resizing.width_share)};
  if (resizing.keeps_aspect) size = covering({picture.upright_height(), picture.upright_width()}, size);
  io::resample_picture(picture, filter_named(resizing.filter), centred(size.height, height, resizing),
                       centred(size.width, width, resizing), values);
}

}  // namespace lamina::detail
