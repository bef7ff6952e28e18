#include <lamina/graph/error.h>
#include <tiffio.h>

#include <algorithm>
#include <array>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <limits>
#include <span>

#include "pictures/decoders.h"

namespace lamina::io {
namespace {

constexpr int most_tiff_samples = 8;

/// libtiff's handle on bytes in memory. Its messages come here, and not to standard error.
class TiffFile {
 public:
  explicit TiffFile(std::string_view bytes) : bytes_(bytes) {
    const std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions*)> options(TIFFOpenOptionsAlloc(),
                                                                               TIFFOpenOptionsFree);
    if (options == nullptr) throw std::bad_alloc();
    TIFFOpenOptionsSetMaxSingleMemAlloc(options.get(), 2 * largest_picture_bytes);
    TIFFOpenOptionsSetErrorHandlerExtR(options.get(), on_error, this);
    TIFFOpenOptionsSetWarningHandlerExtR(options.get(), on_warning, this);
    tiff_.reset(TIFFClientOpenExt(
        "", "r", this, read, [](thandle_t, void*, tmsize_t) { return tmsize_t{-1}; }, seek, [](thandle_t) { return 0; },
        [](thandle_t file) -> toff_t { return of(file).bytes_.size(); }, nullptr, nullptr, options.get()));
    if (tiff_ == nullptr) check(false);
    // A preview may come before the picture.
    while ((field<uint32_t>(TIFFTAG_SUBFILETYPE) & FILETYPE_REDUCEDIMAGE) != 0 && TIFFLastDirectory(get()) == 0) {
      has_unnamed_samples = false;
      if (TIFFReadDirectory(get()) == 0) check(false);
    }
    // What was wrong with a tag that libtiff could do without does no harm.
    message_ = {};
  }

  TIFF* get() const { return tiff_.get(); }

  template <class Value>
  Value field(uint32_t tag, Value fallback = {}) const {
    TIFFGetFieldDefaulted(get(), tag, &fallback);
    return fallback;
  }

  /// Some decoders report damage, and then go on.
  void check(bool succeeded) const {
    if (succeeded && message_[0] == '\0') return;
    std::string_view cause = message_[0] != '\0' ? message_.data() : "the file is cut short or damaged";
    // Some messages start with the file's name, which is empty.
    cause.remove_prefix(std::min(cause.find_first_not_of(": "), cause.size()));
    refuse("this TIFF picture cannot be read: {}.", cause.substr(0, cause.find_last_not_of(".\n") + 1));
  }

  /// The file has more samples than colors, and does not say what they are. So OpenCV writes RGBA.
  bool has_unnamed_samples = false;

 private:
  static TiffFile& of(void* handle) { return *static_cast<TiffFile*>(handle); }

  [[gnu::format(printf, 4, 0)]] static int on_error(TIFF* /*tiff*/, void* handle, const char* /*module*/,
                                                    const char* format, va_list arguments) {
    auto& message = of(handle).message_;
    if (message[0] == '\0') std::vsnprintf(message.data(), message.size(), format, arguments);
    return 1;
  }

  [[gnu::format(printf, 4, 0)]] static int on_warning(TIFF* tiff, void* handle, const char* module, const char* format,
                                                      va_list arguments) {
    if (std::string_view(format).starts_with("Sum of Photometric")) of(handle).has_unnamed_samples = true;
    // After a warning, these decoders would make up the missing pixels.
    const std::string_view origin = module != nullptr ? module : "";
    const bool lacks_pixels = origin == "JPEGLib" || origin.starts_with("Fax") ||
                              std::string_view(format).starts_with("Improper JPEG strip/tile size");
    return lacks_pixels ? on_error(tiff, handle, module, format, arguments) : 1;
  }

  static tmsize_t read(thandle_t handle, void* target, tmsize_t count) {
    TiffFile& file = of(handle);
    if (file.place_ >= file.bytes_.size()) return 0;
    const size_t copied = file.bytes_.copy(static_cast<char*>(target), count, file.place_);
    file.place_ += copied;
    return static_cast<tmsize_t>(copied);
  }

  static toff_t seek(thandle_t handle, toff_t offset, int from) {
    TiffFile& file = of(handle);
    return file.place_ = offset + (from == SEEK_CUR ? file.place_ : (from == SEEK_END ? file.bytes_.size() : 0));
  }

