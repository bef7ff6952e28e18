#include "data/picture_labels.h"

#include <lamina/io/internal/ascii.h>
#include <lamina/io/internal/text.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "core/losses/loss_facts.h"
#include "core/model/model_state.h"

namespace lamina::detail {
namespace {

constexpr size_t most_labels = 10'000;

bool is_enclosed(std::string_view text, char open, char close) {
  return text.size() > 1 && text.front() == open && text.back() == close;
}

/// A cell may also be a list as pandas or JSON writes it: ['cat', 'dog'].
std::vector<std::string> labels_in(std::string_view cell, std::string_view separator) {
  const bool is_list = separator == "," && is_enclosed(cell, '[', ']');
  if (is_list) cell = cell.substr(1, cell.size() - 2);
  std::vector<std::string> labels;
  for (size_t start = 0; start <= cell.size();) {
    const size_t end = std::min(cell.find(separator, start), cell.size());
    std::string_view label = io::trimmed(cell.substr(start, end - start));
    if (is_list && (is_enclosed(label, '\'', '\'') || is_enclosed(label, '"', '"')))
      label = label.substr(1, label.size() - 2);
    if (!label.empty()) labels.push_back(category_name(label));
    start = end + separator.size();
  }
  return labels;
}

/// Commas and spaces are common in numbers and in the names of classes too. But those have more different words than
/// cells, or equally many words in each cell, while a few labels combine into many lists of all lengths.
bool are_combinations(const std::set<std::string_view>& cells, std::string_view separator) {
  std::set<std::string> seen;
  std::set<size_t> lengths;
  std::set<std::set<std::string>> lists;
  for (const std::string_view cell : cells) {
    if (cell.find_first_of("0123456789") != std::string_view::npos) return false;
    const std::vector<std::string> labels = labels_in(cell, separator);
    if (labels.empty()) continue;
    seen.insert(labels.begin(), labels.end());
    lengths.insert(labels.size());
    lists.emplace(labels.begin(), labels.end());
  }
  return lengths.size() > 1 && 2 * lists.size() >= 3 * seen.size();
}

/// A separator shows by a part that different cells share.
std::string separator_in(const io::Table& table, size_t column) {
  std::set<std::string_view> cells;
  for (int64_t row = 0; row < table.rows(); ++row) cells.insert(table.cell(row, column));
  for (const char* separator : {";", "|"}) {
    if (std::ranges::none_of(cells, [&](std::string_view cell) { return labels_in(cell, separator).size() > 1; }))
      continue;
    std::set<std::string> seen;
    for (const std::string_view cell : cells) {
      for (const std::string& label : labels_in(cell, separator)) {
        if (!seen.insert(label).second) return separator;
      }
    }
  }
  const auto is_list = [](std::string_view cell) { return cell.empty() || is_enclosed(cell, '[', ']'); };
  const auto has_quoted_item = [](std::string_view cell) { return cell.starts_with("['") || cell.starts_with("[\""); };
  if (std::ranges::all_of(cells, is_list) && std::ranges::any_of(cells, has_quoted_item)) return ",";
  const bool has_commas =
      std::ranges::any_of(cells, [](std::string_view cell) { return cell.find(',') != std::string_view::npos; });
  const char* separator = has_commas ? "," : " ";
  return are_combinations(cells, separator) ? separator : "";
}

bool is_categorical(const io::Table& table, const Source& source, size_t column) {
  return std::ranges::any_of(source.categorical, [&](const std::string& name) { return table.find(name) == column; });
}

/// By row and label.
std::vector<bool> decisions_of(const Model& model, const Tensor& predictions, size_t labels) {
  require(predictions.rank() == 2 && predictions.shape()[1] == static_cast<int64_t>(labels),
          "the model has {} labels, but the predictions have shape {}.", labels, predictions.shape());
  const double threshold = threshold_of(model, 0);
  std::vector<bool> decisions;
  for (const float score : predictions.to_vector<float>()) {
    if (std::isnan(score))
      throw Error(format_text("the prediction for row {} is NaN, so it has no label.", decisions.size() / labels));
    decisions.push_back(score > threshold);
  }
  return decisions;
}

}  // namespace

std::optional<LabelColumns> LabelColumns::of(const io::Table& table, Encoding& encoding, Purpose purpose,
                                             std::vector<std::string>& notes) {
  if (purpose == Purpose::predicting) return {};
  Source& source = encoding.source;
  const bool learns = purpose == Purpose::learning;
  if (learns && source.label_separator.empty() && source.target.size() == 1 && source.positive.empty()) {
    const size_t column = table.column(source.target[0]);
    if (!is_categorical(table, source, column)) source.label_separator = separator_in(table, column);
    if (!source.label_separator.empty()) {
      notes.push_back(
          format_text("{}: the target {} holds several labels for a picture, with '{}' between them. If "
                      "each cell is one class, name the column in `categorical`.",
                      table.where(), io::excerpt(source.target[0]), source.label_separator));
    }
  }
  LabelColumns labels;
  labels.rows_.resize(table.rows());
  labels.lacks_target_.resize(table.rows());
  if (!source.label_separator.empty()) {
    labels.read_lists(table, encoding, purpose);
    return labels;
  }
  if (source.target.size() < 2 || std::ranges::any_of(encoding.targets, &ColumnEncoding::is_category) ||
      !labels.read_answers(table, encoding, source.target))
    return {};
  for (size_t i = 0; learns && i < source.target.size(); ++i)
    encoding.targets.push_back({.name = table.names()[table.column(source.target[i])]});
  return labels;
}

void LabelColumns::read_lists(const io::Table& table, Encoding& encoding, Purpose purpose) {
  const Source& source = encoding.source;
  const size_t column = table.column(source.target.at(0));
  const io::Columns columns(table, spelling_of(encoding));
  // An empty cell is a picture to which no label applies.
  const auto labels_at = [&](int64_t row) {
    const std::string_view cell = table.cell(row, column);
    lacks_target_[row] = !cell.empty() && columns.is_missing_category(cell);
    return labels_in(lacks_target_[row] ? "" : cell, source.label_separator);
  };
  if (purpose == Purpose::learning) {
    std::set<std::string> seen;
    for (int64_t row = 0; row < table.rows(); ++row) std::ranges::move(labels_at(row), std::inserter(seen, seen.end()));
    if (seen.size() < 2 || seen.size() > most_labels) {
      refuse_at(table.where(), "the target {} holds {} different labels, and needs 2 to {}.",
                io::excerpt(source.target[0]), seen.size(), most_labels);
    }
    std::vector<std::string> sorted(seen.begin(), seen.end());
    sort_categories(sorted);
    if (const auto twins = Categories(sorted).near_duplicates()) {
      refuse_at(table.where(), "the labels {} and {} differ only in case or spaces. Spell them alike.",
                io::excerpt(sorted[twins->first]), io::excerpt(sorted[twins->second]));
    }
    for (const std::string& name : sorted) encoding.targets.push_back({.name = name});
  }
  Names names;
  for (const ColumnEncoding& target : encoding.targets) names.push_back(target.name);
  const Categories known(names);
  labels_ = known.size();
  for (int64_t row = 0; row < table.rows(); ++row) {
    for (const std::string& label : labels_at(row)) {
      const std::optional<int32_t> found = known.find(label);
      if (!found) {
        table.refuse_cell(
            row, column,
            format_text("the training data has no label {}.{}", io::excerpt(label), suggest(label, names)));
      }
      rows_[row].push_back(found.value_or(0));
    }
  }
}

bool LabelColumns::read_answers(const io::Table& table, const Encoding& encoding, const Names& columns) {
  const io::Columns cells(table, spelling_of(encoding));
  bool has_word = false;
  labels_ = columns.size();
  for (size_t label = 0; label < labels_; ++label) {
    const size_t column = table.column(columns[label]);
    if (is_categorical(table, encoding.source, column)) return false;
    for (int64_t row = 0; row < table.rows(); ++row) {
      const std::string answer = io::folded(category_name(table.cell(row, column)));
      if (io::is_one_of(answer, {"1", "yes", "y", "true", "t"})) {
        rows_[row].push_back(static_cast<int32_t>(label));
      } else if (!io::is_one_of(answer, {"0", "no", "n", "false", "f"})) {
        if (!cells.is_missing(table.cell(row, column), io::ColumnKind::numbers)) return false;
        lacks_target_[row] = true;
        continue;
      }
      has_word |= answer != "0" && answer != "1";
    }
  }
  return has_word;
}

Tensors LabelColumns::targets(const Ints& rows) const {
  std::vector<std::vector<float>> columns(labels_, std::vector<float>(rows.size()));
  for (size_t i = 0; i < rows.size(); ++i) {
    for (const int32_t label : rows_[rows[i]]) columns[label][i] = 1;
  }
  Tensors targets;
  for (const std::vector<float>& column : columns) targets.push_back(tensor(column, {rows.size(), 1}));
  return targets;
}

bool predicts_labels(const Model& model) {
  const std::optional<Encoding>& encoding = provenance_of(model).encoding();
  if (!encoding || encoding->targets.size() < 2 || encoding->source.window || model.outputs().size() != 1 ||
      std::ranges::any_of(encoding->targets, &ColumnEncoding::is_category))
    return false;
  const std::optional<Loss> loss = model.compiled() ? losses_of(model).at(0) : std::nullopt;
  return !encoding->source.label_separator.empty() || (loss && is_binary_crossentropy(*loss));
}

std::vector<std::string> joined_labels(const Model& model, const Tensor& predictions) {
  const Encoding encoding = encoding_of(model).value_or(Encoding());
  const std::string separator = encoding.source.label_separator.empty() ? ";" : encoding.source.label_separator;
  const size_t count = encoding.targets.size();
  const std::vector<bool> decisions = decisions_of(model, predictions, count);
  std::vector<std::string> lists(decisions.size() / count);
  for (size_t i = 0; i < decisions.size(); ++i) {
    std::string& list = lists[i / count];
    if (decisions[i]) list += (list.empty() ? "" : separator) + encoding.targets[i % count].name;
  }
  return lists;
}

std::vector<io::TextColumn> label_columns(const Model& model, const Tensor& predictions) {
  const Encoding encoding = encoding_of(model).value_or(Encoding());
  if (!encoding.source.label_separator.empty())
    return {{encoding.source.target.at(0), joined_labels(model, predictions)}};
  std::vector<io::TextColumn> columns;
  for (const ColumnEncoding& target : encoding.targets) columns.push_back({target.name, {}});
  const std::vector<bool> decisions = decisions_of(model, predictions, columns.size());
  for (size_t i = 0; i < decisions.size(); ++i)
    columns[i % columns.size()].cells.emplace_back(decisions[i] ? "1" : "0");
  return columns;
}

}  // namespace lamina::detail
