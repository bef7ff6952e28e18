#include "backends/cpu/matmul/packed_weights.h"
#include "backends/cpu/rules/fused_ops.h"
#include "backends/cpu/runtime/kernels.h"
#include "backends/cpu/runtime/panels.h"
#include "backends/cpu/runtime/partial_sums.h"
#include "backends/cpu/simd/pack.h"

namespace lamina::cpu {
namespace {

/// A task's blocks of a and of the result stay in L2 while the depth passes.
constexpr int64_t max_block_rows = 192;
/// A piece of a panel stays in L1 while the block's tiles pass.
constexpr int64_t panel_floats = 8192, max_piece_depth = 256;
/// A transposed `a` is packed in strips that are a cache line wide.
constexpr int64_t strip_rows = 16;
/// What a task packs of b at a time.
constexpr int64_t max_packed_floats = 32768;
/// A larger b is packed piece by piece, unless it is a constant with room for a copy.
constexpr int64_t max_shared_floats = int64_t{1} << 20;

/// A task makes a block of the result over a slice of the depth. It goes through that slice in pieces, and through the
/// block in panels.
class MatMulPlan {
 public:
  MatMulPlan(const Fused<prim::MatMul>& op, const KernelRequest& request, ScratchLayout& layout)
      : op_(op),
        gemm_(best_gemm()),
        panels_(request.outputs[0].shape.back(), gemm_.lanes, gemm_.panel_width_for(rows_of(request.outputs[0]))) {
    const Shape& a = request.inputs[0].shape;
    const int rank = a.rank();
    const int64_t batch = elements_between(a, 0, rank - 2);
    const bool transpose_a = op.product.transpose_a;
    rows_ = a[transpose_a ? rank - 1 : rank - 2];
    depth_ = a[transpose_a ? rank - 2 : rank - 1];
    const int64_t columns = panels_.columns;

    // A small result over a great depth, as in a weight's gradient, has no other way to use many cores.
    const bool splits_depth = batch == 1 && !op.steps.any() && rows_ * columns <= 32768 && depth_ > 512;
    slice_depth_ = splits_depth ? shareable_piece(depth_, std::max<int64_t>(512, divide_up(depth_, 32)))
                                : even_piece(depth_, depth_);
    slices_ = std::max<int64_t>(1, divide_up(depth_, slice_depth_));
    partial_sums_ = PartialSums(slices_, rows_ * columns, layout);

    const bool is_tall = batch == 1 && rows_ > 2 * max_block_rows && depth_ * columns <= max_shared_floats;
    const int64_t deepest = is_tall ? max_piece_depth : max_packed_floats / std::min(columns, max_block_columns());
    piece_depth_ = round_up(
        even_piece(slice_depth_, std::min({panel_floats / panels_.width, max_piece_depth, deepest})), gemm_.lanes);

    const int64_t cycles = batch * product_cycles(gemm_, rows_, columns, depth_);
    choose_blocks(parts_per_task(batch * slices_, cycles));
    tasks_ = batch * slices_ * row_blocks_ * column_blocks_;
    schedule_ = Schedule(tasks_, cycles);

    // Each step through a transposed `a` is a new cache line, and long strides put those lines on few cache sets.
    packs_a_ = transpose_a && rows_ >= 128 && block_panels_ > 1;
    a_row_stride_ = transpose_a ? 1 : depth_;
    a_step_ = transpose_a ? rows_ : 1;
    a_rows_ = multiples(block_rows_, a_row_stride_);
    if (packs_a_) {
      strip_stride_ = odd_lines(piece_depth_ * strip_rows);
      packed_a_ = layout.add(divide_up(block_rows_, strip_rows) * strip_stride_, schedule_.workers());
      for (int64_t& row : a_rows_) row = row / strip_rows * strip_stride_ + row % strip_rows;
    }
    c_rows_ = multiples(block_rows_, columns);
    const Tensor constant = batch == 1 ? constant_input(request, 1) : Tensor();
    const bool keeps_copy = constant.defined() && PackedWeights::has_room_for(constant, "matmul");
    plan_packing_of_b(keeps_copy ? constant : Tensor(), is_tall, layout);
  }

  void operator()(const KernelArgs& args) const {
    const float* b = args.in<float>(1);
    if (packing_of_b_ == Packing::whole) {
      b = whole_b_.get(args.scratch, [&](float* to) {
        packing_.run([&](int64_t first, int64_t count) {
          pack_b(args.in<float>(1), first, count, 0, panels_.count, to + first * panels_.width);
        });
      });
    }
    schedule_.run([&](int64_t task, int worker) { run_task(args, b, task, worker); });
    partial_sums_.add_up(args.scratch, args.out<float>());
  }

