#include "backends/cpu/matmul/paired_product.h"

#include <lamina/graph/error.h>

#include "backends/cpu/matmul/packed_weights.h"
#include "backends/cpu/matmul/product_grid.h"
#include "backends/cpu/runtime/partial_sums.h"
#include "backends/cpu/simd/paired_gemm.h"
#include "backends/cpu/simd/widen.h"

namespace lamina::cpu {
namespace {

constexpr int64_t strip = PairedGemm::panel_width;
/// A packed chunk of a takes 96 KiB, and a task's packed panels at most 512 KiB. With the next ones on their way and
/// the result passing through, twice the chunk was 2% slower on an L2 of 512 KiB.
constexpr int64_t chunk_floats = 24576, max_own_panels = 32;
/// Operands up to this size are likely to be in a cache, and prefetching them only takes time.
constexpr int64_t cached_floats = 1 << 19;
/// The panels that are fetched while as many are multiplied: enough for long runs of memory, and few for L2.
constexpr int64_t prefetched_panels = 8;
constexpr int64_t max_shared_operand = 1 << 21;

/// A task goes through its slice of the depth in pieces, through its rows in chunks that stay in L2, and through its
/// columns in panels that stay in L1. An operand that several tasks need is packed once for all, if it is not too
/// large.
class PairedProduct {
 public:
  PairedProduct(const ProductForm& form, ScratchLayout& layout)
      : gemm_(*best_paired_gemm()), form_(form), grid_{1, form.rows, form.depth, divide_up(form.columns, strip)} {
    form_.constant_b = {};
    const int64_t results = form.rows * form.columns, cycles = results * form.depth / 16;
    // A small result over a great depth, as in a weight's gradient, would have blocks too small to repay their packing.
    if (!form.has_epilogue && results <= 65536 && form.depth >= 1024) grid_.slices = slices_of(form.depth);
    partial_sums_ = PartialSums(grid_.slices, results, layout);
    piece_depth_ = PairedGemm::padded(even_piece(divide_up(form.depth, grid_.slices), PairedGemm::max_depth));
    tile_floats_ = PairedGemm::tile_floats(piece_depth_);
    panel_floats_ = PairedGemm::panel_floats(piece_depth_);
    chunk_rows_ = chunk_floats / piece_depth_ / strip * strip;
    prefetches_ = (form.rows + form.columns) * form.depth > cached_floats;

    const bool keeps_b = grid_.slices == 1 && may_keep_copy(form);
    choose_blocks(cycles, keeps_b);
    schedule_ = Schedule(grid_.tasks(), cycles);
    // With one chunk of rows, a packed panel is used once and need not be kept, which leaves half of L2 for the rows.
    if (shared_ != Shared::b && grid_.block_rows * piece_depth_ <= 65536) chunk_rows_ = grid_.block_rows;

    const int64_t pieces = divide_up(form.depth, piece_depth_), strips = divide_up(form.rows, strip);
    if (shared_ == Shared::a) {
      shared_a_ = layout.add(pieces * floats_for_rows(form.rows));
      packing_ = Chunks(pieces * strips, piece_depth_ * strip / 2);
    } else {
      own_a_ = layout.add_private(floats_for_rows(std::min(chunk_rows_, grid_.block_rows)), schedule_.workers());
    }
    if (shared_ == Shared::b) {
      shared_b_ = PackedWeights(keeps_b ? form.constant_b : Tensor(),
                                {"matmul", {form.transpose_b ? 1 : 0, strip, piece_depth_}},
                                pieces * grid_.panels * panel_floats_, layout);
      packing_ = Chunks(pieces * grid_.panels, piece_depth_ * strip / 2);
    } else {
      own_b_ = layout.add_private(panel_floats_ * (grid_.block_rows > chunk_rows_ ? grid_.block_panels : 1),
                                  schedule_.workers());
    }
  }

  void operator()(const ProductOperands& operands) const {
    const ProductGrid grid = grid_.limited(operands.rows, operands.depth, strip, schedule_.workers());
    const float* shared = shared_ == Shared::a   ? share_a(operands, grid)
                          : shared_ == Shared::b ? share_b(operands, grid)
                                                 : nullptr;
    const int64_t planned = grid_.tasks();
    schedule_.run([&](int64_t planned_task, int worker) {
      if (const auto task = grid.task_for(planned_task, planned)) run_task(operands, shared, grid, *task, worker);
    });
    partial_sums_.add_up(operands.scratch, operands.c, grid.rows * form_.columns);
  }

