#pragma once

#include "backends/cpu/conv/convolver.h"
#include "backends/cpu/conv/winograd_tiles.h"
#include "backends/cpu/matmul/packed_weights.h"

namespace lamina::cpu {

/// A band is some rows of tiles, which may span pictures. A task takes some of its result's channels. It transforms a
/// block of tiles, multiplies each of their 36 positions with that of the kernel, and transforms the products back.
class Winograd final : public Convolver {
 public:
  /// `constant_kernel` may be undefined.
  Winograd(Direction direction, const WinogradTiles& tiles, const Tensor& constant_kernel, ScratchLayout& layout);

  std::vector<int64_t> band_starts() const override;
  void run(const Arrays& arrays) const override;

 private:
  void transform_kernel(const Arrays& arrays, float* to) const;
  void run_task(const Arrays& arrays, const float* weights, int64_t task, int worker) const;

  Direction direction_;
  WinogradTiles tiles_;
  Panels panels_;
  int64_t band_tiles_, block_tiles_, panels_per_task_, tasks_per_band_;
  /// The strides from one position to the next, in a block and in the transformed kernel.
  int64_t block_stride_, weight_stride_;
  int64_t source_stride_, product_stride_;
  std::vector<int64_t> source_rows_, product_rows_;
  std::vector<float> blank_;
  PackedWeights weights_;
  ScratchArray<float> blocks_, gathered_taps_;
  Schedule transforming_, schedule_;
};

}  // namespace lamina::cpu
