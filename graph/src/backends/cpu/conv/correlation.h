#pragma once

#include <algorithm>
#include <vector>

#include "backends/cpu/conv/bands.h"
#include "backends/cpu/conv/convolver.h"
#include "backends/cpu/matmul/packed_weights.h"
#include "backends/cpu/runtime/volume.h"

namespace lamina::cpu {

/// Slides a kernel over pictures: a convolution, or the gradient of its input, phase by phase.
class Correlation final : public Convolver {
 public:
  /// `volume` is that of the convolution's input in either direction. Nothing may be empty. `constant_kernel` may be
  /// undefined.
  Correlation(Direction direction, const Volume& volume, const Shape& kernel, const Tensor& constant_kernel,
              ScratchLayout& layout);

  std::vector<int64_t> band_starts() const override;
  void run(const Arrays& arrays) const override;

 private:
  struct Phase {
    int64_t layers, rows, columns;
    /// The phase's first row in a packed panel.
    int64_t first_step;
    Runs steps;
    std::vector<int64_t> source_offsets, result_offsets;
  };

  void add_phase(const AxisPhase& z, const AxisPhase& y, const AxisPhase& x, const Volume& volume);
  int64_t result_offset(int64_t image, int64_t z, int64_t y, int64_t x) const {
    return (((image * z_.result_length + z) * y_.result_length + y) * x_.result_length + x) * result_channels_;
  }
  void pack_kernel(const float* kernel, float* to) const;
  /// In these two, `arrays.kernel` is the packed one, if there is one.
  void run_task(const Arrays& arrays, int64_t task, int worker) const;
  void multiply_panel(const Arrays& arrays, const float* source, const Band& band, const Phase& phase, int64_t panel,
                      Prefetcher& upcoming) const;

  Direction direction_;
  PhasedAxis z_, y_, x_;
  /// The last two axes of the kernel.
  int64_t group_inputs_, filters_;
  int64_t source_channels_, result_channels_;
  ChannelGroups groups_;
  Bands bands_;
  std::vector<Phase> phases_;
  /// The kernel's taps in the order of the packed panels.
  std::vector<int64_t> taps_;
  int64_t panels_per_task_, tasks_per_band_;
  bool packs_;
  int64_t panel_floats_;
  PackedWeights packed_;
  ScratchArray<float> buffers_;
  Chunks packing_;
  Schedule schedule_;
};

}  // namespace lamina::cpu
