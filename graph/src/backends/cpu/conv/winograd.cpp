#include "backends/cpu/conv/winograd.h"

#include "backends/cpu/matmul/packed_weights.h"
#include "backends/cpu/simd/pack.h"

namespace lamina::cpu {
namespace {

// These were measured on Zen 3, with 16 to 512 channels.
/// With more pairs of channels, a block's operands no longer stay in L2.
constexpr int64_t max_cached_pairs = 48 * 48;
/// With more pairs, the transformed kernel takes over 2 MiB, and needs many tiles to pay for fetching it.
constexpr int64_t max_small_pairs = 128 * 128;
constexpr int64_t small_kernel_tiles = 48, large_kernel_tiles = 66;
/// A block is halved if it then takes no more than half of L2.
constexpr int64_t cached_block_floats = 57344;
/// The source channels of a piece of the kernel, where it is stored and where it is used at once.
constexpr int64_t stored_piece_depth = 16, used_piece_depth = 64;

int64_t channel_pairs(const WinogradTiles& tiles) { return tiles.source.channels * tiles.result.channels; }

/// The result's channels as the products' panels.
class TilePanels {
 public:
  explicit TilePanels(const WinogradTiles& tiles) {
    const int64_t columns = round_up(tiles.result.channels, tiles.products.lanes);
    while (starts_.back() < columns)
      starts_.push_back(starts_.back() + tiles.products.panel_columns(columns - starts_.back()));
  }

  int64_t count() const { return std::ssize(starts_) - 1; }
  /// The end of the last panel is `start(count())`.
  int64_t start(int64_t panel) const { return starts_[std::min(panel, count())]; }
  int64_t width(int64_t panel) const { return start(panel + 1) - start(panel); }

 private:
  std::vector<int64_t> starts_{0};
};

/// Transforms the kernel in pieces: some source channels of one panel.
class KernelPieces {
 public:
  KernelPieces(Direction direction, const WinogradTiles& tiles, int64_t piece_depth)
      : tiles_(tiles),
        is_backward_(direction == Direction::backward),
        depth_(tiles.source.channels),
        piece_depth_(piece_depth) {}

  int64_t depth() const { return depth_; }
  int64_t count() const { return divide_up(depth_, piece_depth_); }
  int64_t start(int64_t piece) const { return piece * piece_depth_; }
  int64_t depth_of(int64_t piece) const { return std::min(piece_depth_, depth_ - start(piece)); }
  int64_t max_floats() const { return piece_depth_ * tiles_.products.max_panel_width; }
  int64_t buffer_floats() const { return taps() * max_floats(); }

  void transform(const float* kernel, int64_t piece, int64_t column, int64_t width, float* buffer, float* to,
                 int64_t position_stride) const {
    const int64_t rows = depth_of(piece), floats = rows * width;
    for (int64_t tap = 0; tap < taps(); ++tap) {
      pack_panel({kernel + (is_backward_ ? taps() - 1 - tap : tap) * tap_floats() + corner(piece, column), stride(),
                  buffer + tap * floats, width, rows, std::min(width, tiles_.result.channels - column), is_backward_});
    }
    tiles_.transforms.from_kernels({floats, floats, position_stride}, buffer, to);
  }

 private:
  int64_t taps() const { return tiles_.taps * tiles_.taps; }
  int64_t tap_floats() const { return tiles_.source.channels * tiles_.result.channels; }
  int64_t stride() const { return is_backward_ ? tiles_.source.channels : tiles_.result.channels; }
  int64_t corner(int64_t piece, int64_t column) const {
    return is_backward_ ? column * stride() + start(piece) : start(piece) * stride() + column;
  }