  std::string_view bytes_;
  toff_t place_ = 0;
  std::array<char, 200> message_ = {};
  std::unique_ptr<TIFF, void (*)(TIFF*)> tiff_ = {nullptr, TIFFClose};
};

/// What the samples of a pixel mean.
struct TiffSamples {
  explicit TiffSamples(const TiffFile& file)
      : photometric(file.field<uint16_t>(TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISWHITE)),
        bits(file.field<uint16_t>(TIFFTAG_BITSPERSAMPLE)),
        count(file.field<uint16_t>(TIFFTAG_SAMPLESPERPIXEL)) {
    const auto format = file.field<uint16_t>(TIFFTAG_SAMPLEFORMAT);
    require(format == SAMPLEFORMAT_UINT || format == SAMPLEFORMAT_VOID,
            "this TIFF picture holds {} numbers, which have no fixed range. Convert it to unsigned 8 or 16 bits.",
            format == SAMPLEFORMAT_INT ? "signed" : "floating-point");
    require(bits == 1 || bits == 2 || bits == 4 || bits == 8 || (bits == 16 && photometric != PHOTOMETRIC_PALETTE),
            "this TIFF picture has {} bits a sample. Convert it to 8 or 16 bits, without a palette.", bits);
    require(
        photometric <= PHOTOMETRIC_PALETTE || photometric == PHOTOMETRIC_SEPARATED || photometric == PHOTOMETRIC_YCBCR,
        "this TIFF picture has the photometric interpretation {}. Convert it to gray or RGB.", photometric);
    if (photometric == PHOTOMETRIC_RGB || photometric == PHOTOMETRIC_YCBCR) colors = 3;
    if (photometric == PHOTOMETRIC_SEPARATED) colors = 4;

    uint16_t extra_count = 0, *extras = nullptr;
    TIFFGetFieldDefaulted(file.get(), TIFFTAG_EXTRASAMPLES, &extra_count, &extras);
    const bool may_have_alpha = count > colors && colors < 4 && photometric != PHOTOMETRIC_PALETTE && extra_count > 0;
    const bool is_unnamed_alpha = file.has_unnamed_samples && count == colors + 1;
    has_alpha = may_have_alpha && (extras[0] != EXTRASAMPLE_UNSPECIFIED || is_unnamed_alpha);
    is_premultiplied = has_alpha && extras[0] == EXTRASAMPLE_ASSOCALPHA;
    // Of several gray bands, none is the picture.
    require(count >= colors && count <= (colors == 1 ? 1 + int{has_alpha} : most_tiff_samples),
            "this TIFF picture has {} bands that are neither gray nor RGB. Convert it, or save it as an array.", count);
  }

