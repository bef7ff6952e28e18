#pragma once

// A table's features as the numbers of a model's input.

#include "data/table_file.h"
#include "data/working_copy.h"

namespace lamina::detail {

/// The features of some rows, with a category as its slot or -1, and their spreading into a model's input.
struct FeatureRows {
  HeldValues<float> values;
  /// For each value of a row, how many slots its category has; 0 for a number or a number's flag.
  Ints categories;
  /// A series' example is `length` rows, `rate` apart, from its start on. Without `starts`, an example is a row.
  struct Windows {
    std::shared_ptr<const Ints> starts;
    int64_t length = 1, rate = 1;
  } windows;

  float* spread(int64_t row, float* target) const;
  /// Writes the row as a number and a place in the input for each value.
  void list(int64_t row, float* numbers, int32_t* places) const;
};

FeatureRows features_of(const std::vector<ColumnEncoding>& encodings, const std::vector<TableColumn>& columns,
                        const Ints& rows, std::vector<std::string>& notes);

/// Gives `examples` its `features`, `fill` and `checksum`.
void add_feature_rows(Examples& examples, FeatureRows features);

/// Writes rows as whole numbers, for a model that takes ids in an input of this dtype; empty if float32 holds them all.
/// Refuses a value that would reach the model as another id. Rows that `is_unused` marks do not count.
Ints ids_of(const std::vector<ColumnEncoding>& encodings, const std::vector<TableColumn>& columns, const Ints& rows,
            const std::vector<bool>& is_unused, DType input);

}  // namespace lamina::detail
