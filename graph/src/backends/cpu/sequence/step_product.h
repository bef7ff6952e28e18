#pragma once

#include <vector>

#include "backends/cpu/matmul/packed_weights.h"
#include "backends/cpu/runtime/panels.h"
#include "backends/cpu/simd/paired_gemm.h"

namespace lamina::cpu {

/// The product of a time step: a few rows times a matrix that is packed once for all steps.
class StepProduct {
 public:
  struct Form {
    /// The rows of all tasks together.
    int64_t batch;
    int64_t depth, columns;
    /// Whether the matrix lies in memory as its transpose.
    bool transposes;
  };

  /// `a` and `c` have no gaps between their rows.
  struct Operands {
    int64_t rows;
    const float *a, *packed;
    float* c;
    /// Whether the sums start from `c`, in place of the bias, which may be null.
    bool accumulate;
    const float* bias;
    /// `buffer_floats` of the worker's own.
    float* buffer;
    /// The product fetches about `upcoming_lines` in all.
    Prefetcher* upcoming;
    int64_t upcoming_lines;
  };

  /// No product may have more rows.
  static constexpr int64_t max_rows = 96;

  /// `constant` is the matrix if it never changes.
  StepProduct(const Form& form, const Tensor& constant, ScratchLayout& layout);

  /// A row's bits may depend on the other rows of its group. So the threads must not change which rows form groups.
  int64_t group_rows() const { return paired_ != nullptr ? PairedGemm::tile_rows : 1; }
  int64_t buffer_floats(int64_t rows) const;

  /// It shares out its work, so it is called outside tasks.
  const float* pack(const float* matrix, std::byte* scratch) const;
  void multiply(const Operands& operands) const;

 private:
  void multiply_directly(const Operands& operands) const;
  void multiply_in_pairs(const Operands& operands) const;
  int64_t place_of(int64_t panel, int64_t piece) const { return (panel * pieces_ + piece) * piece_floats_; }
  int64_t depth_of(int64_t piece) const { return std::min(piece_depth_, form_.depth - piece * piece_depth_); }

  Form form_;
  Gemm gemm_;
  /// Null if the product is direct.
  const PairedGemm* paired_;
  Panels panels_;
  int64_t piece_depth_, pieces_, piece_floats_;
  PackedWeights packed_;
  Schedule packing_;
  std::vector<int64_t> a_rows_, c_rows_;
};

}  // namespace lamina::cpu