  WinogradTiles tiles_;
  bool is_backward_;
  int64_t depth_, piece_depth_;
};

/// A band is some rows of tiles, which may span pictures. A task takes some of its result's channels. It transforms a
/// block of tiles, multiplies each of their 36 positions with that of the kernel, and transforms the products back.
class WinogradByBands final : public Convolver {
 public:
  WinogradByBands(Direction direction, const WinogradTiles& tiles, const Tensor& constant_kernel, ScratchLayout& layout)
      : tiles_(tiles), panels_(tiles), pieces_(direction, tiles, stored_piece_depth), blank_(tiles.blank_row()) {
    const int64_t across = tiles.result.tiles_across;
    const int64_t wanted = channel_pairs(tiles) > max_small_pairs ? large_kernel_tiles : small_kernel_tiles;
    const int64_t cached =
        cached_block_floats / (tile_positions * std::max(tiles.source.channels, tiles.result.channels));
    const int64_t most = cached >= wanted / 2 && cached < wanted ? wanted / 2 : wanted;
    // Bands of several blocks have fewer statistics to merge, unless that would leave too few tasks.
    const bool has_many = tiles.count() / wanted * panels_.count() >= 64;
    band_tiles_ = shareable_piece(tiles.count() / across, (has_many ? wanted : most) / across) * across;
    block_tiles_ = std::min(band_tiles_, round_up(even_piece(band_tiles_, most), tiles.products.tile_rows));
    const int64_t bands = divide_up(tiles.count(), band_tiles_);
    // Each part of a band transforms its inputs again, so there are no more parts than threads need.
    panels_per_task_ = divide_up(panels_.count(), divide_up(useful_workers(tiles.cycles()), bands));
    tasks_per_band_ = divide_up(panels_.count(), panels_per_task_);
    schedule_ = Schedule(bands * tasks_per_band_, tiles.cycles());

    chunk_stride_ = tiles.products.chunk_stride(block_tiles_);
    const int64_t most_columns = std::min(tiles.result.channels, panels_per_task_ * tiles.products.max_panel_width);
    blocks_ = layout.add_private(tiles.chunks(std::max(tiles.source.channels, most_columns)) * chunk_stride_,
                                 schedule_.workers());

    weight_stride_ = odd_lines(panels_.start(panels_.count()) * pieces_.depth());
    weights_ = PackedWeights(constant_kernel, {"winograd", {static_cast<int64_t>(direction), tiles.products.lanes}},
                             tile_positions * weight_stride_, layout);
    transforming_ = Schedule(panels_.count() * pieces_.count(), 100 * weight_stride_ / tiles.products.lanes);
    gathered_taps_ = layout.add_private(pieces_.buffer_floats(), transforming_.workers());
  }

  std::vector<int64_t> band_starts() const override {
    const TiledPictures& result = tiles_.result;
    std::vector<int64_t> starts;
    for (int64_t tile = 0; tile < tiles_.count(); tile += band_tiles_) {
      const int64_t row = tile / result.tiles_across;
      const int64_t y = std::max<int64_t>(row % result.tiles_down * tiles_.transforms.side - result.top, 0);
      starts.push_back((row / result.tiles_down * result.height + y) * result.width);
    }
    return starts;
  }

  void run(const Arrays& arrays) const override {
    const float* weights = weights_.get(arrays.scratch, [&](float* to) { transform_kernel(arrays, to); });
    schedule_.run([&](int64_t task, int worker) { run_task(arrays, weights, task, worker); });
  }

 private:
  void transform_kernel(const Arrays& arrays, float* to) const {
    transforming_.run([&](int64_t task, int worker) {
      const int64_t panel = task / pieces_.count(), piece = task % pieces_.count();
      const int64_t column = panels_.start(panel), width = panels_.width(panel);
      pieces_.transform(arrays.kernel, piece, column, width, gathered_taps_.in(arrays.scratch, worker),
                        to + column * pieces_.depth() + pieces_.start(piece) * width, weight_stride_);
    });
  }

  void run_task(const Arrays& arrays, const float* weights, int64_t task, int worker) const {
    const int64_t band = task / tasks_per_band_, panel = task % tasks_per_band_ * panels_per_task_;
    const int64_t channel = panels_.start(panel), columns = panels_.start(panel + panels_per_task_) - channel;
    const int64_t channels = std::min(columns, tiles_.result.channels - channel);
    float* const products = blocks_.in(arrays.scratch, worker);
    float* const inputs = products + group_tiles * tiles_.products.chunk;

    const int64_t end = std::min(tiles_.count(), (band + 1) * band_tiles_);
    for (int64_t tile = band * band_tiles_; tile < end; tile += block_tiles_) {
      const int64_t count = std::min(block_tiles_, end - tile);
      tiles_.transforms.from_inputs(tiles_.source, {tile, count, 0, tiles_.source.channels, chunk_stride_},
                                    arrays.source, blank_.data(), inputs);
      Prefetcher upcoming;
      tiles_.announce(tiles_.result, arrays.result, tile, count, upcoming, tasks_per_band_ == 1);
      const float* addend = arrays.epilogue.addend != arrays.result ? arrays.epilogue.addend : nullptr;
      for (const float* array : {addend, arrays.epilogue.gate})
        tiles_.announce(tiles_.result, array, tile, count, upcoming);
      tiles_.announce(tiles_.source, arrays.source, tile + count, block_tiles_, upcoming);
      const int64_t laid_like_result = 1 + (addend != nullptr ? 1 : 0) + (arrays.epilogue.gate != nullptr ? 1 : 0);
      const int64_t lines =
          tiles_.lines(count, 3 * tiles_.source.channels / 2 + laid_like_result * tiles_.result.channels);
      const NeededTiles needed(tiles_, tile, count);
      tiles_.products.multiply_tiles(
          {.tiles = needed.by_position(),
           .depth = pieces_.depth(),
           .columns = columns,
           .inputs = {inputs, chunk_stride_},
           .weights = weights + channel * pieces_.depth(),
           .weight_stride = weight_stride_,
           .products = {products, chunk_stride_},
           .accumulate = false,
           .prefetches = channel_pairs(tiles_) > max_cached_pairs,
           .upcoming = &upcoming,
           .upcoming_lines = std::min(lines / (tile_positions * panels_per_task_) + 1, max_burst_lines)});
      tiles_.transforms.to_outputs(tiles_.result, {tile, count, channel, channels, chunk_stride_}, products,
                                   arrays.is_blank, arrays.epilogue, arrays.result);
    }
    if (arrays.moments != nullptr) arrays.moments->measure(arrays.result, band, channel, channels, arrays.scratch);
  }

