#pragma once

#include "backends/cpu/conv/convolver.h"
#include "backends/cpu/runtime/panels.h"
#include "backends/cpu/runtime/partial_sums.h"
#include "backends/cpu/simd/sparse_gemm.h"

namespace lamina::cpu {

/// source × kernel, for a source that is expected to hold many zeros. A task takes a band of rows and a slice of the
/// depth, which follow from the shapes alone, and some panels. Each piece that turns out dense is multiplied as such.
class SparseProduct final : public Convolver {
 public:
  struct Form {
    int64_t rows, depth, columns;
    /// Which matrices lie in memory as their transposes.
    bool transposes_source = false, transposes_kernel = false, transposes_result = false;
    bool has_epilogue = false;

    /// Whether there is enough work for each value that has to be tested or packed.
    bool is_large_enough() const;
  };

  /// A transposed result can have no epilogue.
  SparseProduct(const Form& form, ScratchLayout& layout);

  std::vector<int64_t> band_starts() const override { return multiples(bands_, band_rows_); }
  void run(const Arrays& arrays) const override;

 private:
  /// Some rows over some of the depth, with their masks.
  struct Chunk {
    int64_t row, rows, step, depth;
    const float* source;
    uint64_t* masks;
    int64_t* nonzeros;
  };

  void run_task(const Arrays& arrays, int64_t task, int worker) const;
  Chunk read_chunk(const Arrays& arrays, int64_t row, int64_t step, int64_t depth, int worker) const;
  void sum_panel(const Arrays& arrays, const Chunk& chunk, int64_t panel, int worker) const;
  void multiply_densely(const SparseBlock& sparse, int64_t depth) const;

  Form form_;
  Gemm gemm_;
  SparseGemm sparse_gemm_;
  Panels panels_;
  int64_t band_rows_, bands_, slice_depth_, chunk_depth_, source_stride_, panels_per_task_, tasks_per_band_;
  std::vector<int64_t> source_rows_, sum_rows_;
  ScratchArray<float> transposed_, packed_, sums_;
  ScratchArray<uint64_t> masks_;
  ScratchArray<int64_t> nonzeros_;
  PartialSums partial_sums_;
  Schedule schedule_;
};

}  // namespace lamina::cpu
