#pragma once

#include "backends/cpu/matmul/matmul_plan.h"

namespace lamina::cpu {

/// The products of a few rows with a matrix, for each slice of the depth. They take as long as it takes to read the
/// matrix, so each task reads long runs of it, in place.
class FewRowSums {
 public:
  static constexpr int64_t max_rows = 8;

  /// No slice is deeper than `most_depth`.
  FewRowSums(const ProductForm& form, int64_t most_depth, ScratchLayout& layout);

  /// Ignores the operands' result and epilogue. Gives the number of slices that it has written.
  int64_t compute(const ProductOperands& operands) const;

  /// The first slice's sums, as a dense matrix. The next are `slice_stride()` further on.
  float* sums(std::byte* scratch) const { return sums_.in(scratch); }
  int64_t slice_stride() const { return sums_.stride; }

  /// Calls `finish(row, column, count)` for runs of columns that cover the first `rows` rows.
  template <class Finish>
  void for_each_run(int64_t rows, const Finish& finish) const {
    finishing_.run([&](int64_t column, int64_t count) {
      for (int64_t row = 0; row < std::min(rows, form_.rows); ++row) finish(row, column, count);
    });
  }

 private:
  ProductForm form_;
  int64_t slice_depth_, block_columns_;
  ScratchArray<float> sums_;
  Schedule schedule_;
  Chunks finishing_;
};

/// Whether the form has so few rows that packing b would cost more than the product.
bool has_few_rows(const ProductForm& form);
MatMulPlan plan_few_rows_product(const ProductForm& form, ScratchLayout& layout);

}  // namespace lamina::cpu
