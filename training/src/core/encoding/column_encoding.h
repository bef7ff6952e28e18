#pragma once

#include "core/encoding/categories.h"

namespace lamina::detail {

// An encoding of version 1 lacks most of these options, so each default is what that version did.

/// How the training file wrote a column. `io::ColumnSpelling` describes the options.
struct SavedSpelling {
  LAMINA_OPTIONS((std::optional<std::string>, decimal, {}, one_of(".", ",")), (std::optional<std::string>, unit, {}),
                 (std::optional<bool>, day_first, {}), (bool, day_first_between_dots, true),
                 (std::optional<int>, first_year, 1969, between(-1000, 11000)))
};

struct ColumnEncoding {
  /// A number or a date becomes (value - center) / scale, and a missing one counts as `mean`.
  /// `is_whole`: the numbers are whole and not standardized, so they may be ids.
  /// `has_rare_slot`: one more slot follows the categories, for all others.
  /// `has_flag`: a last slot is 1 where the value is missing.
  /// `na_is_category`: NA and None are names, not missing values.
  /// `is_clipped`: the scaled number is clipped smoothly.
  /// `edges`: a slot for each bin follows the number, and rises linearly from one edge to the next.
  /// `calendar`: the parts of a date, such as "weekday", whose slots follow those.
  /// `categories`: a number has them too if it is a code, such as a shop's. Their one-hot slots follow those.
  /// `weight`: a factor on all of the column's slots.
  LAMINA_OPTIONS((std::string, name, {}), (std::string, kind, "number", one_of("number", "date", "category")),
                 (double, mean, 0), (double, center, 0), (double, scale, 1, positive), (Categories, categories, {}),
                 (SavedSpelling, spelling, {}), (bool, is_whole, false), (bool, has_rare_slot, false),
                 (bool, has_flag, false), (bool, na_is_category, false), (bool, is_clipped, false),
                 (std::vector<double>, edges, {}), (Names, calendar, {}), (double, weight, 1, non_negative))

  bool is_category() const { return kind == "category"; }
  /// The number of slots that the column has in the model's input.
  int64_t width() const;
};

}  // namespace lamina::detail
