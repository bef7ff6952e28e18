// Tables and series.

#include <lamina/io/internal/containers.h>
#include <lamina/io/internal/text.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "data/column_learning.h"
#include "data/column_shaping.h"
#include "data/feature_rows.h"
#include "data/next_tokens.h"
#include "data/parallel.h"
#include "data/picture_table.h"
#include "data/repeated_rows.h"
#include "data/season.h"
#include "data/series_rows.h"
#include "data/table_facts.h"
#include "data/table_gaps.h"
#include "data/table_layout.h"
#include "data/time_order.h"

namespace lamina::detail {
namespace {

class TableSamples final : public Samples, public TableFacts {
 public:
  TableSamples(io::Table table, Encoding given, Purpose purpose)
      : table_(std::move(table)), columns_(table_, spelling_of(given)), purpose_(purpose) {
    encoding = std::move(given);
    notes = table_.notes();
    refuse_series_options(encoding.source);
    // One row alone may not show whether it is a header.
    if (encoding.version > 1) encoding.source.header = table_.has_header();
    if (purpose == Purpose::learning) lay_out(table_, columns_, encoding, notes);
    number_as_in_training(table_, encoding);
    expect_spellings(table_, encoding, columns_);
    if (encoding.source.window) series_.emplace(table_, columns_, encoding, purpose, notes);
    read_columns();
    if (series_ && encoding.source.missing == "previous") series_->repeat_previous(features_, encoding, notes);
    gaps_ = find_gaps(table_, features_, targets_, encoding, purpose, notes);
  }

  Ints items() const override {
    Ints all = numbers_below(table_.rows());
    if (!encoding.source.window)
      std::erase_if(all, [&](int64_t item) { return gaps_.lacks_feature[item] || gaps_.lacks_target[item]; });
    require(!all.empty(), "every row lacks a value, so none is left.");
    return all;
  }

  bool is_in_time_order() const override { return date_order_of(table_, columns_) != DateOrder::none; }
  bool is_newest_first() const override { return date_order_of(table_, columns_) == DateOrder::falling; }

  Ints first_copies(const Ints& items) const override {
    if (has_only_text(encoding)) return first_equal_texts(table_, texts_, items);
    return first_copies_of_rows(table_, {texts_, features_, std::span(targets_).first(encoding.targets.size())}, items);
  }

  std::vector<uint32_t> fingerprints(const Ints& items) const override {
    std::vector<uint32_t> sums(items.size());
    for_each_in_parallel(std::ssize(items), [&](int64_t i) { sums[i] = fingerprint(items[i]); });
    return sums;
  }

  Location where(int64_t item) const override { return table_.where(row_of(item)); }

  void learn(const Ints& training) override {
    Ints rows;
    for (const int64_t item : training) {
      if (!gaps_.lacks_feature[row_of(item)]) rows.push_back(row_of(item));
    }
    learn_spellings(encoding, features_, targets_);
    leave_out_empty_features(rows);
    for (size_t i = 0; i < features_.size(); ++i)
      learn_feature(encoding.features[i], features_[i], rows, encoding.source, notes);
    // Names of classes tell a model nothing, and a split must not change their numbers.
    Ints all_rows;
    for (const int64_t item : items()) all_rows.push_back(row_of(item));
    for (size_t i = 0; i < encoding.targets.size(); ++i) {
      if (encoding.targets[i].is_category()) {
        learn_classes(encoding.targets[i], targets_[i], all_rows, encoding.source, notes);
      } else {
        note_rounded_target(targets_[i], rows, encoding.source, notes);
      }
    }
    shape_features(encoding, features_, targets_, rows);
    if (std::optional<WindowOptions>& window = encoding.source.window; window && !window->length)
      window->length = window_length_for(
          series_->values_of(encoding.targets.empty() ? features_[0] : targets_[0], training), encoding);
  }

