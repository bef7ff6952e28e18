#include "backends/cpu/matmul/direct_product.h"

#include <unistd.h>

#include "backends/cpu/matmul/few_rows_product.h"
#include "backends/cpu/matmul/packed_weights.h"
#include "backends/cpu/matmul/product_grid.h"
#include "backends/cpu/runtime/panels.h"
#include "backends/cpu/runtime/partial_sums.h"
#include "backends/cpu/simd/few_rows.h"
#include "backends/cpu/simd/pack.h"
#include "backends/cpu/simd/widen.h"

namespace lamina::cpu {
namespace {

/// A task's blocks of a and of the result stay in L2 while the depth passes.
constexpr int64_t max_block_rows = 192;
/// A piece of a panel stays in L1 while the block's tiles pass.
constexpr int64_t panel_floats = 8192, max_piece_depth = 256;
/// A transposed `a` is packed in strips that are a cache line wide.
constexpr int64_t strip_rows = 16;
/// A packed b up to this size stays in L2, and needs no prefetching.
constexpr int64_t max_resident_floats = 65536;
/// A larger b is packed piece by piece, unless it is a constant with room for a copy.
constexpr int64_t max_shared_floats = int64_t{1} << 20;

/// A task makes a block of the result over a slice of the depth. It goes through that slice in pieces, and through the
/// block in panels.
class DirectProduct {
 public:
  DirectProduct(const ProductForm& form, ScratchLayout& layout)
      : gemm_(best_gemm()),
        panels_(form.columns, gemm_.lanes, gemm_.panel_width_for(form.batch * form.rows)),
        grid_{form.batch, form.rows, form.depth, panels_.count},
        rows_(form.rows),
        depth_(form.depth),
        transpose_a_(form.transpose_a),
        transpose_b_(form.transpose_b),
        b_dtype_(form.b_dtype) {
    const int64_t batch = form.batch, columns = form.columns;

    // A small result over a great depth, as in a weight's gradient, has no other way to use many cores.
    if (batch == 1 && !form.has_epilogue && rows_ * columns <= 32768 && depth_ > 512) grid_.slices = slices_of(depth_);
    partial_sums_ = PartialSums(grid_.slices, rows_ * columns, layout);

    const bool is_tall = batch == 1 && rows_ > 2 * max_block_rows && depth_ * columns <= max_shared_floats;
    // A few rows read a large b in place. In shallow pieces it takes fewer pages at a time, and a tile can prefetch its
    // share.
    const bool streams_b = rows_ > 1 && rows_ <= 32 && !transpose_b_ && depth_ * columns > 4 * max_resident_floats;
    const int64_t deepest = streams_b ? 64 : std::min(panel_floats / panels_.width, max_piece_depth);
    piece_depth_ = round_up(even_piece(divide_up(depth_, grid_.slices), deepest), gemm_.lanes);

    const int64_t cycles = batch * product_cycles(gemm_, rows_, columns, depth_);
    choose_blocks(parts_per_task(batch * grid_.slices, cycles));
    schedule_ = Schedule(grid_.tasks(), cycles);

    // Each step through a transposed `a` is a new cache line, and long strides put those lines on few cache sets.
    packs_a_ = transpose_a_ && rows_ >= 128 && grid_.block_panels > 1;
    a_row_stride_ = transpose_a_ ? 1 : depth_;
    a_step_ = transpose_a_ ? rows_ : 1;
    a_rows_ = multiples(grid_.block_rows, a_row_stride_);
    if (packs_a_) {
      strip_stride_ = odd_lines(piece_depth_ * strip_rows);
      packed_a_ = layout.add_private(divide_up(grid_.block_rows, strip_rows) * strip_stride_, schedule_.workers());
      for (int64_t& row : a_rows_) row = row / strip_rows * strip_stride_ + row % strip_rows;
    }
    c_rows_ = multiples(grid_.block_rows, columns);
    if (form.has_epilogue && !transpose_a_ && depth_ > piece_depth_) {
      own_stride_ = odd_lines(grid_.block_panels * panels_.width);
      own_rows_ = multiples(grid_.block_rows, own_stride_);
      own_sums_ = layout.add_private(grid_.block_rows * own_stride_, schedule_.workers());
    }
    plan_packing_of_b(may_keep_copy(form) ? form.constant_b : Tensor(), is_tall, layout);
  }

  void operator()(const ProductOperands& operands) const {
    const ProductGrid grid = grid_.limited(operands.rows, operands.depth, 2, schedule_.workers());
    const float* whole_b = nullptr;
    if (packing_of_b_ == Packing::whole) {
      const int64_t end = whole_b_.is_kept() ? depth_ : grid.depth;
      whole_b = whole_b_.get(operands.scratch, [&](float* to) {
        packing_.run([&](int64_t first, int64_t count) {
          if (first >= end) return;
          pack_b(stored_b(operands, 0, first, 0), std::min(count, end - first), panels_.columns,
                 to + first * panels_.width);
        });
      });
    }
    const int64_t planned = grid_.tasks();
    schedule_.run([&](int64_t planned_task, int worker) {
      if (const auto task = grid.task_for(planned_task, planned)) run_task(operands, grid, whole_b, *task, worker);
    });
    partial_sums_.add_up(operands.scratch, operands.c, grid.rows * panels_.columns);
  }

