#pragma once

// The transforms of Winograd's convolution. A tile of 6×6 inputs gives 4×4 outputs of a 3×3 kernel, or 2×2 outputs of a
// 5×5 one, from 36 products.

#include <cstdint>

#include "backends/cpu/simd/gemm.h"

namespace lamina::cpu {

inline constexpr int64_t tile_side = 6, tile_positions = tile_side * tile_side;
/// Tiles side by side share columns, so up to this many are transformed together.
inline constexpr int64_t max_stretch_tiles = 8;

// Transformed tiles lie in chunks of channels, each a cache line where vectors can fill one. Channel c of tile t has
// its position p at `c / chunk * chunk_stride + (tile_place(t) + p * group_tiles) * chunk + c % chunk`. In such groups,
// neither a transform, which goes through the positions, nor a product, which goes through the tiles, touches more
// pages than the first TLB holds. A spare slot spreads the groups over the cache's sets.
inline constexpr int64_t group_tiles = 6, tile_slots = tile_positions + 1;
constexpr int64_t tile_place(uint64_t tile) {
  return static_cast<int64_t>(tile / group_tiles * group_tiles * tile_slots + tile % group_tiles);
}

/// Dense pictures that are covered with tiles, which are counted through the batch in row-major order.
struct TiledPictures {
  int64_t height, width, channels;
  int64_t tiles_down, tiles_across;
  /// How far the first tile reaches above and left of the picture.
  int64_t top = 0, left = 0;
};

/// Some channels of some tiles. Transformed, both count from the first, and the last vector is filled with zeros.
struct TileRun {
  int64_t first_tile, tiles, first_channel, channels;
  int64_t chunk_stride;
};

/// `count` kernels side by side, which fill whole vectors, each tap `tap_stride` after the one before.
struct KernelRun {
  int64_t count, tap_stride, position_stride;
};

/// The gradients of `rows` × `columns` kernels. Transformed, each row is a tile in a group of its own.
struct KernelBlock {
  int64_t rows, columns, row_stride, tap_stride, chunk_stride;
};

/// The transforms for one kernel size and instruction set.
struct WinogradTransforms {
  /// The side of a tile's square of outputs.
  int64_t side;
  /// `blank` is a row of a stretch of tiles, all zeros.
  using FromTiles = void (*)(const TiledPictures& pictures, const TileRun& run, const float* x, const float* blank,
                             float* to);
  FromTiles from_inputs;
  void (*from_kernels)(const KernelRun& run, const float* kernels, float* to);
  /// `is_blank` is null, or says for each point of `y` whether its sums are to be exactly 0.
  void (*to_outputs)(const TiledPictures& pictures, const TileRun& run, const float* from, const bool* is_blank,
                     const Epilogue& epilogue, float* y);
  /// The transposes of the last two, for the kernel's gradient.
  FromTiles from_output_gradients;
  void (*to_kernel_gradients)(const KernelBlock& block, const float* from, float* dkernels);
};

/// `taps` is 3 or 5.
const WinogradTransforms& best_winograd_transforms(int64_t taps);

}  // namespace lamina::cpu
