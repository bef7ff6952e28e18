#pragma once

// The input that a table's or a series' features go to.

#include <lamina/io/internal/requests.h>

#include <unordered_map>

#include "data/samples.h"
#include "serving/limits/allowance.h"

namespace lamina::detail {

/// A request's name in messages about its tables.
inline constexpr auto request_origin = "the request";

/// One row's values, by the numbers of some columns. An absent one is null.
using JsonCells = std::span<const io::JsonValue* const>;

using NamesByValue = std::unordered_map<double, std::string>;

/// A number, a text, true or false as a table's file would write it. Null is empty.
std::string plain_cell(const io::JsonValue& value);

class ServedTable {
 public:
  /// The model's last input takes the encoding's features.
  ServedTable(const Model& model, Encoding encoding);

  bool is_series() const { return encoding_.source.window.has_value(); }
  /// The features, and then a series' other columns of time and group, which a request may leave out.
  const std::vector<ColumnEncoding>& columns() const { return columns_; }
  size_t feature_count() const { return encoding_.features.size(); }

  /// No row's spelling has a say in how another is read.
  Tensors rows_of(const std::vector<JsonCells>& rows, Allowance& allowance, std::vector<std::string>& notes) const;
  /// The window that ends with a series' newest row.
  Tensor newest_window_of(const std::vector<JsonCells>& rows, Allowance& allowance,
                          std::vector<std::string>& notes) const;
  /// The rows of a file, from its example `first` on.
  Tensors rows_of(const Examples& examples, int64_t first, Allowance& allowance) const;

 private:
  std::unique_ptr<Samples> samples_of(std::span<const JsonCells> rows, int first_row, Allowance& allowance) const;
  bool has_spelling(JsonCells row) const;

  Encoding encoding_;
  std::vector<ColumnEncoding> columns_;
  /// For each of `columns_`.
  std::vector<NamesByValue> names_;
  Shape row_shape_;
  DType dtype_;
  bool takes_ids_;
};

}  // namespace lamina::detail
