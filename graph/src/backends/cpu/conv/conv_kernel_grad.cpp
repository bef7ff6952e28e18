#include <bit>

#include "backends/cpu/conv/bands.h"
#include "backends/cpu/conv/depth_multiplier.h"
#include "backends/cpu/conv/depthwise.h"
#include "backends/cpu/conv/kernel_grad_product.h"
#include "backends/cpu/conv/winograd_kernel_grad.h"
#include "backends/cpu/runtime/kernels.h"
#include "backends/cpu/runtime/partial_sums.h"
#include "backends/cpu/runtime/volume.h"
#include "backends/cpu/simd/pack.h"
#include "ops/conv.h"

namespace lamina::cpu {
namespace {

/// A band's panel of dy stays in L1 while the tiles pass.
constexpr int64_t band_panel_floats = 6144;
/// Bounds on the slices of the batch, each of which has a gradient of its own until they are added up.
constexpr int64_t max_slices = 64, max_slice_floats = int64_t{1} << 18;

/// A matrix product whose rows are the kernel's taps and channels, and whose depth is the points of the output.
/// A task takes a slice of the bands, and some blocks of the result: each a panel's columns in some rows.
class KernelGradPlan {
 public:
  KernelGradPlan(const Volume& volume, const Shape& kernel, ScratchLayout& layout)
      : volume_(volume),
        filters_(kernel.back()),
        kernel_floats_(kernel.elements()),
        groups_(best_gemm(), volume.channels / kernel[kernel.size() - 2], volume.channels, filters_),
        bands_(volume.batch, volume.channels, Reach::of(volume.z), Reach::of(volume.y), Reach::of(volume.x),
               std::min<int64_t>(band_panel_floats / std::min(groups_.panels.width, best_gemm().panel_width), 256)),
        largest_band_(points_of(bands_[0])),
        last_band_(points_of(bands_[bands_.count() - 1])) {
    const LiveTaps layers(volume.z), heights(volume.y), widths(volume.x);
    for (int64_t z = layers.first; z < layers.end; ++z) {
      for (int64_t y = heights.first; y < heights.end; ++y) {
        for (int64_t x = widths.first; x < widths.end; ++x) add_tap(z, y, x);
      }
    }
    const int64_t rows = std::ssize(source_offsets_);
    has_dead_taps_ = rows * filters_ < kernel_floats_;

    // A power of two divides evenly among most numbers of cores.
    const uint64_t wanted_slices = std::clamp<int64_t>(max_slice_floats / kernel_floats_, 1, max_slices);
    bands_per_slice_ = divide_up(bands_.count(), static_cast<int64_t>(std::bit_ceil(wanted_slices)));
    slices_ = divide_up(bands_.count(), bands_per_slice_);
    partial_sums_ = PartialSums(slices_, kernel_floats_, layout);

    const int64_t points = volume.batch * volume.z.output * volume.y.output * volume.x.output;
    const int64_t cycles = groups_.count * product_cycles(best_gemm(), rows, groups_.panels.columns, points);
    const int64_t parts = parts_per_task(slices_, cycles);
    block_rows_ = even_piece(rows, std::max<int64_t>(24, divide_up(rows, divide_up(parts, groups_.panel_count()))));
    blocks_per_panel_ = std::max<int64_t>(divide_up(rows, block_rows_), 1);
    blocks_per_task_ = divide_up(blocks(), parts);
    tasks_per_slice_ = divide_up(blocks(), blocks_per_task_);
    schedule_ = Schedule(slices_ * tasks_per_slice_, cycles);

    buffers_ = layout.add_private(bands_.buffer_floats(), schedule_.workers());
    packs_ = groups_.panels.worth_packing(filters_, groups_.depthwise ? 1 : block_rows_);
    packed_ =
        layout.add_private(packs_ ? bands_.point_count(bands_[0]) * groups_.panels.width : 0, schedule_.workers());
  }

  void operator()(const KernelArgs& args) const {
    for (int64_t slice = 0; has_dead_taps_ && slice < slices_; ++slice)
      std::fill_n(partial_sums_.term(args.scratch, slice, args.out<float>()), kernel_floats_, 0.0F);
    schedule_.run([&](int64_t task, int worker) {
      const int64_t slice = task / tasks_per_slice_;
      const int64_t first_block = task % tasks_per_slice_ * blocks_per_task_;
      float* result = partial_sums_.term(args.scratch, slice, args.out<float>());
      const int64_t first = slice * bands_per_slice_;
      for (int64_t index = first; index < std::min(first + bands_per_slice_, bands_.count()); ++index) {
        Prefetcher upcoming;
        if (index + 1 < bands_.count()) {
          const Band next = bands_[index + 1];
          bands_.announce(args.in<float>(0), next, upcoming);
          upcoming.add(args.in<float>(1), bands_.first_point(next) * filters_, bands_.point_count(next) * filters_);
        }
        add_band(args, worker, bands_[index], first_block, result, index != first, upcoming);
      }
    });
    partial_sums_.add_up(args.scratch, args.out<float>());
  }

