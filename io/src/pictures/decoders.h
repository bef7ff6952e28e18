#pragma once

#include "pictures/picture_reader.h"

namespace lamina::io {

/// Gives gray or RGB, and with `as_shown` a last channel for any alpha.
Picture decode_png(std::string_view bytes, PictureReading reading);
/// Gives 1 or 3 channels, which need not be those asked for.
Picture decode_jpeg(std::string_view bytes, int channels);

/// From EXIF's TIFF structure; 1 if it has none, or is damaged.
int orientation_in(std::string_view exif);

}  // namespace lamina::io
