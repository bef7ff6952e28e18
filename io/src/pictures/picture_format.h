#pragma once

#include <cstdint>
#include <string_view>

namespace lamina::io {

enum class PictureFormat : uint8_t { png, jpeg, bmp, gif, webp, tiff, other };

/// By a file's first bytes.
PictureFormat picture_format_of(std::string_view bytes);

}  // namespace lamina::io
