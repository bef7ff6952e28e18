#include "backends/cpu/conv/winograd_kernel_grad.h"

#include "backends/cpu/runtime/partial_sums.h"

namespace lamina::cpu {
namespace {

// These were measured on Zen 3, with 16 to 512 channels.
/// Transforming a slice's sums back costs as much as four of its tiles.
constexpr int64_t min_slice_tiles = 64, max_tile_slices = 32;
/// A task transforms its own tiles if it has so many channels and filters, at about a quarter of its time. There are
/// enough slices for 64 such tasks.
constexpr int64_t least_own_part = 32, max_own_part = 128;
/// Up to so many tiles of a kernel with at least so many pairs are transformed once for all tasks, which then take
/// small parts.
constexpr int64_t max_shared_tiles = 256, least_shared_pairs = 128 * 128, max_shared_part = 64;
/// A block stays in L2 with few channels. With more it cannot, and is deeper, to add to the sums less often.
constexpr int64_t cached_block_tiles = 36, deep_block_tiles = 66, max_cached_channels = 64;

/// For each position, a product whose rows are the channels and whose depth is the tiles. A task takes a slice of the
/// tiles, and some of the channels and filters.
class WinogradGradPlan {
 public:
  WinogradGradPlan(const WinogradTiles& tiles, ScratchLayout& layout)
      : tiles_(tiles), channels_(tiles.source.channels), filters_(tiles.result.channels), blank_(tiles.blank_row()) {
    const int64_t kernel_floats = tiles.taps * tiles.taps * channels_ * filters_;
    const int64_t most_parts = divide_up(channels_, least_own_part) * divide_up(filters_, least_own_part);
    shares_ = tiles.count() <= max_shared_tiles && channels_ * filters_ >= least_shared_pairs;
    const int64_t most_slices = shares_ ? 1 : std::min(divide_up(64, most_parts), max_tile_slices);
    slice_tiles_ = shareable_piece(tiles.count(), std::max(min_slice_tiles, divide_up(tiles.count(), most_slices)));
    const int64_t wanted = channels_ + filters_ <= max_cached_channels ? cached_block_tiles : deep_block_tiles;
    block_tiles_ = round_up(even_piece(slice_tiles_, wanted), group_tiles);
    const int64_t slices = divide_up(tiles.count(), slice_tiles_);
    partial_sums_ = PartialSums(slices, kernel_floats, layout);

    const WinogradProducts& products = tiles.products;
    const int64_t max_part = shares_ ? max_shared_part : max_own_part;
    part_channels_ = round_up(even_piece(channels_, max_part), products.chunk);
    part_filters_ = round_up(even_piece(filters_, max_part), products.chunk);
    while (slices * parts() < parts_per_task(1, tiles.cycles()) && std::max(part_channels_, part_filters_) > 16) {
      int64_t& larger = part_filters_ > part_channels_ ? part_filters_ : part_channels_;
      larger = round_up(divide_up(larger, 2), products.chunk);
    }
    schedule_ = Schedule(slices * parts(), tiles.cycles());

    block_stride_ = products.chunk_stride(block_tiles_);
    sum_stride_ = part_channels_ * tile_slots * products.chunk;
    sums_ = layout.add_private(tiles.chunks(part_filters_) * sum_stride_, schedule_.workers());
    if (shares_) {
      shared_inputs_ = SharedTiles(tiles, tiles.source, tiles.transforms.from_inputs, layout);
      shared_gradients_ = SharedTiles(tiles, tiles.result, tiles.transforms.from_output_gradients, layout);
    } else {
      blocks_ = layout.add_private(tiles.chunks(part_channels_ + part_filters_) * block_stride_, schedule_.workers());
    }
  }