 private:
  int64_t blocks() const { return groups_.panel_count() * blocks_per_panel_; }
  Runs points_of(const Band& band) const {
    return Runs(bands_.point_offsets(band, band.layers, band.rows, volume_.x.output));
  }

  void add_tap(int64_t z, int64_t y, int64_t x) {
    const auto place = [](const prim::WindowAxis& axis, int64_t tap) { return tap * axis.dilation - axis.pad_before; };
    const int64_t offset = bands_.tap_offset(place(volume_.z, z), place(volume_.y, y), place(volume_.x, x));
    for (int64_t channel = 0; channel < groups_.depth; ++channel) {
      source_offsets_.push_back(offset + channel);
      result_offsets_.push_back((volume_.tap(z, y, x) * groups_.depth + channel) * filters_);
    }
  }

  void add_band(const KernelArgs& args, int worker, const Band& band, int64_t first_block, float* result,
                bool accumulate, Prefetcher& upcoming) const {
    const float* source = bands_.fetch(args.in<float>(0), band, buffers_.in(args.scratch, worker));
    const float* dy = args.in<float>(1) + bands_.first_point(band) * filters_;
    const Runs& points = bands_.point_count(band) == bands_.point_count(bands_[0]) ? largest_band_ : last_band_;
    float* packed = packed_.in(args.scratch, worker);
    for (int64_t block = first_block; block < std::min(first_block + blocks_per_task_, blocks()); ++block) {
      const int64_t panel = block / blocks_per_panel_;
      const int64_t row = block % blocks_per_panel_ * block_rows_;
      const int64_t filter = groups_.result_channel(panel);
      if (packs_ && (block == first_block || row == 0)) {
        pack_panel(
            {dy + filter, filters_, packed, groups_.panels.width, bands_.point_count(band), groups_.columns_of(panel)});
      }
      groups_.multiply({.rows = std::min(block_rows_, std::ssize(source_offsets_) - row),
                        .columns = groups_.columns_of(panel),
                        .a = source + groups_.source_channel(panel),
                        .a_rows = source_offsets_.data() + row,
                        .a_segments = points.starts,
                        .depth = points.length,
                        .a_step = points.step,
                        .b = packs_ ? packed : dy + filter,
                        .b_stride = packs_ ? groups_.panels.width : filters_,
                        .c = result + filter,
                        .c_rows = result_offsets_.data() + row,
                        .accumulate = accumulate,

                        .upcoming = &upcoming});
    }
  }

  Volume volume_;
  int64_t filters_, kernel_floats_;
  ChannelGroups groups_;
  Bands bands_;
  /// Bands come in these two sizes.
  Runs largest_band_, last_band_;
  std::vector<int64_t> source_offsets_, result_offsets_;
  int64_t slices_, bands_per_slice_, block_rows_, blocks_per_panel_, blocks_per_task_, tasks_per_slice_;
  bool packs_, has_dead_taps_;
  ScratchArray<float> buffers_, packed_;
  PartialSums partial_sums_;
  Schedule schedule_;
};

Kernel choose_kernel_grad(const Volume& volume, const Shape& kernel) {
  if (const std::optional<Volume> repeated = repeated_volume(volume, kernel))
    return with_repeats(volume, kernel.back(), choose_kernel_grad(*repeated, kernel));
  if (std::optional<Kernel> depthwise = plan_depthwise_kernel_grad(volume, kernel)) return *std::move(depthwise);
  if (const auto tiles = WinogradTiles::of(Direction::forward, volume, kernel))
    return plan_winograd_kernel_grad(*tiles);
  if (std::optional<Kernel> product = plan_kernel_grad_product(volume, kernel)) return *std::move(product);
  ScratchLayout layout;
  KernelGradPlan plan(volume, kernel, layout);
  return {.run = std::move(plan), .scratch_bytes = layout.bytes()};
}

std::optional<Kernel> plan_kernel_grad(const prim::ConvKernelGrad& op, const KernelRequest& request) {
  const std::optional<Volume> volume = Volume::of(op.window, request.inputs[0].shape);
  if (!volume || elements(request.inputs[0]) == 0 || elements(request.inputs[1]) == 0) return {};
  return choose_kernel_grad(*volume, request.outputs[0].shape);
}

}  // namespace

void add_conv_kernel_grad_kernels(KernelTable& table) {
  table.add<prim::ConvKernelGrad>(DType::float32, plan_kernel_grad);
}

}  // namespace lamina::cpu