 private:
  enum class Shared : uint8_t { none, a, b };

  void choose_blocks(int64_t cycles, bool keeps_b) {
    const int64_t rows = form_.rows, panels = grid_.panels, strips = divide_up(rows, strip);
    const int64_t workers = useful_workers(cycles);
    // A few threads pack for themselves faster than they can read what another has packed. But a small b is worth
    // sharing for a millisecond or more: many tasks then cost nothing, and a thread that ends early helps the others.
    const bool is_long = cycles > workers * 4'000'000;
    const bool gains = workers > 4 || (is_long && !form_.transpose_a && rows >= 2 * form_.columns);
    if (keeps_b) {
      shared_ = Shared::b;
    } else if (gains && grid_.slices == 1 && std::min(rows, form_.columns) * form_.depth <= max_shared_operand) {
      shared_ = rows >= form_.columns ? Shared::b : Shared::a;
    }

    const int64_t wanted = divide_up(workers * (is_long && shared_ != Shared::none ? 4 : 1), grid_.slices);
    int64_t down = 1, across = 1;
    if (shared_ == Shared::b) {
      down = std::min(round_up(divide_up(rows, chunk_rows_), wanted), divide_up(strips, 4));
      across = divide_up(wanted, down);
    } else if (shared_ == Shared::a) {
      across = std::min(round_up(divide_up(panels, max_own_panels), wanted), panels);
      down = divide_up(wanted, across);
    } else {
      // Every block packs its own rows and columns, so square blocks cost least. A weight's gradient leans to rows,
      // since the optimizer's threads share it out by rows.
      const int64_t lean = form_.transpose_a && grid_.slices == 1 && !is_long ? 2 : 1;
      across = divide_up(panels, max_own_panels);
      while (down * across % wanted != 0 && down * across < 4 * wanted)
        ++(lean * strips / down > panels / across ? down : across);
    }
    grid_.block_rows = divide_up(strips, down) * strip;
    grid_.block_panels = divide_up(panels, across);
  }

  int64_t floats_for_rows(int64_t rows) const { return round_up(rows, strip) / PairedGemm::tile_rows * tile_floats_; }

  Lines rows_at(const float* a, int64_t row, int64_t count, int64_t step, int64_t depth) const {
    return form_.transpose_a ? Lines{a + step * form_.rows + row, count, depth, true, form_.rows}
                             : Lines{a + row * form_.depth + step, count, depth, false, form_.depth};
  }

  StoredMatrix panels_at(const void* b, int64_t panel, int64_t step) const {
    const StoredMatrix matrix{b, form_.b_dtype, form_.transpose_b ? form_.depth : form_.columns};
    return form_.transpose_b ? matrix.at(panel * strip, step) : matrix.at(step, panel * strip);
  }
  int64_t columns_between(int64_t first_panel, int64_t end_panel) const {
    return std::min(end_panel * strip, form_.columns) - first_panel * strip;
  }

  void pack_panel_of(const void* b, int64_t panel, int64_t step, int64_t depth, float* to) const {
    const StoredMatrix from = panels_at(b, panel, step);
    const int64_t columns = columns_between(panel, panel + 1);
    if (from.dtype == DType::float32)
      return gemm_.pack_columns(
          {static_cast<const float*>(from.first), columns, depth, !form_.transpose_b, from.stride}, to);
    alignas(64) float widened[PairedGemm::max_depth * strip];
    pack_widened_panel(from, form_.transpose_b, depth, columns, widened, strip);
    gemm_.pack_columns({widened, columns, depth, true, strip}, to);
  }

  /// The place of a row's tile in the shared a. A piece that is less deep has shorter tiles.
  int64_t tile_place(int64_t row, int64_t step, int64_t depth) const {
    return step / piece_depth_ * floats_for_rows(form_.rows) +
           row / PairedGemm::tile_rows * PairedGemm::tile_floats(depth);
  }
  int64_t panel_place(int64_t panel, int64_t step) const {
    return (step / piece_depth_ * grid_.panels + panel) * panel_floats_;
  }

