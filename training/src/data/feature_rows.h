#pragma once

// A table's features as the numbers of a model's input.

#include "data/table_file.h"
#include "data/working_copy.h"

namespace lamina::detail {

/// How one value that is held for a row becomes slots of the input.
struct HeldCell {
  /// A category is held as its slot, or as -1. Bins are held as the number of bins below the value, with a fraction.
  enum class Kind : int32_t { number, category, bins };
  Kind kind = Kind::number;
  int32_t slots = 1;
  /// The factor on a category's or the bins' slots.
  float weight = 1;
  /// The held value for which all bins' slots are 0.
  float origin = 0;

  float bin(float value, int32_t slot) const;
};

/// Refuses an encoding whose slots do not fit together.
std::vector<HeldCell> held_cells(const ColumnEncoding& encoding);

/// A number that `is_clipped` stays within this of 0.
inline constexpr double smooth_clipping_bound = 3;

/// The features of some rows, held in short, and their spreading into a model's input.
struct FeatureRows {
  HeldValues<float> values;
  /// One for each value of a row.
  std::vector<HeldCell> cells;
  /// A series' example is `length` rows, `rate` apart, from its start on. Without `starts`, an example is a row.
  struct Windows {
    std::shared_ptr<const Ints> starts;
    int64_t length = 1, rate = 1;
  } windows;

  float* spread(int64_t row, float* target) const;
  /// How many of a row's slots may be other than 0.
  int64_t listed_slots() const;
  /// Writes the row as a number and a place in the input for each of those.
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
