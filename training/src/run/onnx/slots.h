#pragma once

// The slots of a table's model, in ops. Each op serves all columns at once, which keeps the graph of a wide table
// small. A tensor's first axis has the columns or slots, and its others the rows.

#include "core/encoding/column_encoding.h"

namespace lamina::detail {

/// A constant for each place on the first axis of `like`.
Tensor by_column(const std::vector<double>& values, const Tensor& like, DType dtype = DType::float64);

class EncodedSlots {
 public:
  /// `numbers` has the columns of numbers and dates as float64, with NaN for a gap. `categories` has the others' slots,
  /// or -1. Either is undefined if there is no such column.
  EncodedSlots(const std::vector<ColumnEncoding>& columns, const Tensor& numbers, const Tensor& categories);

  /// Both have the slots on their last axis. The second is for a model that gathers rows of its kernels.
  Tensor dense() const;
  Tensor sparse() const;

 private:
  /// A column of numbers or dates, with the place of its first slot in the model's input.
  struct Placed {
    const ColumnEncoding* column;
    int64_t first;
  };
  /// Slots of which at most one is set.
  struct OneHot {
    int64_t first, count;
    double weight;
  };

  void add_values(const Tensor& values, const Ints& places);
  void add_scaled(const std::vector<Placed>& columns, const Tensor& filled);
  void add_bins(const std::vector<Placed>& columns, const Tensor& filled);
  void add_calendar_and_codes(Placed placed, const Tensor& values, const Tensor& is_missing);
  void add_flags(const std::vector<Placed>& columns, const Tensor& is_missing);

  int64_t width_ = 0;
  /// The slots that always have a value, and their places.
  Tensors values_;
  Ints places_;
  /// For each of `one_hots_`, which of its slots is set.
  Tensors choices_;
  std::vector<OneHot> one_hots_;
};

}  // namespace lamina::detail