  int photometric, bits, count, colors = 1;
  bool has_alpha = false, is_premultiplied = false;
};

/// Value `index` of a row, whose values of fewer than 8 bits are packed from the high bit down.
template <class Value>
Value tiff_value(const uint8_t* row, int64_t index, int bits) {
  if (bits >= 8) return reinterpret_cast<const Value*>(row)[index];
  return (row[index * bits / 8] >> (8 - bits - index * bits % 8)) & ((1 << bits) - 1);
}

/// A block is a tile or a strip, with all of its samples or with one.
template <class Value>
void read_tiff_blocks(const TiffFile& file, const TiffSamples& samples, Picture& picture) {
  TIFF* tiff = file.get();
  const bool is_tiled = TIFFIsTiled(tiff) != 0;
  const bool has_planes = file.field<uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
  const int64_t width = is_tiled ? file.field<uint32_t>(TIFFTAG_TILEWIDTH) : picture.width;
  const int64_t height = is_tiled ? file.field<uint32_t>(TIFFTAG_TILELENGTH)
                                  : std::min<int64_t>(file.field<uint32_t>(TIFFTAG_ROWSPERSTRIP), picture.height);
  const int64_t stored = has_planes ? 1 : samples.count, stride = (width * stored * samples.bits + 7) / 8;
  file.check(width > 0 && height > 0);
  require(std::max(width, picture.width) <= most_picture_pixels / std::max(height, picture.height),
          "the picture's tiles of {} by {} pixels cover more than the limit of {} million.", width, height,
          most_picture_pixels / 1'000'000);
  // Not zeroed, for the reason that a picture's values are not.
  const std::unique_ptr<uint8_t[]> block(new uint8_t[height * stride]);
  auto* values = reinterpret_cast<Value*>(picture.values.get());
  const auto read_block = [&](int64_t top, int64_t left, int64_t plane) {
    const int64_t rows = std::min(height, picture.height - top), columns = std::min(width, picture.width - left);
    const tmsize_t size = (is_tiled ? height : rows) * stride;
    file.check(size == (is_tiled
                            ? TIFFReadEncodedTile(tiff, TIFFComputeTile(tiff, left, top, 0, plane), block.get(), size)
                            : TIFFReadEncodedStrip(tiff, TIFFComputeStrip(tiff, top, plane), block.get(), size)));
    for (int64_t row = 0; row < rows; ++row) {
      Value* target = values + ((top + row) * picture.width + left) * picture.channels + plane;
      for (int64_t sample = 0; sample < std::min(stored, picture.channels); ++sample) {
        for (int64_t column = 0; column < columns; ++column)
          target[column * picture.channels + sample] =
              tiff_value<Value>(&block[row * stride], column * stored + sample, samples.bits);
      }
    }
  };
  for (int64_t plane = 0; plane < (has_planes ? picture.channels : 1); ++plane) {
    for (int64_t top = 0; top < picture.height; top += height) {
      for (int64_t left = 0; left < picture.width; left += width) read_block(top, left, plane);
    }
  }
}

/// Makes gray or RGB of the samples, in which 0 is black and alpha is apart.
template <class Value>
void interpret_tiff_samples(const TiffSamples& samples, PictureReading reading, Picture& picture) {
  const std::span values(reinterpret_cast<Value*>(picture.values.get()), picture.bytes() / sizeof(Value));
  const uint64_t full = (uint64_t{1} << samples.bits) - 1;
  for (size_t i = 0; samples.photometric == PHOTOMETRIC_MINISWHITE && i < values.size(); i += picture.channels)
    values[i] = full - values[i];
  for (size_t i = 0; samples.is_premultiplied && i < values.size(); i += picture.channels) {
    const uint64_t alpha = values[i + samples.colors];
    for (Value& color : values.subspan(i, samples.colors)) color = alpha > 0 ? std::min(color * full / alpha, full) : 0;
  }
  if (samples.bits < 8 && reading != PictureReading::as_stored) {
    for (Value& value : values) value = value * 255 / full;
  }
  if (samples.photometric != PHOTOMETRIC_SEPARATED) return;
  constexpr uint64_t white = std::numeric_limits<Value>::max();
  for (size_t pixel = 0; pixel < values.size() / 4; ++pixel) {
    const uint64_t light = white - values[4 * pixel + 3];
    for (size_t ink = 0; ink < 3; ++ink)
      values[3 * pixel + ink] = ((white - values[4 * pixel + ink]) * light + white / 2) / white;
  }
  picture.channels = 3;
}

template <class Value>
void read_tiff_samples(const TiffFile& file, const TiffSamples& samples, PictureReading reading, Picture& picture) {
  read_tiff_blocks<Value>(file, samples, picture);
  if (samples.photometric != PHOTOMETRIC_PALETTE) return interpret_tiff_samples<Value>(samples, reading, picture);
  uint16_t *red = nullptr, *green = nullptr, *blue = nullptr;
  file.check(TIFFGetField(file.get(), TIFFTAG_COLORMAP, &red, &green, &blue) != 0);
  std::vector<uint16_t> palette;
  for (int i = 0; i < 1 << samples.bits; ++i) palette.insert(palette.end(), {red[i], green[i], blue[i]});
  // Old programs wrote 8 bits where 16 belong.
  const unsigned shift = std::ranges::max(palette) < 256 ? 0 : 8;
  for (const uint16_t color : palette) picture.palette.push_back(color >> shift);
}

/// Only this interface of libtiff undoes the subsampling of YCbCr. It flips nothing if it is asked for the file's own
/// orientation.
void read_ycbcr(const TiffFile& file, Picture& picture) {
  const int64_t pixels = picture.height * picture.width;
  const std::unique_ptr<uint32_t[]> packed(new uint32_t[pixels]);
  file.check(
      TIFFReadRGBAImageOriented(file.get(), picture.width, picture.height, packed.get(), picture.orientation, 1) != 0);
  for (int64_t i = 0; i < 3 * pixels; ++i) picture.values[i] = packed[i / 3] >> (i % 3 * 8);
}

}  // namespace

Picture decode_tiff(std::string_view bytes, PictureReading reading) {
  TiffFile file(bytes);
  const TiffSamples samples(file);
  const bool is_ycbcr = samples.photometric == PHOTOMETRIC_YCBCR;
  const auto compression = file.field<uint16_t>(TIFFTAG_COMPRESSION);
  Picture picture = {.height = file.field<uint32_t>(TIFFTAG_IMAGELENGTH),
                     .width = file.field<uint32_t>(TIFFTAG_IMAGEWIDTH),
                     .channels = is_ycbcr ? 3 : samples.colors + int{samples.has_alpha},
                     .orientation = std::clamp<int>(file.field<uint16_t>(TIFFTAG_ORIENTATION), 1, 8),
                     .value_bytes = samples.bits == 16 && !is_ycbcr ? 2 : 1,
                     .is_lossy = is_ycbcr || compression == COMPRESSION_JPEG || compression == COMPRESSION_OJPEG};
  picture.allocate();
  if (is_ycbcr) {
    read_ycbcr(file, picture);
  } else {
    (samples.bits == 16 ? read_tiff_samples<uint16_t> : read_tiff_samples<uint8_t>)(file, samples, reading, picture);
  }
  return picture;
}

}  // namespace lamina::io
