#pragma once

// A pretrained model of pictures is built for one size, which a config may give in several places.

#include "core/encoding/encoding.h"

namespace lamina::detail {

/// Nothing unless `file` names a pretrained model of pictures. `size` is the one beside it, or null.
std::optional<Encoding> picture_encoding_of(const Config& file, const Config& size = {});

/// A `model` section in which each such model that has no `size` gets that of the pictures that reach it.
Config with_picture_sizes(Config section, const Config& config);

}  // namespace lamina::detail