 private:
  enum class Packing : uint8_t { none, by_piece, whole };
  /// A task's part of the product, from one step of the depth on.
  using Part = ProductGrid::Block;

  /// A task's piece of b may take three quarters of L2. Wider blocks read or pack a less often, which stops mattering
  /// near 400 columns. A system that does not know its L2 gives 0.
  int64_t max_block_columns() const {
    static const int64_t l2_floats = sysconf(_SC_LEVEL2_CACHE_SIZE) / int64_t{sizeof(float)};
    return std::max(std::clamp<int64_t>(l2_floats * 3 / 4 / max_piece_depth, 128, 384), 4 * panels_.width);
  }

  /// Every block may have to copy its own pieces of b, so rows are split last.
  void choose_blocks(int64_t wanted) {
    grid_.block_rows = even_piece(rows_, max_block_rows);
    const int64_t panel_share = divide_up(panels_.count, divide_up(wanted, divide_up(rows_, grid_.block_rows)));
    grid_.block_panels = even_piece(panels_.count, std::min(panel_share, max_block_columns() / panels_.width));
    const int64_t row_share = std::max(divide_up(rows_, divide_up(wanted, grid_.column_blocks())), 4 * gemm_.tile_rows);
    grid_.block_rows = std::min(rows_, round_up(shareable_piece(rows_, std::min(row_share, grid_.block_rows)), 2));
  }

  void plan_packing_of_b(const Tensor& constant, bool is_tall, ScratchLayout& layout) {
    const bool transpose = transpose_b_;
    const bool wants_panels =
        transpose || b_dtype_ != DType::float32 || panels_.worth_packing(panels_.columns, grid_.block_rows);
    if (constant.defined() ? wants_panels || panels_.count > 1 : wants_panels && is_tall) {
      packing_of_b_ = Packing::whole;
      panel_stride_ = odd_lines(depth_ * panels_.width);
      whole_b_ = PackedWeights(constant, {"matmul", {transpose ? 1 : 0, panels_.width}}, panels_.count * panel_stride_,
                               layout);
      packing_ = Chunks(depth_, panels_.columns / 2, 16);
    } else if (wants_panels) {
      packing_of_b_ = Packing::by_piece;
      panel_stride_ = odd_lines(piece_depth_ * panels_.width);
      piece_of_b_ = layout.add_private(grid_.block_panels * panel_stride_, schedule_.workers());
    }
  }

  int64_t a_offset(const Part& part) const {
    return part.matrix * rows_ * depth_ + part.row * a_row_stride_ + part.step * a_step_;
  }

  void run_task(const ProductOperands& operands, const ProductGrid& grid, const float* whole_b, int64_t task,
                int worker) const {
    Part part = grid.block(task);
    const int64_t c_offset = (part.matrix * rows_ + part.row) * panels_.columns;
    float* c = partial_sums_.term(operands.scratch, part.slice, operands.c) + c_offset;
    // A residual may be far larger than the pieces' sums, and would round each. So they are added up apart from it.
    const bool is_apart = operands.epilogue.addend != nullptr && own_stride_ > 0;
    float* const own = is_apart ? own_sums_.in(operands.scratch, worker) : nullptr;
    const int64_t first_column = part.first_panel * panels_.width;

    Prefetcher upcoming;
    GemmBlock block = GemmBlock::dense(a_rows_, part.end_step - part.step, packs_a_ ? strip_rows : a_step_,
                                       packing_of_b_ == Packing::none ? panels_.columns : panels_.width,
                                       is_apart ? own_rows_ : c_rows_);
    block.rows = part.rows;
    block.upcoming = &upcoming;
    // Without depth there is still one round, which writes the empty sums.
    for (bool is_first = true; is_first || part.step < part.end_step; is_first = false, part.step += piece_depth_) {
      block.depth = std::min(piece_depth_, part.end_step - part.step);
      const bool is_last = part.step + block.depth == part.end_step;
      Part next = part;
      next.step += piece_depth_;
      upcoming.clear();
      if (!is_last || task + 1 < grid.tasks())
        announce(operands, whole_b, is_last ? grid.block(task + 1) : next, part, upcoming);

      block.a = operands.a + a_offset(part);
      if (packs_a_) {
        float* packed = packed_a_.in(operands.scratch, worker);
        pack_panels({block.a, a_step_, packed, strip_rows, block.depth, block.rows}, strip_stride_);
        block.a = packed;
      }
      block.b = first_panel_of(operands, whole_b, part, block.depth, worker);
      const Epilogue epilogue = operands.epilogue.during(is_first, is_last);
      for (int64_t panel = part.first_panel; panel < part.end_panel; ++panel) {
        const int64_t column = panel * panels_.width;
        block.columns = panels_.columns_of(panel);
        block.c = is_apart ? own + (column - first_column) : c + column;
        block.epilogue = is_apart ? Epilogue() : epilogue.at(column, c_offset + column);
        // As an addend, the sum so far takes no digits from this piece's terms.
        if (!is_first) block.epilogue.addend = block.c;
        if (panel != part.first_panel) block.b += packing_of_b_ == Packing::none ? panels_.width : panel_stride_;
        gemm_.multiply(block);
      }
    }
    const int64_t columns = std::min(part.end_panel * panels_.width, panels_.columns) - first_column;
    for (int64_t row = 0; is_apart && row < part.rows; ++row) {
      const int64_t place = c_rows_[row] + first_column;
      add_terms(own + own_rows_[row], 1, 0, columns, operands.epilogue.at(first_column, c_offset + place), c + place);
    }
  }

