// Tables and series.

#include <lamina/io/detail/checksum.h>
#include <lamina/io/detail/text.h>

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <map>
#include <set>
#include <unordered_set>

#include "data/categories.h"
#include "data/samples.h"
#include "data/table_layout.h"
#include "datasets/row_order.h"

namespace lamina::detail {
namespace {

using io::excerpt;

constexpr size_t most_categories = 100'000, many_names = 20;

/// "id", "Order ID", "user_id" and "PassengerId", but not "paid".
bool is_named_id(std::string_view name) {
  const std::string last_word = io::folded(name.substr(name.find_last_of(" _-.") + 1));
  return last_word == "id" || name.ends_with("Id") || name.ends_with("ID");
}

io::TableOptions options_for(const Encoding& encoding) {
  const Source& source = encoding.source;
  std::vector<std::string> wanted = {source.time, source.sample_weight};
  for (const Names* names :
       {&source.text, &source.target, &source.features, &source.drop, &source.categorical, &encoding.texts})
    wanted.insert(wanted.end(), names->begin(), names->end());
  for (const auto* columns : {&encoding.features, &encoding.targets}) {
    for (const ColumnEncoding& column : *columns) wanted.push_back(column.name);
  }
  return {wanted, source.separator.empty() ? '\0' : source.separator[0]};
}

io::Spelling spelling_of(const Source& source) {
  return {source.decimal ? source.decimal->at(0) : '\0', source.day_first, source.na};
}

/// A column of the table that is in use.
struct Used {
  size_t index;
  /// For each row of the table, unless it holds categories.
  std::vector<double> values = {};
};

/// The features of some rows, with a category as its number or -1, and their spreading into a model's input.
struct FeatureRows {
  std::vector<float> values;
  /// Of each column; 0 for a number.
  Ints categories;

  float* spread(int64_t row, float* target) const {
    const float* value = values.data() + row * categories.size();
    for (const int64_t count : categories) {
      if (count == 0) *target++ = *value;
      std::fill_n(target, count, 0.0F);
      if (count > 0 && *value >= 0) target[static_cast<int64_t>(*value)] = 1;
      target += count;
      ++value;
    }
    return target;
  }
};

class TableSamples final : public Samples {
 public:
  TableSamples(io::Table table, Encoding given, Purpose purpose)
      : table_(std::move(table)), columns_(table_, spelling_of(given.source)), purpose_(purpose) {
    encoding = std::move(given);
    notes = table_.notes();
    if (purpose == Purpose::learning) lay_out(table_, columns_, encoding, notes);
    const Source& source = encoding.source;
    for (const std::string& name : encoding.texts) texts_.push_back(table_.column(name));
    for (const ColumnEncoding& column : encoding.features) {
      require(purpose == Purpose::learning || column.width() > 0, "the model's encoding is damaged: no categories.");
      features_.push_back(read(column));
    }
    if (purpose != Purpose::predicting) {
      for (const ColumnEncoding& column : encoding.targets) targets_.push_back(read(column));
      if (!source.sample_weight.empty() && table_.find(source.sample_weight))
        targets_.push_back(read({.name = source.sample_weight}));
    }
    if (const auto time = source.window && !source.time.empty() ? table_.find(source.time) : std::nullopt)
      is_reversed_ = runs_backwards(table_, columns_, *time, notes);
    find_missing();
  }

  Ints items() const override {
    Ints all = numbers_below(table_.rows());
    if (!encoding.source.window)
      std::erase_if(all, [&](int64_t item) { return lacks_feature_[item] || lacks_target_[item]; });
    require(!all.empty(), "every row lacks a value, so none is left.");
    return all;
  }

  ItemSplit split(double fraction, int64_t seed) const override {
    if (encoding.source.split == "last") return split_last(items(), fraction);
    return split_each_class(items_by_class(), fraction, seed, "rows");
  }

  ItemSplit split(const Fold& fold) const override {
    const Ints all = items();
    const int64_t count = std::ssize(all);
    if (fold.count > count)
      refuse_at({"--folds"}, "{} training rows cannot be dealt into {} folds.", count, fold.count);
    const Ints places = shuffled_rows(count, 0, 0);
    ItemSplit parts;
    for (int64_t i = 0; i < count; ++i) {
      // A series' folds are stretches of time, since windows need rows that follow each other.
      const int64_t part = encoding.source.window ? i * fold.count / count : places[i] % fold.count;
      (part == fold.index ? parts.validation : parts.train).push_back(all[i]);
    }
    return parts;
  }

