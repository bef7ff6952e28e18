#pragma once

#include <lamina/graph/options.h>

#include <algorithm>

namespace lamina::detail {

/// How a pretrained model's pictures get its input's size: they are resized with one of Pillow's filters, and their
/// centre is cropped. It holds for any input size.
struct PictureResizing {
  /// `height_share` and `width_share` are the parts of the resized picture that the crop keeps, as timm's `crop_pct`.
  /// `keeps_aspect`: the picture is scaled to cover that size, and not stretched to it.
  /// `crops_as_torchvision`: half of an odd margin is rounded to even. Transformers rounds it down.
  LAMINA_OPTIONS((std::string, filter, "bicubic", one_of("bilinear", "bicubic", "lanczos")),
                 (double, height_share, 1, between(0.01, 100)), (double, width_share, 1, between(0.01, 100)),
                 (bool, keeps_aspect, false), (bool, crops_as_torchvision, false))
};

/// The length from which a crop of `kept` places takes this share.
inline int64_t uncropped(int64_t kept, double share) {
  return std::max<int64_t>(1, static_cast<int64_t>(static_cast<double>(kept) / share));
}

}  // namespace lamina::detail
