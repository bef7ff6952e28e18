#include "run/onnx/slots.h"

#include <lamina/graph/internal/ops.h>
#include <lamina/graph/math_ops.h>
#include <lamina/graph/ops.h>

#include <cfloat>
#include <numbers>

#include "core/checks/suspects.h"
#include "core/encoding/category_value.h"
#include "core/encoding/column_slots.h"
#include "core/encoding/days.h"
#include "data/feature_rows.h"
#include "run/onnx/failing.h"

namespace lamina::detail {
namespace {

Tensor columns_at(const Tensor& columns, const Ints& places) {
  return ops::gather(columns, converted(tensor(places, {places.size()}), DType::int32));
}

Tensor whole_part(const Tensor& x, double divisor) { return ops::floor(x / divisor); }
Tensor rest_of(const Tensor& x, double divisor) { return x - whole_part(x, divisor) * divisor; }

/// The months since January, with the share of its own. Years begin in March here, so that a leap day ends one, and
/// then months take 153 days for each five.
Tensor months_into_year(const Tensor& days) {
  constexpr double days_of_400_years = 146097, days_from_year_0 = 719468;
  const auto year_start = [](const Tensor& year) {
    return 365 * year + whole_part(year, 4) - whole_part(year, 100) + whole_part(year, 400);
  };
  const auto month_start = [](const Tensor& month) { return whole_part(153 * month + 2, 5); };
  const Tensor day = rest_of(days + days_from_year_0, days_of_400_years);
  // No year starts a whole day later than the mean length says, or two days earlier.
  const Tensor estimate = whole_part((day + 2) * 400, days_of_400_years);
  const Tensor year = ops::where(year_start(estimate) <= day, estimate, estimate - 1);
  const Tensor in_year = day - year_start(year), month = whole_part(5 * in_year + 2, 153);
  const Tensor end = ops::minimum(month_start(month + 1), year_start(year + 1) - year_start(year));
  return rest_of(month + 2, 12) + (in_year - month_start(month)) / (end - month_start(month));
}

/// As `CalendarPart::place_of`.
Tensor place_in_cycle(const CalendarPart& part, const Tensor& seconds) {
  if (part.name == "hour") return rest_of(ops::floor(seconds), seconds_a_day) / seconds_an_hour;
  const Tensor days = whole_part(seconds, seconds_a_day);
  // 1970 began on a Thursday.
  if (part.name == "weekday") return rest_of(days + 3, 7);
  require(part.name == "month", "a date's {} has no form in ONNX.", part.name);
  return months_into_year(days);
}

/// Which of the column's categories each value is, or -1.
Tensor code_among(const Categories& codes, const Tensor& values) {
  std::vector<double> known, numbers;
  for (const std::string& name : codes) {
    const double value = category_value(name);
    known.push_back(value);
    numbers.push_back(codes.find(code_name(value)).value_or(-1));
  }
  const Tensor is_it = ops::equal(values, by_column(known, values));
  return ops::max(ops::where(is_it, by_column(numbers, values, DType::int32), -1), {.axis = 0, .keepdims = true});
}

}  // namespace

Tensor by_column(const std::vector<double>& values, const Tensor& like, DType dtype) {
  Shape shape(like.rank(), 1);
  shape[0] = values.size();
  return converted(tensor(values, shape), dtype);
}

EncodedSlots::EncodedSlots(const std::vector<ColumnEncoding>& columns, const Tensor& numbers,
                           const Tensor& categories) {
  std::vector<Placed> placed;
  std::vector<double> means;
  for (const ColumnEncoding& column : columns) {
    if (column.is_category()) {
      one_hots_.push_back({width_, column.width(), column.weight});
    } else {
      placed.push_back({&column, width_});
      means.push_back(column.mean);
    }
    width_ += column.width();
  }
  if (categories.defined()) choices_.push_back(categories);
  if (!numbers.defined()) return;

  const Tensor is_missing = ops::isnan(numbers), filled = ops::where(is_missing, by_column(means, numbers), numbers);
  add_scaled(placed, filled);
  add_bins(placed, filled);
  for (int64_t i = 0; i < std::ssize(placed); ++i)
    add_calendar_and_codes(placed[i], columns_at(filled, {i}), columns_at(is_missing, {i}));
  add_flags(placed, is_missing);
}

void EncodedSlots::add_values(const Tensor& values, const Ints& places) {
  values_.push_back(ops::cast(values, DType::float32));
  places_.insert(places_.end(), places.begin(), places.end());
}

void EncodedSlots::add_scaled(const std::vector<Placed>& columns, const Tensor& filled) {
  std::vector<double> centers, scales, bends, weights;
  Ints places;
  for (const auto& [column, first] : columns) {
    centers.push_back(column->center);
    scales.push_back(column->scale);
    bends.push_back(column->is_clipped ? 1 / smooth_clipping_bound : 0);
    weights.push_back(column->weight);
    places.push_back(first);
  }
  const Tensor scaled = (filled - by_column(centers, filled)) / by_column(scales, filled);
  const Tensor clipped = scaled / ops::sqrt(1 + ops::square(scaled * by_column(bends, filled)));
  const Tensor values = clipped * by_column(weights, filled);
  const Tensor is_too_large =
      ops::logical_or(ops::abs(filled) > FLT_MAX, ops::abs(values) > Limits::of(DType::float32).high);
  add_values(failing_where(is_too_large, "a number is too large", values), places);
}

void EncodedSlots::add_bins(const std::vector<Placed>& columns, const Tensor& filled) {
  std::vector<double> lows, spans, weights, offsets;
  Ints owners, places;
  for (int64_t i = 0; i < std::ssize(columns); ++i) {
    const ColumnEncoding& column = *columns[i].column;
    if (column.edges.empty()) continue;
    const HeldCell bins = held_cells(column).at(1);
    for (int32_t bin = 0; bin < bins.slots; ++bin) {
      lows.push_back(column.edges[bin]);
      spans.push_back(column.edges[bin + 1] - column.edges[bin]);
      weights.push_back(bins.weight);
      offsets.push_back(bins.bin(0, bin));
      owners.push_back(i);
      places.push_back(columns[i].first + 1 + bin);
    }
  }
  if (places.empty()) return;
  const Tensor shares = (columns_at(filled, owners) - by_column(lows, filled)) / by_column(spans, filled);
  const Tensor risen = ops::clip(ops::cast(shares, DType::float32), 0, 1);
  add_values(risen * by_column(weights, filled, DType::float32) + by_column(offsets, filled, DType::float32), places);
}

void EncodedSlots::add_calendar_and_codes(Placed placed, const Tensor& values, const Tensor& is_missing) {
  const ColumnEncoding& column = *placed.column;
  int64_t next = placed.first + 1 + bins_of(column);
  const auto add_one_hot = [&](const Tensor& choice, int64_t count) {
    choices_.push_back(ops::where(is_missing, -1, ops::cast(choice, DType::int32)));
    one_hots_.push_back({std::exchange(next, next + count), count, column.weight});
  };
  for (const std::string& name : column.calendar) {
    const CalendarPart& part = calendar_part(name);
    const Tensor place = place_in_cycle(part, values);
    add_one_hot(place, part.steps);
    const Tensor phase = ops::cast(place * (2 * std::numbers::pi / part.steps), DType::float32);
    const Tensor waves = ops::concatenate({ops::sin(phase), ops::cos(phase)}) * column.weight;
    add_values(ops::where(is_missing, 0, waves), {next, next + 1});
    next += 2;
  }
  if (!column.categories.empty()) add_one_hot(code_among(column.categories, values), std::ssize(column.categories));
}

void EncodedSlots::add_flags(const std::vector<Placed>& columns, const Tensor& is_missing) {
  std::vector<double> weights;
  Ints owners, places;
  for (int64_t i = 0; i < std::ssize(columns); ++i) {
    const ColumnEncoding& column = *columns[i].column;
    if (!column.has_flag) continue;
    weights.push_back(column.weight);
    owners.push_back(i);
    places.push_back(columns[i].first + column.width() - 1);
  }
  if (places.empty()) return;
  add_values(ops::where(columns_at(is_missing, owners), by_column(weights, is_missing, DType::float32), 0), places);
}

Tensor EncodedSlots::dense() const {
  Tensors parts = values_;
  Ints places = places_, owners;
  std::vector<double> numbers, weights;
  for (int64_t i = 0; i < std::ssize(one_hots_); ++i) {
    for (int64_t slot = 0; slot < one_hots_[i].count; ++slot) {
      owners.push_back(i);
      numbers.push_back(static_cast<double>(slot));
      weights.push_back(one_hots_[i].weight);
      places.push_back(one_hots_[i].first + slot);
    }
  }
  if (!owners.empty()) {
    const Tensor choices = columns_at(ops::concatenate(choices_), owners);
    const Tensor is_set = ops::equal(choices, by_column(numbers, choices, DType::int32));
    parts.push_back(ops::cast(is_set, DType::float32) * by_column(weights, choices, DType::float32));
  }
  Ints sources(width_);
  for (int64_t i = 0; i < width_; ++i) sources[places.at(i)] = i;
  return ops::moveaxis(columns_at(ops::concatenate(parts), sources), 0, -1);
}

Tensor EncodedSlots::sparse() const {
  Tensors values = values_, places;
  if (!values_.empty()) {
    const Tensor all = ops::concatenate(values_);
    places.push_back(ops::broadcast_to(by_column({places_.begin(), places_.end()}, all, DType::int32), all.shape()));
  }
  if (!one_hots_.empty()) {
    std::vector<double> firsts, weights;
    for (const OneHot& one_hot : one_hots_) {
      firsts.push_back(static_cast<double>(one_hot.first));
      weights.push_back(one_hot.weight);
    }
    const Tensor choices = ops::concatenate(choices_);
    values.push_back(ops::where(choices < 0, 0, by_column(weights, choices, DType::float32)));
    places.push_back(ops::maximum(choices, 0) + by_column(firsts, choices, DType::int32));
  }
  return sparse_rows(ops::transpose(ops::concatenate(values)), ops::transpose(ops::concatenate(places)), width_);
}

}  // namespace lamina::detail
