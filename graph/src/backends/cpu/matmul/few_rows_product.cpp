#include "backends/cpu/matmul/few_rows_product.h"

#include "backends/cpu/runtime/panels.h"
#include "backends/cpu/simd/few_rows.h"

namespace lamina::cpu {
namespace {

/// A task's part of b. With several rows, it is read again from L2.
constexpr int64_t task_bytes = 128 << 10;
/// A block's sums stay in L1.
constexpr int64_t most_block_columns = 2048;
/// Each slice adds a pass over the result, which this many steps make up for.
constexpr int64_t least_sliced_steps = 128;

}  // namespace

FewRowSums::FewRowSums(const ProductForm& form, int64_t most_depth, ScratchLayout& layout) : form_(form) {
  form_.constant_b = {};
  const auto element_bytes = static_cast<int64_t>(size_of(form.b_dtype));
  const int64_t depth = std::max<int64_t>(form.depth, 1);
  if (form.transpose_b) {
    slice_depth_ = even_piece(depth, most_depth);
    block_columns_ = round_up(shareable_piece(form.columns, task_bytes / 2 / (slice_depth_ * element_bytes)), 16);
  } else {
    // Threads that shared b's rows would fetch each other's parts, so they share the depth.
    block_columns_ = round_up(even_piece(form.columns, most_block_columns), 64);
    const int64_t wanted = std::max(least_sliced_steps, task_bytes / (block_columns_ * element_bytes));
    slice_depth_ =
        std::min(round_up(shareable_piece(depth, std::min({wanted, most_depth, depth / 2 + 64})), 8), most_depth);
  }
  const int64_t slices = divide_up(depth, slice_depth_);
  sums_ = layout.add(form.rows * form.columns, slices);
  // A core gets about 4 bytes a cycle from memory, and waits longer for the first of them.
  const int64_t cycles = depth * form.columns * std::max(8 * element_bytes, form.rows + 2) / 16;
  schedule_ = Schedule(slices * divide_up(form.columns, block_columns_), cycles);
  finishing_ = Chunks(form.columns, divide_up(form.rows * (slices + 2), 8), 16);
}

int64_t FewRowSums::compute(const ProductOperands& operands) const {
  const int64_t rows = std::min(form_.rows, operands.rows), depth = std::min(form_.depth, operands.depth);
  const int64_t slices = divide_up(std::max<int64_t>(form_.depth, 1), slice_depth_);
  const int64_t group = even_piece(rows, FewRowsBlock::max_rows);
  const StoredMatrix b{operands.b, form_.b_dtype, form_.transpose_b ? form_.depth : form_.columns};
  schedule_.run([&](int64_t task, int) {
    const int64_t slice = task % slices, step = slice * slice_depth_, column = task / slices * block_columns_;
    for (int64_t row = 0; row < rows && step < depth; row += group) {
      const FewRowsBlock block{.rows = std::min(group, rows - row),
                               .columns = std::min(block_columns_, form_.columns - column),
                               .depth = std::min(slice_depth_, depth - step),
                               .a = operands.a + row * form_.depth + step,
                               .a_stride = form_.depth,
                               .b = form_.transpose_b ? b.at(column, step) : b.at(step, column),
                               .c = sums_.in(operands.scratch, slice) + row * form_.columns + column,
                               .c_stride = form_.columns};
      form_.transpose_b ? multiply_dots(block) : add_scaled_rows(block);
    }
  });
  return divide_up(depth, slice_depth_);
}

bool has_few_rows(const ProductForm& form) {
  if (form.batch != 1 || form.transpose_a || form.rows > FewRowSums::max_rows) return false;
  if (form.transpose_b) return form.depth >= 64;
  if (form.b_dtype != DType::float32) return form.columns >= 64;
  // The direct product also reads float32 in place. It is as fast for a matrix in L2, and faster for more rows.
  return form.columns >= 64 && form.rows <= FewRowsBlock::max_rows && form.depth * form.columns > 65536;
}

MatMulPlan plan_few_rows_product(const ProductForm& form, ScratchLayout& layout) {
  return [sums = FewRowSums(form, std::max<int64_t>(form.depth, 1), layout),
          columns = form.columns](const ProductOperands& operands) {
    const int64_t slices = sums.compute(operands);
    sums.for_each_run(operands.rows, [&](int64_t row, int64_t column, int64_t count) {
      const int64_t place = row * columns + column;
      add_terms(sums.sums(operands.scratch) + place, slices, sums.slice_stride(), count,
                operands.epilogue.at(column, place), operands.c + place);
    });
  };
}

}  // namespace lamina::cpu