  const float* share_a(const ProductOperands& operands, const ProductGrid& grid) const {
    float* const packed = shared_a_.in(operands.scratch);
    const int64_t strips = divide_up(form_.rows, strip);
    packing_.run([&](int64_t first, int64_t count) {
      for (int64_t item = first; item < first + count; ++item) {
        const int64_t row = item % strips * strip, rows = std::min(strip, grid.rows - row);
        const int64_t step = item / strips * piece_depth_, depth = std::min(piece_depth_, grid.depth - step);
        if (rows > 0 && (depth > 0 || step == 0))
          gemm_.pack_rows(rows_at(operands.a, row, rows, step, depth), packed + tile_place(row, step, depth));
      }
    });
    return packed;
  }

  const float* share_b(const ProductOperands& operands, const ProductGrid& grid) const {
    require(!shared_b_.is_kept() || grid.depth == form_.depth, "a product with a constant cannot limit its depth.");
    return shared_b_.get(operands.scratch, [&](float* packed) {
      packing_.run([&](int64_t first, int64_t count) {
        for (int64_t item = first; item < first + count; ++item) {
          const int64_t panel = item % grid.panels;
          const int64_t step = item / grid.panels * piece_depth_, depth = std::min(piece_depth_, grid.depth - step);
          if (depth > 0 || step == 0) pack_panel_of(operands.b, panel, step, depth, packed + panel_place(panel, step));
        }
      });
    });
  }

  /// Some rows and panels of a task's block, over one piece of the depth.
  struct Chunk {
    ProductGrid::Block block;
    int64_t step, depth, row, rows, panel, end_panel;
  };

  bool packs_a(const Chunk& chunk) const { return shared_ != Shared::a && chunk.panel == chunk.block.first_panel; }
  bool packs_b(const Chunk& chunk) const { return shared_ != Shared::b && chunk.row == chunk.block.row; }

  Chunk chunk_at(const ProductGrid::Block& block, int64_t step, int64_t row, int64_t panel) const {
    const int64_t rows = round_up(even_piece(block.rows, chunk_rows_), strip);
    Chunk chunk{block,
                step,
                std::min(piece_depth_, block.end_step - step),
                row,
                std::min(rows, block.row + block.rows - row),
                panel,
                block.end_panel};
    if (packs_b(chunk)) chunk.end_panel = panel + even_piece(block.end_panel - panel, prefetched_panels);
    return chunk;
  }

  std::optional<Chunk> chunk_after(const Chunk& chunk) const {
    const ProductGrid::Block& block = chunk.block;
    if (chunk.end_panel < block.end_panel) return chunk_at(block, chunk.step, chunk.row, chunk.end_panel);
    if (chunk.row + chunk.rows < block.row + block.rows)
      return chunk_at(block, chunk.step, chunk.row + chunk.rows, block.first_panel);
    if (chunk.step + chunk.depth < block.end_step)
      return chunk_at(block, chunk.step + chunk.depth, block.row, block.first_panel);
    return {};
  }

  void run_task(const ProductOperands& operands, const float* shared, const ProductGrid& grid, int64_t task,
                int worker) const {
    const auto first_of = [&](int64_t index) {
      const ProductGrid::Block block = grid.block(index);
      return chunk_at(block, block.step, block.row, block.first_panel);
    };
    for (std::optional<Chunk> chunk = first_of(task); chunk;) {
      const std::optional<Chunk> next = chunk_after(*chunk);
      multiply(operands, shared, *chunk, next || task + 1 == grid.tasks() ? next : first_of(task + 1), worker);
      chunk = next;
    }
  }

