#include <gif_lib.h>
#include <lamina/graph/error.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "pictures/decoders.h"

namespace lamina::io {
namespace {

[[noreturn]] void refuse_gif(int error) {
  const char* message = error == D_GIF_ERR_READ_FAILED ? "the file is cut short" : GifErrorString(error);
  refuse("this GIF picture cannot be read: {}.", message != nullptr ? message : "the file is cut short or damaged");
}

class GifReader {
 public:
  explicit GifReader(std::string_view bytes) : rest_(bytes) {
    int error = 0;
    gif_ = DGifOpen(this, supply, &error);
    if (gif_ == nullptr) refuse_gif(error);
  }
  ~GifReader() { DGifCloseFile(gif_, nullptr); }
  GifReader(const GifReader&) = delete;
  GifReader& operator=(const GifReader&) = delete;

  Picture first_frame(PictureReading reading) {
    const int transparent = find_frame();
    const GifImageDesc& frame = gif_->Image;
    require(frame.Width > 0 && frame.Height > 0, "this GIF picture cannot be read: its first frame is empty.");
    // As in Pillow, a frame that reaches past the canvas enlarges it, and the rest of the canvas is clear, or index 0.
    Picture picture = {std::max(gif_->SHeight, frame.Top + frame.Height),
                       std::max(gif_->SWidth, frame.Left + frame.Width), 1};
    picture.allocate();
    if (frame.Height < picture.height || frame.Width < picture.width)
      std::memset(picture.values.get(), std::max(transparent, 0), picture.bytes());
    using Passes = std::vector<std::pair<int, int>>;
    for (const auto& [first, stride] : frame.Interlace ? Passes{{0, 8}, {4, 8}, {2, 4}, {1, 2}} : Passes{{0, 1}}) {
      for (int row = first; row < frame.Height; row += stride)
        check(DGifGetLine(gif_, &picture.values[(frame.Top + row) * picture.width + frame.Left], frame.Width));
    }
    picture.palette = palette_of(frame.ColorMap != nullptr ? frame.ColorMap : gif_->SColorMap);
    if (reading == PictureReading::as_shown) expand_palette(picture, transparent);
    return picture;
  }

 private:
  void check(int status) const {
    if (status == GIF_ERROR) refuse_gif(gif_->Error);
  }

  /// Reads up to the first frame's pixels, and gives its transparent index, or -1.
  int find_frame() {
    GraphicsControlBlock control = {};
    control.TransparentColor = NO_TRANSPARENT_COLOR;
    for (GifRecordType record = UNDEFINED_RECORD_TYPE; record != IMAGE_DESC_RECORD_TYPE;) {
      check(DGifGetRecordType(gif_, &record));
      require(record != TERMINATE_RECORD_TYPE, "this GIF picture cannot be read: it has no frame.");
      if (record != EXTENSION_RECORD_TYPE) continue;
      int code = 0;
      GifByteType* block = nullptr;
      check(DGifGetExtension(gif_, &code, &block));
      if (code == GRAPHICS_EXT_FUNC_CODE && block != nullptr) DGifExtensionToGCB(block[0], block + 1, &control);
      while (block != nullptr) check(DGifGetExtensionNext(gif_, &block));
    }
    check(DGifGetImageHeader(gif_));
    return control.TransparentColor;
  }

  /// Without a table of colors, the indices are grays.
  static std::vector<uint8_t> palette_of(const ColorMapObject* table) {
    std::vector<uint8_t> palette;
    for (int i = 0; table == nullptr && i < 256; ++i) palette.insert(palette.end(), 3, i);
    for (int i = 0; table != nullptr && i < table->ColorCount; ++i)
      palette.insert(palette.end(), {table->Colors[i].Red, table->Colors[i].Green, table->Colors[i].Blue});
    return palette;
  }

  static int supply(GifFileType* gif, GifByteType* target, int count) {
    std::string_view& rest = static_cast<GifReader*>(gif->UserData)->rest_;
    const size_t copied = rest.copy(reinterpret_cast<char*>(target), count);
    rest.remove_prefix(copied);
    return static_cast<int>(copied);
  }

  std::string_view rest_;
  GifFileType* gif_ = nullptr;
};

}  // namespace

Picture decode_gif(std::string_view bytes, PictureReading reading) { return GifReader(bytes).first_frame(reading); }

}  // namespace lamina::io
