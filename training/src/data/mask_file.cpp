#include "data/mask_file.h"

#include <fmt/format.h>
#include <lamina/graph/error.h>

#include <algorithm>
#include <charconv>
#include <unordered_map>

namespace lamina::detail {
namespace {

constexpr size_t most_mask_entries = 256;
/// How far JPEG moves a black or a white pixel, and the pixels of a flat area from each other.
constexpr int jpeg_ringing = 48, jpeg_noise = 8;
constexpr auto save_as_png = "Save the masks as PNG, from the program that made them.";

/// A palette's index, or else the pixel's MaskValue.
int stored_value(const io::Picture& picture, int64_t pixel) {
  const auto at = [&](int64_t channel) -> int {
    const int64_t place = pixel * picture.channels + channel;
    return picture.value_bytes == 1 ? picture.values[place]
                                    : reinterpret_cast<const uint16_t*>(picture.values.get())[place];
  };
  if (picture.channels == 1 || (at(0) == at(1) && at(1) == at(2))) return at(0);
  const int shift = 8 * (picture.value_bytes - 1);
  if (!picture.is_lossy) return value_of_color(at(0) >> shift, at(1) >> shift, at(2) >> shift);
  const auto [low, high] = std::minmax({at(0), at(1), at(2)});
  require(high - low <= jpeg_ringing, "this mask has colours, which its lossy format has changed. {}", save_as_png);
  return (at(0) + at(1) + at(2)) / 3;
}

MaskFile::Entry entry_for(const io::Picture& picture, int stored) {
  if (picture.palette.empty()) return {stored};
  const size_t place = size_t{3} * stored;
  if (place >= picture.palette.size()) return {0, stored};
  return {value_of_color(picture.palette[place], picture.palette[place + 1], picture.palette[place + 2]), stored};
}

/// Lists the mask's entries, and gives the entry of each stored pixel.
std::vector<uint8_t> list_entries(const io::Picture& picture, MaskFile& mask) {
  std::vector<uint8_t> places(picture.height * picture.width);
  std::unordered_map<int, size_t> known;
  int last = -1;
  size_t place = 0;
  for (int64_t pixel = 0; pixel < std::ssize(places); ++pixel) {
    if (const int stored = stored_value(picture, pixel); stored != last) {
      place = known.try_emplace(stored, known.size()).first->second;
      require(place < most_mask_entries,
              "it has more than {} different values, so it is a photo, or a mask with smoothed edges. A mask has one "
              "value or colour for each class.",
              most_mask_entries);
      if (place == mask.entries.size()) mask.entries.push_back(entry_for(picture, stored));
      last = stored;
    }
    places[pixel] = static_cast<uint8_t>(place);
  }
  return places;
}

void count_pixels(const std::vector<uint8_t>& places, int64_t width, MaskFile& mask) {
  const auto are_alike = [&](uint8_t a, uint8_t b) {
    return a == b || (mask.is_lossy && std::abs(mask.entries[a].shown - mask.entries[b].shown) <= jpeg_noise);
  };
  const int64_t count = std::ssize(places);
  for (int64_t pixel = 0; pixel < count; ++pixel) {
    const uint8_t own = places[pixel];
    ++mask.entries[own].pixels;
    if (pixel + width < count && are_alike(own, places[pixel + 1]) && are_alike(own, places[pixel + width]))
      ++mask.entries[own].flat;
  }
}

/// The offset of the stored row or column under the center of each of the output's.
std::vector<int64_t> nearest_offsets(int64_t outputs, int64_t inputs, int64_t stride, bool is_reversed) {
  std::vector<int64_t> offsets(outputs);
  for (int64_t i = 0; i < outputs; ++i) {
    const int64_t index = (2 * i + 1) * inputs / (2 * outputs);
    offsets[i] = (is_reversed ? inputs - 1 - index : index) * stride;
  }
  return offsets;
}

std::vector<MaskFile::Run> resized_runs(const io::Picture& picture, const std::vector<uint8_t>& places, int64_t height,
                                        int64_t width) {
  const bool is_transposed = picture.is_transposed();
  std::vector<int64_t> rows =
      nearest_offsets(is_transposed ? width : height, picture.height, picture.width, picture.flips_rows());
  std::vector<int64_t> columns =
      nearest_offsets(is_transposed ? height : width, picture.width, 1, picture.flips_columns());
  if (is_transposed) rows.swap(columns);
  std::vector<MaskFile::Run> runs;
  for (const int64_t row : rows) {
    for (const int64_t column : columns) {
      const uint8_t entry = places[row + column];
      if (runs.empty() || runs.back().entry != entry || runs.back().length == UINT8_MAX) runs.push_back({entry, 0});
      ++runs.back().length;
    }
  }
  runs.shrink_to_fit();
  return runs;
}

}  // namespace

MaskValue value_of_color(int red, int green, int blue) {
  return red == green && green == blue ? red : color_flag | red << 16 | green << 8 | blue;
}

int rgb_of(MaskValue value) {
  return is_color(value) ? value - color_flag : std::min(value, brightest_value) * 0x010101;
}

std::string spelling_of(MaskValue value) {
  return is_color(value) ? fmt::format("#{:06x}", rgb_of(value)) : fmt::format("{}", value);
}

std::optional<MaskValue> mask_value_in(std::string_view text) {
  const bool is_hex = text.starts_with('#') && text.size() == 7;
  if (is_hex) text.remove_prefix(1);
  int number = -1;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), number, is_hex ? 16 : 10).ptr;
  if (end != text.data() + text.size() || number < 0 || (!is_hex && number > UINT16_MAX)) return {};
  return is_hex ? value_of_color(number >> 16, number >> 8 & 255, number & 255) : number;
}

bool MaskFile::has_gray_only_at_edges() const {
  const int margin = is_lossy ? jpeg_ringing : 0;
  int64_t gray = 0, flat = 0;
  for (const Entry& entry : entries) {
    if (entry.shown > brightest_value) return false;
    if (entry.shown <= margin || entry.shown >= brightest_value - margin) continue;
    gray += entry.pixels;
    flat += entry.flat;
  }
  return 2 * gray <= height * width && 4 * flat <= gray;
}

MaskFile read_mask(const std::filesystem::path& path, int64_t height, int64_t width) {
  const io::Picture picture = io::read_stored_picture(path);
  return located({path.string()}, [&] {
    MaskFile mask = {path, picture.upright_height(), picture.upright_width(), picture.is_lossy};
    const std::vector<uint8_t> places = list_entries(picture, mask);
    count_pixels(places, picture.width, mask);
    if (mask.is_lossy) {
      const MaskValue brightest = std::ranges::max(mask.entries, {}, &MaskFile::Entry::shown).shown;
      require(mask.has_gray_only_at_edges() && (brightest == 0 || brightest > jpeg_ringing),
              "this mask is not just black and white, and its lossy format has changed its values. {}", save_as_png);
    }
    mask.runs = resized_runs(picture, places, height, width);
    return mask;
  });
}

}  // namespace lamina::detail
