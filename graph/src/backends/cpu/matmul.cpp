#include "backends/cpu/fused_ops.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/packed_weights.h"
#include "backends/cpu/panels.h"
#include "backends/cpu/partial_sums.h"
#include "backends/cpu/simd/pack.h"

namespace lamina::cpu {
namespace {

/// A task's block of the result stays in L2 while the depth passes.
constexpr int64_t max_block_rows = 256, max_block_columns = 512;
/// A piece of a panel stays in L1 while the block's tiles pass.
constexpr int64_t panel_floats = 8192, max_piece_depth = 256;

/// A task makes a block of the result over a slice of the depth. It goes through that slice in pieces, and through the
/// block in panels.
class MatMulPlan {
 public:
  MatMulPlan(const Fused<prim::MatMul>& op, const KernelRequest& request, ScratchLayout& layout)
      : op_(op), gemm_(best_gemm()), panels_(request.outputs[0].shape.back(), gemm_.lanes, gemm_.panel_width) {
    const Shape& a = request.inputs[0].shape;
    const int rank = a.rank();
    const int64_t batch = elements_between(a, 0, rank - 2);
    const bool transpose_a = op.product.transpose_a;
    rows_ = a[transpose_a ? rank - 1 : rank - 2];
    depth_ = a[transpose_a ? rank - 2 : rank - 1];
    const int64_t columns = panels_.columns;

    // A small result over a great depth, as in a weight's gradient, has no other way to use many cores.
    const bool has_epilogue = op.steps.bias || op.steps.addend || op.steps.has_ending();
    const bool splits_depth = batch == 1 && !has_epilogue && rows_ * columns <= 32768;
    slice_depth_ = even_piece(depth_, splits_depth ? std::max<int64_t>(512, divide_up(depth_, 32)) : depth_);
    slices_ = std::max<int64_t>(1, divide_up(depth_, slice_depth_));
    piece_depth_ =
        round_up(even_piece(slice_depth_, std::min(panel_floats / panels_.width, max_piece_depth)), gemm_.lanes);
    partial_sums_ = PartialSums(slices_, rows_ * columns, layout);

    const int64_t cycles = batch * product_cycles(gemm_, rows_, columns, depth_);
    choose_blocks(parts_per_task(batch * slices_, cycles));
    schedule_ = Schedule(batch * slices_ * row_blocks_ * column_blocks_, cycles);

    // Each step through a transposed `a` is a new cache line, and long strides put those lines on few cache sets.
    packs_a_ = transpose_a && rows_ >= 128 && block_panels_ > 1;
    a_row_stride_ = transpose_a ? 1 : depth_;
    a_step_ = transpose_a ? rows_ : 1;
    packed_a_step_ = odd_lines(block_rows_);
    packed_a_ = layout.add(packs_a_ ? piece_depth_ * packed_a_step_ : 0, schedule_.workers());
    packs_b_ = op.product.transpose_b || panels_.worth_packing(columns, block_rows_);
    const Tensor constant_b = constant_input(request, 1);
    keeps_b_ = batch == 1 && constant_b.defined() && (packs_b_ || panels_.count > 1);
    if (keeps_b_) {
      kept_b_ = PackedWeights(constant_b, {"matmul", {op.product.transpose_b ? 1 : 0, panels_.width}},
                              panels_.count * depth_ * panels_.width, layout);
    }
    packed_b_ = layout.add(packs_b_ && !keeps_b_ ? piece_depth_ * panels_.width : 0, schedule_.workers());
    a_rows_ = multiples(block_rows_, a_row_stride_);
    c_rows_ = multiples(block_rows_, columns);
  }

  void operator()(const KernelArgs& args) const {
    const float* b = args.in<float>(1);
    if (keeps_b_) b = kept_b_.get(args.scratch, [&](float* to) { pack_all(args.in<float>(1), to); });
    schedule_.run([&](int64_t task, int worker) { run_task(args, b, task, worker); });
    partial_sums_.add_up(args.scratch, args.out<float>());
  }

