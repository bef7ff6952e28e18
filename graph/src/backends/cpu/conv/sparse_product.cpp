#include "backends/cpu/conv/sparse_product.h"

#include <algorithm>
#include <limits>
#include <optional>

#include "backends/cpu/matmul/paired_product.h"
#include "backends/cpu/simd/pack.h"

namespace lamina::cpu {
namespace {

using SparseForm = SparseProduct::Form;
using SparseSplit = SparseProduct::Split;

/// The sparse product exists only for AVX2.
constexpr int64_t sparse_lanes = 8;
/// A band's compressed chunk, at half zeros, and the sums of one panel take half of 512 KiB of L2.
constexpr int64_t max_sparse_band_rows = 256, max_sparse_chunk_depth = 256;
/// With this many panels, compressing their band is under 3% of a task.
constexpr int64_t max_task_panels = 8;
/// Slices of the depth are cut until there are this many tasks, but stay so deep that adding them up takes under 3%.
constexpr int64_t wanted_sparse_tasks = 32, least_slice_depth = 512;
/// These many rows of a transposed source are turned back at a time, in the buffer of the packed piece.
constexpr int64_t turned_rows = 64;

int64_t sparse_slice_depth(const SparseForm& form) {
  if (form.has_epilogue || form.has_moments) return form.depth;
  const int64_t blocks =
      divide_up(form.rows, max_sparse_band_rows) * divide_up(form.columns, most_sparse_vectors * sparse_lanes);
  const int64_t slices = std::min(divide_up(wanted_sparse_tasks, blocks), form.depth / least_slice_depth);
  return slices <= 1 ? form.depth : round_up(divide_up(form.depth, round_up(slices, 2)), sparse_depth);
}

/// Whether threads take runs of panels, and not of bands. Each then meets the same part of a weight here, in its
/// gradient and in the optimizer, and that part stays in its own cache.
bool panels_lead(const SparseForm& form) {
  return form.transposes_source ? form.transposes_result : form.columns > form.rows;
}

/// A task's cycles. The factors were measured on Zen 3.
double task_cycles(const SparseForm& form, const SparseSplit& split, int64_t depth, double density) {
  const auto vectors = static_cast<double>(split.panels.width) / sparse_lanes,
             rows = static_cast<double>(split.band_rows), steps = static_cast<double>(depth),
             pieces = static_cast<double>(divide_up(depth, sparse_depth));
  const double multiplying =
      rows * (32 * pieces + 0.56 * (std::max<double>(vectors, least_sparse_vectors) + 1) * steps * density);
  const double packing = steps * vectors * (form.transposes_kernel ? 4.5 : 3);
  const double storing = rows * vectors * (form.transposes_result ? 6 : 2);
  const double compressing = rows * steps / sparse_lanes * (form.transposes_source ? 9 : 5);
  return static_cast<double>(split.task_panels) * (multiplying + packing + storing) + compressing;
}

/// The split that these many threads finish soonest at half zeros.
SparseSplit best_split(const SparseForm& form, int64_t slice_depth, int64_t workers) {
  const int64_t slices = divide_up(form.depth, slice_depth), least_bands = divide_up(form.rows, max_sparse_band_rows);
  std::optional<SparseSplit> best;
  double least_cycles = std::numeric_limits<double>::infinity();
  for (int64_t bands = least_bands; bands <= least_bands + workers; ++bands) {
    const int64_t band_rows = round_up(divide_up(form.rows, bands), form.transposes_source ? sparse_lanes : 1);
    for (int64_t vectors = most_sparse_vectors; vectors >= least_sparse_vectors; --vectors) {
      const Panels panels(form.columns, sparse_lanes, vectors * sparse_lanes);
      for (int64_t count = std::min(panels.count, max_task_panels); count >= 1; --count) {
        const SparseSplit split{band_rows, divide_up(form.rows, band_rows), panels, count,
                                divide_up(panels.count, count)};
        // Threads do not end together. A tenth of a task stands for that, and favours small tasks a little.
        const auto rounds = static_cast<double>(divide_up(slices * split.bands * split.tasks_per_band, workers)) + 0.1;
        // Where the leading cut does not halve, cores trade more cache lines. On two dies that measured 10 to 50%.
        const bool halves = slices * (panels_lead(form) ? split.tasks_per_band : split.bands) % 2 == 0;
        const double cycles =
            rounds * task_cycles(form, split, slice_depth, 0.5) * (halves || split.bands > 8 ? 1 : 1.1);
        if (cycles >= least_cycles) continue;
        least_cycles = cycles;
        best = split;
      }
    }
  }
  return *best;  // NOLINT(bugprone-unchecked-optional-access): the first split is better than none
}

/// The dense product's cycles, with factors measured on Zen 3.
double dense_cycles(const SparseForm& form) {
  const auto rows = static_cast<double>(form.rows), depth = static_cast<double>(form.depth),
             columns = static_cast<double>(round_up(form.columns, sparse_lanes));
  if (!pairing_pays({.rows = form.rows, .depth = form.depth, .columns = form.columns}))
    return rows * columns * depth / 13.6;
  return rows * columns * (depth + 16) / 17.6 + 0.75 * (rows + columns) * depth;
}

SparseSplit planned_split(const SparseForm& form, int64_t slice_depth) {
  // The bands are the slices of the moments, so there they must not depend on the threads.
  const auto cycles = static_cast<int64_t>(dense_cycles(form));
  if (!form.has_moments) return best_split(form, slice_depth, useful_workers(cycles));
  SparseSplit split = best_split(form, slice_depth, 2);
  split.task_panels = even_piece(
      split.panels.count,
      std::min(split.task_panels, divide_up(split.panels.count, divide_up(useful_workers(cycles), split.bands))));
  split.tasks_per_band = divide_up(split.panels.count, split.task_panels);
  return split;
}

}  // namespace

SparseProduct::Cost SparseProduct::cost_of(const Form& form) {
  // The cost chooses the method and so the bits. Hence it is that of two threads, however many there are.
  const int64_t depth = sparse_slice_depth(form);
  const Split split = best_split(form, depth, 2);
  const auto tasks = static_cast<double>(divide_up(form.depth, depth) * split.bands * split.tasks_per_band);
  const auto share = [&](double density) {
    return tasks * task_cycles(form, split, depth, density) / dense_cycles(form);
  };
  return {share(0), share(1) - share(0)};
}

struct SparseProduct::Buffers {
  uint64_t* masks;
  float *values, *packed, *sums;
};

SparseProduct::SparseProduct(const Form& form, const SparseGemm& gemm, ScratchLayout& layout)
    : form_(form),
      gemm_(gemm),
      slice_depth_(sparse_slice_depth(form)),
      slices_(divide_up(form.depth, slice_depth_)),
      chunk_depth_(round_up(even_piece(slice_depth_, max_sparse_chunk_depth), sparse_depth)),
      split_(planned_split(form, slice_depth_)),
      tasks_(slices_ * split_.bands * split_.tasks_per_band),
      piece_stride_(odd_lines(split_.band_rows * sparse_depth + sparse_lanes)),
      partial_sums_(slices_, form.rows * form.columns, layout),
      schedule_(tasks_, static_cast<int64_t>(dense_cycles(form))) {
  const int64_t pieces = chunk_depth_ / sparse_depth;
  // Over one chunk, a panel is finished before the next starts, and they can all use the same sums.
  const int64_t open_panels = slice_depth_ > chunk_depth_ ? split_.task_panels : 1;
  ScratchLayout own;
  masks_ = own.add<uint64_t>(pieces * split_.band_rows);
  values_ = own.add(pieces * piece_stride_);
  packed_ = own.add(sparse_depth * std::max(split_.panels.width, turned_rows));
  sums_ = own.add(open_panels * split_.band_rows * split_.panels.width);
  workers_ = layout.add_private<std::byte>(static_cast<int64_t>(own.bytes()), schedule_.workers());
}

void SparseProduct::run(const Arrays& arrays) const {
  schedule_.run([&](int64_t task, int worker) {
    std::byte* const own = workers_.in(arrays.scratch, worker);
    run_task(arrays, task, {masks_.in(own), values_.in(own), packed_.in(own), sums_.in(own)});
  });
  partial_sums_.add_up(arrays.scratch, arrays.result);
}

SparseProduct::Part SparseProduct::part_of(int64_t task, int64_t chunk) const {
  const int64_t blocks = split_.bands * split_.tasks_per_band, block = task % blocks, slice = task / blocks;
  const int64_t band = panels_lead(form_) ? block % split_.bands : block / split_.tasks_per_band;
  const int64_t group = panels_lead(form_) ? block / split_.bands : block % split_.tasks_per_band;
  const int64_t row = band * split_.band_rows, panel = group * split_.task_panels;
  const int64_t step = slice * slice_depth_ + chunk * chunk_depth_;
  const int64_t rest = std::min(form_.depth, (slice + 1) * slice_depth_) - step;
  return {.band = band,
          .row = row,
          .rows = std::min(split_.band_rows, form_.rows - row),
          .first_panel = panel,
          .end_panel = std::min(panel + split_.task_panels, split_.panels.count),
          .slice = slice,
          .step = step,
          .depth = std::min(chunk_depth_, rest),
          .is_first = chunk == 0,
          .is_last = rest <= chunk_depth_};
}

void SparseProduct::run_task(const Arrays& arrays, int64_t task, const Buffers& buffers) const {
  Part part = part_of(task, 0);
  for (int64_t chunk = 1;; ++chunk) {
    const Part next = part.is_last ? part_of(std::min(task + 1, tasks_ - 1), 0) : part_of(task, chunk);
    compress(arrays.source, part, buffers);
    for (int64_t panel = part.first_panel; panel < part.end_panel; ++panel)
      multiply_panel(arrays, part, next, panel, buffers);
    if (part.is_last) return;
    part = next;
  }
}

int64_t SparseProduct::source_at(int64_t row, int64_t step) const {
  return form_.transposes_source ? step * form_.rows + row : row * form_.depth + step;
}

int64_t SparseProduct::kernel_at(int64_t step, int64_t column) const {
  return form_.transposes_kernel ? column * form_.depth + step : step * form_.columns + column;
}

CompressedRows SparseProduct::piece_of(const Buffers& buffers, int64_t piece) const {
  return {buffers.masks + piece * split_.band_rows, buffers.values + piece * piece_stride_};
}

void SparseProduct::compress(const float* source, const Part& part, const Buffers& buffers) const {
  for (int64_t first = 0; first < part.depth; first += sparse_depth) {
    const int64_t step = part.step + first, depth = std::min(sparse_depth, part.depth - first);
    CompressedRows to = piece_of(buffers, first / sparse_depth);
    if (!form_.transposes_source) {
      gemm_.compress(source + source_at(part.row, step), form_.depth, part.rows, depth, to);
      continue;
    }
    for (int64_t row = 0; row < part.rows; row += turned_rows) {
      const int64_t rows = std::min(turned_rows, part.rows - row);
      pack_panel(
          {source + source_at(part.row + row, step), form_.rows, buffers.packed, sparse_depth, rows, depth, true});
      to = gemm_.compress(buffers.packed, sparse_depth, rows, depth, to);
    }
  }
}

/// Stores a piece again with all its values, since zero times infinity is NaN and must not be skipped.
void SparseProduct::restore_zeros(const float* source, const Part& part, int64_t piece, const Buffers& buffers) const {
  const int64_t first = piece * sparse_depth, depth = std::min(sparse_depth, part.depth - first);
  const CompressedRows to = piece_of(buffers, piece);
  copy_matrix({source + source_at(part.row, part.step + first), form_.transposes_source ? form_.rows : form_.depth,
               to.values, depth, part.rows, depth, form_.transposes_source});
  std::fill_n(to.masks, part.rows, ~uint64_t{0} >> (sparse_depth - depth));
}

void SparseProduct::multiply_panel(const Arrays& arrays, const Part& part, const Part& next, int64_t panel,
                                   const Buffers& buffers) const {
  const int64_t column = panel * split_.panels.width, columns = split_.panels.columns_of(panel);
  const int64_t width = round_up(columns, sparse_lanes), pieces = divide_up(part.depth, sparse_depth);
  const int64_t corner = part.row * form_.columns + column;
  const int64_t open_panel = part.is_first && part.is_last ? 0 : panel - part.first_panel;
  float* const sums = buffers.sums + open_panel * split_.band_rows * split_.panels.width;
  float* const result = partial_sums_.term(arrays.scratch, part.slice, arrays.result);
  for (int64_t piece = 0; piece < pieces; ++piece) {
    const int64_t first = piece * sparse_depth, depth = std::min(sparse_depth, part.depth - first);
    pack_panel({arrays.kernel + kernel_at(part.step + first, column),
                form_.transposes_kernel ? form_.depth : form_.columns, buffers.packed, width, depth, columns,
                form_.transposes_kernel});
    if (!gemm_.is_finite(buffers.packed, depth * width)) restore_zeros(arrays.source, part, piece, buffers);

    SparseBlock block{part.rows, columns, piece_of(buffers, piece), buffers.packed, sums, !part.is_first || piece > 0};
    block.upcoming = upcoming(arrays, part, next, panel, piece);
    if (part.is_last && piece + 1 == pieces && !form_.transposes_result) block.c = result + corner;
    block.c_stride = form_.columns;
    block.epilogue = arrays.epilogue.at(column, corner);
    gemm_.multiply(block);
  }
  if (!part.is_last) return;
  // A few rows of the result at a time, since many may fall on one cache set.
  for (int64_t first = 0; form_.transposes_result && first < columns; first += sparse_lanes) {
    copy_matrix({sums + first, width, result + (column + first) * form_.rows + part.row, form_.rows,
                 std::min(sparse_lanes, columns - first), part.rows, true});
  }
  if (arrays.moments != nullptr) arrays.moments->measure(result, part.band, column, columns, arrays.scratch);
}

/// The kernel's next piece; with the last panel, a piece of the source's next chunk; and last, a transposed result.
std::array<UpcomingRuns, 3> SparseProduct::upcoming(const Arrays& arrays, const Part& part, const Part& next,
                                                    int64_t panel, int64_t piece) const {
  const int64_t width = split_.panels.width, first = piece * sparse_depth;
  const bool is_last_piece = first + sparse_depth >= part.depth, is_last_panel = panel + 1 == part.end_panel;
  const int64_t corner = !is_last_piece   ? kernel_at(part.step + first + sparse_depth, panel * width)
                         : !is_last_panel ? kernel_at(part.step, (panel + 1) * width)
                                          : kernel_at(next.step, next.first_panel * width);
  std::array<UpcomingRuns, 3> runs;
  runs[0] = form_.transposes_kernel ? UpcomingRuns{arrays.kernel, corner, sparse_depth, width, form_.depth}
                                    : UpcomingRuns{arrays.kernel, corner, width, sparse_depth, form_.columns};
  if (is_last_panel && first < next.depth && (next.row != part.row || next.step != part.step)) {
    const int64_t start = source_at(next.row, next.step + first);
    runs[1] = form_.transposes_source ? UpcomingRuns{arrays.source, start, next.rows, sparse_depth, form_.rows}
                                      : UpcomingRuns{arrays.source, start, sparse_depth, next.rows, form_.depth};
  }
  if (part.is_last && is_last_piece && form_.transposes_result) {
    runs[2] = {partial_sums_.term(arrays.scratch, part.slice, arrays.result),
               panel * width * form_.rows + part.row,
               part.rows,
               split_.panels.columns_of(panel),
               form_.rows,
               true};
  }
  return runs;
}

}  // namespace lamina::cpu
