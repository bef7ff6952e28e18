#include "backends/cpu/conv/paired_conv.h"

#include "backends/cpu/conv/patches.h"
#include "backends/cpu/matmul/packed_weights.h"
#include "backends/cpu/matmul/paired_product.h"
#include "backends/cpu/simd/paired_gemm.h"
#include "backends/cpu/simd/scatter.h"

namespace lamina::cpu {
namespace {

/// A task takes a band of points and some panels. It packs the band's patches one piece of the depth at a time, and
/// multiplies them with each panel of the kernel, which is packed once for all tasks.
class PairedConv final : public Convolver {
 public:
  PairedConv(Direction direction, const Volume& volume, const Shape& kernel, const EpilogueSteps& steps,
             const Tensor& constant_kernel, ScratchLayout& layout)
      : gemm_(*best_paired_gemm()),
        is_backward_(direction == Direction::backward),
        y_(direction, volume.y),
        x_(direction, volume.x),
        sources_(is_backward_ ? kernel.back() : Dim(volume.channels)),
        columns_(is_backward_ ? Dim(volume.channels) : kernel.back()),
        points_(volume.batch * y_.reach.points * x_.reach.points),
        panels_(divide_up(columns_, panel_width)),
        piece_depth_(even_piece(sources_, PairedGemm::max_depth)),
        scatters_(y_.result_step * x_.result_step > 1),
        streams_((steps.addend || steps.gate) && sources_ <= max_streaming_depth) {
    PackedWeights::Form form{"paired conv", {static_cast<int64_t>(direction)}};
    for (const AxisPhase& y : y_.phases) {
      for (const AxisPhase& x : x_.phases) add_phase(y, x, volume, form.parameters);
    }
    const int64_t cycles = points_ * columns_ * std::ssize(pieces_) * piece_depth_ / 16;
    const int64_t most_rows =
        std::min(band_floats / piece_depth_, scatters_ || streams_ ? max_band_rows / 2 : max_band_rows);
    band_rows_ = round_up(shareable_piece(points_, most_rows), PairedGemm::tile_rows);
    const int64_t bands = divide_up(points_, band_rows_);
    panels_per_task_ =
        even_piece(panels_, std::min(max_task_panels, divide_up(panels_, parts_per_task(bands, cycles))));
    tasks_per_band_ = divide_up(panels_, panels_per_task_);
    schedule_ = Schedule(bands * tasks_per_band_, cycles);

    panel_floats_ = PairedGemm::panel_floats(piece_depth_);
    weights_ = PackedWeights(constant_kernel, std::move(form), std::ssize(pieces_) * panels_ * panel_floats_, layout);
    packing_ = Chunks(std::ssize(pieces_) * panels_, piece_depth_ * panel_width / 2);

    ScratchLayout own;
    copied_ = own.add(copied_rows * piece_depth_);
    packed_ = own.add(divide_up(band_rows_, PairedGemm::tile_rows) * PairedGemm::tile_floats(piece_depth_));
    sums_ = own.add(scatters_ ? band_rows_ * panels_per_task_ * panel_width : 0);
    offsets_ = own.add<int64_t>(band_rows_);
    workers_ = layout.add_private<std::byte>(static_cast<int64_t>(own.bytes()), schedule_.workers());
  }

  std::vector<int64_t> band_starts() const override { return multiples(divide_up(points_, band_rows_), band_rows_); }

  void run(const Arrays& arrays) const override {
    const float* weights = weights_.get(arrays.scratch, [&](float* to) { pack_kernel(arrays.kernel, to); });
    schedule_.run(
        [&](int64_t task, int worker) { run_task(arrays, weights, task, workers_.in(arrays.scratch, worker)); });
  }

 private:
  static constexpr int64_t panel_width = PairedGemm::panel_width;
  /// A band's packed piece takes at most 96 KiB, and its results in a task's panels about as much as L2 has left.
  static constexpr int64_t band_floats = 24576, max_band_rows = 192, max_task_panels = 32;
  static constexpr int64_t max_streaming_depth = 128, max_cached_floats = 49152;
  /// So many rows of patches are copied at a time, and stay in L1 until they are packed.
  static constexpr int64_t copied_rows = 8;

  /// Some source channels under one tap.
  struct Piece {
    int64_t tap, channel, step, depth;
  };
  struct Phase {
    Patches patches;
    int64_t top, left;
    int64_t first_piece, end_piece;
  };
  struct Block {
    int64_t row, rows, first_panel, end_panel;
  };

