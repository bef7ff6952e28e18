#include "backends/cpu/fused_ops.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/panels.h"
#include "backends/cpu/partial_sums.h"
#include "backends/cpu/simd/pack.h"

namespace lamina::cpu {
namespace {

/// A block's rows of a and c stay in L2 while the panels pass.
constexpr int64_t max_block_rows = 384;
/// A piece of a panel stays in L1 while the block's tiles pass.
constexpr int64_t panel_floats = 8192;

/// A task multiplies a block of a's rows with a panel of b's columns, over a slice of the depth.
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
    const bool has_epilogue = op.steps.bias || op.steps.relu || op.steps.gate;
    const bool splits_depth = batch == 1 && !has_epilogue && rows_ * columns <= 32768;
    slice_depth_ = even_piece(depth_, splits_depth ? std::max<int64_t>(512, divide_up(depth_, 32)) : depth_);
    slices_ = std::max<int64_t>(1, divide_up(depth_, slice_depth_));
    piece_depth_ = round_up(even_piece(slice_depth_, panel_floats / panels_.width), gemm_.lanes);

    const int64_t cycles = batch * product_cycles(gemm_, rows_, columns, depth_);
    const int64_t other_tasks = batch * slices_ * panels_.count;
    const int64_t share = std::max(divide_up(rows_, parts_per_task(other_tasks, cycles)), 4 * gemm_.tile_rows);
    block_rows_ = even_piece(rows_, std::min(share, max_block_rows));
    blocks_ = divide_up(rows_, block_rows_);
    schedule_ = Schedule(other_tasks * blocks_, cycles);

    a_row_stride_ = transpose_a ? 1 : depth_;
    a_step_ = transpose_a ? rows_ : 1;
    a_rows_ = multiples(block_rows_, a_row_stride_);
    c_rows_ = multiples(block_rows_, columns);
    packs_ = op.product.transpose_b || panels_.worth_packing(columns, block_rows_);
    packed_ = layout.add(packs_ ? piece_depth_ * panels_.width : 0, schedule_.workers());
    partial_sums_ = PartialSums(slices_, rows_ * columns, layout);
  }

  void operator()(const KernelArgs& args) const {
    schedule_.run([&](int64_t task, int worker) { run_task(args, task, packed_.in(args.scratch, worker)); });
    partial_sums_.add_up(args.scratch, args.out<float>());
  }

 private:
  void run_task(const KernelArgs& args, int64_t task, float* packed) const {
    static constexpr int64_t only_segment[] = {0};
    const int64_t panel = task % panels_.count;
    const int64_t row = task / panels_.count % blocks_ * block_rows_;
    const int64_t slice = task / (panels_.count * blocks_) % slices_;
    const int64_t matrix = task / (panels_.count * blocks_ * slices_);
    const int64_t columns = panels_.columns;
    const int64_t column = panel * panels_.width;
    const int64_t c_offset = (matrix * rows_ + row) * columns + column;
    const float* a = args.in<float>(0) + matrix * rows_ * depth_ + row * a_row_stride_;
    const float* b = args.in<float>(1) + matrix * depth_ * columns;
    const Epilogue epilogue = op_.steps.bind(args).at(column, c_offset);

    const int64_t begin = slice * slice_depth_;
    const int64_t end = std::min(depth_, begin + slice_depth_);
    // Without depth there is still one round, which writes the empty sums.
    for (int64_t step = begin; step == begin || step < end; step += piece_depth_) {
      const int64_t depth = std::min(piece_depth_, end - step);
      const bool transpose_b = op_.product.transpose_b;
      const float* piece = transpose_b ? b + column * depth_ + step : b + step * columns + column;
      if (packs_) {
        pack_panel({piece, transpose_b ? depth_ : columns, packed, panels_.width, depth, panels_.columns_of(panel),
                    transpose_b});
      }
      gemm_.multiply({.rows = std::min(block_rows_, rows_ - row),
                      .columns = panels_.columns_of(panel),
                      .a = a + step * a_step_,
                      .a_rows = a_rows_.data(),
                      .a_segments = std::span(only_segment).first(depth > 0 ? 1 : 0),
                      .depth = depth,
                      .a_step = a_step_,
                      .b = packs_ ? packed : piece,
                      .b_stride = packs_ ? panels_.width : columns,
                      .c = partial_sums_.term(args.scratch, slice, args.out<float>()) + c_offset,
                      .c_rows = c_rows_.data(),
                      .accumulate = step != begin,
                      .epilogue = epilogue.during(step == begin, step + depth == end)});
    }
  }

  Fused<prim::MatMul> op_;
  Gemm gemm_;
  Panels panels_;
  int64_t rows_, depth_;
  int64_t slices_, slice_depth_, piece_depth_, blocks_, block_rows_;
  int64_t a_row_stride_, a_step_;
  std::vector<int64_t> a_rows_, c_rows_;
  bool packs_;
  ScratchArray<float> packed_;
  PartialSums partial_sums_;
  Schedule schedule_;
};

Kernel plan_matmul(const Fused<prim::MatMul>& op, const KernelRequest& request) {
  ScratchLayout layout;
  MatMulPlan plan(op, request, layout);
  return {.run = std::move(plan), .scratch_bytes = layout.bytes()};
}

}  // namespace

void add_matmul_kernels(KernelTable& table) {
  table.add<Fused<prim::MatMul>>(DType::float32, plan_matmul);
  table.add<prim::MatMul>(DType::float32, [](const prim::MatMul& op, const KernelRequest& request) {
    return plan_matmul({.product = op}, request);
  });
}

}  // namespace lamina::cpu
