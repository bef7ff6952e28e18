#pragma once

#include <string>

#include "picture_reader.h"

namespace lamina::io {

/// A PNG file that holds these very values: gray or RGB of 8 or 16 bits, or the indices of the picture's palette.
std::string stored_png_of(const Picture& picture);
/// Whether `stored_png_of` made this file.
bool is_own_png(const std::filesystem::path& path);

}  // namespace lamina::io
