#include <lamina/graph/error.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <vector>

#include "containers/input.h"
#include "pictures/decoders.h"
#include "pictures/picture_format.h"
#include "pictures/pixel_limit.h"

namespace lamina::io {
namespace {

template <class Value>
Value* values_of(const Picture& picture) {
  return reinterpret_cast<Value*>(picture.values.get());
}

/// Lays the picture on white, which takes its last channel, the alpha, away.
template <class Value>
void lay_on_white(Picture& picture) {
  constexpr uint64_t white = std::numeric_limits<Value>::max();
  const int64_t colors = --picture.channels;
  Value* values = values_of<Value>(picture);
  for (int64_t pixel = 0; pixel < picture.height * picture.width; ++pixel) {
    const Value* stored = values + pixel * (colors + 1);
    const uint64_t alpha = stored[colors];
    for (int64_t color = 0; color < colors; ++color)
      values[pixel * colors + color] = (stored[color] * alpha + white * (white - alpha) + white / 2) / white;
  }
}

template <class Value>
Picture with_channels(Picture picture, int channels) {
  if (picture.channels % 2 == 0) lay_on_white<Value>(picture);
  if (picture.channels == channels) return picture;
  Picture changed = {picture.height, picture.width, channels, picture.orientation, picture.value_bytes};
  changed.allocate();
  const Value* from = values_of<Value>(picture);
  Value* to = values_of<Value>(changed);
  for (int64_t pixel = 0; pixel < picture.height * picture.width; ++pixel) {
    if (channels == 3) {
      std::fill_n(to + 3 * pixel, 3, from[pixel]);
    } else {
      // 0.299, 0.587 and 0.114 in libpng's fixed point, which gives TensorFlow's values.
      to[pixel] = (9797U * from[3 * pixel] + 19234U * from[3 * pixel + 1] + 3737U * from[3 * pixel + 2]) >> 15U;
    }
  }
  return changed;
}

void drop_alpha(Picture& picture) {
  const int64_t stored = picture.channels * picture.value_bytes, kept = --picture.channels * picture.value_bytes;
  for (int64_t pixel = 0; pixel < picture.height * picture.width; ++pixel)
    std::memmove(&picture.values[pixel * kept], &picture.values[pixel * stored], kept);
}

void cut_to_8_bits(Picture& picture) {
  picture.value_bytes = 1;
  for (size_t i = 0; i < picture.bytes(); ++i) picture.values[i] = values_of<uint16_t>(picture)[i] >> 8U;
}

Picture decoded(std::string_view bytes, int channels, PictureReading reading) {
  switch (picture_format_of(bytes)) {
    case PictureFormat::png: return decode_png(bytes, reading);
    case PictureFormat::jpeg: return decode_jpeg(bytes, channels);
    case PictureFormat::bmp: return decode_bmp(bytes);
    case PictureFormat::gif: return decode_gif(bytes, reading);
    case PictureFormat::webp: return decode_webp(bytes);
    case PictureFormat::tiff: return decode_tiff(bytes, reading);
    case PictureFormat::other: break;
  }
  refuse("this is no PNG, JPEG, BMP, GIF, WebP or TIFF picture. Convert it, or move it away.");
}

/// The two stored places that an output's row or column lies between.
struct Between {
  int64_t first, second;
  float share;
};

std::vector<Between> places_along(int64_t outputs, int64_t inputs, int64_t stride, bool is_reversed) {
  const auto offset = [&](float place) {
    const int64_t index = std::clamp<int64_t>(static_cast<int64_t>(place), 0, inputs - 1);
    return (is_reversed ? inputs - 1 - index : index) * stride;
  };
  const float scale = static_cast<float>(inputs) / static_cast<float>(outputs);
  std::vector<Between> places;
  places.reserve(outputs);
  for (int64_t i = 0; i < outputs; ++i) {
    const float place = (static_cast<float>(i) + 0.5F) * scale - 0.5F;
    places.push_back({offset(std::floor(place)), offset(std::ceil(place)), place - std::floor(place)});
  }
  return places;
}

template <class Value>
void interpolate(const Picture& picture, const std::vector<Between>& rows, const std::vector<Between>& columns,
                 float* target) {
  const auto level = [](Value value) { return static_cast<float>(value) / (sizeof(Value) == 1 ? 1 : steps_per_level); };
  const auto mix = [](float first, float second, float share) { return first + (second - first) * share; };
  for (const Between& row : rows) {
    for (const Between& column : columns) {
      for (int64_t channel = 0; channel < picture.channels; ++channel) {
        const Value *top = values_of<Value>(picture) + row.first + channel,
                    *bottom = values_of<Value>(picture) + row.second + channel;
        *target++ = mix(mix(level(top[column.first]), level(top[column.second]), column.share),
                        mix(level(bottom[column.first]), level(bottom[column.second]), column.share), row.share);
      }
    }
  }
}

}  // namespace

void Picture::allocate() {
  require(height > 0 && width > 0, "the picture has {} by {} pixels, so it is empty or damaged.", width, height);
  if (const int64_t most = std::min(most_picture_pixels, PixelLimit::current()); height > most / width) {
    throw TooManyPixels(format_text("the picture has {} by {} pixels, more than the limit of {} million.", width,
                                    height, most / 1'000'000));
  }
  // Not zeroed: a damaged file is then refused without touching all the memory that it claims.
  values.reset(new (std::nothrow) uint8_t[bytes()]);
  require(values != nullptr, "there is not enough memory for a picture of {} by {} pixels.", width, height);
}

int orientation_in(std::string_view exif) {
  constexpr size_t orientation_tag = 0x112, entry_bytes = 12;
  const bool is_big_endian = exif.starts_with("MM");
  const auto number_at = [&](size_t place, size_t bytes) {
    size_t number = 0;
    for (size_t i = 0; i < bytes && place + bytes <= exif.size(); ++i)
      number = number << 8 | static_cast<uint8_t>(exif[place + (is_big_endian ? i : bytes - 1 - i)]);
    return number;
  };
  const size_t directory = number_at(4, 4);
  for (size_t i = 0, count = number_at(directory, 2); i < count; ++i) {
    const size_t entry = directory + 2 + i * entry_bytes;
    if (number_at(entry, 2) != orientation_tag) continue;
    const bool is_long = number_at(entry + 2, 2) == 4;
    const size_t value = number_at(entry + 8, is_long ? 4 : 2);
    return value >= 1 && value <= 8 ? static_cast<int>(value) : 1;
  }
  return 1;
}

void expand_palette(Picture& picture, int transparent) {
  Picture colored = {picture.height, picture.width, transparent >= 0 ? 4 : 3, picture.orientation};
  colored.allocate();
  picture.palette.resize(size_t{3} * 256);
  for (int64_t pixel = 0; pixel < picture.height * picture.width; ++pixel) {
    const uint8_t index = picture.values[pixel];
    uint8_t* color = &colored.values[pixel * colored.channels];
    std::copy_n(&picture.palette[size_t{3} * index], 3, color);
    if (transparent >= 0) color[3] = index == transparent ? 0 : 255;
  }
  picture = std::move(colored);
}

PictureFormat picture_format_of(std::string_view bytes) {
  using std::operator""sv;
  if (bytes.starts_with("\x89PNG")) return PictureFormat::png;
  if (bytes.starts_with("\xFF\xD8")) return PictureFormat::jpeg;
  // A table's header may start with "BMI". In a picture, the size of its header has zeros for its high bytes.
  if (bytes.starts_with("BM") && bytes.size() >= 18 && bytes.substr(15, 3) == "\0\0\0"sv) return PictureFormat::bmp;
  if (bytes.starts_with("GIF87a") || bytes.starts_with("GIF89a")) return PictureFormat::gif;
  if (bytes.starts_with("RIFF") && bytes.size() >= 12 && bytes.substr(8, 4) == "WEBP") return PictureFormat::webp;
  for (const std::string_view start : {"II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv}) {
    if (bytes.starts_with(start)) return PictureFormat::tiff;
  }
  return PictureFormat::other;
}

Picture decode_picture(std::string_view bytes, int channels, PictureReading reading) {
  require(!bytes.empty(), "the file is empty.");
  const bool keeps_values = reading == PictureReading::as_stored;
  Picture picture = decoded(bytes, keeps_values ? 0 : channels, reading);
  if (reading != PictureReading::as_shown && picture.channels % 2 == 0) drop_alpha(picture);
  if (keeps_values) return picture;
  if (!picture.palette.empty()) expand_palette(picture);
  if (reading == PictureReading::as_keras && picture.value_bytes == 2) cut_to_8_bits(picture);
  const auto convert = picture.value_bytes == 1 ? with_channels<uint8_t> : with_channels<uint16_t>;
  return convert(std::move(picture), channels);
}

Picture read_picture(const std::filesystem::path& path, int channels, PictureReading reading) {
  return located({path.string()}, [&] {
    std::error_code error;
    const uintmax_t bytes = std::filesystem::file_size(path, error);
    require(error || bytes <= largest_picture_bytes, "the file is larger than the limit of {} MiB.",
            largest_picture_bytes >> 20);
    return decode_picture(read_text(path, largest_picture_bytes), channels, reading);
  });
}

void resize_picture(const Picture& picture, int64_t height, int64_t width, float* target) {
  const bool is_transposed = picture.is_transposed();
  const int64_t channels = picture.channels;
  const auto along_height = [&](int64_t outputs) {
    return places_along(outputs, picture.height, picture.width * channels, picture.flips_rows());
  };
  const auto along_width = [&](int64_t outputs) {
    return places_along(outputs, picture.width, channels, picture.flips_columns());
  };
  const std::vector<Between> rows = is_transposed ? along_width(height) : along_height(height);
  const std::vector<Between> columns = is_transposed ? along_height(width) : along_width(width);
  picture.value_bytes == 1 ? interpolate<uint8_t>(picture, rows, columns, target)
                           : interpolate<uint16_t>(picture, rows, columns, target);
}

}  // namespace lamina::io
