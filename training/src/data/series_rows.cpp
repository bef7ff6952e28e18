#include "data/series_rows.h"

#include <lamina/graph/ops.h>
#include <lamina/io/internal/text.h>

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "data/series_groups.h"
#include "data/table_layout.h"

namespace lamina::detail {

int64_t reach_of(const WindowOptions& window) { return int64_t{window.length.value_or(1) - 1} * window.sampling_rate; }

void refuse_series_options(const Source& source) {
  for (const auto& [option, is_given] : {std::pair("'group'", !source.group.empty()),
                                         {"'weigh_groups'", source.weigh_groups},
                                         {"'look_back'", source.look_back},
                                         {"`missing: previous`", source.missing == "previous"}})
    require(source.window || !is_given, "{} is only for a series, which has a 'window'.", option);
}

SeriesRows::SeriesRows(const io::Table& table, io::Columns& columns, Encoding& encoding, Purpose purpose,
                       std::vector<std::string>& notes)
    : table_(table), purpose_(purpose), starts_{0}, is_too_early_(table.rows()) {
  for (const std::string& name : encoding.source.group) group_columns_.push_back(table.column(name));
  std::vector<Ints> series = rows_by_group(table, columns, encoding.source.group);
  times_ = read_times(table, columns, series, encoding, purpose, notes);
  for (Ints& rows : series) {
    if (times_.is_newest_first) std::ranges::reverse(rows);
    rows_.insert(rows_.end(), rows.begin(), rows.end());
    starts_.push_back(std::ssize(rows_));
  }
  number_items();
}

void SeriesRows::number_items() {
  for (size_t series = 0; series + 1 < starts_.size(); ++series) {
    const int64_t first = starts_[series], count = starts_[series + 1] - first;
    double age = -INFINITY;
    for (int64_t i = 0; i < count; ++i) {
      // A row without a time, or in the hour that repeats, stays behind the one before it.
      age = std::fmax(age, times_.column ? times_.instants[rows_[first + i]]
                                         : static_cast<double>(i + 1) / static_cast<double>(count));
      ages_.push_back(age);
    }
  }
  place_of_item_ = numbers_below(std::ssize(rows_));
  if (starts_.size() > 2) std::ranges::stable_sort(place_of_item_, {}, [&](int64_t place) { return ages_[place]; });
}

int64_t SeriesRows::series_at(int64_t place) const {
  return std::ranges::upper_bound(starts_, place) - starts_.begin() - 1;
}

std::vector<std::string> SeriesRows::group_at(int64_t place) const {
  std::vector<std::string> cells;
  cells.reserve(group_columns_.size());
  for (const size_t column : group_columns_) cells.emplace_back(table_.cell(rows_[place], column));
  return cells;
}

void SeriesRows::repeat_previous(std::vector<TableColumn>& features, const Encoding& encoding,
                                 std::vector<std::string>& notes) {
  Names names;
  int64_t filled = 0;
  for (TableColumn& column : features) {
    const int64_t filled_before = filled;
    const auto fill = [&](int64_t place, int64_t from) {
      column.values[rows_[place]] = column.values[rows_[from]];
      column.is_missing[rows_[place]] = false;
      ++filled;
    };
    const bool is_target = std::ranges::any_of(
        encoding.source.target, [&](const std::string& name) { return table_.find(name) == column.index; });
    for (size_t series = 0; !column.values.empty() && series + 1 < starts_.size(); ++series) {
      const int64_t first = starts_[series], end = starts_[series + 1];
      int64_t known = first;
      while (known < end && column.is_missing[rows_[known]]) ++known;
      for (int64_t place = known + 1; place < end; ++place) {
        if (column.is_missing[rows_[place]]) fill(place, place - 1);
      }
      // The mean of all series may be far from this one. Its first value is near, but is the future, so only
      // `predict` takes the windows that need it.
      for (int64_t place = first; is_target && place < known; ++place) {
        if (known < end) fill(place, known);
        is_too_early_[rows_[place]] = purpose_ != Purpose::predicting;
      }
    }
    if (filled > filled_before) names.push_back(table_.names()[column.index]);
  }
  if (filled == 0) return;
  notes.push_back(format_text("{}: the previous value stands in for a missing input ({} in {}).", table_.origin(),
                              filled, quoted_names(names)));
}

std::vector<SeriesRows::Stretch> SeriesRows::stretches_of(const Ints& items) const {
  Ints places;
  places.reserve(items.size());
  for (const int64_t item : items) places.push_back(place_of_item_[item]);
  if (starts_.size() > 2) std::ranges::sort(places);
  std::vector<Stretch> stretches;
  for (const int64_t place : places) {
    if (stretches.empty() || stretches.back().end != place || std::ranges::binary_search(starts_, place))
      stretches.push_back({place, place});
    ++stretches.back().end;
  }
  return stretches;
}

/// Each stretch begins up to `past` rows before the items, so that its first target is the first of them.
std::vector<SeriesRows::Stretch> SeriesRows::stretches_with_past(Ints items, int64_t past) const {
  // A split may fall between two series' rows of one time. What has trained in one would give away the other.
  const double last_trained = ages_[place_of_item_[items.front() - 1]];
  if (times_.column && starts_.size() > 2)
    std::erase_if(items, [&](int64_t item) { return ages_[place_of_item_[item]] == last_trained; });
  std::vector<Stretch> stretches = stretches_of(items);
  for (Stretch& stretch : stretches) stretch.first = std::max(stretch.first - past, starts_[series_at(stretch.first)]);
  return stretches;
}

std::vector<std::vector<float>> SeriesRows::values_of(const TableColumn& column, const Ints& items) const {
  std::vector<std::vector<float>> series;
  for (const auto& [first, end] : stretches_of(items)) {
    std::vector<float>& values = series.emplace_back(end - first, NAN);
    for (int64_t place = first; place < end && !column.values.empty(); ++place)
      values[place - first] = static_cast<float>(column.values[rows_[place]]);
  }
  return series;
}

void SeriesRows::add_windows(const Stretch& stretch, const Gaps& gaps, const Encoding& encoding, Cut& cut) const {
  const WindowOptions& window = *encoding.source.window;
  const bool is_predicting = purpose_ == Purpose::predicting;
  const std::span<const int64_t> rows(rows_.begin() + stretch.first, rows_.begin() + stretch.end);
  const int64_t count = std::ssize(rows), rate = window.sampling_rate, reach = reach_of(window),
                first = std::ssize(cut.rows);
  const int64_t last_start = count - 1 - reach - (is_predicting ? 0 : std::ranges::max(window.horizon));
  // How many rows, `rate` apart, have their features from here on.
  Ints complete(count);
  for (int64_t i = count - 1; i >= 0; --i)
    complete[i] =
        gaps.lacks_feature[rows[i]] || is_too_early_[rows[i]] ? 0 : 1 + (i + rate < count ? complete[i + rate] : 0);
  for (int64_t i = 0; i <= last_start; ++i) {
    // The forecast from the newest row is the one that people ask for.
    const bool is_due = i % window.stride == 0 || (is_predicting && encoding.version > 1 && i == last_start);
    const auto lacks_target = [&](int horizon) { return gaps.lacks_target[rows[i + reach + horizon]]; };
    if (!is_due || complete[i] < *window.length ||
        (!is_predicting && std::ranges::any_of(window.horizon, lacks_target)))
      continue;
    cut.starts.push_back(first + i);
    cut.windows.last.push_back(first + i + reach);
    cut.windows.series_of.push_back(std::ssize(cut.windows.series));
  }
  cut.rows.insert(cut.rows.end(), rows.begin(), rows.end());
  cut.windows.series.push_back({group_at(stretch.first), first, first + count});
}

SeriesRows::Cut SeriesRows::cut(const Ints& items, const Gaps& gaps, const Encoding& encoding,
                                std::vector<std::string>& notes) const {
  const Source& source = encoding.source;
  const WindowOptions& window = *source.window;
  Cut cut = {{},
             {},
             {.horizons = window.horizon,
              .is_dated = times_.is_dated,
              .has_day_first = times_.has_day_first,
              .step = times_.step}};
  const bool looks_back = source.look_back && items.front() > 0;
  for (const Stretch& stretch : looks_back
                                    ? stretches_with_past(items, reach_of(window) + std::ranges::min(window.horizon))
                                    : stretches_of(items))
    add_windows(stretch, gaps, encoding, cut);
  const int64_t span = 1 + reach_of(window) + (purpose_ == Purpose::predicting ? 0 : std::ranges::max(window.horizon));
  if (cut.starts.empty()) refuse_no_window(items, span, source);
  if (items.front() == 0) note_short_series(span, notes);

  for (const size_t column : group_columns_) cut.windows.group_names.push_back(table_.names()[column]);
  if (!times_.column) return cut;
  cut.windows.time_name = table_.names()[*times_.column];
  cut.windows.times.reserve(cut.rows.size());
  for (const int64_t row : cut.rows) {
    cut.windows.times.emplace_back(table_.cell(row, *times_.column));
    cut.windows.clock.push_back(times_.clock[row]);
  }
  return cut;
}

void SeriesRows::note_short_series(int64_t span, std::vector<std::string>& notes) const {
  Names names;
  for (size_t series = 0; series + 1 < starts_.size(); ++series) {
    if (starts_[series + 1] - starts_[series] >= span) continue;
    std::string& name = names.emplace_back();
    for (const std::string& cell : group_at(starts_[series])) name += (name.empty() ? "" : ", ") + cell;
  }
  if (names.empty()) return;
  notes.push_back(format_text(
      "{}: the series {} {} fewer than the {} rows of a window{}, so {} {}.", table_.origin(), quoted_names(names),
      names.size() == 1 ? "has" : "have", span, purpose_ == Purpose::predicting ? "" : " with its target",
      names.size() == 1 ? "it has" : "they have", purpose_ == Purpose::predicting ? "no forecast" : "no windows"));
}

void SeriesRows::refuse_no_window(const Ints& items, int64_t span, const Source& source) const {
  int64_t longest = 0;
  for (const auto& [first, end] : stretches_of(items)) longest = std::max(longest, end - first);
  const bool is_part = std::ssize(items)<table_.rows(), validates = items.front()> 0;
  const std::string rows =
      format_text("the {} rows {}{}", group_columns_.empty() ? std::ssize(items) : longest,
                  group_columns_.empty() ? "" : "of the longest series ",
                  is_part ? format_text("{} one part of the split ", group_columns_.empty() ? "of" : "in") : "");
  if (validates && source.look_back) {
    const auto [nearest, farthest] = std::ranges::minmax(source.window->horizon);
    refuse_at({table_.origin()},
              "a window's targets span {} rows, and {}hold no such stretch. Raise 'validation_split', or take nearer "
              "horizons.",
              farthest - nearest + 1, rows);
  }
  refuse_at({table_.origin()}, "a window{} spans {} rows, and {}hold no such stretch.{}",
            purpose_ == Purpose::predicting ? "" : " with its target", span, rows,
            validates ? " With `look_back: true`, validation windows may begin in the training rows." : "");
}

/// The mean change from row to row in a series, up to its place `last`. A constant series has only its size to go by.
double SeriesRows::change_until(int64_t last, const TableColumn& target) const {
  double change = 0, steps = 0, previous = NAN;
  for (int64_t place = starts_[series_at(last)]; place <= last && !target.values.empty(); ++place) {
    const double value = target.values[rows_[place]];
    if (std::isnan(value)) continue;
    if (!std::isnan(previous)) {
      change += std::abs(value - previous);
      steps += 1;
    }
    previous = value;
  }
  const double scale = change > 0 ? change / steps : std::abs(previous);
  return scale >= FLT_MIN ? scale : 1;
}

Tensor SeriesRows::weights_of(const Cut& cut, std::span<const TableColumn> targets, const Tensor& own) const {
  if (targets.empty()) return own;
  Ints place_of_row(rows_.size());
  for (int64_t place = 0; place < std::ssize(rows_); ++place) place_of_row[rows_[place]] = place;
  std::vector<float> by_series, weights;
  for (const SeriesWindows::Series& series : cut.windows.series) {
    for (const TableColumn& target : targets)
      by_series.push_back(static_cast<float>(1 / change_until(place_of_row[cut.rows[series.end - 1]], target)));
  }
  const int64_t count = std::ssize(targets), windows = std::ssize(cut.starts);
  for (const int64_t series : cut.windows.series_of)
    weights.insert(weights.end(), by_series.begin() + series * count, by_series.begin() + (series + 1) * count);
  Tensor all = tensor(weights, {windows, count});
  if (own.defined()) all = all * ops::expand_dims(own, 1);
  return count == 1 ? ops::squeeze(all, 1) : all;
}

}  // namespace lamina::detail
