#include "pictures/stored_png.h"

#include <lamina/graph/error.h>
#include <png.h>

#include <array>
#include <bit>
#include <csetjmp>
#include <fstream>

namespace lamina::io {
namespace {

/// The chunk that names the writer, after its length. It follows the header and the palette.
constexpr std::string_view software_chunk("tEXtSoftware\0lamina predict", 27);
constexpr size_t most_bytes_before_pixels = 1024;

/// libpng leaves by `longjmp` on an error, so nothing here may need a destructor.
bool write_png_chunks(png_structp png, png_infop info, const Picture& picture) {
  // NOLINTNEXTLINE(cert-err52-cpp)
  if (setjmp(png_jmpbuf(png)) != 0) return false;
  const int plain_type = picture.channels == 1 ? PNG_COLOR_TYPE_GRAY : PNG_COLOR_TYPE_RGB;
  png_set_IHDR(png, info, picture.width, picture.height, 8 * picture.value_bytes,
               picture.palette.empty() ? plain_type : PNG_COLOR_TYPE_PALETTE, PNG_INTERLACE_NONE,
               PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
  if (!picture.palette.empty()) {
    png_set_PLTE(png, info, reinterpret_cast<png_const_colorp>(picture.palette.data()),
                 static_cast<int>(picture.palette.size() / 3));
  }
  png_write_info(png, info);
  const auto* chunk = reinterpret_cast<png_const_bytep>(software_chunk.data());
  png_write_chunk(png, chunk, chunk + 4, software_chunk.size() - 4);
  if (std::endian::native == std::endian::little) png_set_swap(png);
  const size_t row_bytes = picture.bytes() / picture.height;
  for (int64_t row = 0; row < picture.height; ++row) png_write_row(png, picture.values.get() + row * row_bytes);
  png_write_end(png, nullptr);
  return true;
}

}  // namespace

std::string stored_png_of(const Picture& picture) {
  std::string file;
  png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, nullptr, nullptr);
  png_infop info = png_create_info_struct(png);
  const auto append = [](png_structp writer, png_bytep bytes, size_t count) {
    static_cast<std::string*>(png_get_io_ptr(writer))->append(reinterpret_cast<const char*>(bytes), count);
  };
  png_set_write_fn(png, &file, append, [](png_structp) {});
  const bool is_written = info != nullptr && write_png_chunks(png, info, picture);
  png_destroy_write_struct(&png, &info);
  if (!is_written) throw Error(format_text("a PNG of {} by {} pixels cannot be made.", picture.width, picture.height));
  return file;
}

bool is_own_png(const std::filesystem::path& path) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return false;
  std::array<char, most_bytes_before_pixels> start{};
  std::ifstream(path, std::ios::binary).read(start.data(), start.size());
  return std::string_view(start.data(), start.size()).find(software_chunk) != std::string_view::npos;
}

}  // namespace lamina::io
