#pragma once

// A checkpoint's picture preprocessing. The resizing and the crop become the model's encoding. The scaling becomes its
// first layer, so the model takes pixels from 0 to 255 like any other, and augmentation layers can stand in front.

#include "pretrained/assembly.h"

namespace lamina::detail {

struct Pixels {
  Tensor input, scaled;
};

/// From preprocessor_config.json. `usual` is the family's class of processor, for a file that names none.
Pixels transformers_pixels(Assembly& net, const char* usual);
/// From timm's `pretrained_cfg`.
Pixels timm_pixels(Assembly& net);

/// A length for both axes, or a list of the height and the width.
std::vector<int> height_and_width(const Config& given, std::string_view key);

}  // namespace lamina::detail
