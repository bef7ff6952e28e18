#include "backends/cpu/conv/winograd.h"

#include "backends/cpu/simd/pack.h"

namespace lamina::cpu {
namespace {

/// The kernel is transformed in pieces of a panel with this many source channels.
constexpr int64_t piece_channels = 16;
/// With more pairs of channels, waiting for the kernel costs more than waiting for the pictures.
constexpr int64_t max_cached_pairs = 96 * 96;

/// A block should stay in L2. But each block fetches the whole kernel, so a large kernel needs many tiles to pay for
/// it.
int64_t wanted_block_tiles(const WinogradTiles& tiles) {
  const int64_t pairs = tiles.source.channels * tiles.result.channels;
  return pairs <= 32 * 32 ? 48 : pairs <= 128 * 128 ? 36 : 64;
}

}  // namespace

Winograd::Winograd(Direction direction, const WinogradTiles& tiles, const Tensor& constant_kernel,
                   ScratchLayout& layout)
    : direction_(direction),
      tiles_(tiles),
      panels_(tiles.result.channels, tiles.gemm.lanes, tiles.gemm.panel_width),
      blank_(tiles.blank_row()) {
  const int64_t across = tiles.result.tiles_across, wanted = wanted_block_tiles(tiles);
  band_tiles_ = shareable_piece(tiles.count() / across, wanted / across) * across;
  block_tiles_ = even_piece(band_tiles_, wanted);
  const int64_t bands = divide_up(tiles.count(), band_tiles_);
  // Each part of a band transforms its inputs again, so there are no more parts than threads need.
  panels_per_task_ = divide_up(panels_.count, divide_up(useful_workers(tiles.cycles()), bands));
  tasks_per_band_ = divide_up(panels_.count, panels_per_task_);
  schedule_ = Schedule(bands * tasks_per_band_, tiles.cycles());

  source_stride_ = round_up(tiles.source.channels, tiles.gemm.lanes);
  product_stride_ = panels_per_task_ * panels_.width;
  source_rows_ = multiples(block_tiles_, source_stride_);
  product_rows_ = multiples(block_tiles_, product_stride_);
  block_stride_ = odd_lines(block_tiles_ * std::max(source_stride_, product_stride_));
  blocks_ = layout.add((tile_positions + 1) * block_stride_, schedule_.workers());

  weight_stride_ = odd_lines(panels_.count * tiles.source.channels * panels_.width);
  weights_ = PackedWeights(constant_kernel, {"winograd", {static_cast<int64_t>(direction), panels_.width}},
                           tile_positions * weight_stride_, layout);
  transforming_ = Schedule(panels_.count * divide_up(tiles.source.channels, piece_channels),
                           100 * weight_stride_ / tiles.gemm.lanes);
  gathered_taps_ = layout.add(tiles.taps * tiles.taps * piece_channels * panels_.width, transforming_.workers());
}

std::vector<int64_t> Winograd::band_starts() const {
  const TiledPictures& result = tiles_.result;
  std::vector<int64_t> starts;
  for (int64_t tile = 0; tile < tiles_.count(); tile += band_tiles_) {
    const int64_t row = tile / result.tiles_across;
    starts.push_back((row / result.tiles_down * result.height + row % result.tiles_down * tiles_.transforms.side) *
                     result.width);
  }
  return starts;
}

void Winograd::run(const Arrays& arrays) const {
  const float* weights = weights_.get(arrays.scratch, [&](float* to) { transform_kernel(arrays, to); });
  schedule_.run([&](int64_t task, int worker) { run_task(arrays, weights, task, worker); });
}

void Winograd::transform_kernel(const Arrays& arrays, float* to) const {
  const bool is_backward = direction_ == Direction::backward;
  const int64_t sources = tiles_.source.channels, results = tiles_.result.channels, taps = tiles_.taps * tiles_.taps;
  const int64_t pieces = divide_up(sources, piece_channels), width = panels_.width;
  transforming_.run([&](int64_t task, int worker) {
    const int64_t panel = task / pieces, first = task % pieces * piece_channels;
    const int64_t rows = std::min(piece_channels, sources - first);
    const int64_t corner = is_backward ? panel * width * sources + first : first * results + panel * width;
    float* gathered = gathered_taps_.in(arrays.scratch, worker);
    // The last panel may be narrower.
    if (panels_.columns_of(panel) < width) std::fill_n(gathered, taps * rows * width, 0.0F);
    for (int64_t tap = 0; tap < taps; ++tap) {
      pack_panel({arrays.kernel + (is_backward ? taps - 1 - tap : tap) * sources * results + corner,
                  is_backward ? sources : results, gathered + tap * rows * width, width, rows,
                  panels_.columns_of(panel), is_backward});
    }
    tiles_.transforms.from_kernels({rows * width, rows * width, weight_stride_}, gathered,
                                   to + (panel * sources + first) * width);
  });
}

void Winograd::run_task(const Arrays& arrays, const float* weights, int64_t task, int worker) const {
  const int64_t band = task / tasks_per_band_, sources = tiles_.source.channels;
  const int64_t first_panel = task % tasks_per_band_ * panels_per_task_;
  const int64_t end_panel = std::min(first_panel + panels_per_task_, panels_.count);
  const int64_t channel = first_panel * panels_.width;
  const int64_t channels = std::min(end_panel * panels_.width, panels_.columns) - channel;
  // Each position's products take the place of the inputs of the one before it, which is still in the cache.
  float* const products = blocks_.in(arrays.scratch, worker);
  float* const inputs = products + block_stride_;

  GemmBlock block = GemmBlock::dense(source_rows_, sources, 1, panels_.width, product_rows_);

  Prefetcher upcoming;
  block.upcoming = &upcoming;
  const bool streams_weights = weight_stride_ > max_cached_pairs;
  const int64_t end = std::min(tiles_.count(), (band + 1) * band_tiles_);
  for (int64_t tile = band * band_tiles_; tile < end; tile += block_tiles_) {
    block.rows = std::min(block_tiles_, end - tile);
    tiles_.transforms.from_inputs(tiles_.source, {tile, block.rows, 0, sources, block_stride_, source_stride_},
                                  arrays.source, blank_.data(), inputs);
    upcoming.clear();
    for (const float* array : {static_cast<const float*>(arrays.result), arrays.epilogue.addend, arrays.epilogue.gate})
      tiles_.announce(tiles_.result, array, tile, block.rows, upcoming);
    tiles_.announce(tiles_.source, arrays.source, tile + block.rows, block_tiles_, upcoming);
    for (int64_t position = 0; position < tile_positions; ++position) {
      block.a = inputs + position * block_stride_;
      for (int64_t panel = first_panel; panel < end_panel; ++panel) {
        block.columns = round_up(panels_.columns_of(panel), tiles_.gemm.lanes);
        block.b = weights + position * weight_stride_ + panel * sources * panels_.width;
        block.c = products + position * block_stride_ + (panel - first_panel) * panels_.width;
        if (streams_weights) {
          upcoming.clear();
          const int64_t panel_floats = sources * panels_.width;
          upcoming.add(block.b,
                       panel + 1 < end_panel ? panel_floats : weight_stride_ - (panel - first_panel) * panel_floats,
                       panel_floats);
        }
        tiles_.gemm.multiply_plain(block);
      }
    }
    tiles_.transforms.to_outputs(tiles_.result, {tile, block.rows, channel, channels, block_stride_, product_stride_},
                                 products, arrays.epilogue, arrays.result);
  }
  if (arrays.moments != nullptr) arrays.moments->measure(arrays.result, band, channel, channels, arrays.scratch);
}

}  // namespace lamina::cpu