  WinogradTiles tiles_;
  TilePanels panels_;
  KernelPieces pieces_;
  int64_t band_tiles_, block_tiles_, panels_per_task_, tasks_per_band_, chunk_stride_, weight_stride_;
  std::vector<float> blank_;
  PackedWeights weights_;
  ScratchArray<float> blocks_, gathered_taps_;
  Schedule transforming_, schedule_;
};

/// For a large kernel and few tiles, where the transformed kernel would be read just once, from memory. All inputs are
/// transformed first. A task takes one panel, and transforms each piece of the kernel when it needs it.
class WinogradByPanels final : public Convolver {
 public:
  WinogradByPanels(Direction direction, const WinogradTiles& tiles, ScratchLayout& layout)
      : tiles_(tiles),
        panels_(tiles),
        pieces_(direction, tiles, used_piece_depth),
        needed_(tiles, 0, tiles.count()),
        weight_stride_(odd_lines(pieces_.max_floats())),
        chunk_stride_(tiles.products.chunk_stride(tiles.count())),
        blank_(tiles.blank_row()),
        schedule_(panels_.count(), tiles.cycles()),
        inputs_(tiles, tiles.source, tiles.transforms.from_inputs, layout),
        gathered_taps_(layout.add_private(pieces_.buffer_floats(), schedule_.workers())),
        weights_(layout.add_private(tile_positions * weight_stride_, schedule_.workers())),
        products_(
            layout.add_private(tiles.chunks(tiles.products.max_panel_width) * chunk_stride_, schedule_.workers())) {}

  std::vector<int64_t> band_starts() const override { return {0}; }

  void run(const Arrays& arrays) const override {
    inputs_.fill(arrays.source, blank_.data(), arrays.scratch);
    schedule_.run([&](int64_t panel, int worker) { run_task(arrays, panel, worker); });
  }

 private:
  void run_task(const Arrays& arrays, int64_t panel, int worker) const {
    const int64_t channel = panels_.start(panel), width = panels_.width(panel);
    float *weights = weights_.in(arrays.scratch, worker), *products = products_.in(arrays.scratch, worker);
    for (int64_t piece = 0; piece < pieces_.count(); ++piece) {
      pieces_.transform(arrays.kernel, piece, channel, width, gathered_taps_.in(arrays.scratch, worker), weights,
                        weight_stride_);
      Prefetcher upcoming;
      tiles_.products.multiply_tiles({.tiles = needed_.by_position(),
                                      .depth = pieces_.depth_of(piece),
                                      .columns = width,
                                      .inputs = inputs_.at(arrays.scratch, 0, pieces_.start(piece)),
                                      .weights = weights,
                                      .weight_stride = weight_stride_,
                                      .products = {products, chunk_stride_},
                                      .accumulate = piece > 0,
                                      .prefetches = true,
                                      .upcoming = &upcoming,
                                      .upcoming_lines = 0});
    }
    const int64_t channels = std::min(width, tiles_.result.channels - channel);
    tiles_.transforms.to_outputs(tiles_.result, {0, tiles_.count(), channel, channels, chunk_stride_}, products,
                                 arrays.is_blank, arrays.epilogue, arrays.result);
    if (arrays.moments != nullptr) arrays.moments->measure(arrays.result, 0, channel, channels, arrays.scratch);
  }

  WinogradTiles tiles_;
  TilePanels panels_;
  KernelPieces pieces_;
  NeededTiles needed_;
  int64_t weight_stride_, chunk_stride_;
  std::vector<float> blank_;
  Schedule schedule_;
  SharedTiles inputs_;
  ScratchArray<float> gathered_taps_, weights_, products_;
};

}  // namespace

ConvolverPtr plan_winograd(Direction direction, const WinogradTiles& tiles, const Tensor& constant_kernel,
                           ScratchLayout& layout) {
  if (tiles.count() <= max_block_tiles && channel_pairs(tiles) > max_small_pairs)
    return std::make_shared<WinogradByPanels>(direction, tiles, layout);
  return std::make_shared<WinogradByBands>(direction, tiles, constant_kernel, layout);
}

}  // namespace lamina::cpu
