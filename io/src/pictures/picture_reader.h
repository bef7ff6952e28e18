#pragma once

#include <lamina/graph/tensor.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string_view>
#include <vector>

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
  /// Red, green and blue for each index, if the values are indices. Only `as_stored` leaves them so.
  std::vector<uint8_t> palette = {};
  /// Whether its compression has changed the values, as JPEG's does.
  bool is_lossy = false;

  size_t bytes() const { return height * width * channels * value_bytes; }
  /// To stand upright, the stored rows and columns are reversed, and then exchanged.
  bool flips_rows() const { return orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7; }
  bool flips_columns() const { return orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8; }
  bool is_transposed() const { return orientation >= 5; }
  int64_t upright_height() const { return is_transposed() ? width : height; }
  int64_t upright_width() const { return is_transposed() ? height : width; }
  /// Refuses a size past the limit.
  void allocate();
};

enum class PictureReading : uint8_t {
  /// Alpha is left out, and 16 bits are cut to 8.
  as_keras,
  /// A transparent picture lies on white, and 16 bits stay.
  as_shown,
  /// For masks: a palette's indices, or gray or RGB values that are not scaled to 8 bits. Alpha is left out.
  as_stored,
};

/// 16-bit values are divided by this, which takes 65,535 to 255.
inline constexpr float steps_per_level = 257;

/// The content decides the format. It gives 1 (gray) or 3 channels, and with `as_stored` as many as the file has.
Picture decode_picture(std::string_view bytes, int channels, PictureReading reading);
/// Errors name the file.
Picture read_picture(const std::filesystem::path& path, int channels, PictureReading reading);
inline Picture read_stored_picture(const std::filesystem::path& path) {
  return read_picture(path, 0, PictureReading::as_stored);
}

/// What `save_png` would write, as a `data:` URL for a page.
std::string png_url(const Tensor& pixels);

/// Turns it upright and stretches it to this size, bilinearly as Keras does. The values are from 0 to 255.
void resize_picture(const Picture& picture, int64_t height, int64_t width, float* target);

}  // namespace lamina::io
