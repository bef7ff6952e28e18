#pragma once

// What Winograd's three passes share: where the method applies, where it pays, and which products it needs.

#include <array>
#include <optional>
#include <vector>

#include "backends/cpu/conv/bands.h"
#include "backends/cpu/runtime/panels.h"
#include "backends/cpu/runtime/scratch.h"
#include "backends/cpu/runtime/volume.h"
#include "backends/cpu/simd/winograd_products.h"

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
                Prefetcher& upcoming, bool is_written = false) const;
  /// The cache lines of so many tiles' points, with so many channels.
  int64_t lines(int64_t tiles, int64_t channels) const {
    return tiles * transforms.side * transforms.side * channels / 16;
  }
  /// A row of a stretch of tiles' inputs or outputs, all zeros.
  std::vector<float> blank_row() const {
    const int64_t points = std::min(max_stretch_tiles * tile_side, std::max(source.width, result.width));
    return std::vector<float>(points * std::max(source.channels, result.channels));
  }
  int64_t chunks(int64_t channels) const { return divide_up(channels, products.chunk); }

  /// The size of the kernel along one axis.
  int64_t taps;
  int64_t batch;
  TiledPictures source, result;
  WinogradTransforms transforms;
  WinogradProducts products;
};

/// The most tiles that are multiplied together.
inline constexpr int64_t max_block_tiles = 96;

/// Lists the tiles of a block that each position needs. A tile's first row of positions serves only its first row of
/// outputs, and so with the last row and the columns. So a tile that reaches past the picture needs fewer products.
class NeededTiles {
 public:
  NeededTiles(const WinogradTiles& tiles, int64_t first, int64_t count);
  NeededTiles(const NeededTiles&) = delete;
  NeededTiles& operator=(const NeededTiles&) = delete;

  const TilesByPosition* by_position() const { return &by_position_; }

 private:
  /// One list for each of the first, middle and last rows of positions, times those of the columns.
  std::array<std::array<int32_t, max_block_tiles>, 9> lists_;
  TilesByPosition by_position_;
};

/// All tiles of an operand, transformed by a pass of their own, where several tasks need each.
class SharedTiles {
 public:
  SharedTiles() = default;
  SharedTiles(const WinogradTiles& tiles, const TiledPictures& pictures, WinogradTransforms::FromTiles transform,
              ScratchLayout& layout);

  void fill(const float* array, const float* blank, std::byte* scratch) const;
  /// From a tile that starts a group, and a channel that starts a chunk.
  Chunked<const float> at(std::byte* scratch, int64_t tile, int64_t channel) const {
    return {place(scratch, tile, channel), chunk_stride_};
  }

 private:
  float* place(std::byte* scratch, int64_t tile, int64_t channel) const {
    return array_.in(scratch) + channel / chunk_ * chunk_stride_ + tile_place(tile) * chunk_;
  }

  TiledPictures pictures_{};
  WinogradTransforms::FromTiles transform_ = nullptr;
  int64_t chunk_stride_ = 0, chunk_ = 0;
  ScratchArray<float> array_;
  Chunks filling_;
};

}  // namespace lamina::cpu
