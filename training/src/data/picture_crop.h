#pragma once

#include <lamina/io/internal/pictures.h>

#include "core/encoding/picture_resizing.h"

namespace lamina::detail {

/// Writes the `height` by `width` pixels that a pretrained model gets of a picture.
void resize_and_crop(const io::Picture& picture, const PictureResizing& resizing, int64_t height, int64_t width,
                     float* values);

}  // namespace lamina::detail