  void operator()(const KernelArgs& args) const {
    if (shares_) {
      shared_inputs_.fill(args.in<float>(0), blank_.data(), args.scratch);
      shared_gradients_.fill(args.in<float>(1), blank_.data(), args.scratch);
    }
    schedule_.run([&](int64_t task, int worker) { run_task(args, task, worker); });
    partial_sums_.add_up(args.scratch, args.out<float>());
  }

 private:
  int64_t filter_parts() const { return divide_up(filters_, part_filters_); }
  int64_t parts() const { return divide_up(channels_, part_channels_) * filter_parts(); }

  void run_task(const KernelArgs& args, int64_t task, int worker) const {
    const int64_t slice = task / parts();
    const int64_t channel = task % parts() / filter_parts() * part_channels_;
    const int64_t filter = task % filter_parts() * part_filters_;
    const int64_t channels = std::min(part_channels_, channels_ - channel);
    const int64_t filters = std::min(part_filters_, filters_ - filter);
    float* sums = sums_.in(args.scratch, worker);

    const int64_t first = slice * slice_tiles_, end = std::min(tiles_.count(), first + slice_tiles_);
    for (int64_t tile = first; tile < end; tile += block_tiles_) {
      const int64_t count = std::min(block_tiles_, end - tile);
      const NeededTiles needed(tiles_, tile, count);
      Prefetcher upcoming;
      KernelProduct product{.tiles = needed.by_position(),
                            .rows = channels,
                            .columns = round_up(filters, tiles_.products.lanes),
                            .inputs = {},
                            .gradients = {},
                            .sums = {sums, sum_stride_},
                            .accumulate = tile != first,
                            .upcoming = &upcoming,
                            .upcoming_lines = 0};
      if (shares_) {
        product.inputs = shared_inputs_.at(args.scratch, tile, channel);
        product.gradients = shared_gradients_.at(args.scratch, tile, filter);
      } else {
        float* inputs = blocks_.in(args.scratch, worker);
        float* gradients = inputs + tiles_.chunks(part_channels_) * block_stride_;
        tiles_.transforms.from_inputs(tiles_.source, {tile, count, channel, channels, block_stride_}, args.in<float>(0),
                                      blank_.data(), inputs);
        tiles_.transforms.from_output_gradients(tiles_.result, {tile, count, filter, filters, block_stride_},
                                                args.in<float>(1), blank_.data(), gradients);
        tiles_.announce(tiles_.source, args.in<float>(0), tile + count, block_tiles_, upcoming);
        tiles_.announce(tiles_.result, args.in<float>(1), tile + count, block_tiles_, upcoming);
        const int64_t fetches =
            tile_positions * tiles_.chunks(channels) * divide_up(filters, tiles_.products.panel_width);
        product.upcoming_lines =
            std::min(tiles_.lines(count, 3 * channels_ / 2 + filters_) / fetches + 1, max_burst_lines);
        product.inputs = {inputs, block_stride_};
        product.gradients = {gradients, block_stride_};
      }
      tiles_.products.multiply_kernels(product);
    }
    tiles_.transforms.to_kernel_gradients(
        {channels, filters, filters_, channels_ * filters_, sum_stride_}, sums,
        partial_sums_.term(args.scratch, slice, args.out<float>()) + channel * filters_ + filter);
  }

  WinogradTiles tiles_;
  int64_t channels_, filters_;
  bool shares_;
  int64_t slice_tiles_, block_tiles_, part_channels_, part_filters_;
  /// The strides from one chunk to the next.
  int64_t block_stride_, sum_stride_;
  std::vector<float> blank_;
  SharedTiles shared_inputs_, shared_gradients_;
  ScratchArray<float> blocks_, sums_;
  PartialSums partial_sums_;
  Schedule schedule_;
};

}  // namespace

Kernel plan_winograd_kernel_grad(const WinogradTiles& tiles) {
  ScratchLayout layout;
  WinogradGradPlan plan(tiles, layout);
  return {.run = std::move(plan), .scratch_bytes = layout.bytes()};
}

}  // namespace lamina::cpu