  void learn(const Ints& training) override {
    Ints rows;
    for (const int64_t item : training) {
      if (!lacks_feature_[row_of(item)]) rows.push_back(row_of(item));
    }
    for (size_t i = 0; i < features_.size(); ++i) {
      ColumnEncoding& column = encoding.features[i];
      if (column.is_category()) {
        learn_categories(column, features_[i], rows, false);
      } else {
        learn_moments(column, features_[i], rows);
        if (names_rows(column, features_[i], rows)) {
          notes.push_back(format_text(
              "{}: the column {} has a new whole number in each row. If it only names the rows, add it to `drop`.",
              table_.where(), excerpt(column.name)));
        }
      }
    }
    // Names of classes tell a model nothing, and a split must not change their numbers.
    rows.clear();
    for (const int64_t item : items()) rows.push_back(row_of(item));
    for (size_t i = 0; i < encoding.targets.size(); ++i) {
      if (encoding.targets[i].is_category()) learn_classes(encoding.targets[i], targets_[i], rows);
    }
  }

  Examples examples(const Ints& items, const std::vector<std::string>& keep) const override {
    Ints rows;
    for (const int64_t item : items) rows.push_back(row_of(item));
    const WindowOptions window = encoding.source.window.value_or(WindowOptions{.length = 1, .horizon = 0});
    const int64_t last = int64_t{window.length - 1} * window.sampling_rate;
    const int64_t reach = last + (purpose_ == Purpose::predicting ? 0 : window.horizon);
    const auto starts = std::make_shared<const Ints>(window_starts(items, window, reach));
    const auto rows_at = [&](int64_t offset) {
      Ints picked;
      for (const int64_t start : *starts) picked.push_back(rows[start + offset]);
      return picked;
    };

    Examples result = {std::ssize(*starts)};
    const Ints last_rows = rows_at(last), target_rows = rows_at(reach);
    for (const size_t column : texts_) result.texts.push_back(cells_of(column, last_rows));
    for (const std::string& name : keep) {
      const size_t column = table_.column(name);
      result.kept.push_back({table_.names()[column], cells_of(column, last_rows)});
    }
    for (size_t i = 0; i < targets_.size(); ++i) {
      if (i == encoding.targets.size()) {
        result.weights = tensor(floats_of(targets_[i], target_rows), {result.rows});
      } else if (encoding.targets[i].is_category()) {
        result.targets.push_back(classes_of(encoding.targets[i], targets_[i], target_rows));
      } else {
        result.targets.push_back(tensor(floats_of(targets_[i], target_rows), {result.rows, 1}));
      }
    }
    if (features_.empty()) return result;
    const auto features = std::make_shared<const FeatureRows>(features_of(rows));
    result.fill = [features, starts, window](int64_t row, float* values) {
      for (int64_t step = 0; step < window.length; ++step)
        values = features->spread((*starts)[row] + step * window.sampling_rate, values);
    };
    result.checksum = [features] {
      return io::checksum(
          {reinterpret_cast<const char*>(features->values.data()), features->values.size() * sizeof(float)});
    };
    return result;
  }

 private:
  int64_t row_of(int64_t item) const { return is_reversed_ ? table_.rows() - 1 - item : item; }

  /// By the first target that has classes. Without one, all items are one class.
  std::vector<Ints> items_by_class() const {
    const Ints all = items();
    for (size_t i = 0; i < encoding.targets.size(); ++i) {
      const Used& target = targets_[i];
      if (!encoding.targets[i].is_category() && !holds_class_numbers(target, all)) continue;
      std::map<std::string, Ints> by_name;
      for (const int64_t item : all) {
        const int64_t row = row_of(item);
        by_name[target.values.empty() ? category_name(table_.cell(row, target.index)) : to_text(target.values[row])]
            .push_back(item);
      }
      std::vector<Ints> classes;
      classes.reserve(by_name.size());
      for (auto& entry : by_name) classes.push_back(std::move(entry.second));
      return classes;
    }
    return {all};
  }

