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
  const WinogradTiles tiles{taps, volume.batch, source, result, transforms, best_gemm()};

  const auto fetching = [&](int64_t positions) {
    return positions * source.channels * result.channels * weight_cycles / 3;
  };
  const int64_t points = volume.batch * result.height * result.width;
  const int64_t direct = product_cycles(tiles.gemm, points, result.channels, taps * taps * source.channels);
  if (10 * (tiles.cycles() + fetching(tile_positions)) > 9 * (direct + fetching(taps * taps))) return {};
  return tiles;
}

void WinogradTiles::announce(const TiledPictures& pictures, const float* array, int64_t first_tile, int64_t tiles,
                             Prefetcher& upcoming) const {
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
  if (column + tiles >= pictures.tiles_across) return upcoming.add(array, first * row_floats, rows * row_floats);
  upcoming.add(array, first * row_floats + column * side * pictures.channels, tiles * side * pictures.channels, rows,
               row_floats);
}

int64_t WinogradTiles::cycles() const {
  return tile_positions * product_cycles(gemm, count(), result.channels, source.channels) +
         count() * (divide_up(source.channels, gemm.lanes) * source_transform_cycles +
                    divide_up(result.channels, gemm.lanes) * result_transform_cycles);
}

}  // namespace lamina::cpu
