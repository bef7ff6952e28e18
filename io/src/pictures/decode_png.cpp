#include <lamina/graph/error.h>
#include <png.h>

#include <array>
#include <bit>
#include <cstdio>
#include <cstring>

#include "pictures/decoders.h"

namespace lamina::io {
namespace {

/// libpng leaves an error by longjmp, so the functions that call it hold no object with a destructor.
class PngReader {
 public:
  explicit PngReader(std::string_view bytes)
      : rest_(bytes),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, fail, [](png_structp, png_const_charp) {})),
        info_(png_create_info_struct(png_)) {
    if (info_ == nullptr) throw std::bad_alloc();
  }
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;

  bool read(PictureReading reading, Picture& picture) {
    if (setjmp(png_jmpbuf(png_)) != 0) return false;
    png_set_read_fn(png_, this, supply);
    // Compressed text and profiles are of no use here, and may unpack to any size.
    static constexpr std::string_view unused("zTXt\0iTXt\0iCCP\0", 15);
    png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, reinterpret_cast<png_const_bytep>(unused.data()), 3);
    png_read_info(png_, info_);
    reading == PictureReading::as_stored ? keep_indices(picture) : png_set_expand(png_);
    if (reading != PictureReading::as_shown) png_set_strip_alpha(png_);
    if (reading == PictureReading::as_keras) {
      png_set_strip_16(png_);
    } else if (std::endian::native == std::endian::little) {
      png_set_swap(png_);
    }
    const int passes = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    picture.height = png_get_image_height(png_, info_);
    picture.width = png_get_image_width(png_, info_);
    picture.channels = png_get_channels(png_, info_);
    picture.value_bytes = png_get_bit_depth(png_, info_) / 8;
    picture.allocate();
    for (int64_t row = 0; row < passes * picture.height; ++row)
      png_read_row(png_, picture.values.get() + row % picture.height * png_get_rowbytes(png_, info_), nullptr);
    png_read_end(png_, info_);
    png_bytep exif = nullptr;
    if (png_uint_32 size = 0; png_get_eXIf_1(png_, info_, &size, &exif) != 0)
      picture.orientation = orientation_in({reinterpret_cast<const char*>(exif), size});
    return true;
  }

  const char* message() const { return message_.data(); }

 private:
  void keep_indices(Picture& picture) {
    png_set_packing(png_);
    if (png_get_color_type(png_, info_) != PNG_COLOR_TYPE_PALETTE) return;
    png_colorp colors = nullptr;
    int count = 0;
    png_get_PLTE(png_, info_, &colors, &count);
    for (int i = 0; i < count; ++i)
      picture.palette.insert(picture.palette.end(), {colors[i].red, colors[i].green, colors[i].blue});
  }

  [[noreturn]] static void fail(png_structp png, png_const_charp message) {
    auto& reader = *static_cast<PngReader*>(png_get_error_ptr(png));
    std::snprintf(reader.message_.data(), reader.message_.size(), "%s", message);
    png_longjmp(png, 1);
  }

  static void supply(png_structp png, png_bytep target, size_t count) {
    std::string_view& rest = static_cast<PngReader*>(png_get_io_ptr(png))->rest_;
    if (count > rest.size()) png_error(png, "the file is cut short");
    std::memcpy(target, rest.data(), count);
    rest.remove_prefix(count);
  }

  std::string_view rest_;
  png_structp png_;
  png_infop info_;
  std::array<char, 200> message_ = {};
};

}  // namespace

Picture decode_png(std::string_view bytes, PictureReading reading) {
  PngReader reader(bytes);
  Picture picture;
  if (!reader.read(reading, picture)) refuse("this PNG picture cannot be read: {}.", reader.message());
  return picture;
}

}  // namespace lamina::io
