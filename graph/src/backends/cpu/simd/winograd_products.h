#pragma once

// The matrix products of Winograd's convolution, one for each position of the transformed tiles.

#include <array>
#include <cstdint>
#include <span>

#include "backends/cpu/simd/winograd.h"

namespace lamina::cpu {

/// For each position, the offsets of the tiles that take part in its product.
using TilesByPosition = std::array<std::span<const int32_t>, tile_positions>;

/// An array in the layout of transformed tiles.
template <class Float>
struct Chunked {
  Float* data;
  int64_t chunk_stride;
};

/// products (tiles × columns) = inputs (tiles × depth) × weights (depth × columns), for each position.
struct TileProduct {
  const TilesByPosition* tiles;
  /// The columns are whole vectors.
  int64_t depth, columns;
  Chunked<const float> inputs;
  /// A position's panels follow each other, each as wide as `panel_columns` says.
  const float* weights;
  int64_t weight_stride;
  /// They may start one slot before the inputs, so that each position's take the place of the last one's inputs.
  Chunked<float> products;
  bool accumulate;
  /// Whether the operands come from beyond L2, so that each position fetches the next one's.
  bool prefetches;
  Prefetcher* upcoming;
  /// How many lines of `upcoming` to fetch for each panel of each position.
  int64_t upcoming_lines;
};

/// sums (rows × columns) = transposed inputs (rows × tiles) × gradients (tiles × columns), for each position.
struct KernelProduct {
  const TilesByPosition* tiles;
  /// The columns are whole vectors.
  int64_t rows, columns;
  Chunked<const float> inputs, gradients;
  /// As in a KernelBlock.
  Chunked<float> sums;
  bool accumulate;
  Prefetcher* upcoming;
  int64_t upcoming_lines;
};

/// One instruction set's products.
struct WinogradProducts {
  int64_t lanes, chunk;
  /// The columns of a usual panel, of the widest, and the rows of a usual register tile.
  int64_t panel_width, max_panel_width, tile_rows;
  void (*multiply_tiles)(const TileProduct& product);
  void (*multiply_kernels)(const KernelProduct& product);

  /// The width of the next panel, if so many columns are left. A lone last vector joins the panel before it if it can.
  constexpr int64_t panel_columns(int64_t left) const { return left <= max_panel_width ? left : panel_width; }
  /// The floats that so many tiles take in each chunk.
  int64_t chunk_stride(int64_t tiles) const {
    return tile_place(tiles + group_tiles - 1) / group_tiles * group_tiles * chunk;
  }
};

const WinogradProducts& best_winograd_products();

}  // namespace lamina::cpu
