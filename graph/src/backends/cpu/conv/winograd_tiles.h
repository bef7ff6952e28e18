#pragma once

// What Winograd's three passes share: where the method applies, and where it pays.

#include "backends/cpu/runtime/panels.h"
#include "backends/cpu/runtime/volume.h"
#include "backends/cpu/simd/winograd.h"

namespace lamina::cpu {

/// A convolution's pictures, tiled. Backward, the source is the output's gradient and the result the input's.
struct WinogradTiles {
  /// Gives nothing unless the kernel is 3×3 or 5×5, without strides, dilation or groups, and the tiles are clearly
  /// faster than direct sums. That follows from the shapes alone.
  static std::optional<WinogradTiles> of(Direction direction, const Volume& volume, const Shape& kernel);

  int64_t count() const { return batch * result.tiles_down * result.tiles_across; }
  /// An estimate of the processor cycles for all tiles.
  int64_t cycles() const;
  /// Asks to prefetch the rows of `array` that hold some tiles' inputs or, for the `result`, outputs.
  void announce(const TiledPictures& pictures, const float* array, int64_t first_tile, int64_t tiles,
                Prefetcher& upcoming) const;
  /// A row of a tile's inputs or outputs, all zeros.
  std::vector<float> blank_row() const {
    return std::vector<float>(tile_side * std::max(source.channels, result.channels));
  }

  /// The size of the kernel along one axis.
  int64_t taps;
  int64_t batch;
  TiledPictures source, result;
  WinogradTransforms transforms;
  Gemm gemm;
};

}  // namespace lamina::cpu