  Examples examples(const Ints& items, const std::vector<std::string>& keep) const override {
    // A table's row is a window of its own, and has its own target.
    const WindowOptions window = encoding.source.window.value_or(WindowOptions{.length = 1, .horizon = 0});
    SeriesRows::Cut cut = series_ ? series_->cut(items, gaps_, encoding, notes)
                                  : SeriesRows::Cut{items, numbers_below(std::ssize(items))};
    const Ints& rows = cut.rows;
    const auto starts = std::make_shared<const Ints>(cut.starts);
    const auto rows_at = [&](const Horizons& horizons) {
      Ints picked;
      for (const int64_t start : *starts) {
        for (const int horizon : horizons)
          picked.push_back(rows[start + int64_t{*window.length - 1} * window.sampling_rate + horizon]);
      }
      return picked;
    };

    Examples result = {std::ssize(*starts)};
    const Ints last_rows = rows_at(0);
    for (const size_t column : texts_) result.texts.push_back(cells_of(column, last_rows));
    for (size_t text = 0; text < texts_.size(); ++text) {
      for (int64_t row = 0; row < result.rows; ++row) {
        if (const auto cell = table_.verbatim_cell(last_rows[row], texts_[text]))
          result.verbatim_texts[{text, row}] = *cell;
      }
    }
    for (const std::string& name : keep) {
      const size_t column = table_.column(name);
      result.kept.push_back({table_.names()[column], cells_of(column, last_rows)});
    }
    if (purpose_ != Purpose::predicting) add_targets(result, rows_at(window.horizon), cut);
    if (series_) result.series = std::make_shared<const SeriesWindows>(std::move(cut.windows));
    if (features_.empty()) return result;
    FeatureRows features = features_of(encoding.features, features_, rows, notes);
    if (encoding.source.window) features.windows = {starts, *window.length, window.sampling_rate};
    add_feature_rows(result, std::move(features));
    if (std::ranges::none_of(encoding.features, &ColumnEncoding::is_whole)) return result;
    result.id_fill = [this, rows, starts, window](DType input) -> IdFill {
      const auto ids =
          std::make_shared<const Ints>(ids_of(encoding.features, features_, rows, gaps_.lacks_feature, input));
      if (ids->empty()) return {};
      return [ids, starts, window, width = std::ssize(features_)](int64_t row, int64_t* values) {
        for (int64_t step = 0; step < *window.length; ++step)
          values = std::copy_n(ids->begin() + ((*starts)[row] + step * window.sampling_rate) * width, width, values);
      };
    };
    return result;
  }

 private:
  int64_t row_of(int64_t item) const { return series_ ? series_->row_of(item) : item; }

  /// `rows` has one for each example and horizon.
  void add_targets(Examples& examples, const Ints& rows, SeriesRows::Cut& cut) const {
    const Shape shape = {examples.rows, encoding.horizons()};
    for (size_t i = 0; i < encoding.targets.size(); ++i) {
      const ColumnEncoding& column = encoding.targets[i];
      const Tensor values =
          column.is_category() ? classes_of(column, targets_[i], rows) : tensor(floats_of(targets_[i], rows), shape);
      examples.targets.push_back(column.is_category() && shape[1] != 1 ? ops::reshape(values, shape) : values);
      if (series_) cut.windows.values.push_back(target_values(column, targets_[i], cut.rows));
    }
    if (targets_.size() > encoding.targets.size()) {
      const Tensor weights = tensor(floats_of(targets_.back(), rows), shape);
      examples.weights = shape[1] != 1 ? ops::mean(weights, {.axis = 1}) : ops::squeeze(weights, 1);
    }
    if (series_ && encoding.source.weigh_groups)
      examples.weights = series_->weights_of(cut, std::span(targets_).first(encoding.targets.size()), examples.weights);
  }

  /// Numbers or the numbers of classes, with NaN for a gap.
  static std::vector<float> target_values(const ColumnEncoding& column, const TableColumn& used, const Ints& rows) {
    if (!column.is_category()) return floats_of(used, rows);
    std::vector<float> classes;
    for (const int64_t row : rows)
      classes.push_back(used.is_missing[row] ? NAN
                                             : static_cast<float>(column.categories.find(used.cell(row)).value_or(0)));
    return classes;
  }

  uint32_t fingerprint(int64_t item) const {
    const int64_t row = row_of(item);
    uint32_t sum = 0;
    bool is_told_apart = false;
    for (const size_t column : texts_) {
      const std::string text = plain_text(table_.cell(row, column));
      // A sentence is the same row beside any other columns, and in a folder of texts.
      if (text.find(' ') != std::string::npos && encoding.source.prompt.empty()) return fingerprint_of_text(text);
      sum = io::checksum(text, sum + 1);
      is_told_apart |= features_.empty();
    }
    const auto add = [&](const TableColumn& column) {
      // Adding 0 makes -0 and 0 alike.
      const double number = column.is_missing[row] || column.values.empty() ? 0 : column.values[row] + 0.0;
      sum = column.is_missing[row]  ? io::checksum("?", sum + 1)
            : column.values.empty() ? io::checksum(io::folded(category_name(table_.cell(row, column.index))), sum + 1)
                                    : io::checksum({reinterpret_cast<const char*>(&number), sizeof number}, sum + 1);
      is_told_apart |= !column.values.empty();
    };
    std::ranges::for_each(features_, add);
    // Categories alone come again in each new observation, whose number then tells it from the last.
    if (!is_told_apart && !targets_.empty() && !targets_[0].values.empty()) add(targets_[0]);
    return sum;
  }