 private:
  enum class Packing : uint8_t { none, by_piece, whole };
  /// A task's part of the product, from one step of the depth on.
  struct Part {
    int64_t matrix, slice, row, rows, first_panel, end_panel, step, end_step;
  };

  int64_t max_block_columns() const { return std::max<int64_t>(128, 4 * panels_.width); }

  /// Every block may have to copy its own pieces of b, so rows are split last.
  void choose_blocks(int64_t wanted) {
    block_rows_ = even_piece(rows_, max_block_rows);
    const int64_t panel_share = divide_up(panels_.count, divide_up(wanted, divide_up(rows_, block_rows_)));
    block_panels_ = even_piece(panels_.count, std::min(panel_share, max_block_columns() / panels_.width));
    column_blocks_ = divide_up(panels_.count, block_panels_);
    const int64_t row_share = std::max(divide_up(rows_, divide_up(wanted, column_blocks_)), 4 * gemm_.tile_rows);
    block_rows_ = std::min(rows_, round_up(shareable_piece(rows_, std::min(row_share, block_rows_)), 2));
    row_blocks_ = divide_up(rows_, block_rows_);
  }

  void plan_packing_of_b(const Tensor& constant, bool is_tall, ScratchLayout& layout) {
    const bool transpose = op_.product.transpose_b;
    const bool wants_panels = transpose || panels_.worth_packing(panels_.columns, block_rows_);
    if (constant.defined() ? wants_panels || panels_.count > 1 : wants_panels && is_tall) {
      packing_of_b_ = Packing::whole;
      panel_stride_ = odd_lines(depth_ * panels_.width);
      whole_b_ = PackedWeights(constant, {"matmul", {transpose ? 1 : 0, panels_.width}}, panels_.count * panel_stride_,
                               layout);
      packing_ = Chunks(depth_, panels_.columns / 2, 16);
    } else if (wants_panels) {
      packing_of_b_ = Packing::by_piece;
      panel_stride_ = odd_lines(piece_depth_ * panels_.width);
      piece_of_b_ = layout.add(block_panels_ * panel_stride_, schedule_.workers());
    }
  }

  Part part_of(int64_t task) const {
    const int64_t panel = task % column_blocks_ * block_panels_;
    const int64_t row = task / column_blocks_ % row_blocks_ * block_rows_;
    const int64_t slice = task / (column_blocks_ * row_blocks_) % slices_;
    return {.matrix = task / (column_blocks_ * row_blocks_ * slices_),
            .slice = slice,
            .row = row,
            .rows = std::min(block_rows_, rows_ - row),
            .first_panel = panel,
            .end_panel = std::min(panel + block_panels_, panels_.count),
            .step = slice * slice_depth_,
            .end_step = std::min(depth_, (slice + 1) * slice_depth_)};
  }

  int64_t a_offset(const Part& part) const {
    return part.matrix * rows_ * depth_ + part.row * a_row_stride_ + part.step * a_step_;
  }

  void run_task(const KernelArgs& args, const float* all_b, int64_t task, int worker) const {
    Part part = part_of(task);
    const int64_t c_offset = (part.matrix * rows_ + part.row) * panels_.columns;
    const float* b = all_b + part.matrix * depth_ * panels_.columns;
    float* c = partial_sums_.term(args.scratch, part.slice, args.out<float>()) + c_offset;

    Prefetcher upcoming;
    GemmBlock block = GemmBlock::dense(a_rows_, depth_, packs_a_ ? strip_rows : a_step_,
                                       packing_of_b_ == Packing::none ? panels_.columns : panels_.width, c_rows_);
    block.rows = part.rows;
    block.upcoming = &upcoming;
    // Without depth there is still one round, which writes the empty sums.
    for (bool is_first = true; is_first || part.step < part.end_step; is_first = false, part.step += piece_depth_) {
      block.depth = std::min(piece_depth_, part.end_step - part.step);
      block.accumulate = !is_first;
      const bool is_last = part.step + block.depth == part.end_step;
      Part next = part;
      next.step += piece_depth_;
      upcoming.clear();
      if (!is_last || task + 1 < tasks_) announce(args, all_b, is_last ? part_of(task + 1) : next, part, upcoming);

      block.a = args.in<float>(0) + a_offset(part);
      if (packs_a_) {
        float* packed = packed_a_.in(args.scratch, worker);
        pack_panels({block.a, a_step_, packed, strip_rows, block.depth, block.rows}, strip_stride_);
        block.a = packed;
      }
      block.b = first_panel_of(b, part, block.depth, piece_of_b_.in(args.scratch, worker));
      const Epilogue epilogue = op_.steps.bind(args).during(is_first, is_last);
      for (int64_t panel = part.first_panel; panel < part.end_panel; ++panel) {
        const int64_t column = panel * panels_.width;
        block.columns = panels_.columns_of(panel);
        block.c = c + column;
        block.epilogue = epilogue.at(column, c_offset + column);
        if (panel != part.first_panel) block.b += packing_of_b_ == Packing::none ? panels_.width : panel_stride_;
        gemm_.multiply(block);
      }
    }
  }

