#pragma once

#include "backends/cpu/conv/convolver.h"
#include "backends/cpu/runtime/panels.h"
#include "backends/cpu/runtime/partial_sums.h"
#include "backends/cpu/simd/sparse_gemm.h"

namespace lamina::cpu {

/// source × kernel, for a source with many zeros. A task takes a band of rows, some panels and a slice of the depth. It
/// compresses the band chunk by chunk, and multiplies each chunk with all its panels. Only the slices change the bits.
class SparseProduct final : public Convolver {
 public:
  struct Form {
    int64_t rows, depth, columns;
    /// Which matrices lie in memory as their transposes. A transposed result can have no epilogue.
    bool transposes_source = false, transposes_kernel = false, transposes_result = false;
    bool has_epilogue = false, has_moments = false;
  };

  /// The time as a share of the dense product's, estimated from the shapes alone.
  struct Cost {
    double fixed, per_density;
    /// `density` is the share of the source's values that are not 0.
    double at(double density) const { return fixed + per_density * density; }
  };
  static Cost cost_of(const Form& form);

  SparseProduct(const Form& form, const SparseGemm& gemm, ScratchLayout& layout);

  std::vector<int64_t> band_starts() const override { return multiples(split_.bands, split_.band_rows); }
  void run(const Arrays& arrays) const override;

  /// How the result is cut into tasks.
  struct Split {
    int64_t band_rows, bands;
    Panels panels;
    int64_t task_panels, tasks_per_band;
  };

 private:
  /// A task, from one chunk of its depth on.
  struct Part {
    int64_t band, row, rows, first_panel, end_panel, slice, step, depth;
    bool is_first, is_last;
  };
  /// A worker's scratch memory.
  struct Buffers;

  Part part_of(int64_t task, int64_t chunk) const;
  void run_task(const Arrays& arrays, int64_t task, const Buffers& buffers) const;
  /// The place of a row and step in the source, and of a step and column in the kernel.
  int64_t source_at(int64_t row, int64_t step) const;
  int64_t kernel_at(int64_t step, int64_t column) const;
  CompressedRows piece_of(const Buffers& buffers, int64_t piece) const;
  void compress(const float* source, const Part& part, const Buffers& buffers) const;
  void restore_zeros(const float* source, const Part& part, int64_t piece, const Buffers& buffers) const;
  void multiply_panel(const Arrays& arrays, const Part& part, const Part& next, int64_t panel,
                      const Buffers& buffers) const;
  std::array<UpcomingRuns, 3> upcoming(const Arrays& arrays, const Part& part, const Part& next, int64_t panel,
                                       int64_t piece) const;

  Form form_;
  SparseGemm gemm_;
  int64_t slice_depth_, slices_, chunk_depth_;
  Split split_;
  int64_t tasks_, piece_stride_;
  ScratchArray<std::byte> workers_;
  ScratchArray<float> values_, packed_, sums_;
  ScratchArray<uint64_t> masks_;
  PartialSums partial_sums_;
  Schedule schedule_;
};

}  // namespace lamina::cpu
