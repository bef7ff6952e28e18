#pragma once

#include <algorithm>
#include <optional>

#include "backends/cpu/matmul/packed_weights.h"
#include "backends/cpu/matmul/product.h"
#include "backends/cpu/runtime/panels.h"

namespace lamina::cpu {

/// Into how many slices to cut a great depth: at most 32, of up to 512 steps if that allows.
inline int64_t slices_of(int64_t depth) {
  return divide_up(depth, shareable_piece(depth, std::max<int64_t>(512, divide_up(depth, 32))));
}

/// Whether a packed copy of b may be kept between runs. A widened one would undo what its stored type saves.
inline bool may_keep_copy(const ProductForm& form) {
  return form.batch == 1 && form.b_dtype == DType::float32 && form.constant_b.defined() &&
         PackedWeights::has_room_for(form.constant_b, "matmul");
}

/// Cuts a product into tasks: each makes a block of one matrix of the result, over a slice of the depth.
struct ProductGrid {
  struct Block {
    int64_t matrix, slice, row, rows, first_panel, end_panel, step, end_step;
  };

  int64_t matrices = 1, rows = 0, depth = 0, panels = 0;
  int64_t slices = 1, block_rows = 1, block_panels = 1;

  int64_t row_blocks() const { return divide_up(rows, block_rows); }
  int64_t column_blocks() const { return divide_up(panels, block_panels); }
  int64_t tasks() const { return matrices * slices * row_blocks() * column_blocks(); }

  /// The grid for only the first rows and steps. It has the same slices, and no more or larger blocks, which start at
  /// multiples of `row_multiple` as the planned ones do.
  ProductGrid limited(int64_t most_rows, int64_t most_depth, int64_t row_multiple, int64_t workers) const {
    ProductGrid grid = *this;
    grid.depth = std::min(depth, most_depth);
    if (most_rows >= rows) return grid;
    grid.rows = most_rows;
    const int64_t blocks = std::min(round_up(divide_up(most_rows, block_rows), workers), row_blocks());
    if (blocks > 0) grid.block_rows = std::min(round_up(divide_up(most_rows, blocks), row_multiple), block_rows);
    return grid;
  }

  /// Spreads this grid's tasks evenly over the `planned` tasks of a schedule, some of which then have none.
  std::optional<int64_t> task_for(int64_t planned_task, int64_t planned) const {
    const int64_t count = tasks();
    if (count == planned) return planned_task;
    const int64_t task = planned_task * count / planned;
    return (planned_task + 1) * count / planned > task ? std::optional(task) : std::nullopt;
  }

  Block block(int64_t task) const {
    const int64_t across = column_blocks(), down = row_blocks();
    const int64_t panel = task % across * block_panels, row = task / across % down * block_rows;
    const int64_t slice = task / (across * down) % slices, slice_depth = divide_up(depth, slices);
    return {.matrix = task / (across * down * slices),
            .slice = slice,
            .row = row,
            .rows = std::min(block_rows, rows - row),
            .first_panel = panel,
            .end_panel = std::min(panel + block_panels, panels),
            .step = std::min(depth, slice * slice_depth),
            .end_step = std::min(depth, (slice + 1) * slice_depth)};
  }
};

}  // namespace lamina::cpu
