#pragma once

// How a column writes its times, so that later ones can be written alike.

#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/encoding/days.h"

namespace lamina::detail {

/// A quarter or a month that is not written as a date: 2024-Q1, Q1 2024, 2024M01, 202401 or Jan-24.
struct Period {
  int year = 0;
  unsigned first_month = 1;
  bool has_century = true;
};
std::optional<Period> parse_period(std::string_view cell);

/// The seconds by which a date's clock is ahead of UTC, as its ending says: 3600 for "2024-01-28 14:30+01:00".
double utc_offset_of(std::string_view cell);

class DateFormat {
 public:
  /// `cells` are dates or periods, at least one, and the first has most say. `day_first` settles 01/02/2024.
  DateFormat(const std::vector<std::string_view>& cells, bool day_first);
  /// `seconds` are on the cells' own clock, whose zone is written as they have it.
  std::string write(double seconds) const;

  enum class Part : uint8_t {
    literal,
    year,
    quarter,
    month,
    month_name,
    day,
    ordinal,
    weekday,
    hour,
    minute,
    second,
    fraction,
    half_day
  };
  struct Field {
    Part part;
    std::string text;
  };

 private:
  bool has(Part part) const;

  std::vector<Field> fields_;
  bool pads_month_, pads_day_, pads_hour_, spells_month_out_;
};

}  // namespace lamina::detail