  /// Many small groups would each round their share, and so change the size of the split.
  bool holds_class_numbers(const Used& target, const Ints& items) const {
    constexpr size_t most_classes = 20, least_mean_rows = 5;
    std::set<double> seen;
    for (const int64_t item : items) {
      const double value = target.values[row_of(item)];
      if (value != std::trunc(value)) return false;
      seen.insert(value);
      if (seen.size() > most_classes) return false;
    }
    return seen.size() * least_mean_rows <= items.size();
  }

  Used read(const ColumnEncoding& column) const {
    Used used = {table_.column(column.name)};
    if (column.is_category()) return used;
    used.values = column.kind == "date" ? columns_.dates(used.index) : columns_.numbers(used.index);
    for (int64_t row = 0; row < table_.rows(); ++row) {
      if (std::abs(used.values[row]) > FLT_MAX)
        table_.refuse_cell(row, used.index, "the number is too large for float32.");
    }
    return used;
  }

  bool is_missing(const Used& column, int64_t row) const {
    return column.values.empty() ? columns_.is_missing(table_.cell(row, column.index), io::ColumnKind::text)
                                 : std::isnan(column.values[row]);
  }

  void find_missing() {
    const std::string policy = encoding.source.missing.value_or("error");
    // Each row that is asked about gets an answer.
    const bool fills = policy == "mean" || purpose_ == Purpose::predicting;
    const auto lacks = [&](const std::vector<Used>& columns, int64_t row) {
      const auto found =
          std::find_if(columns.begin(), columns.end(), [&](const Used& column) { return is_missing(column, row); });
      if (found == columns.end() || policy != "error") return found != columns.end();
      const std::string_view cell = table_.cell(row, found->index);
      table_.refuse_cell(
          row, found->index,
          format_text("the value is missing{}. Fill it in, or write `missing: mean` or `missing: drop`{}.",
                      cell.empty() ? "" : format_text(" ({})", excerpt(cell)),
                      !cell.empty() && found->values.empty() ? "; if it is a category, `na: []`" : ""));
    };
    Ints left_out, filled, blank;
    for (int64_t row = 0; row < table_.rows(); ++row) {
      const bool lacks_feature = lacks(features_, row);
      lacks_feature_.push_back(lacks_feature && !fills);
      lacks_target_.push_back(lacks(targets_, row));
      if (lacks_feature_.back() || lacks_target_.back()) left_out.push_back(row);
      if (lacks_feature && fills && policy == "drop") filled.push_back(row);
      const auto is_lacking = [&](const Used& column) { return is_missing(column, row); };
      if (lacks_feature && policy == "mean" && !lacks_target_.back() && texts_.empty() &&
          std::ranges::all_of(features_, is_lacking))
        blank.push_back(row);
    }
    const auto note = [&](const Ints& rows, const char* lacking, const char* consequence) {
      if (rows.empty()) return;
      notes.push_back(format_text("{}: row {}{} {}, so {}.", table_.where(rows[0]), table_.row_number(rows[0]),
                                  rows.size() > 1 ? format_text(" and {} more lack", rows.size() - 1) : " lacks",
                                  lacking, consequence));
    };
    note(left_out, fills ? "the target" : "a value",
         encoding.source.window ? "the windows that need it are left out"
                                : (left_out.size() > 1 ? "they are left out" : "it is left out"));
    note(filled, "a value", "the training mean stands in for it");
    if (features_.size() > 1) note(blank, "every input", "the training means stand in for them all");
    if (policy == "drop" && purpose_ == Purpose::learning) note_sparse_columns();
  }

  /// One column of remarks can cost most of the rows.
  void note_sparse_columns() const {
    for (const Used& column : features_) {
      int64_t count = 0;
      for (int64_t row = 0; row < table_.rows(); ++row) count += is_missing(column, row) ? 1 : 0;
      if (2 * count <= table_.rows()) continue;
      notes.push_back(format_text("{}: the column {} lacks {} of {} values. To keep those rows, add it to `drop`.",
                                  table_.where(), excerpt(table_.names()[column.index]), count, table_.rows()));
    }
  }

