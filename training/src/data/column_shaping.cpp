#include "data/column_shaping.h"

#include <lamina/graph/internal/base.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <random>

#include "core/encoding/column_slots.h"
#include "core/encoding/days.h"
#include "data/column_learning.h"
#include "data/parallel.h"
#include "data/split_gains.h"

namespace lamina::detail {
namespace {

/// The trees see no more rows than this, so that they take about a second at most for each hundred columns.
constexpr size_t most_tree_rows = 20'000;
/// A number is cut at up to this many of its quantiles, among which its bins' edges are then placed.
constexpr size_t most_cuts = 257;

/// What is known of a column of numbers on the way to its encoding.
struct NumberFacts {
  std::vector<double> cuts, codes;
  /// One for each gap between cuts, if the trees have run.
  std::vector<double> gains;
};

std::vector<double> sorted_values(const TableColumn& column, const Ints& rows) {
  std::vector<double> values;
  for (const int64_t row : rows) {
    if (!column.is_missing[row]) values.push_back(column.values[row]);
  }
  std::ranges::sort(values);
  return values;
}

/// The value at a place that may lie between two.
double value_at(const std::vector<double>& values, double place) {
  const auto below = static_cast<size_t>(place);
  return std::lerp(values[below], values[std::min(below + 1, values.size() - 1)], place - static_cast<double>(below));
}

double quantile_of(const std::vector<double>& sorted, double share) {
  return value_at(sorted, share * static_cast<double>(sorted.size() - 1));
}

void scale_robustly(ColumnEncoding& encoding, const std::vector<double>& sorted) {
  encoding.mean = encoding.center = quantile_of(sorted, 0.5);
  encoding.scale = quantile_of(sorted, 0.75) - quantile_of(sorted, 0.25);
  // Most values are the same one, often 0.
  if (encoding.scale == 0) encoding.scale = (sorted.back() - sorted.front()) / 2;
  if (encoding.scale == 0) encoding.scale = 1;
  encoding.is_clipped = true;
}

/// A part that the dates do not go round says no more than the date itself, and later dates would have new steps of it.
void choose_calendar(ColumnEncoding& encoding, const std::vector<double>& sorted) {
  for (const CalendarPart& part : calendar_parts()) {
    const double first = std::floor(part.place_of(sorted[0]));
    if (sorted.back() - sorted.front() >= part.least_days * seconds_a_day &&
        std::ranges::any_of(sorted, [&](double time) { return std::floor(part.place_of(time)) != first; }))
      encoding.calendar.emplace_back(part.name);
  }
}

std::vector<double> cuts_of(const std::vector<double>& sorted) {
  std::vector<double> cuts;
  for (size_t i = 0; i < most_cuts; ++i) cuts.push_back(sorted[i * (sorted.size() - 1) / (most_cuts - 1)]);
  cuts.erase(std::unique(cuts.begin(), cuts.end()), cuts.end());
  return cuts;
}

/// The values that are not rare, if the column may hold codes: whole numbers, too many for a bin each, that come again.
std::vector<double> codes_among(const std::vector<double>& sorted) {
  constexpr size_t most_codes = 4'000;
  std::vector<double> codes;
  int64_t coded_rows = 0;
  for (auto first = sorted.begin(); first != sorted.end();) {
    if (*first != std::trunc(*first)) return {};
    const auto end = std::upper_bound(first, sorted.end(), *first);
    if (end - first >= fewest_rows_of_category) {
      codes.push_back(*first);
      coded_rows += end - first;
    }
    first = end;
  }
  const bool may_be_codes =
      codes.size() > few_categories && codes.size() <= most_codes && 2 * coded_rows > std::ssize(sorted);
  return may_be_codes ? codes : std::vector<double>();
}

/// Half of the edges are spread evenly over the cuts, and half follow `gains`, which has one for each gap between cuts.
std::vector<double> edges_of(const std::vector<double>& cuts, std::span<const double> gains, size_t bins) {
  // One bin would only repeat the number.
  if (std::min(bins, cuts.size() - 1) < 2) return {};
  if (cuts.size() - 1 <= bins) return cuts;
  double all_gains = 0;
  for (const double gain : gains) all_gains += std::max(gain, 0.0);
  std::vector<double> reached = {0};
  for (size_t gap = 0; gap + 1 < cuts.size(); ++gap) {
    const double gained = all_gains > 0 ? std::max(gains[gap], 0.0) / all_gains : 0;
    reached.push_back(reached.back() + 1 + gained * static_cast<double>(cuts.size() - 1));
  }
  std::vector<double> edges = {cuts.front()};
  for (size_t bin = 1; bin < bins; ++bin) {
    const double wanted = reached.back() * static_cast<double>(bin) / static_cast<double>(bins);
    const size_t gap = std::ranges::upper_bound(reached, wanted) - reached.begin() - 1;
    edges.push_back(std::lerp(cuts[gap], cuts[gap + 1], (wanted - reached[gap]) / (reached[gap + 1] - reached[gap])));
  }
  edges.push_back(cuts.back());
  edges.erase(std::unique(edges.begin(), edges.end()), edges.end());
  return edges;
}

/// Level 0 is a missing value, and `level_of` numbers the others from 0 to below `count`.
template <class LevelOf>
LevelColumn levels_of(const TableColumn& column, const Ints& rows, size_t count, bool is_ordered, LevelOf level_of) {
  LevelColumn result = {.levels = {}, .level_count = count + 1, .is_ordered = is_ordered};
  for (const int64_t row : rows)
    result.levels.push_back(static_cast<uint16_t>(column.is_missing[row] ? 0 : 1 + level_of(row)));
  return result;
}

/// The column itself, and then each part of its date, or its codes.
std::vector<LevelColumn> tree_columns(const ColumnEncoding& encoding, const TableColumn& column,
                                      const NumberFacts& facts, const Ints& rows) {
  if (encoding.is_category()) {
    std::map<int32_t, size_t> seen;
    LevelColumn levels = levels_of(column, rows, 0, false, [&](int64_t row) {
      return seen.try_emplace(encoding.categories.find(column.cell(row)).value_or(-1), seen.size()).first->second;
    });
    levels.level_count += seen.size();
    return {levels};
  }
  std::vector<LevelColumn> all = {levels_of(column, rows, facts.cuts.size(), true, [&](int64_t row) {
    return std::ranges::lower_bound(facts.cuts, column.values[row]) - facts.cuts.begin();
  })};
  for (const std::string& name : encoding.calendar) {
    const CalendarPart& part = calendar_part(name);
    all.push_back(levels_of(column, rows, part.steps, false,
                            [&](int64_t row) { return static_cast<int>(part.place_of(column.values[row])); }));
  }
  if (facts.codes.empty()) return all;
  all.push_back(levels_of(column, rows, facts.codes.size() + 1, false, [&](int64_t row) {
    const auto [found, end] = std::equal_range(facts.codes.begin(), facts.codes.end(), column.values[row]);
    return (found == end ? facts.codes.end() : found) - facts.codes.begin();
  }));
  return all;
}

/// Standardized, after clipping, so that a few extreme rows do not decide which columns count.
std::vector<float> number_target(const TableColumn& column, const Ints& rows) {
  const std::vector<double> sorted = sorted_values(column, rows);
  double low = quantile_of(sorted, 0.01), high = quantile_of(sorted, 0.99);
  if (low == high) std::tie(low, high) = std::pair(sorted.front(), sorted.back());
  const auto count = static_cast<double>(rows.size());
  double mean = 0, variance = 0;
  for (const double value : sorted) mean += std::clamp(value, low, high) / count;
  for (const double value : sorted) variance += std::pow(std::clamp(value, low, high) - mean, 2) / count;
  std::vector<float> values(rows.size());
  for (size_t i = 0; low < high && i < rows.size(); ++i)
    values[i] = static_cast<float>((std::clamp(column.values[rows[i]], low, high) - mean) / std::sqrt(variance));
  return values;
}

/// One-hot, or for many classes a random code of each.
std::vector<std::vector<float>> class_target(const ColumnEncoding& encoding, const TableColumn& column,
                                             const Ints& rows) {
  constexpr size_t code_bits = 32;
  const size_t classes = encoding.categories.size();
  std::vector<uint32_t> codes(classes);
  std::mt19937 random(0);  // A resumed run must learn the same encoding.
  for (size_t i = 0; i < classes; ++i) codes[i] = classes <= code_bits ? 1U << i : random();
  std::vector<std::vector<float>> bits(classes == 2 ? 1 : std::min(classes, code_bits));
  for (const int64_t row : rows) {
    // Under `positive`, all other values are class 0.
    const uint32_t code = codes[encoding.categories.find(column.cell(row)).value_or(0)];
    for (size_t bit = 0; bit < bits.size(); ++bit) bits[bit].push_back((code >> bit & 1U) != 0 ? 1 : -1);
  }
  return bits;
}

std::vector<float> tree_targets(const Encoding& encoding, const std::vector<TableColumn>& targets, const Ints& rows) {
  std::vector<std::vector<float>> columns;
  for (size_t i = 0; i < encoding.targets.size(); ++i) {
    if (encoding.targets[i].is_category()) {
      std::ranges::move(class_target(encoding.targets[i], targets[i], rows), std::back_inserter(columns));
    } else {
      columns.push_back(number_target(targets[i], rows));
    }
  }
  std::vector<float> by_row;
  for (size_t row = 0; row < rows.size(); ++row) {
    for (const std::vector<float>& column : columns) by_row.push_back(column[row]);
  }
  return by_row;
}

/// A weight is the root of the column's share of all gains. Their squares add up to a fixed sum, so the first layer's
/// outputs have the same size in a narrow table as in a wide one.
void set_weights(std::vector<ColumnEncoding>& features, const std::vector<double>& gains) {
  // The trees miss some effects, so each column keeps this much of the mean gain.
  constexpr double least_share = 0.02, sum_of_squares = 16;
  const auto count = static_cast<double>(gains.size());
  const double mean = std::accumulate(gains.begin(), gains.end(), 0.0) / count;
  for (size_t i = 0; i < features.size(); ++i) {
    const double share = mean > 0 ? (gains[i] / mean + least_share) / (1 + least_share) : 1;
    features[i].weight = static_cast<float>(std::sqrt(share * sum_of_squares / count));
  }
}

/// Sets the weights, the categories of the numbers that turn out to be codes, and the facts' gains.
void weigh(Encoding& encoding, const std::vector<TableColumn>& features, const std::vector<TableColumn>& targets,
           std::vector<NumberFacts>& facts, const Ints& all_rows) {
  Ints rows(std::min(all_rows.size(), most_tree_rows));
  for (size_t i = 0; i < rows.size(); ++i) rows[i] = all_rows[i * all_rows.size() / rows.size()];
  std::vector<LevelColumn> columns;
  for (size_t i = 0; i < features.size(); ++i)
    std::ranges::move(tree_columns(encoding.features[i], features[i], facts[i], rows), std::back_inserter(columns));
  const std::vector<std::vector<double>> gains = split_gains(columns, tree_targets(encoding, targets, rows));

  const auto sum_of = [](const std::vector<double>& values) {
    return std::max(std::accumulate(values.begin(), values.end(), 0.0), 0.0);
  };
  double all_gains = 0;
  for (const std::vector<double>& column : gains) all_gains += sum_of(column);
  std::vector<double> totals(features.size());
  auto next = gains.begin();
  for (size_t i = 0; i < features.size(); ++i) {
    ColumnEncoding& feature = encoding.features[i];
    facts[i].gains.assign(next->begin() + 1, next->end());
    for (size_t part = 0; part <= feature.calendar.size(); ++part) totals[i] += sum_of(*next++);
    if (facts[i].codes.empty()) continue;
    // The order of a real quantity's values helps the trees, and that of codes does not.
    constexpr double least_share = 0.02;
    const double as_codes = sum_of(*next++);
    if (as_codes > totals[i] && as_codes > least_share * all_gains) {
      Names names;
      std::ranges::transform(facts[i].codes, std::back_inserter(names), code_name);
      feature.categories = Categories(std::move(names));
    }
    totals[i] += as_codes;
  }
  set_weights(encoding.features, totals);
}

}  // namespace

void check_shaping(const Source& source) {
  for (const auto& [name, is_set] :
       {std::pair("robust", source.robust), std::pair("bins", source.bins > 0),
        std::pair("calendar", source.calendar && !source.window), std::pair("weigh_columns", source.weigh_columns)})
    require(!is_set || source.standardize, "'{}' changes the numbers, so it does not go with `standardize: false`.",
            name);
  require(!source.weigh_columns || !source.target.empty(), "'weigh_columns' needs a 'target'.");
  require(!source.weigh_columns || !source.window, "'weigh_columns' is not for a series, which has a 'window'.");
}

void shape_features(Encoding& encoding, const std::vector<TableColumn>& features,
                    const std::vector<TableColumn>& targets, const Ints& rows) {
  const Source& source = encoding.source;
  if (features.empty() || !(source.robust || source.bins > 0 || source.calendar || source.weigh_columns)) return;
  std::vector<NumberFacts> facts(features.size());
  for_each_in_parallel(std::ssize(features), [&](int64_t i) {
    ColumnEncoding& feature = encoding.features[i];
    if (feature.is_category()) return;
    const std::vector<double> sorted = sorted_values(features[i], rows);
    if (source.robust) scale_robustly(feature, sorted);
    if (source.calendar && feature.kind == "date") choose_calendar(feature, sorted);
    // A series may have a calendar beside plain numbers, which are then no ids.
    if (!feature.calendar.empty()) feature.is_whole = false;
    facts[i].cuts = cuts_of(sorted);
    if (feature.kind == "number") facts[i].codes = codes_among(sorted);
  });
  if (source.weigh_columns && rows.size() > 1) weigh(encoding, features, targets, facts, rows);
  const double largest = std::ranges::max(encoding.features, {}, &ColumnEncoding::weight).weight;
  for (size_t i = 0; i < features.size(); ++i) {
    ColumnEncoding& feature = encoding.features[i];
    // A column that tells less gets fewer bins, which spares a wide table most of its cost.
    const auto bins = static_cast<size_t>(std::lround(source.bins * feature.weight / largest));
    if (!feature.is_category()) feature.edges = edges_of(facts[i].cuts, facts[i].gains, bins);
  }
}

}  // namespace lamina::detail