  void add_phase(const AxisPhase& y, const AxisPhase& x, const Volume& volume, Ints& taps) {
    const int64_t first_piece = std::ssize(pieces_);
    int64_t step = 0;
    for (const AxisPhase::Tap& down : y.taps) {
      for (const AxisPhase::Tap& across : x.taps) {
        taps.push_back(volume.tap(0, down.index, across.index));
        for (int64_t channel = 0; channel < sources_; channel += piece_depth_)
          pieces_.push_back({taps.back(), channel, step + channel, std::min(piece_depth_, sources_ - channel)});
        step += sources_;
      }
    }
    phases_.push_back(
        {Patches(y_.reach, x_.reach, y, x, sources_), y.origin, x.origin, first_piece, std::ssize(pieces_)});
  }

  void pack_kernel(const float* kernel, float* to) const {
    packing_.run([&](int64_t first, int64_t count) {
      for (int64_t item = first; item < first + count; ++item) {
        const Piece& piece = pieces_[item / panels_];
        const int64_t column = item % panels_ * panel_width, columns = std::min(panel_width, columns_ - column);
        const float* tap = kernel + piece.tap * sources_ * columns_;
        gemm_.pack_columns(is_backward_
                               ? Lines{tap + column * sources_ + piece.channel, columns, piece.depth, false, sources_}
                               : Lines{tap + piece.channel * columns_ + column, columns, piece.depth, true, columns_},
                           to + item * panel_floats_);
      }
    });
  }

  Block block_of(int64_t task) const {
    const int64_t row = task / tasks_per_band_ * band_rows_, panel = task % tasks_per_band_ * panels_per_task_;
    return {row, std::min(band_rows_, points_ - row), panel, std::min(panel + panels_per_task_, panels_)};
  }

  void run_task(const Arrays& arrays, const float* weights, int64_t task, std::byte* own) const {
    const Block block = block_of(task);
    const int64_t column = block.first_panel * panel_width;
    const int64_t columns = std::min(block.end_panel * panel_width, columns_) - column;
    const int64_t corner = block.row * columns_ + column;
    for (const Phase& phase : phases_) {
      for (int64_t piece = phase.first_piece; piece < phase.end_piece; ++piece) {
        pack_patches(arrays.source, phase.patches, block, pieces_[piece], own);
        Prefetcher upcoming;
        const int64_t lines =
            std::min(announce_weights(weights, block, piece, upcoming) + announce(arrays, phase, task, piece, upcoming),
                     max_burst_lines);
        const bool is_first = piece == phase.first_piece, is_last = piece + 1 == phase.end_piece;
        multiply(block, weights + piece * panels_ * panel_floats_,
                 {.rows = block.rows,
                  .columns = 0,
                  .depth = pieces_[piece].depth,
                  .a = packed_.in(own),
                  .b = nullptr,
                  .rows_side_by_side = false,
                  .c = scatters_ ? sums_.in(own) : arrays.result + corner,
                  .c_stride = scatters_ ? columns : columns_,
                  .accumulate = !is_first,
                  .epilogue = scatters_ ? Epilogue() : arrays.epilogue.during(is_first, is_last).at(column, corner),
                  .is_last_panel = false,
                  .upcoming = &upcoming,
                  .upcoming_lines = lines});
      }
      if (!scatters_) continue;
      scatter_rows(phase.first_piece < phase.end_piece ? sums_.in(own) : nullptr, columns,
                   result_offsets(phase, block, own), arrays.epilogue.at(column, column), arrays.result + column);
    }
    if (arrays.moments != nullptr)
      arrays.moments->measure(arrays.result, task / tasks_per_band_, column, columns, arrays.scratch);
  }

  void pack_patches(const float* source, const Patches& patches, const Block& block, const Piece& piece,
                    std::byte* own) const {
    float* packed = packed_.in(own);
    if (patches.is_source())
      return gemm_.pack_rows({source + block.row * sources_ + piece.step, block.rows, piece.depth, false, sources_},
                             packed);
    for (int64_t row = 0; row < block.rows; row += copied_rows) {
      const int64_t rows = std::min(copied_rows, block.rows - row);
      patches.copy(source, block.row + row, rows, piece.step, piece.depth, copied_.in(own));
      gemm_.pack_rows({copied_.in(own), rows, piece.depth, false, piece.depth},
                      packed + row / PairedGemm::tile_rows * PairedGemm::tile_floats(piece.depth));
    }
  }

  /// Asks to prefetch each panel during the one before it, unless they stay in L2. Gives the lines for each tile.
  int64_t announce_weights(const float* weights, const Block& block, int64_t piece, Prefetcher& upcoming) const {
    const bool are_cached =
        std::ssize(pieces_) * panels_ * panel_floats_ <= max_cached_floats && points_ > 2 * max_band_rows;
    if (are_cached) return 0;
    const int64_t first = piece * panels_ + block.first_panel;
    upcoming.add(weights, (first + 1) * panel_floats_, (block.end_panel - block.first_panel - 1) * panel_floats_);
    upcoming.add(weights, (first + panels_) * panel_floats_, panel_floats_);
    return divide_up(panel_floats_ / 16, divide_up(block.rows, PairedGemm::tile_rows));
  }