  void learn_moments(ColumnEncoding& column, const Used& used, const Ints& rows) const {
    double count = 0, sum = 0, squares = 0, low = INFINITY, high = -INFINITY;
    for (const int64_t row : rows) {
      if (std::isnan(used.values[row])) continue;
      count += 1;
      sum += used.values[row];
      low = std::min(low, used.values[row]);
      high = std::max(high, used.values[row]);
    }
    require_values(count > 0, column);
    // Rounding would give a constant column a tiny deviation, and other data huge values.
    column.mean = low == high ? low : sum / count;
    if (!encoding.source.standardize) return;
    for (const int64_t row : rows)
      squares += std::isnan(used.values[row]) ? 0 : std::pow(used.values[row] - column.mean, 2);
    column.center = column.mean;
    column.scale = squares > 0 ? std::sqrt(squares / count) : 1;
  }

  /// In a file that is sorted by class, an id would give the class away.
  bool names_rows(const ColumnEncoding& column, const Used& used, const Ints& rows) const {
    const Source& source = encoding.source;
    if (rows.size() <= many_names || !source.features.empty() || !source.standardize || source.window ||
        !is_named_id(column.name))
      return false;
    std::unordered_set<double> seen;
    return std::all_of(rows.begin(), rows.end(), [&](int64_t row) {
      return used.values[row] == std::trunc(used.values[row]) && seen.insert(used.values[row]).second;
    });
  }

  void require_values(bool has_any, const ColumnEncoding& column) const {
    if (!has_any)
      refuse_at(table_.where(), "the column {} has no value in the training rows. Name it in `drop`.",
                excerpt(column.name));
  }

  void learn_categories(ColumnEncoding& column, const Used& used, const Ints& rows, bool is_target) const {
    std::unordered_set<std::string> names;
    for (const int64_t row : rows) {
      if (!is_missing(used, row)) names.insert(category_name(table_.cell(row, used.index)));
      if (names.size() <= most_categories) continue;
      table_.refuse_cell(
          row, used.index,
          format_text("it has more than the limit of {} categories. Name it in `drop` or in `text`.", most_categories));
    }
    require_values(!names.empty(), column);
    column.categories.assign(names.begin(), names.end());
    sort_categories(column.categories);
    if (!is_target && names.size() > many_names && 2 * names.size() > rows.size()) {
      notes.push_back(
          format_text("{}: the column {} has {} categories in {} rows. If it only names the rows, add it to `drop`.",
                      table_.where(), excerpt(column.name), names.size(), rows.size()));
    }
    const auto has_unit = [](const std::string& name) {
      const size_t digit = name.find_first_of("0123456789");
      return digit < 2 && (digit == 0 || name[0] == '-') && name.find_first_not_of("0123456789.,-") != name.npos;
    };
    if (names.size() > many_names / 2 && std::all_of(names.begin(), names.end(), has_unit)) {
      notes.push_back(format_text("{}: the column {} counts as categories. If {} is a number, remove its unit.",
                                  table_.where(), excerpt(column.name), excerpt(column.categories[0])));
    }
    if (const auto twins = CategoryIndex(column.categories).twins()) {
      notes.push_back(format_text("{}: the column {} has both {} and {}, which count as two.", table_.where(),
                                  excerpt(column.name), excerpt(column.categories[twins->first]),
                                  excerpt(column.categories[twins->second])));
    }
  }

  void learn_classes(ColumnEncoding& column, const Used& used, const Ints& rows) const {
    learn_categories(column, used, rows, true);
    if (encoding.source.positive.empty()) return;
    const std::string& wanted = encoding.source.positive[0];
    const Names all = column.categories;
    const std::optional<int32_t> found = CategoryIndex(all).find(category_name(wanted));
    if (!found) {
      refuse_at(table_.where(), "'positive' is {}, which the column {} does not hold.{}", excerpt(wanted),
                excerpt(column.name), suggest(wanted, all));
    }
    column.categories = {all.size() == 2 ? all[1 - *found] : "not " + all[*found], all[*found]};
  }

  Tensor classes_of(const ColumnEncoding& column, const Used& used, const Ints& rows) const {
    const CategoryIndex index(column.categories);
    const bool has_rest = !encoding.source.positive.empty() && column.categories.size() == 2 &&
                          column.categories[0] == "not " + column.categories[1];
    std::vector<int32_t> classes;
    for (const int64_t row : rows) {
      const std::string name = category_name(table_.cell(row, used.index));
      const std::optional<int32_t> found = index.find(name);
      if (!found && !has_rest) {
        table_.refuse_cell(
            row, used.index,
            format_text("the training data has no class {}.{}", excerpt(name), suggest(name, column.categories)));
      }
      classes.push_back(found.value_or(0));
    }
    return tensor(classes, {rows.size()});
  }

