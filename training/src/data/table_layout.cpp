#include "data/table_layout.h"

#include <lamina/io/detail/text.h>

#include <algorithm>
#include <cmath>
#include <set>

namespace lamina::detail {
namespace {

using io::ColumnKind;

std::vector<size_t> columns_named(const io::Table& table, const Names& names, const char* option) {
  std::vector<size_t> found;
  std::set<size_t> seen;
  for (const std::string& name : names) {
    found.push_back(table.column(name));
    require(seen.insert(found.back()).second, "'{}' names the column {} twice.", option, io::excerpt(name));
  }
  return found;
}

std::optional<int64_t> first_filled_row(const io::Table& table, size_t column) {
  for (int64_t row = 0; row < table.rows(); ++row) {
    if (!table.cell(row, column).empty()) return row;
  }
  return {};
}

/// All that have a name and no other role.
std::vector<size_t> remaining_columns(const io::Table& table, const std::set<size_t>& taken,
                                      std::vector<std::string>& notes) {
  std::vector<size_t> remaining;
  for (size_t column = 0; column < table.names().size(); ++column) {
    if (taken.contains(column)) continue;
    const std::string& name = table.names()[column];
    const std::optional<int64_t> row = first_filled_row(table, column);
    if (!name.empty() && row) {
      remaining.push_back(table.column(name));
    } else if (!name.empty()) {
      notes.push_back(
          format_text("{}: the column {} is left out, because it is empty.", table.where(), io::excerpt(name)));
    } else if (row && column == 0) {
      // pandas and R write their rows' labels so.
      notes.push_back(format_text("{}: the first column is left out, because it has no name.", table.where()));
    } else if (row) {
      table.refuse_cell(*row, column, "it holds values, but has no name. Give it one, or list the `features`.");
    }
  }
  return remaining;
}

/// How the known times follow each other.
struct Order {
  std::optional<int64_t> first_rise, first_fall, first_uneven;
  int64_t uneven = 0;
  bool is_mostly_falling = false;

  explicit Order(const std::vector<double>& times) {
    std::vector<std::pair<double, int64_t>> steps;
    double last = NAN;
    int64_t falls = 0;
    for (int64_t row = 0; row < std::ssize(times); ++row) {
      if (std::isnan(times[row])) continue;
      if (times[row] > last && !first_rise) first_rise = row;
      if (times[row] < last && falls++ == 0) first_fall = row;
      if (!std::isnan(last)) steps.emplace_back(std::abs(times[row] - last), row);
      last = times[row];
    }
    if (steps.empty()) return;
    is_mostly_falling = 2 * falls > std::ssize(steps);
    auto by_size = steps;
    std::nth_element(by_size.begin(), by_size.begin() + std::ssize(steps) / 2, by_size.end());
    const double usual = by_size[steps.size() / 2].first;
    for (const auto& [step, row] : steps) {
      // Months and years vary by a tenth at most.
      if (std::abs(step - usual) > usual / 4 && uneven++ == 0) first_uneven = row;
    }
  }

  bool is_sorted() const { return !first_rise || !first_fall; }
  int64_t first_disorder() const { return (is_mostly_falling ? first_rise : first_fall).value_or(0); }
};

}  // namespace

void lay_out(const io::Table& table, const io::Columns& columns, Encoding& encoding, std::vector<std::string>& notes) {
  Source& source = encoding.source;
  require(source.time.empty() || source.window, "'time' is only for a series, which has a 'window'.");
  require(source.positive.empty() || source.target.size() == 1, "'positive' needs one 'target'.");
  const std::vector<size_t> targets = columns_named(table, source.target, "target"),
                            texts = columns_named(table, source.text, "text"),
                            dropped = columns_named(table, source.drop, "drop"),
                            listed = columns_named(table, source.categorical, "categorical");
  const std::set<size_t> categorical(listed.begin(), listed.end());
  std::set<size_t> taken(dropped.begin(), dropped.end());
  std::vector<size_t> features = columns_named(table, source.features, "features");
  std::erase_if(features, [&](size_t column) { return taken.contains(column); });
  // A series' past is what it is forecast from.
  const bool may_see_targets = source.window && source.window->horizon > 0;
  std::set<size_t> inputs(features.begin(), features.end());
  inputs.insert(texts.begin(), texts.end());
  for (const size_t target : may_see_targets ? std::vector<size_t>() : targets) {
    require(!inputs.contains(target), "the column {} is the target, so it cannot be an input too.",
            io::excerpt(table.names()[target]));
    taken.insert(target);
  }
  if (!source.sample_weight.empty()) taken.insert(table.column(source.sample_weight));
  if (!source.time.empty()) table.column(source.time);
  for (size_t column = 0; source.window && source.time.empty() && column < table.names().size(); ++column) {
    if (!taken.contains(column) && !categorical.contains(column) && columns.kind_of(column) == ColumnKind::dates)
      source.time = table.names()[column];
  }
  if (source.features.empty() && texts.empty()) {
    if (!source.time.empty()) taken.insert(table.column(source.time));
    features = remaining_columns(table, taken, notes);
  }
  if (features.empty() && texts.empty()) refuse_at(table.where(), "no column is left to be an input.");

  const auto encoding_for = [&](size_t column, bool is_target) {
    ColumnKind kind = categorical.contains(column) ? ColumnKind::text : columns.kind_of(column);
    if (is_target && (kind == ColumnKind::dates || !source.positive.empty())) kind = ColumnKind::text;
    return ColumnEncoding{
        .name = table.names()[column],
        .kind = kind == ColumnKind::text ? "category" : (kind == ColumnKind::dates ? "date" : "number")};
  };
  for (const size_t column : texts) encoding.texts.push_back(table.names()[column]);
  for (const size_t column : features) encoding.features.push_back(encoding_for(column, false));
  for (const size_t column : targets) encoding.targets.push_back(encoding_for(column, true));
}

bool runs_backwards(const io::Table& table, const io::Columns& columns, size_t time, std::vector<std::string>& notes) {
  // Only the order matters, so dates that can be read in two ways are fine if the readings in order agree.
  std::vector<Order> orders;
  for (const std::vector<double>& times : columns.kind_of(time) == ColumnKind::numbers
                                              ? std::vector(1, columns.numbers(time))
                                              : columns.date_readings(time))
    orders.emplace_back(times);
  const auto rank = [](const Order& order) {
    return order.is_sorted() ? std::pair(1, -order.uneven) : std::pair(0, order.first_disorder());
  };
  const Order& best = rank(orders.front()) >= rank(orders.back()) ? orders.front() : orders.back();
  if (!best.is_sorted()) {
    const int64_t row = best.first_disorder();
    table.refuse_cell(row, time,
                      format_text("{} is out of order after {}. Sort the rows by time, or name the column in `drop` to "
                                  "take them as they are.",
                                  io::excerpt(table.cell(row, time)), io::excerpt(table.cell(row - 1, time))));
  }
  if (orders.front().is_sorted() && orders.back().is_sorted() &&
      orders.front().is_mostly_falling != orders.back().is_mostly_falling)
    columns.dates(time);
  if (best.first_uneven) {
    notes.push_back(format_text(
        "{}: the step of time to row {} is not the usual one (uneven steps: {}). Windows count rows, not time.",
        table.where(*best.first_uneven), table.row_number(*best.first_uneven), best.uneven));
  }
  if (best.first_fall)
    notes.push_back(format_text("{}: the newest row is first, so the rows are reversed.", table.origin()));
  return best.first_fall.has_value();
}

}  // namespace lamina::detail