  /// Asks to prefetch what a chunk will pack, and gives the number of cache lines.
  int64_t announce(const ProductOperands& operands, const Chunk& chunk, Prefetcher& upcoming) const {
    int64_t floats = 0;
    const auto add = [&](const StoredMatrix& matrix, bool side_by_side, int64_t count) {
      const int64_t length = side_by_side ? count : chunk.depth, runs = side_by_side ? chunk.depth : count;
      matrix.announce(runs, length, upcoming);
      floats += (length * matrix.element_bytes() / 4 + 8) * runs;
    };
    if (packs_b(chunk))
      add(panels_at(operands.b, chunk.panel, chunk.step), !form_.transpose_b,
          columns_between(chunk.panel, chunk.end_panel));
    if (packs_a(chunk)) {
      const Lines rows = rows_at(operands.a, chunk.row, chunk.rows, chunk.step, chunk.depth);
      add({rows.first, DType::float32, rows.stride}, rows.side_by_side, rows.count);
    }
    return floats / 16;
  }

  void multiply(const ProductOperands& operands, const float* shared, const Chunk& chunk,
                const std::optional<Chunk>& next, int worker) const {
    const ProductGrid::Block& part = chunk.block;
    const bool is_first = chunk.step == part.step, is_last = chunk.step + chunk.depth == part.end_step;
    Prefetcher upcoming;
    const int64_t tiles = divide_up(chunk.rows, PairedGemm::tile_rows) * (chunk.end_panel - chunk.panel);
    PairedBlock block{.rows = chunk.rows,
                      .columns = 0,
                      .depth = chunk.depth,
                      .a = nullptr,
                      .b = nullptr,
                      .rows_side_by_side = form_.transpose_a,
                      .c = nullptr,
                      .c_stride = form_.columns,
                      .accumulate = !is_first,
                      .epilogue = {},
                      .is_last_panel = false,
                      .upcoming = &upcoming,
                      .upcoming_lines = 0};
    // A core can wait for about 24 cache lines at once.
    if (prefetches_ && next)
      block.upcoming_lines = std::min<int64_t>(divide_up(announce(operands, *next, upcoming), tiles), 24);
    if (shared_ == Shared::a) {
      block.a = shared + tile_place(chunk.row, chunk.step, chunk.depth);
    } else {
      float* const packed = own_a_.in(operands.scratch, worker);
      if (packs_a(chunk)) gemm_.pack_rows(rows_at(operands.a, chunk.row, chunk.rows, chunk.step, chunk.depth), packed);
      block.a = packed;
    }
    float* const c = partial_sums_.term(operands.scratch, part.slice, operands.c);
    for (int64_t panel = chunk.panel; panel < chunk.end_panel; ++panel) {
      if (shared_ == Shared::b) {
        block.b = shared + panel_place(panel, chunk.step);
      } else {
        // Only a later chunk of rows needs a panel again.
        const int64_t slot = grid_.block_rows > chunk_rows_ ? panel - part.first_panel : 0;
        float* const packed = own_b_.in(operands.scratch, worker) + slot * panel_floats_;
        if (packs_b(chunk)) pack_panel_of(operands.b, panel, chunk.step, chunk.depth, packed);
        block.b = packed;
      }
      const int64_t column = panel * strip, element = chunk.row * form_.columns + column;
      block.columns = columns_between(panel, panel + 1);
      block.c = c + element;
      block.is_last_panel = panel + 1 == part.end_panel;
      block.epilogue = operands.epilogue.during(is_first, is_last).at(column, element);
      gemm_.multiply(block);
    }
  }

  PairedGemm gemm_;
  ProductForm form_;
  ProductGrid grid_;
  Shared shared_ = Shared::none;
  bool prefetches_;
  int64_t piece_depth_, tile_floats_, panel_floats_, chunk_rows_;
  ScratchArray<float> shared_a_, own_a_, own_b_;
  PackedWeights shared_b_;
  PartialSums partial_sums_;
  Chunks packing_;
  Schedule schedule_;
};

}  // namespace

bool pairing_pays(const ProductForm& form) {
  const PairedGemm* gemm = best_paired_gemm();
  if (gemm == nullptr || !gemm->pays || form.batch != 1) return false;
  // Each packed value of a serves all columns, and each of b all rows. These are the measured points of equal speed.
  const int64_t results = form.rows * form.columns;
  return results >= 44 * (form.rows + form.columns) && form.depth >= 32 && results * form.depth >= 2'000'000;
}

MatMulPlan plan_paired_product(const ProductForm& form, ScratchLayout& layout) { return PairedProduct(form, layout); }

}  // namespace lamina::cpu
