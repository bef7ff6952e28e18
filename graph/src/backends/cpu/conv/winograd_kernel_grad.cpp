#include "backends/cpu/conv/winograd_kernel_grad.h"

#include "backends/cpu/runtime/partial_sums.h"

namespace lamina::cpu {
namespace {

/// Transforming a slice's sums back costs as much as four of its tiles.
constexpr int64_t min_slice_tiles = 64;
constexpr int64_t max_tile_slices = 64, max_tile_slice_floats = int64_t{1} << 20;
/// A task's sums, 36 for each pair of these, stay in the cache.
constexpr int64_t max_part_channels = 64;
constexpr int64_t max_part_filters = 128;
constexpr int64_t max_block_tiles = 48;

/// For each position, a product whose rows are the channels and whose depth is the tiles. A task takes a slice of the
/// tiles, and some of the channels and filters.
class WinogradGradPlan {
 public:
  WinogradGradPlan(const WinogradTiles& tiles, ScratchLayout& layout)
      : tiles_(tiles), channels_(tiles.source.channels), filters_(tiles.result.channels), blank_(tiles.blank_row()) {
    const int64_t kernel_floats = tiles.taps * tiles.taps * channels_ * filters_;
    const int64_t most_slices = std::clamp<int64_t>(max_tile_slice_floats / kernel_floats, 1, max_tile_slices);
    slice_tiles_ =
        shareable_piece(tiles.count(), std::max<int64_t>(min_slice_tiles, divide_up(tiles.count(), most_slices)));
    block_tiles_ = even_piece(slice_tiles_, max_block_tiles);
    const int64_t slices = divide_up(tiles.count(), slice_tiles_);
    partial_sums_ = PartialSums(slices, kernel_floats, layout);

    const Gemm& gemm = tiles.gemm;
    part_channels_ = round_up(even_piece(channels_, max_part_channels), gemm.lanes);
    part_filters_ = round_up(even_piece(filters_, max_part_filters), gemm.lanes);
    while (slices * parts() < useful_workers(tiles.cycles()) &&
           std::max(part_channels_, part_filters_) > gemm.panel_width) {
      int64_t& larger = part_filters_ > part_channels_ ? part_filters_ : part_channels_;
      larger = round_up(divide_up(larger, 2), gemm.lanes);
    }
    schedule_ = Schedule(slices * parts(), tiles.cycles());

    input_stride_ = odd_lines(block_tiles_ * part_channels_);
    gradient_stride_ = odd_lines(block_tiles_ * part_filters_);
    sum_stride_ = odd_lines(part_channels_ * part_filters_);
    inputs_ = layout.add(tile_positions * input_stride_, schedule_.workers());
    gradients_ = layout.add(tile_positions * gradient_stride_, schedule_.workers());
    sums_ = layout.add(tile_positions * sum_stride_, schedule_.workers());
    input_rows_ = multiples(part_channels_, 1);
    sum_rows_ = multiples(part_channels_, part_filters_);
  }

  void operator()(const KernelArgs& args) const {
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
    float *inputs = inputs_.in(args.scratch, worker), *gradients = gradients_.in(args.scratch, worker);
    float* sums = sums_.in(args.scratch, worker);
    const Panels panels(round_up(filters, tiles_.gemm.lanes), tiles_.gemm.lanes, tiles_.gemm.panel_width);

    GemmBlock block = GemmBlock::dense(input_rows_, 1, part_channels_, part_filters_, sum_rows_);
    block.rows = channels;

    Prefetcher upcoming;
    block.upcoming = &upcoming;
    const int64_t first = slice * slice_tiles_, end = std::min(tiles_.count(), first + slice_tiles_);
    for (int64_t tile = first; tile < end; tile += block_tiles_) {
      block.depth = std::min(block_tiles_, end - tile);
      block.accumulate = tile != first;
      tiles_.transforms.from_inputs(tiles_.source,
                                    {tile, block.depth, channel, channels, input_stride_, part_channels_},
                                    args.in<float>(0), blank_.data(), inputs);
      tiles_.transforms.from_output_gradients(tiles_.result,
                                              {tile, block.depth, filter, filters, gradient_stride_, part_filters_},
                                              args.in<float>(1), blank_.data(), gradients);
      upcoming.clear();
      tiles_.announce(tiles_.source, args.in<float>(0), tile + block.depth, block_tiles_, upcoming);
      tiles_.announce(tiles_.result, args.in<float>(1), tile + block.depth, block_tiles_, upcoming);
      for (int64_t position = 0; position < tile_positions; ++position) {
        block.a = inputs + position * input_stride_;
        for (int64_t panel = 0; panel < panels.count; ++panel) {
          block.columns = panels.columns_of(panel);
          block.b = gradients + position * gradient_stride_ + panel * panels.width;
          block.c = sums + position * sum_stride_ + panel * panels.width;
          tiles_.gemm.multiply_plain(block);
        }
      }
    }
    float* result = partial_sums_.term(args.scratch, slice, args.out<float>()) + channel * filters_ + filter;
    for (int64_t row = 0; row < channels; ++row) {
      tiles_.transforms.to_kernel_gradients({filters, channels_ * filters_, sum_stride_}, sums + sum_rows_[row],
                                            result + row * filters_);
    }
  }

  WinogradTiles tiles_;
  int64_t channels_, filters_;
  int64_t slice_tiles_, block_tiles_, part_channels_, part_filters_;
  /// The strides from one of a tile's positions to the next.
  int64_t input_stride_, gradient_stride_, sum_stride_;
  std::vector<int64_t> input_rows_, sum_rows_;
  std::vector<float> blank_;
  ScratchArray<float> inputs_, gradients_, sums_;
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
