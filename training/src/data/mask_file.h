#pragma once

// A mask as its file holds it, before anything says which class a value or a colour is.

#include <lamina/io/internal/pictures.h>

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace lamina::detail {

/// What a pixel of a mask holds: a number below 65,536, or `color_flag` with 0xRRGGBB. A gray colour is its number.
using MaskValue = int;
inline constexpr MaskValue color_flag = 1 << 24, brightest_value = 255;

constexpr bool is_color(MaskValue value) { return value >= color_flag; }
MaskValue value_of_color(int red, int green, int blue);
/// The colour 0xRRGGBB that a value of at most 8 bits shows as.
int rgb_of(MaskValue value);
/// "3", or "#ff0000".
std::string spelling_of(MaskValue value);
std::optional<MaskValue> mask_value_in(std::string_view text);

struct MaskFile {
  /// One of the different things that its pixels hold.
  struct Entry {
    MaskValue shown = 0;
    /// The place in the palette, if the file has one.
    int index = -1;
    /// `flat` counts those of its pixels that are like their right and lower neighbours, and so not on an edge.
    int64_t pixels = 0, flat = 0;
  };
  struct Run {
    uint8_t entry, length;
  };

  std::filesystem::path path;
  /// The size of the upright file.
  int64_t height = 0, width = 0;
  bool is_lossy = false;
  std::vector<Entry> entries = {};
  /// The resized mask, row by row. Masks have long runs, so even a large set fits into memory this way.
  std::vector<Run> runs = {};

  bool has_palette() const { return entries[0].index >= 0; }
  /// Whether it is black and white, apart from the gray that smoothing or JPEG leaves along edges.
  bool has_gray_only_at_edges() const;
};

/// Resizes to `height` by `width` by the nearest pixel. Refuses a file whose classes cannot be told, such as a photo.
MaskFile read_mask(const std::filesystem::path& path, int64_t height, int64_t width);

}  // namespace lamina::detail
