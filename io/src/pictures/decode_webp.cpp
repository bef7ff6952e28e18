#include <lamina/graph/error.h>
#include <webp/demux.h>

#include <cstring>

#include "pictures/decoders.h"

namespace lamina::io {
namespace {

int webp_orientation(const WebPDemuxer* file) {
  WebPChunkIterator chunk = {};
  if (WebPDemuxGetChunk(file, "EXIF", 1, &chunk) == 0) return 1;
  const std::string_view exif(reinterpret_cast<const char*>(chunk.chunk.bytes), chunk.chunk.size);
  // Some programs keep the start that it has in JPEG.
  constexpr std::string_view jpeg_start("Exif\0\0", 6);
  return orientation_in(exif.substr(exif.starts_with(jpeg_start) ? jpeg_start.size() : 0));
}

}  // namespace

Picture decode_webp(std::string_view bytes) {
  constexpr auto damaged = "this WebP picture cannot be read: the file is cut short or damaged.";
  const WebPData data = {reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()};
  const std::unique_ptr<WebPDemuxer, void (*)(WebPDemuxer*)> file(WebPDemux(&data), WebPDemuxDelete);
  WebPIterator frame = {};
  WebPBitstreamFeatures features = {};
  require(file != nullptr && WebPDemuxGetFrame(file.get(), 1, &frame) != 0 &&
              WebPGetFeatures(frame.fragment.bytes, frame.fragment.size, &features) == VP8_STATUS_OK,
          damaged);
  const bool has_alpha = frame.has_alpha != 0 || (WebPDemuxGetI(file.get(), WEBP_FF_FORMAT_FLAGS) & ALPHA_FLAG) != 0;
  Picture picture = {.height = WebPDemuxGetI(file.get(), WEBP_FF_CANVAS_HEIGHT),
                     .width = WebPDemuxGetI(file.get(), WEBP_FF_CANVAS_WIDTH),
                     .channels = has_alpha ? 4 : 3,
                     .orientation = webp_orientation(file.get()),
                     .is_lossy = features.format == 1};
  picture.allocate();
  // An animation's frame may cover only a part of the canvas, within which the demuxer has found it to lie.
  if (features.height < picture.height || features.width < picture.width)
    std::memset(picture.values.get(), 0, picture.bytes());
  const size_t first = (frame.y_offset * picture.width + frame.x_offset) * picture.channels;
  const auto decode = has_alpha ? WebPDecodeRGBAInto : WebPDecodeRGBInto;
  require(decode(frame.fragment.bytes, frame.fragment.size, &picture.values[first], picture.bytes() - first,
                 static_cast<int>(picture.width * picture.channels)) != nullptr,
          damaged);
  return picture;
}

}  // namespace lamina::io
