#include <lamina/graph/error.h>

#include <array>
#include <csetjmp>
#include <cstdio>

// jpeglib.h needs FILE, and jerror.h needs jpeglib.h.
#include <jpeglib.h>
//
#include <jerror.h>

#include "pictures/decoders.h"

namespace lamina::io {
namespace {

/// Each scan of a progressive picture is a pass over all of it. Real ones have about ten.
constexpr int most_scans = 100;

/// libjpeg leaves an error by longjmp, so the functions that call it hold no object with a destructor.
class JpegReader {
 public:
  JpegReader() {
    jpeg_.err = jpeg_std_error(&errors_);
    errors_.error_exit = fail;
    errors_.emit_message = note;
    jpeg_.client_data = this;
    progress_.progress_monitor = watch;
  }
  ~JpegReader() { jpeg_destroy_decompress(&jpeg_); }
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;

  bool read(std::string_view bytes, int wanted_channels, Picture& picture) {
    if (setjmp(exit_) != 0) return false;
    jpeg_create_decompress(&jpeg_);
    jpeg_.progress = &progress_;
    jpeg_mem_src(&jpeg_, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
    jpeg_save_markers(&jpeg_, JPEG_APP0 + 1, 0xFFFF);
    jpeg_read_header(&jpeg_, TRUE);
    constexpr std::string_view exif_start("Exif\0\0", 6);
    for (jpeg_saved_marker_ptr marker = jpeg_.marker_list; marker != nullptr; marker = marker->next) {
      const std::string_view content(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (content.starts_with(exif_start)) picture.orientation = orientation_in(content.substr(exif_start.size()));
    }
    const bool has_inks = jpeg_.out_color_space == JCS_CMYK;
    const int channels = wanted_channels != 0 ? wanted_channels : (jpeg_.num_components == 1 ? 1 : 3);
    if (!has_inks) jpeg_.out_color_space = channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
    picture.height = jpeg_.image_height;
    picture.width = jpeg_.image_width;
    picture.channels = has_inks ? 4 : channels;
    picture.allocate();
    jpeg_start_decompress(&jpeg_);
    while (jpeg_.output_scanline < jpeg_.output_height) {
      JSAMPROW row = picture.values.get() + jpeg_.output_scanline * picture.width * picture.channels;
      jpeg_read_scanlines(&jpeg_, &row, 1);
    }
    if (has_inks) mix_inks(picture);
    return true;
  }

  const char* message() const { return message_.data(); }

 private:
  /// Adobe's programs store 255 for no ink.
  void mix_inks(Picture& picture) const {
    uint8_t* values = picture.values.get();
    const auto light = [&](int64_t place) { return jpeg_.saw_Adobe_marker != 0 ? values[place] : 255 - values[place]; };
    for (int64_t pixel = 0; pixel < picture.height * picture.width; ++pixel) {
      const int black = light(4 * pixel + 3);
      for (int channel = 0; channel < 3; ++channel)
        values[3 * pixel + channel] = light(4 * pixel + channel) * black / 255;
    }
    picture.channels = 3;
  }

  static JpegReader& of(j_common_ptr jpeg) { return *static_cast<JpegReader*>(jpeg->client_data); }

  [[noreturn]] static void fail(j_common_ptr jpeg) {
    jpeg->err->format_message(jpeg, of(jpeg).message_.data());
    std::longjmp(of(jpeg).exit_, 1);
  }

  /// At these, libjpeg would go on and make up the missing pixels.
  static void note(j_common_ptr jpeg, int level) {
    const int code = jpeg->err->msg_code;
    if (level < 0 && code != JWRN_EXTRANEOUS_DATA && code != JWRN_JFIF_MAJOR && code != JWRN_ADOBE_XFORM &&
        code != JWRN_NOT_SEQUENTIAL)
      fail(jpeg);
  }

  static void watch(j_common_ptr jpeg) {
    JpegReader& reader = of(jpeg);
    if (reader.jpeg_.input_scan_number <= most_scans) return;
    std::snprintf(reader.message_.data(), reader.message_.size(), "it has more than the limit of %d scans", most_scans);
    std::longjmp(reader.exit_, 1);
  }

  jpeg_decompress_struct jpeg_ = {};
  jpeg_error_mgr errors_ = {};
  jpeg_progress_mgr progress_ = {};
  std::jmp_buf exit_ = {};
  std::array<char, JMSG_LENGTH_MAX> message_ = {};
};

}  // namespace

Picture decode_jpeg(std::string_view bytes, int channels) {
  JpegReader reader;
  Picture picture = {.is_lossy = true};
  if (!reader.read(bytes, channels, picture)) refuse("this JPEG picture cannot be read: {}.", reader.message());
  return picture;
}

}  // namespace lamina::io
