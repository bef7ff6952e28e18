#include "data/mask_encoding.h"

#include <lamina/io/internal/text.h>

#include <algorithm>
#include <map>

namespace lamina::detail {
namespace {

using MaskValues = std::vector<MaskValue>;
using Masks = std::vector<MaskFile>;

/// Class numbers that skip some still stay below this. The gray levels that people pick for classes do not.
constexpr int small_class_numbers = 40;
constexpr size_t most_mask_classes = 4096;

bool holds(const MaskValues& values, MaskValue value) { return std::ranges::count(values, value) > 0; }
bool is_white(MaskValue value) { return value == 1 || value == brightest_value || value == UINT16_MAX; }

template <class Values>
std::string listed_values(const Values& values) {
  constexpr size_t most_listed = 12;
  std::vector<std::string> names;
  for (const MaskValue value : values) {
    if (names.size() == most_listed) return to_text(names) + ", …";
    names.push_back(spelling_of(value));
  }
  return to_text(names);
}

/// Some programs write indices with a palette that is all black.
bool has_blank_palette(const MaskFile& mask) {
  return mask.has_palette() && mask.entries.size() > 1 &&
         std::ranges::count(mask.entries, mask.entries[0].shown, &MaskFile::Entry::shown) == std::ssize(mask.entries);
}

/// The value of each entry, where a palette may stand in the way: a program that saves a mask again may renumber its
/// palette, add one, or turn it into colours.
MaskValues values_through_palette(const MaskFile& mask, const MaskEncoding& encoding) {
  MaskValues shown, indices, looked_up;
  bool has_same_palette = mask.has_palette();
  for (const MaskFile::Entry& entry : mask.entries) {
    shown.push_back(entry.shown);
    indices.push_back(entry.index);
    const auto found = std::ranges::find(encoding.palette, entry.shown);
    if (found != encoding.palette.end()) looked_up.push_back(static_cast<int>(found - encoding.palette.begin()));
    has_same_palette &=
        entry.index >= 0 && entry.index < std::ssize(encoding.palette) && encoding.palette[entry.index] == entry.shown;
  }
  if (has_same_palette || has_blank_palette(mask)) return indices;
  if (looked_up.size() == shown.size()) return looked_up;
  if (!mask.has_palette()) return shown;
  if (encoding.by_index) return indices;
  const bool expects_numbers = !encoding.values.empty() && std::ranges::none_of(encoding.values, is_color);
  return expects_numbers && std::ranges::any_of(shown, is_color) ? indices : shown;
}

bool is_two_tone(const MaskValues& values) {
  const MaskValue brightest = std::ranges::max(values);
  return std::ranges::all_of(values,
                             [&](MaskValue value) { return value == 0 || (value == brightest && is_white(value)); });
}

/// A stray value or two are a slip, or a class.
bool shows_smoothing(const MaskFile& mask) {
  const auto is_gray = [](const MaskFile::Entry& entry) {
    return entry.shown >= small_class_numbers && entry.shown < brightest_value;
  };
  return mask.is_lossy || (std::ranges::count_if(mask.entries, is_gray) >= 3 && mask.has_gray_only_at_edges() &&
                           std::ranges::count(mask.entries, brightest_value, &MaskFile::Entry::shown) > 0);
}

MaskValues values_of(const MaskFile& mask, const MaskEncoding& encoding) {
  MaskValues values = values_through_palette(mask, encoding);
  if (encoding.white == 0) return values;
  if (is_two_tone(values)) {
    for (MaskValue& value : values) value = value > 0 ? encoding.white : 0;
  } else if (encoding.has_smooth_edges ? mask.has_gray_only_at_edges() : shows_smoothing(mask)) {
    for (size_t i = 0; i < values.size(); ++i)
      values[i] = 2 * mask.entries[i].shown > brightest_value ? encoding.white : 0;
  }
  return values;
}

struct ValueCount {
  int64_t pixels = 0, flat = 0;
  const MaskFile* first = nullptr;
};
using ValueCounts = std::map<MaskValue, ValueCount>;

ValueCounts count_values(const Masks& masks, const MaskEncoding& encoding) {
  ValueCounts counts;
  for (const MaskFile& mask : masks) {
    const MaskValues values = values_of(mask, encoding);
    for (size_t i = 0; i < values.size(); ++i) {
      ValueCount& count = counts.try_emplace(values[i], ValueCount{.first = &mask}).first->second;
      count.pixels += mask.entries[i].pixels;
      count.flat += mask.entries[i].flat;
    }
  }
  return counts;
}

/// An encoding that goes by indices, if each index shows the same in all masks.
std::optional<MaskEncoding> by_shared_palette(const Masks& masks) {
  MaskEncoding encoding = {.by_index = true};
  if (std::ranges::any_of(masks, has_blank_palette)) return encoding;
  for (const MaskFile& mask : masks) {
    for (size_t i = 0; mask.has_palette() && i < mask.entries.size(); ++i) {
      const MaskFile::Entry& entry = mask.entries[i];
      if (entry.index >= std::ssize(encoding.palette)) encoding.palette.resize(entry.index + 1, -1);
      const MaskValue before = std::exchange(encoding.palette[entry.index], entry.shown);
      if (before >= 0 && before != entry.shown) return {};
    }
  }
  return encoding.palette.empty() ? std::nullopt : std::optional(encoding);
}

/// Such a palette is what a program has made of gray masks, so the grays are the values. Black and white alone mean the
/// same either way.
bool holds_gray_levels(const MaskValues& palette) {
  return std::ranges::none_of(palette, is_color) && palette != MaskValues{0, brightest_value};
}

MaskValue given_value(const Config& given, const char* option) {
  if (given.is_list() && given.items().size() == 3) {
    std::vector<int> rgb;
    read_value(given, rgb);
    if (std::ranges::min(rgb) >= 0 && std::ranges::max(rgb) <= brightest_value)
      return value_of_color(rgb[0], rgb[1], rgb[2]);
  }
  const std::optional<MaskValue> value =
      given.is_number() || given.is_text() ? mask_value_in(given.spelling()) : std::nullopt;
  if (!value) {
    refuse_at(given.where(), "'{}' takes a number from 0 to 65535, or a colour such as \"#ff0000\", in quotes; got {}.",
              option, given);
  }
  return *value;
}

/// Reads `mask_classes` and `mask_ignore`.
void take_options(const Source& source, MaskEncoding& encoding) {
  const auto placed = [&](const Config& given, const char* option) {
    const MaskValue value = given_value(given, option);
    const auto found = std::ranges::find(encoding.palette, value);
    const bool is_index = given.is_number() || (given.is_text() && !given.as_text().starts_with('#'));
    const MaskValue own =
        is_index || found == encoding.palette.end() ? value : static_cast<int>(found - encoding.palette.begin());
    if (holds(encoding.values, own) || holds(encoding.ignored, own))
      refuse_at(given.where(), "'mask_classes' and 'mask_ignore' give {} twice.", spelling_of(value));
    return own;
  };
  const Config& classes = source.mask_classes;
  if (!classes.is_null() && (!classes.is_map() || classes.keys().size() < 2))
    refuse_at(classes.where(), "'mask_classes' maps two or more names to values, as {{background: 0, cat: 255}}.");
  for (const std::string& name : classes.keys()) {
    if (classes.at(name) == Config("other") && encoding.other.empty()) {
      encoding.other = name;
      continue;
    }
    encoding.values.push_back(placed(classes.at(name), "mask_classes"));
    encoding.classes.push_back(name);
  }
  for (const std::string& given : source.mask_ignore.value_or(Names()))
    encoding.ignored.push_back(placed(given, "mask_ignore"));
}

/// Chooses between a palette's indices and its colours.
MaskEncoding reading_for(const Masks& masks, const Source& source) {
  MaskEncoding by_color;
  take_options(source, by_color);
  std::optional<MaskEncoding> by_index = by_shared_palette(masks);
  if (!by_index) return by_color;
  take_options(source, *by_index);
  const auto unnamed_values = [&](const MaskEncoding& encoding) {
    return std::ranges::count_if(count_values(masks, encoding),
                                 [&](const auto& entry) { return !holds(encoding.values, entry.first); });
  };
  const int64_t surplus = unnamed_values(*by_index) - unnamed_values(by_color);
  // Two indices of one colour are two classes, unless other files show that only the colours count.
  const bool may_part_colors = source.mask_classes.is_null() && std::ranges::all_of(masks, &MaskFile::has_palette);
  if (surplus != 0) return surplus < 0 || may_part_colors ? *by_index : by_color;
  return !by_index->palette.empty() && holds_gray_levels(by_index->palette) ? by_color : *by_index;
}

void find_black_and_white(const Masks& masks, MaskEncoding& encoding) {
  const bool is_smooth =
      std::ranges::any_of(masks, shows_smoothing) && std::ranges::all_of(masks, &MaskFile::has_gray_only_at_edges);
  MaskValue white = is_smooth ? brightest_value : 0;
  for (size_t i = 0; !is_smooth && i < masks.size(); ++i) {
    const MaskValues values = values_of(masks[i], encoding);
    if (!is_two_tone(values)) return;
    white = std::max(white, std::ranges::max(values));
  }
  if (!encoding.values.empty()) {
    if (encoding.values.size() > 2 || !is_two_tone(encoding.values)) return;
    white = std::max(std::ranges::max(encoding.values), encoding.values.size() == 1 ? white : 0);
  }
  if (std::ranges::any_of(encoding.ignored, is_white)) return;
  encoding.white = white;
  encoding.has_smooth_edges = is_smooth;
}

bool are_class_numbers(const MaskValues& values) {
  return values.size() >= 2 &&
         std::ranges::max(values) < std::max(small_class_numbers, 2 * static_cast<int>(values.size()));
}

/// Pascal VOC and Cityscapes mark the pixels without a class by the largest value, and most others follow them.
void ignore_largest_value(const MaskValues& values, MaskEncoding& encoding) {
  for (const MaskValue largest : {brightest_value, MaskValue{UINT16_MAX}}) {
    MaskValues others = values;
    std::erase(others, largest);
    if (are_class_numbers(others) && !holds(encoding.values, largest) && encoding.white != largest &&
        std::ranges::max(others) < largest - 1)
      encoding.ignored.push_back(largest);
  }
}

void require_distinct_classes(const MaskValues& values, const ValueCounts& counts) {
  require(values.size() >= 2,
          "the masks hold {}, so there is nothing to tell apart. Only their gray levels or colours count, and not "
          "their transparency.",
          values.empty() ? "no class" : "only the value " + spelling_of(values[0]));
  constexpr int64_t few_classes = 8;
  MaskValues thin = values;
  std::erase_if(thin, [&](MaskValue value) { return 10 * counts.at(value).flat >= counts.at(value).pixels; });
  const bool is_smoothed = std::ssize(thin) > few_classes && 2 * thin.size() > values.size();
  if (values.size() <= most_mask_classes && (!is_smoothed || are_class_numbers(values))) return;
  const MaskValue example = thin.empty() ? values.back() : thin[thin.size() / 2];
  refuse_at({counts.at(example).first->path.string()},
            "the masks hold {} different values, such as {} here, so they are photos, or their edges were smoothed. A "
            "mask has one value or colour for each class. Resize masks only by the nearest pixel.",
            values.size(), spelling_of(example));
}

}  // namespace

MaskEncoding mask_encoding_of(const Encoding& encoding) {
  auto masks = read_options<MaskEncoding>(encoding.masks, "the model's encoding");
  const auto is_class = [&](const std::string& name) {
    return encoding.targets.at(0).categories.find(name).has_value();
  };
  require(masks.values.size() == masks.classes.size() && std::ranges::all_of(masks.classes, is_class) &&
              (masks.other.empty() || is_class(masks.other)),
          "the model's encoding is damaged: its masks' values do not match its classes.");
  return masks;
}

void learn_masks(const std::vector<MaskFile>& masks, Encoding& encoding, std::vector<std::string>& notes) {
  const Source& source = encoding.source;
  MaskEncoding learned = reading_for(masks, source);
  find_black_and_white(masks, learned);
  const ValueCounts counts = count_values(masks, learned);
  MaskValues found;
  for (const auto& entry : counts) found.push_back(entry.first);
  if (!source.mask_ignore && learned.other.empty()) {
    ignore_largest_value(learned.values.empty() ? found : learned.values, learned);
    for (const MaskValue value : learned.ignored) {
      if (!counts.contains(value)) continue;
      notes.push_back(
          format_text("{}: the pixels of value {} have no class, and count for no loss or score. To make "
                      "them a class, write `mask_ignore: []`.",
                      source.masks, value));
    }
  }
  if (learned.has_smooth_edges)
    notes.push_back(format_text("{}: the masks have gray edges, which count as white from 128 on.", source.masks));
  std::erase_if(found, [&](MaskValue value) { return holds(learned.ignored, value); });
  Names names = source.mask_classes.keys();
  if (names.empty()) {
    require_distinct_classes(found, counts);
    if (std::ranges::any_of(found, is_color)) std::ranges::stable_sort(found, {}, rgb_of);
    for (const MaskValue value : found) names.push_back(spelling_of(value));
    learned.values = found;
    learned.classes = names;
  } else if (!learned.other.empty()) {
    // Predictions show that class as the lowest of its values.
    std::erase_if(found, [&](MaskValue value) { return holds(learned.values, value); });
    require(!found.empty(), "no mask has a value for the class {}.", io::excerpt(learned.other));
    learned.values.push_back(found[0]);
    learned.classes.push_back(learned.other);
  }
  encoding.masks = write_options(learned);
  encoding.targets = {{.name = "mask", .kind = "category", .categories = names}};
}

std::vector<std::vector<int>> classes_of_entries(const std::vector<MaskFile>& masks, const Encoding& encoding) {
  const MaskEncoding own = mask_encoding_of(encoding);
  const auto number_of = [&](const std::string& name) { return encoding.targets[0].categories.find(name).value_or(0); };
  std::map<MaskValue, int> numbers;
  for (size_t i = 0; i < own.values.size(); ++i) numbers[own.values[i]] = number_of(own.classes[i]);
  for (const MaskValue value : own.ignored) numbers[value] = no_class;
  std::vector<std::vector<int>> classes;
  for (const MaskFile& mask : masks) {
    if (mask.is_lossy && own.white == 0) {
      refuse_at({mask.path.string()}, "this mask has a lossy format, which cannot hold the values {}. Save it as PNG.",
                listed_values(own.values));
    }
    std::vector<int>& entries = classes.emplace_back();
    for (const MaskValue value : values_of(mask, own)) {
      const auto found = numbers.find(value);
      if (found == numbers.end() && own.other.empty()) {
        refuse_at({mask.path.string()}, "this mask holds {}, which is no class. The classes have the values {}.",
                  spelling_of(value), listed_values(own.values));
      }
      entries.push_back(found != numbers.end() ? found->second : number_of(own.other));
    }
  }
  return classes;
}

Config mask_values_as_classes(const Encoding& encoding, Dim units) {
  if (!has_masks(encoding) || !encoding.source.mask_classes.is_null() || !units.known()) return {};
  const MaskEncoding masks = mask_encoding_of(encoding);
  const MaskValue largest = std::ranges::max(masks.values);
  if (largest >= units || largest + 1 == std::ssize(masks.values)) return {};
  Config classes = Config::map();
  for (MaskValue value = 0; value < units; ++value) {
    if (!holds(masks.ignored, value)) classes.set(spelling_of(value), value);
  }
  return classes;
}

Config continued_masks(const Encoding& saved, const Encoding& learned) {
  if (!has_masks(learned) || saved.masks.is_null()) return learned.masks;
  MaskEncoding masks = mask_encoding_of(learned);
  const auto old = read_options<MaskEncoding>(saved.masks, "the model's encoding");
  for (size_t i = 0; i < std::min(old.values.size(), old.classes.size()); ++i) {
    const MaskValue value = old.values[i];
    if (holds(masks.values, value) || !saved.targets[0].categories.find(old.classes[i])) continue;
    masks.values.push_back(value);
    masks.classes.push_back(old.classes[i]);
    if (!masks.by_index || value >= std::ssize(old.palette)) continue;
    masks.palette.resize(std::max<size_t>(masks.palette.size(), value + 1), -1);
    masks.palette[value] = old.palette[value];
  }
  return write_options(masks);
}

}  // namespace lamina::detail
