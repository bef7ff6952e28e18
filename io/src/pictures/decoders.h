#pragma once

#include "pictures/picture_reader.h"

namespace lamina::io {

// Each gives gray or RGB, perhaps with a last channel for alpha, or else a palette's indices. Of an animation or a file
// of several pages, it gives the first picture.

Picture decode_png(std::string_view bytes, PictureReading reading);
/// It need not give the channels that are asked for. With 0, it gives the file's.
Picture decode_jpeg(std::string_view bytes, int channels);
Picture decode_bmp(std::string_view bytes);
Picture decode_gif(std::string_view bytes, PictureReading reading);
Picture decode_webp(std::string_view bytes);
Picture decode_tiff(std::string_view bytes, PictureReading reading);

/// Puts colors in the place of indices, with alpha if one index is `transparent`. An index past the palette is black.
void expand_palette(Picture& picture, int transparent = -1);

/// From EXIF's TIFF structure; 1 if it has none, or is damaged.
int orientation_in(std::string_view exif);

}  // namespace lamina::io
