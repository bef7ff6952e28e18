#include "core/datasets/splits.h"

#include <lamina/graph/error.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <unordered_map>

#include "core/datasets/row_order.h"

namespace lamina::detail {
namespace {

/// Lets rows into validation as far as the model has not trained on them. Of equal rows, it counts.
class Untrained {
 public:
  Untrained(const RowFacts& rows, const Fingerprints& trained) : rows_(rows) {
    if (trained.empty()) return;
    for (const uint32_t fingerprint : rows.fingerprints) ++left_[fingerprint];
    for (auto& [fingerprint, count] : left_)
      count -= std::ranges::upper_bound(trained, fingerprint) - std::ranges::lower_bound(trained, fingerprint);
  }

  bool take(int64_t row) {
    if (left_.empty() || left_[rows_.fingerprints[row]]-- > 0) return true;
    has_refused = true;
    return false;
  }

  bool has_refused = false;

 private:
  const RowFacts& rows_;
  std::unordered_map<uint32_t, int64_t> left_;
};

Ints class_sizes(const RowFacts& rows) {
  if (rows.classes.empty()) return {rows.count};
  Ints sizes(*std::ranges::max_element(rows.classes) + 1);
  for (const int32_t label : rows.classes) ++sizes[label];
  return sizes;
}

/// The rows of each class, in an order that the seed gives.
std::vector<Ints> shuffled_classes(const RowFacts& rows, int64_t seed) {
  std::vector<Ints> members(class_sizes(rows).size());
  for (int64_t row = 0; row < rows.count; ++row) members[rows.classes.empty() ? 0 : rows.classes[row]].push_back(row);
  for (size_t label = 0; label < members.size(); ++label) {
    const Ints in_order = members[label], places = shuffled_rows(std::ssize(in_order), seed, static_cast<int>(label));
    for (size_t i = 0; i < in_order.size(); ++i) members[label][places[i]] = in_order[i];
  }
  return members;
}

/// Each class's part of `total` rows, by the largest remainders. Every class keeps a row to train on.
Ints shares_of(const Ints& sizes, int64_t rows, int64_t total) {
  Ints shares, by_remainder = numbers_below(std::ssize(sizes));
  for (const int64_t size : sizes) shares.push_back(size * total / rows);
  std::ranges::stable_sort(by_remainder, std::greater(), [&](int64_t label) { return sizes[label] * total % rows; });
  int64_t left = total - std::accumulate(shares.begin(), shares.end(), int64_t{0});
  for (const int64_t label : by_remainder) {
    if (left == 0 || shares[label] + 1 >= sizes[label]) continue;
    ++shares[label];
    --left;
  }
  return shares;
}

/// Whether rows of a class stand together far more than by chance, and the last ones have other shares than all have.
bool last_rows_misrepresent(const RowFacts& rows, int64_t last) {
  const Ints sizes = class_sizes(rows);
  const int64_t kinds = std::ranges::count_if(sizes, [](int64_t size) { return size > 0; });
  if (kinds < 2 || 2 * kinds > rows.count) return false;
  const auto count = static_cast<double>(rows.count);
  double changes = 0, changes_by_chance = count;
  for (int64_t row = 1; row < rows.count; ++row) changes += rows.classes[row] != rows.classes[row - 1] ? 1 : 0;
  for (const int64_t size : sizes) changes_by_chance -= std::pow(size, 2) / count;
  if (changes >= static_cast<double>(kinds) && 4 * changes > changes_by_chance) return false;

  Ints found(sizes.size());
  for (int64_t row = rows.count - last; row < rows.count; ++row) ++found[rows.classes[row]];
  for (size_t label = 0; label < sizes.size(); ++label) {
    const double due = static_cast<double>(sizes[label] * last) / count;
    const bool has_none_to_train = found[label] > 0 && found[label] == sizes[label];
    if (has_none_to_train || std::abs(static_cast<double>(found[label]) - due) >= std::max(1.0, due / 4)) return true;
  }
  return false;
}

/// How many rows a `validation_split` leaves for training, as in Keras. Refuses one that leaves a part without any.
int64_t rows_before_split(int64_t rows, double fraction) {
  const auto kept = static_cast<int64_t>(std::floor(static_cast<double>(rows) * (1 - fraction)));
  require(kept > 0 && kept < rows, "a 'validation_split' of {} leaves none of the {} rows for {}.", fraction, rows,
          kept == 0 ? "training" : "validation");
  return kept;
}

void take_last(const RowFacts& rows, const SplitRule& rule, Untrained& untrained, std::vector<Part>& parts,
               std::vector<std::string>& notes) {
  const int64_t total = rows.count - rows_before_split(rows.count, rule.fraction);
  const bool by_class = rule.way == "auto" && !rule.has_first_defaults && rows.order == RowFacts::Order::any &&
                        last_rows_misrepresent(rows, total);
  if (by_class) notes.emplace_back("the rows are sorted by class, so validation takes the last rows of each class.");
  Ints wanted = by_class ? shares_of(class_sizes(rows), rows.count, total) : Ints{total};
  for (int64_t row = rows.count - 1; row >= 0; --row) {
    int64_t& left = wanted[by_class ? rows.classes[row] : 0];
    if (left > 0 && untrained.take(row)) {
      parts[row] = Part::validation;
      --left;
    } else if (rows.order == RowFacts::Order::series) {
      break;
    }
  }
}

void take_at_random(const RowFacts& rows, const SplitRule& rule, Untrained& untrained, std::vector<Part>& parts) {
  for (const Ints& members : shuffled_classes(rows, rule.seed)) {
    const int64_t size = std::ssize(members);
    int64_t left = std::min<int64_t>(std::llround(static_cast<double>(size) * rule.fraction), size - 1);
    for (const int64_t row : members) {
      if (left <= 0 || !untrained.take(row)) continue;
      parts[row] = Part::validation;
      --left;
    }
  }
}

/// Which rows a fold gets depends on no seed, so all trials of a sweep are scored on the same ones.
void deal_fold(const RowFacts& rows, const Fold& fold, Untrained& untrained, std::vector<Part>& parts) {
  int64_t place = 0;
  for (const Ints& members : shuffled_classes(rows, 0)) {
    for (const int64_t row : members) {
      if (place++ % fold.count == fold.index && untrained.take(row)) parts[row] = Part::validation;
    }
  }
}

/// There is one stretch of time more than there are folds, since the first has no past to train on.
void cut_series_fold(const RowFacts& rows, const Fold& fold, bool is_causal, Untrained& untrained,
                     std::vector<Part>& parts) {
  const int first = is_causal ? 1 : 0, own = first + fold.index;
  for (int64_t row = rows.count - 1; row >= 0; --row) {
    const int64_t stretch = row * (first + fold.count) / rows.count;
    if (stretch > own && is_causal) parts[row] = Part::unused;
    if (stretch == own && !untrained.has_refused && untrained.take(row)) parts[row] = Part::validation;
  }
}

}  // namespace

void SplitRule::check() const {
  require(fraction >= 0 && fraction < 1, "'validation_split' must be at least 0 and less than 1, got {}.", fraction);
}

std::vector<Part> split_rows(const RowFacts& rows, const SplitRule& rule, std::vector<std::string>& notes) {
  std::vector<Part> parts(rows.count, Part::train);
  if (!rule.splits()) return parts;
  rule.check();
  Untrained untrained(rows, rule.trained);
  if (rule.fold && rule.fold->count > rows.count)
    refuse_at({"--folds"}, "{} training {} cannot be dealt into {} folds.", rows.count, rows.noun, rule.fold->count);
  if (rule.fold && rows.order == RowFacts::Order::series) {
    cut_series_fold(rows, *rule.fold, !rule.has_first_defaults, untrained, parts);
  } else if (rule.fold) {
    deal_fold(rows, *rule.fold, untrained, parts);
  } else if (rule.way == "random") {
    take_at_random(rows, rule, untrained, parts);
  } else {
    take_last(rows, rule, untrained, parts, notes);
  }

  const int64_t validated = std::ranges::count(parts, Part::validation);
  require(validated > 0 || !untrained.has_refused,
          "the model has trained on the {} that would validate{}, so their score would flatter it. Add new ones, give "
          "`data.validation`, or train without {}.",
          rows.noun, rule.fold ? format_text(" in fold {}", rule.fold->index + 1) : "",
          rule.fold ? "--folds" : "'validation_split'");
  require(validated > 0, "{} leaves none of the {} {} for validation.",
          rule.fold ? "a fold" : format_text("a 'validation_split' of {}", rule.fraction), rows.count, rows.noun);
  if (untrained.has_refused)
    notes.push_back(format_text("validation takes {} {} that the model has not trained on.", validated, rows.noun));
  return parts;
}

Ints rows_in(const std::vector<Part>& parts, Part part) {
  Ints rows;
  for (int64_t row = 0; row < std::ssize(parts); ++row) {
    if (parts[row] == part) rows.push_back(row);
  }
  return rows;
}

Ints numbers_below(int64_t count) {
  Ints numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

}  // namespace lamina::detail
