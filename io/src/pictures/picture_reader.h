#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string_view>

namespace lamina::io {

inline constexpr int64_t most_picture_pixels = 128'000'000;
inline constexpr size_t largest_picture_bytes = size_t{512} << 20;

/// Values as they are stored: row by row, with the channels last.
struct Picture {
  int64_t height = 0, width = 0, channels = 0;
  /// EXIF's, from 1 (upright) to 8.
  int orientation = 1;
  /// 1, or 2 for values of 16 bits, which are in this machine's byte order.
  int value_bytes = 1;
  std::unique_ptr<uint8_t[]> values = {};

  size_t bytes() const { return height * width * channels * value_bytes; }
  /// Refuses a size past the limit.
  void allocate();
};

enum class PictureReading : uint8_t {
  /// Alpha is left out, and 16 bits are cut to 8.
  as_keras,
  /// A transparent picture lies on white, and 16 bits stay.
  as_shown,
};

/// 16-bit values are divided by this, which takes 65,535 to 255.
inline constexpr float steps_per_level = 257;

/// PNG or JPEG, by the content, with 1 (gray) or 3 channels.
Picture decode_picture(std::string_view bytes, int channels, PictureReading reading);
/// Errors name the file.
Picture read_picture(const std::filesystem::path& path, int channels, PictureReading reading);

/// Turns it upright and stretches it to this size, bilinearly as Keras does. The values are from 0 to 255.
void resize_picture(const Picture& picture, int64_t height, int64_t width, float* target);

}  // namespace lamina::io