  /// Asks to prefetch what is packed after this piece, if it is a block of the source. Gives the lines for each tile.
  int64_t announce(const Arrays& arrays, const Phase& phase, int64_t task, int64_t piece, Prefetcher& upcoming) const {
    if (!phase.patches.is_source()) return 0;
    const bool is_last = piece + 1 == phase.end_piece;
    const Block block = block_of(task), next = is_last ? block_of(task + 1) : block;
    const Piece& next_piece = pieces_[is_last ? phase.first_piece : piece + 1];
    upcoming.add(arrays.source, next.row * sources_ + next_piece.step, next_piece.depth, next.rows, sources_);
    int64_t lines = divide_up(PairedGemm::tile_rows * (piece_depth_ / 16 + 1), block.end_panel - block.first_panel);
    if (is_last && streams_) {
      const int64_t column = next.first_panel * panel_width;
      const Epilogue& epilogue = arrays.epilogue;
      for (const float* array : {static_cast<const float*>(arrays.result),
                                 epilogue.addend != arrays.result ? epilogue.addend : nullptr, epilogue.gate}) {
        upcoming.add(array, next.row * columns_ + column, std::min(next.end_panel * panel_width, columns_) - column,
                     next.rows, columns_, array == arrays.result);
        lines += array != nullptr ? PairedGemm::tile_rows : 0;
      }
    }
    return lines;
  }

  /// `product` describes all of the block's panels.
  void multiply(const Block& block, const float* weights, const PairedBlock& product) const {
    for (int64_t panel = block.first_panel; panel < block.end_panel; ++panel) {
      const int64_t column = (panel - block.first_panel) * panel_width;
      PairedBlock part = product;
      part.columns = std::min(panel_width, columns_ - panel * panel_width);
      part.b = weights + panel * panel_floats_;
      part.c += column;
      part.epilogue = product.epilogue.at(column, column);
      part.is_last_panel = panel + 1 == block.end_panel;
      gemm_.multiply(part);
    }
  }

  /// Where the phase's points lie in the result, or -1 for those past its edge.
  std::span<const int64_t> result_offsets(const Phase& phase, const Block& block, std::byte* own) const {
    const std::span offsets(offsets_.in(own), block.rows);
    for (int64_t row = 0; row < block.rows; ++row) {
      const int64_t point = block.row + row, line = point / x_.reach.points;
      const int64_t y = line % y_.reach.points * y_.result_step + phase.top;
      const int64_t x = point % x_.reach.points * x_.result_step + phase.left;
      const int64_t place = (line / y_.reach.points * y_.result_length + y) * x_.result_length + x;
      offsets[row] = y < y_.result_length && x < x_.result_length ? place * columns_ : -1;
    }
    return offsets;
  }

  PairedGemm gemm_;
  bool is_backward_;
  PhasedAxis y_, x_;
  int64_t sources_, columns_, points_, panels_, piece_depth_;
  /// Whether a phase's results lie apart, so that they are summed in a buffer first.
  bool scatters_;
  /// Whether the epilogue's arrays take longer to arrive than a tile takes, so that each band fetches the next one's.
  bool streams_;
  std::vector<Piece> pieces_;
  std::vector<Phase> phases_;
  int64_t band_rows_, panels_per_task_, tasks_per_band_, panel_floats_;
  PackedWeights weights_;
  /// The others lie within each worker's bytes.
  ScratchArray<std::byte> workers_;
  ScratchArray<float> copied_, packed_, sums_;
  ScratchArray<int64_t> offsets_;
  Chunks packing_;
  Schedule schedule_;
};

}  // namespace

ConvolverPtr plan_paired_conv(Direction direction, const Volume& volume, const Shape& kernel,
                              const EpilogueSteps& steps, const Tensor& constant_kernel, ScratchLayout& layout) {
  if (!is_plain_picture_conv(volume, kernel)) return {};
  const int64_t filters = kernel.back();
  const auto [sources, columns] =
      direction == Direction::forward ? std::pair(volume.channels, filters) : std::pair(filters, volume.channels);
  // These are the measured points of equal speed. Patches that must be copied need more columns to repay that.
  if (sources < 64 || columns < (volume.taps() == 1 ? 64 : 128)) return {};
  if (!pairing_pays({volume.batch * volume.y.output * volume.x.output, sources, columns})) return {};
  return std::make_shared<PairedConv>(direction, volume, kernel, steps, constant_kernel, layout);
}

}  // namespace lamina::cpu