  /// Asks to prefetch what the first piece of `next` reads and that of `now` does not.
  void announce(const KernelArgs& args, const float* b, const Part& next, const Part& now, Prefetcher& upcoming) const {
    const int64_t depth = std::min(piece_depth_, next.end_step - next.step), panels = next.end_panel - next.first_panel;
    if (a_offset(next) != a_offset(now)) {
      op_.product.transpose_a ? upcoming.add(args.in<float>(0), a_offset(next), next.rows, depth, rows_)
                              : upcoming.add(args.in<float>(0), a_offset(next), depth, next.rows, depth_);
    }
    const int64_t matrix = next.matrix * depth_ * panels_.columns, column = next.first_panel * panels_.width;
    if (packing_of_b_ == Packing::whole) {
      if (panels_.count * panel_stride_ <= 2 * max_packed_floats) return;
      upcoming.add(b, next.first_panel * panel_stride_ + next.step * panels_.width, depth * panels_.width, panels,
                   panel_stride_);
    } else if (op_.product.transpose_b) {
      upcoming.add(b, matrix + column * depth_ + next.step, depth, panels * panels_.width, depth_);
    } else {
      upcoming.add(b, matrix + next.step * panels_.columns + column, panels * panels_.width, depth, panels_.columns);
    }
  }

  const float* first_panel_of(const float* b, const Part& part, int64_t depth, float* buffer) const {
    if (packing_of_b_ == Packing::whole) return b + part.first_panel * panel_stride_ + part.step * panels_.width;
    if (packing_of_b_ == Packing::none) return b + part.step * panels_.columns + part.first_panel * panels_.width;
    pack_b(b, part.step, depth, part.first_panel, part.end_panel, buffer);
    return buffer;
  }

  void pack_b(const float* b, int64_t step, int64_t depth, int64_t first_panel, int64_t end_panel, float* to) const {
    const bool transpose = op_.product.transpose_b;
    const int64_t stride = transpose ? depth_ : panels_.columns, column = first_panel * panels_.width;
    pack_panels({transpose ? b + column * stride + step : b + step * stride + column, stride, to, panels_.width, depth,
                 std::min(end_panel * panels_.width, panels_.columns) - column, transpose},
                panel_stride_);
  }

  Fused<prim::MatMul> op_;
  Gemm gemm_;
  Panels panels_;
  int64_t rows_, depth_;
  int64_t slices_, slice_depth_, piece_depth_, tasks_;
  int64_t row_blocks_ = 0, block_rows_ = 0, column_blocks_ = 0, block_panels_ = 0;
  int64_t a_row_stride_, a_step_, strip_stride_ = 0, panel_stride_ = 0;
  std::vector<int64_t> a_rows_, c_rows_;
  bool packs_a_;
  Packing packing_of_b_ = Packing::none;
  PackedWeights whole_b_;
  ScratchArray<float> packed_a_, piece_of_b_;
  PartialSums partial_sums_;
  Chunks packing_;
  Schedule schedule_;
};

Kernel plan_matmul(const Fused<prim::MatMul>& op, const KernelRequest& request) {
  ScratchLayout layout;
  MatMulPlan plan(op, request, layout);
  return {.run = std::move(plan), .scratch_bytes = layout.bytes(), .in_place = op.steps.in_place()};
}

}  // namespace

void add_matmul_kernels(KernelTable& table) {
  table.add<Fused<prim::MatMul>>(DType::float32, plan_matmul);
  table.add<prim::MatMul>(DType::float32, [](const prim::MatMul& op, const KernelRequest& request) {
    return plan_matmul({.product = op}, request);
  });
}

}  // namespace lamina::cpu
