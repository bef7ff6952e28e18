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
  LAMINA_OPTIONS((std::string, name, {}), (std::string, kind, "number", one_of("number", "date", "category")),
                 (double, mean, 0), (double, center, 0), (double, scale, 1, positive), (Categories, categories, {}),
                 (SavedSpelling, spelling, {}), (bool, is_whole, false), (bool, has_rare_slot, false),
                 (bool, has_flag, false), (bool, na_is_category, false))

  bool is_category() const { return kind == "category"; }
  int64_t width() const {
    return (is_category() ? std::ssize(categories) : 1) + (has_rare_slot ? 1 : 0) + (has_flag ? 1 : 0);
  }
};

}  // namespace lamina::detail
