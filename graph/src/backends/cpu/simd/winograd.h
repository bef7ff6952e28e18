#pragma once

// The transforms of Winograd's convolution. A tile of 6×6 inputs gives 4×4 outputs of a 3×3 kernel, or 2×2 outputs of a
// 5×5 one, from 36 products.

#include <cstdint>

#include "backends/cpu/simd/gemm.h"

namespace lamina::cpu {

inline constexpr int64_t tile_side = 6, tile_positions = tile_side * tile_side;

/// Dense pictures that are covered with tiles, which are counted through the batch in row-major order.
struct TiledPictures {
  int64_t height, width, channels;
  int64_t tiles_down, tiles_across;
  /// The zeros above and left of the first tile.
  int64_t top = 0, left = 0;
};

/// Some channels of some tiles. Transformed, channel c of tile t has its position p at
/// `p * position_stride + t * tile_stride + c`, both counted from the first, and the last vector is filled with zeros.
struct TileRun {
  int64_t first_tile, tiles, first_channel, channels;
  int64_t position_stride, tile_stride;
};

/// `count` kernels side by side, each tap `tap_stride` after the one before.
struct KernelRun {
  int64_t count, tap_stride, position_stride;
};

/// The transforms for one kernel size and instruction set.
struct WinogradTransforms {
  /// The side of a tile's square of outputs.
  int64_t side;
  /// `blank` is a row of a tile, all zeros.
  void (*from_inputs)(const TiledPictures& pictures, const TileRun& run, const float* x, const float* blank, float* to);
  void (*from_kernels)(const KernelRun& run, const float* kernels, float* to);
  void (*to_outputs)(const TiledPictures& pictures, const TileRun& run, const float* from, const Epilogue& epilogue,
                     float* y);
  /// The transposes of the last two, for the kernel's gradient.
  void (*from_output_gradients)(const TiledPictures& pictures, const TileRun& run, const float* dy, const float* blank,
                                float* to);
  void (*to_kernel_gradients)(const KernelRun& run, const float* from, float* dkernels);
};

/// `taps` is 3 or 5.
const WinogradTransforms& best_winograd_transforms(int64_t taps);

}  // namespace lamina::cpu