  static std::vector<float> floats_of(const Used& used, const Ints& rows) {
    std::vector<float> values;
    for (const int64_t row : rows) values.push_back(static_cast<float>(used.values[row]));
    return values;
  }

  std::vector<std::string> cells_of(size_t column, const Ints& rows) const {
    std::vector<std::string> cells;
    for (const int64_t row : rows) cells.emplace_back(table_.cell(row, column));
    return cells;
  }

  FeatureRows features_of(const Ints& rows) const {
    FeatureRows result = {std::vector<float>(rows.size() * features_.size()), {}};
    for (size_t i = 0; i < features_.size(); ++i) {
      const ColumnEncoding& column = encoding.features[i];
      const Used& used = features_[i];
      const CategoryIndex index(column.categories);
      result.categories.push_back(column.is_category() ? column.width() : 0);
      Ints unseen;
      for (size_t place = 0; place < rows.size(); ++place) {
        const int64_t row = rows[place];
        double value = -1;
        if (!column.is_category()) {
          value = ((is_missing(used, row) ? column.mean : used.values[row]) - column.center) / column.scale;
        } else if (!is_missing(used, row)) {
          value = index.find(category_name(table_.cell(row, used.index))).value_or(-1);
          if (value < 0) unseen.push_back(row);
        }
        if (!(std::abs(value) <= FLT_MAX))
          table_.refuse_cell(row, used.index, "standardized, it is too large for float32.");
        result.values[place * features_.size() + i] = static_cast<float>(value);
      }
      if (unseen.empty()) continue;
      notes.push_back(format_text("{}: row {}, column {}: {} is not in the training rows, so it is all zeros{}.",
                                  table_.where(unseen[0]), table_.row_number(unseen[0]), excerpt(column.name),
                                  excerpt(table_.cell(unseen[0], used.index)),
                                  unseen.size() > 1 ? format_text(", as in {} more rows", unseen.size() - 1) : ""));
    }
    return result;
  }

  /// Places in `items`. A window and its target lie within one stretch of items that follow each other.
  Ints window_starts(const Ints& items, const WindowOptions& window, int64_t reach) const {
    const int64_t count = std::ssize(items), rate = window.sampling_rate;
    // How many rows, `rate` apart, have their features from here on.
    Ints complete(count);
    for (int64_t i = count - 1; i >= 0; --i)
      complete[i] = lacks_feature_[row_of(items[i])] ? 0 : 1 + (i + rate < count ? complete[i + rate] : 0);
    Ints starts;
    for (int64_t i = 0, stretch = 0; i + reach < count; ++i) {
      if (i > 0 && items[i] != items[i - 1] + 1) stretch = i;
      if ((i - stretch) % window.stride == 0 && items[i + reach] == items[i] + reach && complete[i] >= window.length &&
          !lacks_target_[row_of(items[i + reach])])
        starts.push_back(i);
    }
    if (starts.empty()) {
      refuse_at({table_.origin()}, "a window{} spans {} rows, and the {} rows {}hold no such stretch.",
                purpose_ == Purpose::predicting ? "" : " with its target", reach + 1, count,
                count < table_.rows() ? "of one part of the split " : "");
    }
    return starts;
  }

  io::Table table_;
  io::Columns columns_;
  Purpose purpose_;
  bool is_reversed_ = false;
  std::vector<size_t> texts_;
  /// `targets_` ends with the weights, if there are any.
  std::vector<Used> features_, targets_;
  /// By the table's rows.
  std::vector<bool> lacks_feature_, lacks_target_;
};

}  // namespace

std::unique_ptr<Samples> open_table(const std::string& path, Encoding encoding, Purpose purpose) {
  io::Table table = io::read_table(path, options_for(encoding));
  return std::make_unique<TableSamples>(std::move(table), std::move(encoding), purpose);
}

std::unique_ptr<Samples> open_table_content(std::string_view bytes, const std::string& origin, Encoding encoding,
                                            Purpose purpose) {
  require(bytes.size() <= io::largest_table_bytes, "it is larger than the limit of {} MiB.",
          io::largest_table_bytes >> 20);
  io::Table table = io::parse_table(std::string(bytes), origin, options_for(encoding));
  return std::make_unique<TableSamples>(std::move(table), std::move(encoding), purpose);
}

}  // namespace lamina::detail
