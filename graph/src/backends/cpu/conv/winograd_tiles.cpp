#include "backends/cpu/conv/winograd_tiles.h"

namespace lamina::cpu {
namespace {

/// The cycles to transform one vector of channels of one tile.
constexpr int64_t source_transform_cycles = 130, result_transform_cycles = 110;
/// To fetch a weight from beyond the core's own caches takes about this long for each 3 floats.
constexpr int64_t weight_cycles = 2;

}  // namespace

std::optional<WinogradTiles> WinogradTiles::of(Direction direction, const Volume& volume, const Shape& kernel) {
  const int64_t taps = volume.x.size;
  const auto fits = [&](const prim::WindowAxis& axis) {
    return axis.size == taps && axis.stride == 1 && axis.dilation == 1 && axis.pad_before < taps &&
           axis.output + taps - 1 - axis.input - axis.pad_before < taps;
  };
  if (kernel.rank() != 4 || (taps != 3 && taps != 5) || !fits(volume.y) || !fits(volume.x)) return {};
  if (kernel[2] != volume.channels) return {};

  const WinogradTransforms& transforms = best_winograd_transforms(taps);
  TiledPictures source{volume.y.input, volume.x.input, volume.channels, 0, 0, volume.y.pad_before, volume.x.pad_before};
  TiledPictures result{volume.y.output, volume.x.output, kernel.back(), 0, 0};
  if (direction == Direction::backward) {
    std::swap(source, result);
    source.top = taps - 1 - std::exchange(result.top, 0);
    source.left = taps - 1 - std::exchange(result.left, 0);
  }
  source.tiles_down = result.tiles_down = divide_up(result.height, transforms.side);
  source.tiles_across = result.tiles_across = divide_up(result.width, transforms.side);
  // Two tiles that each lack an outer row save more products than one that lacks two rows.
  result.top = result.tiles_down * transforms.side - result.height >= 2 ? 1 : 0;
  result.left = result.tiles_across * transforms.side - result.width >= 2 ? 1 : 0;
  source.top += result.top;
  source.left += result.left;
  const WinogradTiles tiles{taps, volume.batch, source, result, transforms, best_winograd_products()};

  const auto fetching = [&](int64_t positions) {
    return positions * source.channels * result.channels * weight_cycles / 3;
  };
  const int64_t points = volume.batch * result.height * result.width;
  const int64_t direct = product_cycles(best_gemm(), points, result.channels, taps * taps * source.channels);
  if (10 * (tiles.cycles() + fetching(tile_positions)) > 9 * (direct + fetching(taps * taps))) return {};
  return tiles;
}

void WinogradTiles::announce(const TiledPictures& pictures, const float* array, int64_t first_tile, int64_t tiles,
                             Prefetcher& upcoming, bool is_written) const {
  if (first_tile >= count() || array == nullptr) return;
  const int64_t side = transforms.side, reach = &pictures == &source ? tile_side : side;
  const auto row_of = [&](int64_t tile, int64_t within) {
    const int64_t row = tile / pictures.tiles_across;
    return row / pictures.tiles_down * pictures.height +
           std::clamp<int64_t>(row % pictures.tiles_down * side - pictures.top + within, 0, pictures.height);
  };
  const int64_t first = row_of(first_tile, 0), rows = row_of(first_tile + tiles - 1, reach) - first;
  const int64_t row_floats = pictures.width * pictures.channels;
  const int64_t column = first_tile % pictures.tiles_across;
  if (column + tiles >= pictures.tiles_across)
    return upcoming.add(array, first * row_floats, rows * row_floats, 1, 0, is_written);
  upcoming.add(array, first * row_floats + column * side * pictures.channels, tiles * side * pictures.channels, rows,
               row_floats, is_written);
}

int64_t WinogradTiles::cycles() const {
  const auto positions = [&](int64_t tiles, int64_t length) {
    return tiles * tile_side - std::min<int64_t>(tiles * transforms.side - length, 2);
  };
  const int64_t needed =
      batch * positions(result.tiles_down, result.height) * positions(result.tiles_across, result.width);
  const int64_t source_vectors = divide_up(source.channels, products.lanes);
  const int64_t result_vectors = divide_up(result.channels, products.lanes);
  // A product of fewer than four tiles waits for its own sums.
  return std::max(needed, 4 * tile_positions) * result_vectors * (source.channels + 2) / 2 +
         count() * (source_vectors * source_transform_cycles + result_vectors * result_transform_cycles);
}

NeededTiles::NeededTiles(const WinogradTiles& tiles, int64_t first, int64_t count) {
  const TiledPictures& result = tiles.result;
  const int64_t side = tiles.transforms.side, chunk = tiles.products.chunk;
  if (result.height % side == 0 && result.width % side == 0) {
    for (int64_t tile = 0; tile < count; ++tile) lists_[0][tile] = static_cast<int32_t>(tile_place(tile) * chunk);
    by_position_.fill(std::span(lists_[0]).first(count));
    return;
  }
  std::array<size_t, 9> sizes{};
  int64_t across = first % result.tiles_across, down = first / result.tiles_across % result.tiles_down;
  for (int64_t tile = 0; tile < count; ++tile) {
    const int64_t y = down * side - result.top, x = across * side - result.left;
    const std::array rows{y >= 0, true, y + side <= result.height}, columns{x >= 0, true, x + side <= result.width};
    for (size_t row = 0; row < 3; ++row) {
      for (size_t column = 0; column < 3; ++column) {
        const size_t list = row * 3 + column;
        lists_[list][sizes[list]] = static_cast<int32_t>(tile_place(tile) * chunk);
        sizes[list] += rows[row] && columns[column] ? 1 : 0;
      }
    }
    if (++across < result.tiles_across) continue;
    across = 0;
    if (++down == result.tiles_down) down = 0;
  }
  const auto kind = [](int64_t index) { return index == 0 ? 0 : index < tile_side - 1 ? 1 : 2; };
  for (int64_t position = 0; position < tile_positions; ++position) {
    const size_t list = kind(position / tile_side) * 3 + kind(position % tile_side);
    by_position_[position] = std::span(lists_[list]).first(sizes[list]);
  }
}

SharedTiles::SharedTiles(const WinogradTiles& tiles, const TiledPictures& pictures,
                         WinogradTransforms::FromTiles transform, ScratchLayout& layout)
    : pictures_(pictures),
      transform_(transform),
      chunk_stride_(tiles.products.chunk_stride(tiles.count())),
      chunk_(tiles.products.chunk),
      array_(layout.add(tiles.chunks(pictures.channels) * chunk_stride_)),
      filling_(tiles.count(), divide_up(pictures.channels, tiles.products.lanes) * source_transform_cycles,
               group_tiles) {}

void SharedTiles::fill(const float* array, const float* blank, std::byte* scratch) const {
  filling_.run([&](int64_t first, int64_t count) {
    transform_(pictures_, {first, count, 0, pictures_.channels, chunk_stride_}, array, blank, place(scratch, first, 0));
  });
}

}  // namespace lamina::cpu