  /// By the first target that has classes.
  std::vector<Ints> items_by_class() const override {
    const Ints all = items();
    for (size_t i = 0; i < encoding.targets.size(); ++i) {
      const TableColumn& target = targets_[i];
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
  bool holds_class_numbers(const TableColumn& target, const Ints& items) const {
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

  void read_columns() {
    for (const std::string& name : encoding.texts) texts_.push_back(table_.column(name));
    for (const ColumnEncoding& column : encoding.features) {
      require(purpose_ == Purpose::learning || column.width() > 0, "the model's encoding is damaged: no categories.");
      features_.push_back(read_column(table_, columns_, column));
    }
    if (purpose_ == Purpose::predicting) return;
    if (const std::string& prompt = encoding.source.prompt; !prompt.empty()) {
      require(std::ranges::count(texts_, table_.column(prompt)) == 0,
              "the column {} cannot be both the 'prompt' and the 'text'.", io::excerpt(prompt));
      texts_.push_back(table_.column(prompt));
    }
    for (const ColumnEncoding& column : encoding.targets) targets_.push_back(read_column(table_, columns_, column));
    if (encoding.version > 1) {
      refuse_totals(features_);
      refuse_totals(targets_);
    }
    if (const std::string& weights = encoding.source.sample_weight; !weights.empty() && table_.find(weights))
      targets_.push_back(read_column(table_, columns_, {.name = weights}));
  }

  /// A column may have values only in the rows that validate.
  void leave_out_empty_features(const Ints& rows) {
    for (int64_t i = std::ssize(features_) - 1; i >= 0; --i) {
      if (!std::ranges::all_of(rows, [&](int64_t row) { return features_[i].is_missing[row]; })) continue;
      const std::string name = encoding.features[i].name;
      const std::string cause = format_text("the column {} has no value in the training rows", io::excerpt(name));
      if (!encoding.source.features.empty() || features_.size() == 1)
        refuse_at(table_.where(), "{}. Name it in `drop`.", cause);
      notes.push_back(format_text("{}: {}, so it is left out.", table_.where(), cause));
      encoding.left_out.push_back(name);
      encoding.features.erase(encoding.features.begin() + i);
      features_.erase(features_.begin() + i);
    }
  }

  Tensor classes_of(const ColumnEncoding& column, const TableColumn& used, const Ints& rows) const {
    const bool has_rest = !encoding.source.positive.empty() && column.categories.size() == 2 &&
                          column.categories[0] == "not " + column.categories[1];
    std::vector<int32_t> classes;
    for (const int64_t row : rows) {
      const std::optional<int32_t> found = column.categories.find(used.cell(row));
      if (!found && (!has_rest || (used.cell(row) == "NA" && !encoding.source.na))) {
        const std::string name = category_name(used.cell(row));
        used.refuse(row, format_text("the training data has no class {}.{}", io::excerpt(name),
                                     suggest(name, column.categories.names())));
      }
      classes.push_back(found.value_or(0));
    }
    return tensor(classes, {rows.size()});
  }

  static std::vector<float> floats_of(const TableColumn& used, const Ints& rows) {
    std::vector<float> values;
    for (const int64_t row : rows) values.push_back(static_cast<float>(used.values[row]));
    return values;
  }

  std::vector<std::string> cells_of(size_t column, const Ints& rows) const {
    std::vector<std::string> cells;
    for (const int64_t row : rows) cells.emplace_back(table_.cell(row, column));
    return cells;
  }

  io::Table table_;
  io::Columns columns_;
  Purpose purpose_;
  std::optional<SeriesRows> series_;
  std::vector<size_t> texts_;
  /// `targets_` ends with the weights, if there are any.
  std::vector<TableColumn> features_, targets_;
  Gaps gaps_;
};

}  // namespace

std::unique_ptr<Samples> open_table(const std::string& path, Encoding encoding, Purpose purpose) {
  io::Table table = io::read_table(path, table_options(encoding, purpose));
  return std::make_unique<TableSamples>(std::move(table), std::move(encoding), purpose);
}

std::unique_ptr<Samples> samples_of_table(io::Table table, Encoding encoding, Purpose purpose) {
  return std::make_unique<TableSamples>(std::move(table), std::move(encoding), purpose);
}

std::unique_ptr<Samples> open_table_content(std::string_view bytes, const std::string& origin, Encoding encoding,
                                            Purpose purpose) {
  require(bytes.size() <= io::largest_table_bytes, "it is larger than the limit of {} MiB.",
          io::largest_table_bytes >> 20);
  io::Table table = io::parse_table(std::string(bytes), origin, table_options(encoding, purpose));
  return std::make_unique<TableSamples>(std::move(table), std::move(encoding), purpose);
}

}  // namespace lamina::detail