 private:
  /// Every block copies its own pieces of b, so rows are split last.
  void choose_blocks(int64_t wanted) {
    block_rows_ = even_piece(rows_, max_block_rows);
    const int64_t panel_share = divide_up(panels_.count, divide_up(wanted, divide_up(rows_, block_rows_)));
    block_panels_ = even_piece(panels_.count, std::min(panel_share, max_block_columns / panels_.width));
    column_blocks_ = divide_up(panels_.count, block_panels_);
    const int64_t row_share = std::max(divide_up(rows_, divide_up(wanted, column_blocks_)), 4 * gemm_.tile_rows);
    block_rows_ = even_piece(rows_, std::min(row_share, block_rows_));
    row_blocks_ = divide_up(rows_, block_rows_);
  }

  void run_task(const KernelArgs& args, const float* all_b, int64_t task, int worker) const {
    const int64_t first_panel = task % column_blocks_ * block_panels_;
    const int64_t row = task / column_blocks_ % row_blocks_ * block_rows_;
    const int64_t slice = task / (column_blocks_ * row_blocks_) % slices_;
    const int64_t matrix = task / (column_blocks_ * row_blocks_ * slices_);
    const int64_t c_offset = (matrix * rows_ + row) * panels_.columns;
    const float* a = args.in<float>(0) + matrix * rows_ * depth_ + row * a_row_stride_;
    const float* b = all_b + matrix * depth_ * panels_.columns;
    float* c = partial_sums_.term(args.scratch, slice, args.out<float>()) + c_offset;

    GemmBlock block = GemmBlock::dense(a_rows_, depth_, a_step_, panels_.width, c_rows_);
    block.rows = std::min(block_rows_, rows_ - row);

    const int64_t begin = slice * slice_depth_;
    const int64_t end = std::min(depth_, begin + slice_depth_);
    // Without depth there is still one round, which writes the empty sums.
    for (int64_t step = begin; step == begin || step < end; step += piece_depth_) {
      block.depth = std::min(piece_depth_, end - step);
      block.accumulate = step != begin;
      fetch_a(block, a + step * a_step_, packed_a_.in(args.scratch, worker));
      const Epilogue epilogue = op_.steps.bind(args).during(step == begin, step + block.depth == end);
      for (int64_t panel = first_panel; panel < std::min(first_panel + block_panels_, panels_.count); ++panel) {
        const int64_t column = panel * panels_.width;
        block.columns = panels_.columns_of(panel);
        block.c = c + column;
        block.epilogue = epilogue.at(column, c_offset + column);
        fetch_b(block, b, step, panel, packed_b_.in(args.scratch, worker));
        gemm_.multiply(block);
      }
    }
  }

  void fetch_a(GemmBlock& block, const float* piece, float* packed) const {
    if (packs_a_) pack_panel({piece, a_step_, packed, packed_a_step_, block.depth, block.rows});
    block.a = packs_a_ ? packed : piece;
    block.a_step = packs_a_ ? packed_a_step_ : a_step_;
  }

  void pack(const float* b, int64_t step, int64_t depth, int64_t panel, float* to) const {
    const bool transpose = op_.product.transpose_b;
    const int64_t stride = transpose ? depth_ : panels_.columns, column = panel * panels_.width;
    const float* piece = transpose ? b + column * stride + step : b + step * stride + column;
    pack_panel({piece, stride, to, panels_.width, depth, panels_.columns_of(panel), transpose});
  }

  void pack_all(const float* b, float* to) const {
    for (int64_t panel = 0; panel < panels_.count; ++panel)
      pack(b, 0, depth_, panel, to + panel * depth_ * panels_.width);
  }

  void fetch_b(GemmBlock& block, const float* b, int64_t step, int64_t panel, float* packed) const {
    if (keeps_b_) {
      block.b = b + (panel * depth_ + step) * panels_.width;
    } else if (packs_b_) {
      pack(b, step, block.depth, panel, packed);
      block.b = packed;
    } else {
      block.b = b + step * panels_.columns + panel * panels_.width;
      block.b_stride = panels_.columns;
    }
  }

  Fused<prim::MatMul> op_;
  Gemm gemm_;
  Panels panels_;
  int64_t rows_, depth_;
  int64_t slices_, slice_depth_, piece_depth_;
  int64_t row_blocks_ = 0, block_rows_ = 0, column_blocks_ = 0, block_panels_ = 0;
  int64_t a_row_stride_, a_step_, packed_a_step_;
  std::vector<int64_t> a_rows_, c_rows_;
  bool packs_a_, packs_b_, keeps_b_;
  PackedWeights kept_b_;
  ScratchArray<float> packed_a_, packed_b_;
  PartialSums partial_sums_;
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
