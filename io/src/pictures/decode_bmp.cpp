// stb_image decodes a BMP's rows. It trusts the header, reads zeros past the end, and gives no palette's indices. So it
// never sees the file's own header, but one that is made here, in front of rows that are known to be whole.

#include <lamina/graph/error.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_STATIC
#define STBI_NO_LINEAR
#define STBI_NO_STDIO
#define STBI_ONLY_BMP
#include <stb/stb_image.h>

#include "pictures/decoders.h"

namespace lamina::io {
namespace {

constexpr uint32_t bmp_file_header_bytes = 14, os2_header_bytes = 12, v4_header_bytes = 108;
enum class BmpCompression : uint8_t { none, runs_of_8_bits, runs_of_4_bits, bit_fields };

void require_in_bmp(bool holds, std::string_view cause = "the file is cut short") {
  require(holds, "this BMP picture cannot be read: {}.", cause);
}

struct BmpFile {
  explicit BmpFile(std::string_view file) : bytes(file), header_bytes(number_at(14, 4)) {
    const bool is_os2 = header_bytes == os2_header_bytes;
    require_in_bmp(is_os2 || (header_bytes >= 40 && header_bytes <= 124), "its header is of an unknown kind");
    width = is_os2 ? number_at(18, 2) : int64_t{static_cast<int32_t>(number_at(18, 4))};
    height = is_os2 ? number_at(20, 2) : int64_t{static_cast<int32_t>(number_at(22, 4))};
    bits = number_at(is_os2 ? 24 : 28, 2);
    const uint32_t method = is_os2 ? 0 : number_at(30, 4);
    require_in_bmp(method <= 3, format_text("its compression {} is not supported", method));
    compression = static_cast<BmpCompression>(method);
    require_in_bmp(has_known_bits(),
                   format_text("{} bits a pixel with compression {} are not supported", bits, method));
    const uint32_t first_row = number_at(10, 4);
    require_in_bmp(first_row >= bmp_file_header_bytes + header_bytes, "its header is damaged");
    require_in_bmp(first_row < bytes.size());
    rows = bytes.substr(first_row);
  }

  uint32_t number_at(size_t place, size_t count) const {
    require_in_bmp(place + count <= bytes.size());
    uint32_t number = 0;
    while (count > 0) number = number << 8U | static_cast<uint8_t>(bytes[place + --count]);
    return number;
  }

  bool has_known_bits() const {
    if (compression == BmpCompression::runs_of_8_bits) return bits == 8;
    if (compression == BmpCompression::runs_of_4_bits) return bits == 4;
    if (bits == 16 || bits == 32) return true;
    return compression == BmpCompression::none && (bits == 1 || bits == 4 || bits == 8 || bits == 24);
  }

  /// The bits of red, green, blue and alpha in a pixel. As in Pillow, only bit fields can give alpha.
  std::array<uint32_t, 4> masks() const {
    if (compression == BmpCompression::bit_fields)
      return {number_at(54, 4), number_at(58, 4), number_at(62, 4), header_bytes >= 56 ? number_at(66, 4) : 0};
    if (bits == 16) return {0x7C00, 0x3E0, 0x1F, 0};
    return {0xFF0000, 0xFF00, 0xFF, 0};
  }

  std::vector<uint8_t> palette() const {
    const size_t entry_bytes = header_bytes == os2_header_bytes ? 3 : 4, first = bmp_file_header_bytes + header_bytes;
    const size_t count = std::min(size_t{1} << bits, (bytes.size() - rows.size() - first) / entry_bytes);
    require_in_bmp(count > 0, "it has no palette");
    std::vector<uint8_t> colors;
    for (size_t i = 0; i < 3 * count; ++i) colors.push_back(bytes[first + i / 3 * entry_bytes + 2 - i % 3]);
    return colors;
  }

