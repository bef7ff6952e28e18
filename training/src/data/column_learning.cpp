#include "data/column_learning.h"

#include <fmt/format.h>
#include <lamina/graph/internal/base.h>
#include <lamina/io/internal/text.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <unordered_map>

#include "core/checks/run_start.h"

namespace lamina::detail {
namespace {

constexpr std::string_view rounding_note_end = "from the column, and add it to the predictions.";

constexpr size_t most_categories = 100'000;

using CategoryCounts = std::unordered_map<std::string, int64_t>;

void learn_moments(ColumnEncoding& encoding, const TableColumn& column, const Ints& rows, bool standardize) {
  double count = 0, sum = 0, squares = 0, low = INFINITY, high = -INFINITY;
  bool is_whole = true;
  for (const int64_t row : rows) {
    if (column.is_missing[row]) continue;
    const double value = column.values[row];
    count += 1;
    sum += value;
    low = std::min(low, value);
    high = std::max(high, value);
    is_whole &= value == std::trunc(value);
  }
  // Rounding would give a constant column a tiny deviation, and other data huge values.
  encoding.mean = low == high ? low : sum / count;
  encoding.is_whole = is_whole && !standardize;
  if (!standardize) return;
  for (const int64_t row : rows)
    squares += column.is_missing[row] ? 0 : std::pow(column.values[row] - encoding.mean, 2);
  encoding.center = encoding.mean;
  encoding.scale = squares > 0 ? std::sqrt(squares / count) : 1;
}

CategoryCounts count_categories(const TableColumn& column, const Ints& rows) {
  CategoryCounts counts;
  for (const int64_t row : rows) {
    if (!column.is_missing[row]) ++counts[category_name(column.cell(row))];
    if (counts.size() <= most_categories) continue;
    column.refuse(row, format_text("it has more than the limit of {} categories. Name it in `drop` or in `text`.",
                                   most_categories));
  }
  return counts;
}

void keep_categories(ColumnEncoding& encoding, const CategoryCounts& counts, const Location& where,
                     std::vector<std::string>& notes) {
  std::vector<std::string> names;
  names.reserve(counts.size());
  for (const auto& entry : counts) names.push_back(entry.first);
  sort_categories(names);
  encoding.categories = std::move(names);
  if (const auto near_duplicates = encoding.categories.near_duplicates()) {
    notes.push_back(format_text("{}: the column {} has both {} and {}, which count as two.", where,
                                io::excerpt(encoding.name), io::excerpt(encoding.categories[near_duplicates->first]),
                                io::excerpt(encoding.categories[near_duplicates->second])));
  }
}

void learn_categories(ColumnEncoding& encoding, const TableColumn& column, const Ints& rows,
                      std::vector<std::string>& notes) {
  const Location where = column.table->where();
  CategoryCounts counts = count_categories(column, rows);
  const size_t all = counts.size();
  if (all > few_categories && !FirstDefaults::apply())
    std::erase_if(counts, [](const auto& entry) { return entry.second < fewest_rows_of_category; });
  keep_categories(encoding, counts, where, notes);
  encoding.has_rare_slot = counts.size() < all;
  if (encoding.has_rare_slot) {
    notes.push_back(format_text(
        "{}: of the {} categories of the column {}, {} are in fewer than {} training rows, and share one slot.{}",
        where, all, io::excerpt(encoding.name), counts.empty() ? "all" : to_text(all - counts.size()),
        fewest_rows_of_category,
        counts.empty() ? " So it tells the model nothing. To read its words, name it in `text`." : ""));
  }
  const auto has_unit = [](const std::string& name) {
    const size_t digit = name.find_first_of("0123456789");
    return digit < 2 && (digit == 0 || name[0] == '-') && name.find_first_not_of("0123456789.,-") != name.npos;
  };
  if (counts.size() > few_categories / 2 && std::ranges::all_of(encoding.categories, has_unit)) {
    notes.push_back(format_text("{}: the column {} counts as categories. If {} is a number, remove its unit.", where,
                                io::excerpt(encoding.name), io::excerpt(encoding.categories[0])));
  }
}

}  // namespace

void learn_spellings(Encoding& encoding, const std::vector<TableColumn>& features,
                     const std::vector<TableColumn>& targets) {
  std::set<char> marks;
  std::set<bool> orders;
  for (const auto* columns : {&features, &targets}) {
    for (const TableColumn& column : *columns) {
      if (column.spelling.decimal != 0) marks.insert(column.spelling.decimal);
      if (column.spelling.day_first) orders.insert(*column.spelling.day_first);
    }
  }
  const auto save = [&](ColumnEncoding& column, io::ColumnSpelling spelling) {
    if (column.kind == "number" && spelling.decimal == 0 && marks.size() == 1) spelling.decimal = *marks.begin();
    if (column.kind == "date" && !spelling.day_first && orders.size() == 1) spelling.day_first = *orders.begin();
    column.spelling = saved_from(spelling);
  };
  for (size_t i = 0; i < encoding.features.size(); ++i) save(encoding.features[i], features[i].spelling);
  for (size_t i = 0; i < encoding.targets.size(); ++i) save(encoding.targets[i], targets[i].spelling);
}

void learn_feature(ColumnEncoding& encoding, const TableColumn& column, const Ints& rows, const Source& source,
                   std::vector<std::string>& notes) {
  if (encoding.is_category()) {
    learn_categories(encoding, column, rows, notes);
  } else {
    learn_moments(encoding, column, rows, source.standardize);
  }
  encoding.has_flag = !source.missing && std::ranges::any_of(rows, [&](int64_t row) { return column.is_missing[row]; });
}

void note_rounded_target(const TableColumn& column, const Ints& rows, const Source& source,
                         std::vector<std::string>& notes) {
  std::vector<double> values;
  for (const int64_t row : rows) {
    if (!column.is_missing[row]) values.push_back(column.values[row]);
  }
  if (values.empty() || RunStart::is_resumed_run()) return;
  const auto count = static_cast<double>(values.size());
  const auto [low, high] = std::ranges::minmax(values);
  if (low == high) return;
  double mean = 0, variance = 0, squared_error = 0, squared_changes = 0, changes = 0;
  for (const double value : values) mean += (value - low) / count;
  for (size_t i = 0; i < values.size(); ++i) {
    variance += std::pow(values[i] - low - mean, 2) / count;
    squared_error += std::pow(values[i] - static_cast<float>(values[i]), 2) / count;
    if (i == 0 || values[i] == values[i - 1]) continue;
    squared_changes += std::pow(values[i] - values[i - 1], 2);
    changes += 1;
  }
  // A forecast is about the next change, which a trend's whole span would hide.
  const double spread = std::sqrt(source.window ? std::min(variance, squared_changes / changes) : variance);
  constexpr double harmless_share = 0.01;
  if (std::sqrt(squared_error) <= harmless_share * spread) return;
  notes.push_back(
      fmt::format("{}: the target {} varies by only about {:.3g}, and float32 rounds numbers of its size by about "
                  "{:.3g}. Subtract a base such as {} {}",
                  to_text(column.table->where()), io::excerpt(column.table->names()[column.index]), spread,
                  std::sqrt(squared_error), low, rounding_note_end));
}

bool is_rounding_note(const std::string& note) { return note.ends_with(rounding_note_end); }

void learn_classes(ColumnEncoding& encoding, const TableColumn& column, const Ints& rows, const Source& source,
                   std::vector<std::string>& notes) {
  const Location where = column.table->where();
  const CategoryCounts counts = count_categories(column, rows);
  if (counts.empty()) refuse_at(where, "the target {} has no value.", io::excerpt(encoding.name));
  keep_categories(encoding, counts, where, notes);
  if (counts.contains("NA") && !source.na) {
    // Otherwise the number of classes shows what is meant.
    if (!source.positive.empty() && source.positive[0] != "NA") {
      refuse_at(where,
                "'NA' in the target {} may be a class or a missing value. Write `na: [NA]` to leave its rows out, or "
                "`na: []` to count them as not {}.",
                io::excerpt(encoding.name), io::excerpt(source.positive[0]));
    }
    notes.push_back(format_text("{}: 'NA' is a class of the target {}. If it marks a missing value, write `na: [NA]`.",
                                where, io::excerpt(encoding.name)));
  }
  if (source.positive.empty()) return;
  const std::string& wanted = source.positive[0];
  const Categories all = encoding.categories;
  const std::optional<int32_t> found = all.find_typed(wanted);
  if (!found) {
    refuse_at(where, "'positive' is {}, which the column {} does not hold.{}", io::excerpt(wanted),
              io::excerpt(encoding.name), suggest(wanted, all.names()));
  }
  encoding.categories = std::vector{all.size() == 2 ? all[1 - *found] : "not " + all[*found], all[*found]};
}

}  // namespace lamina::detail
