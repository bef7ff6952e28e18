#include "serving/model/served_table.h"

#include <lamina/graph/internal/ir.h>
#include <lamina/io/internal/text.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "core/datasets/series_windows.h"
#include "core/encoding/category_value.h"
#include "data/model_data.h"
#include "data/picture_table.h"
#include "data/series_rows.h"

namespace lamina::detail {
namespace {

/// From 2⁵³ on, a double may have lost digits.
bool is_whole(double number) { return std::abs(number) < 0x1p53 && number == std::trunc(number); }

std::string number_cell(double number) {
  if (std::isnan(number)) return "";  // pandas writes it for a gap
  return is_whole(number) ? to_text(static_cast<int64_t>(number)) : to_text(number);
}

/// 1234e-3 for 1.234, which a table with a decimal comma would take for a thousand and more.
std::string without_decimal_mark(double number) {
  std::array<char, 32> room = {};
  std::string text(room.data(),
                   std::to_chars(room.data(), room.data() + room.size(), number, std::chars_format::scientific).ptr);
  const size_t mark = text.find('.'), end = text.find('e');
  if (mark == text.npos) return text;
  const int exponent = std::stoi(text.substr(end + 1)) - static_cast<int>(end - mark - 1);
  return format_text("{}e{}", text.substr(0, end).erase(mark, 1), exponent);
}

/// JSON has no way to write the 1.50 or the 007 of a training file as a number. This has the name of each number that
/// only one category stands for, if that is not its plain spelling. Yes and no stand for 1 and 0.
NamesByValue names_by_value(const Categories& categories) {
  NamesByValue names;
  std::vector<double> shared;
  for (const std::string& name : categories) {
    const double value = category_value(name);
    if (!(std::abs(value) < 0x1p53) || name == number_cell(value)) continue;
    if (!names.emplace(value, name).second) shared.push_back(value);
  }
  for (const auto& [yes, no] : {std::pair("true", "false"), std::pair("yes", "no")}) {
    if (!categories.find(yes) || !categories.find(no)) continue;
    names.emplace(1, yes);
    names.emplace(0, no);
  }
  for (const double value : shared) names.erase(value);
  return names;
}

/// Keras gives each column's input a last axis of length 1, so its clients send lists of one value.
const io::JsonValue& cell_in(const io::JsonValue& value) {
  return value.is_list() && value.size == 1 ? *value.first() : value;
}

std::string cell_for(const ColumnEncoding& column, const NamesByValue& names, const io::JsonValue& value) {
  const bool is_boolean = value.kind == io::JsonValue::Kind::boolean;
  if (!column.is_category()) {
    if (is_boolean) return to_text(value.integer);
    const bool has_mark = column.kind == "number" && column.spelling.unit != "%" &&
                          value.kind == io::JsonValue::Kind::real && std::isfinite(value.real) && !is_whole(value.real);
    return has_mark ? without_decimal_mark(value.real) : plain_cell(value);
  }
  std::string cell = plain_cell(value);
  if (cell.empty() || value.is_text() || column.categories.find(cell)) return cell;
  if (is_boolean && column.categories.find(to_text(value.integer))) return to_text(value.integer);
  const auto found = names.find(is_boolean ? static_cast<double>(value.integer) : value.number());
  return found != names.end() ? found->second : cell;
}

/// A row of JSON has no semicolons to show that 3.504 has a mark for thousands. So in a table with decimal commas, a
/// column that had only whole numbers in training counts as having them too.
void share_decimal_comma(std::vector<ColumnEncoding>& columns) {
  const auto has = [&](const char* mark) {
    return std::ranges::any_of(columns, [&](const ColumnEncoding& column) { return column.spelling.decimal == mark; });
  };
  if (!has(",") || has(".")) return;
  for (ColumnEncoding& column : columns) {
    if (column.kind == "number") column.spelling.decimal = ",";
  }
}

}  // namespace

std::string plain_cell(const io::JsonValue& value) {
  using Kind = io::JsonValue::Kind;
  switch (value.kind) {
    case Kind::null: return "";
    case Kind::text:
    case Kind::long_integer: return std::string(value.text());
    case Kind::real: return number_cell(value.real);
    case Kind::boolean:
    case Kind::integer: return value.description();
    default: refuse("expected a number, a text or null, got {}.", value.description());
  }
}

ServedTable::ServedTable(const Model& model, Encoding encoding)
    : encoding_(std::move(encoding)),
      columns_(encoding_.features),
      dtype_(model.inputs().back().dtype()),
      takes_ids_(takes_ids(model, dtype_)) {
  Source& source = encoding_.source;
  require(!is_series() || encoding_.texts.empty(), "a series model that also reads text cannot be served.");
  // Texts and pictures go to other inputs.
  encoding_.texts.clear();
  source.text.clear();
  encoding_.has_pictures = false;
  share_decimal_comma(encoding_.features);
  row_shape_ = encoding_.shape();
  row_shape_.insert(row_shape_.begin(), 1);
  if (source.window) source.window->stride = 1;
  const auto add = [&](const std::string& name, const char* kind) {
    if (is_series() && !name.empty() && std::ranges::count(columns_, name, &ColumnEncoding::name) == 0)
      columns_.push_back({.name = name, .kind = kind});
  };
  add(source.time, encoding_.time_is_dated ? "date" : "number");
  for (const std::string& name : source.group) add(name, "category");
  for (const ColumnEncoding& column : columns_) names_.push_back(names_by_value(column.categories));
}

std::unique_ptr<Samples> ServedTable::samples_of(std::span<const JsonCells> rows, int first_row,
                                                 Allowance& allowance) const {
  constexpr double bytes_per_cell = 64;
  allowance.check_time();
  std::vector<size_t> used;
  std::vector<std::string> names, cells;
  for (size_t i = 0; i < columns_.size(); ++i) {
    const auto has_it = [&](JsonCells row) { return row[i] != nullptr; };
    if (!columns_[i].is_category() && std::ranges::none_of(rows, has_it)) continue;
    used.push_back(i);
    names.push_back(columns_[i].name);
  }
  for (size_t row = 0; row < rows.size(); ++row) {
    double bytes = 0;
    for (const size_t i : used) {
      const io::JsonValue* value = rows[row][i];
      try {
        // One series needs no name for its group.
        cells.push_back(value != nullptr ? cell_for(columns_[i], names_[i], cell_in(*value))
                                         : (columns_[i].is_category() ? "all" : ""));
      } catch (Error& error) {
        error.add_context(format_text("row {}, column {}: ", first_row + row, io::excerpt(columns_[i].name)));
        throw;
      }
      bytes += bytes_per_cell + static_cast<double>(cells.back().size());
    }
    allowance.take_bytes(bytes, "its cells");
  }
  return samples_of_table(io::Table(std::move(names), cells, request_origin, first_row), encoding_,
                          Purpose::predicting);
}

bool ServedTable::has_spelling(JsonCells row) const {
  for (size_t i = 0; i < columns_.size(); ++i) {
    if (!columns_[i].is_category() && cell_in(*row[i]).is_text()) return true;
  }
  return false;
}

Tensors ServedTable::rows_of(const std::vector<JsonCells>& rows, Allowance& allowance,
                             std::vector<std::string>& notes) const {
  Tensors inputs;
  // A row that writes a number or a date as text is a table of its own. The others may share one.
  for (size_t first = 0, end = 1; first < rows.size(); first = end++) {
    const bool is_alone = has_spelling(rows[first]);
    while (!is_alone && end < rows.size() && !has_spelling(rows[end])) ++end;
    const std::unique_ptr<Samples> table =
        samples_of(std::span(rows).subspan(first, end - first), static_cast<int>(first) + 1, allowance);
    std::ranges::move(rows_of(table->examples(table->items(), {}), 0, allowance), std::back_inserter(inputs));
    std::ranges::move(table->notes, std::back_inserter(notes));
  }
  return inputs;
}

Tensor ServedTable::newest_window_of(const std::vector<JsonCells>& rows, Allowance& allowance,
                                     std::vector<std::string>& notes) const {
  const WindowOptions window = encoding_.source.window.value_or(WindowOptions());
  const int64_t span = reach_of(window) + 1;
  require(std::ssize(rows) >= span,
          "the model reads a series' last {} rows, got {}. An instance is a whole series: a list of rows, or an object "
          "with a list for each column.",
          span, rows.size());
  const std::unique_ptr<Samples> table = samples_of(rows, 1, allowance);
  const Examples examples = table->examples(table->items(), {});
  require(examples.series->series.size() == 1, "its rows belong to {} series. Send each as an instance of its own.",
          examples.series->series.size());
  std::ranges::move(table->notes, std::back_inserter(notes));
  return rows_of(examples, examples.rows - 1, allowance)[0];
}

Tensors ServedTable::rows_of(const Examples& examples, int64_t first, Allowance& allowance) const {
  const IdFill id_fill = examples.id_fill && takes_ids_ ? examples.id_fill(dtype_) : IdFill();
  const Spec spec = {row_shape_, id_fill ? DType::int64 : DType::float32};
  allowance.take_bytes(static_cast<double>(examples.rows - first) * static_cast<double>(spec.bytes()),
                       "its encoded rows");
  Tensors rows;
  for (int64_t row = first; row < examples.rows; ++row) {
    const Tensor& values = rows.emplace_back(allocate_tensor(spec));
    if (id_fill) {
      id_fill(row, elements_of<int64_t>(values));
    } else {
      examples.fill(row, elements_of<float>(values));
    }
  }
  return rows;
}

}  // namespace lamina::detail