  std::string_view bytes, rows;
  uint32_t header_bytes, bits = 0;
  /// Rows are stored from the bottom up, unless the height is negative.
  int64_t width = 0, height = 0;
  BmpCompression compression = BmpCompression::none;
};

/// A palette becomes one whose grays are its indices.
std::string header_for_stb(const BmpFile& file) {
  const uint32_t grays = file.bits <= 8 ? 256 : 0, method = file.bits == 16 || file.bits == 32 ? 3 : 0;
  const std::array<uint32_t, 4> masks = file.masks();
  std::string header = "BM";
  const auto add = [&](std::initializer_list<int64_t> numbers) {
    for (const int64_t number : numbers) {
      for (int shift = 0; shift < 32; shift += 8) header += static_cast<char>(number >> shift);
    }
  };
  add({0, 0, bmp_file_header_bytes + v4_header_bytes + 4 * grays});
  add({v4_header_bytes, file.width, file.height, file.bits << 16U | 1U, method, 0, 0, 0, 0, 0});
  if (method != 0) add({masks[0], masks[1], masks[2], masks[3]});
  header.resize(bmp_file_header_bytes + v4_header_bytes);
  for (int64_t gray = 0; gray < grays; ++gray) add({gray * 0x10101});
  return header;
}

void decode_rows(const BmpFile& file, Picture& picture) {
  const auto row_bits = static_cast<size_t>(file.width * file.bits), stride = (row_bits + 31) / 32 * 4;
  // Some programs do not pad the last row.
  require_in_bmp(file.rows.size() >= (picture.height - 1) * stride + (row_bits + 7) / 8);
  const std::string whole = header_for_stb(file).append(file.rows.substr(0, picture.height * stride));
  int ignored = 0;
  const std::unique_ptr<stbi_uc, void (*)(void*)> values(
      stbi_load_from_memory(reinterpret_cast<const stbi_uc*>(whole.data()), static_cast<int>(whole.size()), &ignored,
                            &ignored, &ignored, static_cast<int>(picture.channels)),
      stbi_image_free);
  if (values == nullptr) require_in_bmp(false, stbi_failure_reason());
  std::memcpy(picture.values.get(), values.get(), picture.bytes());
}

/// stb_image widens a field of 5 or 6 bits by repeating them, and Pillow by scaling.
void scale_narrow_fields(const BmpFile& file, Picture& picture) {
  for (int64_t channel = 0; channel < picture.channels; ++channel) {
    const int bits = std::popcount(file.masks()[channel]);
    for (size_t i = channel; bits < 8 && i < picture.bytes(); i += picture.channels)
      picture.values[i] = (picture.values[i] >> (8 - bits)) * 255 / ((1 << bits) - 1);
  }
}

/// stb_image lacks these, which ImageMagick and GIMP write. Pixels that the runs pass over have index 0.
void decode_runs(const BmpFile& file, Picture& picture) {
  std::memset(picture.values.get(), 0, picture.bytes());
  size_t place = file.bytes.size() - file.rows.size();
  const auto next = [&] { return file.number_at(place++, 1); };
  int64_t row = 0, column = 0;
  const auto put = [&](uint32_t byte, uint32_t position) {
    const uint32_t index = file.bits == 8 ? byte : (byte >> (position % 2 == 0 ? 4U : 0U)) & 15U;
    const int64_t from_top = file.height < 0 ? row : picture.height - 1 - row;
    if (column < picture.width) picture.values[from_top * picture.width + column++] = index;
  };
  while (row < picture.height) {
    const uint32_t count = next(), value = next();
    if (count > 0) {
      for (uint32_t i = 0; i < count; ++i) put(value, i);
    } else if (value == 0) {  // the end of a row
      ++row, column = 0;
    } else if (value == 1) {  // the end of the picture
      return;
    } else if (value == 2) {  // a move to the right, and to a later row
      column += next();
      row += next();
    } else {  // this many single pixels, padded to an even number of bytes
      for (uint32_t i = 0; i < value; ++i) put(file.number_at(place + i * file.bits / 8, 1), i);
      place += size_t{(value * file.bits + 15) / 16} * 2;
    }
  }
}

/// Some programs declare an alpha channel and leave it at 0. Viewers show such a picture as opaque.
void fill_unused_alpha(Picture& picture) {
  for (size_t i = 3; i < picture.bytes(); i += 4) {
    if (picture.values[i] != 0) return;
  }
  for (size_t i = 3; i < picture.bytes(); i += 4) picture.values[i] = 255;
}

}  // namespace

Picture decode_bmp(std::string_view bytes) {
  const BmpFile file(bytes);
  const bool has_palette = file.bits <= 8;
  Picture picture = {std::abs(file.height), file.width, has_palette ? 1 : (file.masks()[3] != 0 ? 4 : 3)};
  picture.allocate();
  if (has_palette) picture.palette = file.palette();
  const bool has_runs = has_palette && file.compression != BmpCompression::none;
  has_runs ? decode_runs(file, picture) : decode_rows(file, picture);
  if (!has_palette) scale_narrow_fields(file, picture);
  if (picture.channels == 4) fill_unused_alpha(picture);
  return picture;
}

}  // namespace lamina::io
