#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string_view>

namespace lamina::io {

inline constexpr int64_t most_picture_pixels = 128'000'000;
inline constexpr size_t largest_picture_bytes = size_t{512} << 20;

/// 8-bit values, as they are stored: row by row, with the channels last.
struct Picture {
  int64_t height = 0, width = 0, channels = 0;
  /// EXIF's, from 1 (upright) to 8.
  int orientation = 1;
  std::unique_ptr<uint8_t[]> values = {};

  /// Refuses a size past the limit.
  void allocate();
};

/// PNG or JPEG, by the content, with 1 (gray) or 3 channels. As in Keras, alpha is left out and 16 bits are cut to 8.
Picture decode_picture(std::string_view bytes, int channels);
/// Errors name the file.
Picture read_picture(const std::filesystem::path& path, int channels);

/// Turns it upright and stretches it to this size, bilinearly as Keras does.
void resize_picture(const Picture& picture, int64_t height, int64_t width, float* target);

}  // namespace lamina::io