  /// Asks to prefetch what the first piece of `next` reads and that of `now` does not.
  void announce(const ProductOperands& operands, const float* whole_b, const Part& next, const Part& now,
                Prefetcher& upcoming) const {
    const int64_t depth = std::min(piece_depth_, next.end_step - next.step), panels = next.end_panel - next.first_panel;
    if (a_offset(next) != a_offset(now)) {
      transpose_a_ ? upcoming.add(operands.a, a_offset(next), next.rows, depth, rows_)
                   : upcoming.add(operands.a, a_offset(next), depth, next.rows, depth_);
    }
    if (packing_of_b_ == Packing::whole) {
      if (panels_.count * panel_stride_ <= max_resident_floats) return;
      upcoming.add(whole_b, next.first_panel * panel_stride_ + next.step * panels_.width, depth * panels_.width, panels,
                   panel_stride_);
      return;
    }
    const StoredMatrix b = stored_b(operands, next.matrix, next.step, next.first_panel * panels_.width);
    const int64_t columns = panels * panels_.width;
    transpose_b_ ? b.announce(columns, depth, upcoming) : b.announce(depth, columns, upcoming);
  }

  StoredMatrix stored_b(const ProductOperands& operands, int64_t matrix, int64_t step, int64_t column) const {
    const StoredMatrix b{operands.b, b_dtype_, transpose_b_ ? depth_ : panels_.columns};
    return transpose_b_ ? b.at(matrix * panels_.columns + column, step) : b.at(matrix * depth_ + step, column);
  }

  const float* first_panel_of(const ProductOperands& operands, const float* whole_b, const Part& part, int64_t depth,
                              int worker) const {
    if (packing_of_b_ == Packing::whole) return whole_b + part.first_panel * panel_stride_ + part.step * panels_.width;
    const int64_t column = part.first_panel * panels_.width;
    const StoredMatrix b = stored_b(operands, part.matrix, part.step, column);
    if (packing_of_b_ == Packing::none) return static_cast<const float*>(b.first);
    float* const buffer = piece_of_b_.in(operands.scratch, worker);
    pack_b(b, depth, std::min(part.end_panel * panels_.width, panels_.columns) - column, buffer);
    return buffer;
  }

  void pack_b(const StoredMatrix& b, int64_t depth, int64_t columns, float* to) const {
    const int64_t width = panels_.width;
    if (b.dtype == DType::float32)
      return pack_panels({static_cast<const float*>(b.first), b.stride, to, width, depth, columns, transpose_b_},
                         panel_stride_);
    for (int64_t column = 0; column < columns; column += width) {
      pack_widened_panel(transpose_b_ ? b.at(column, 0) : b.at(0, column), transpose_b_, depth,
                         std::min(width, columns - column), to + column / width * panel_stride_, width);
    }
  }

  Gemm gemm_;
  Panels panels_;
  ProductGrid grid_;
  int64_t rows_, depth_, piece_depth_;
  bool transpose_a_, transpose_b_;
  DType b_dtype_;
  int64_t a_row_stride_, a_step_, strip_stride_ = 0, panel_stride_ = 0, own_stride_ = 0;
  std::vector<int64_t> a_rows_, c_rows_, own_rows_;
  bool packs_a_;
  Packing packing_of_b_ = Packing::none;
  PackedWeights whole_b_;
  ScratchArray<float> packed_a_, piece_of_b_, own_sums_;
  PartialSums partial_sums_;
  Chunks packing_;
  Schedule schedule_;
};

}  // namespace

MatMulPlan plan_direct_product(const ProductForm& form, ScratchLayout& layout) {
  return has_few_rows(form) ? plan_few_rows_product(form, layout) : DirectProduct(form, layout);
}

}  // namespace lamina::cpu
