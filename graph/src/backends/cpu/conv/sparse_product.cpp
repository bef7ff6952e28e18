#include "backends/cpu/conv/sparse_product.h"

#include "backends/cpu/simd/pack.h"

namespace lamina::cpu {
namespace {

/// A band has enough rows to pay for packing a piece of the kernel.
constexpr int64_t max_band_rows = 128;
/// This much of a transposed source is transposed back at a time, and stays in L2.
constexpr int64_t max_chunk_depth = 256, max_unchunked_depth = 1024;
/// With more of its values other than 0, a piece is faster as a dense product.
constexpr int64_t max_percent_nonzero = 65;

}  // namespace

bool SparseProduct::Form::is_large_enough() const {
  return rows >= 32 && depth >= 32 && columns >= 64 && rows * depth * columns >= 1 << 18 &&
         (!transposes_result || depth <= max_unchunked_depth);
}

SparseProduct::SparseProduct(const Form& form, ScratchLayout& layout)
    : form_(form),
      gemm_(best_gemm()),
      sparse_gemm_(best_sparse_gemm()),
      panels_(form.columns, gemm_.lanes, sparse_gemm_.width),
      band_rows_(shareable_piece(form.rows, max_band_rows)),
      bands_(divide_up(form.rows, band_rows_)),
      slice_depth_(form.depth),
      chunk_depth_(form.depth) {
  if (form.transposes_source && !form.transposes_result) {
    // As in a dense product, a small result over a great depth has no other way to use many cores.
    const int64_t most_slices =
        form.has_epilogue ? 1 : std::clamp<int64_t>((1 << 18) / (form.rows * form.columns), 1, 64);
    slice_depth_ = shareable_piece(form.depth, std::max(2 * max_chunk_depth, divide_up(form.depth, most_slices)));
    chunk_depth_ = std::min(slice_depth_, max_chunk_depth);
  }
  const int64_t slices = divide_up(form.depth, slice_depth_),
                cycles = product_cycles(gemm_, form.rows, form.columns, form.depth);
  partial_sums_ = PartialSums(slices, form.rows * form.columns, layout);
  // Each part of a band finds its zeros again, so there are no more parts than threads need.
  panels_per_task_ = divide_up(panels_.count, divide_up(useful_workers(cycles), slices * bands_));
  tasks_per_band_ = divide_up(panels_.count, panels_per_task_);
  schedule_ = Schedule(slices * bands_ * tasks_per_band_, cycles);

  source_stride_ = form.transposes_source ? odd_lines(chunk_depth_) : form.depth;
  source_rows_ = multiples(band_rows_, source_stride_);
  sum_rows_ = multiples(band_rows_, sparse_gemm_.width);
  const int64_t workers = schedule_.workers(), pieces = divide_up(chunk_depth_, sparse_depth);
  transposed_ = layout.add(form.transposes_source ? band_rows_ * source_stride_ : 0, workers);
  masks_ = layout.add<uint64_t>(pieces * band_rows_, workers);
  nonzeros_ = layout.add<int64_t>(pieces, workers);
  packed_ = layout.add(sparse_depth * sparse_gemm_.width, workers);
  sums_ = layout.add(band_rows_ * sparse_gemm_.width, workers);
}

void SparseProduct::run(const Arrays& arrays) const {
  schedule_.run([&](int64_t task, int worker) { run_task(arrays, task, worker); });
  partial_sums_.add_up(arrays.scratch, arrays.result);
}

void SparseProduct::run_task(const Arrays& arrays, int64_t task, int worker) const {
  const int64_t band = task / tasks_per_band_ % bands_, slice = task / tasks_per_band_ / bands_;
  const int64_t first_panel = task % tasks_per_band_ * panels_per_task_;
  const int64_t end_panel = std::min(first_panel + panels_per_task_, panels_.count);
  const int64_t begin = slice * slice_depth_, end = std::min(form_.depth, begin + slice_depth_);
  float* const result = partial_sums_.term(arrays.scratch, slice, arrays.result);
  const float* sums = sums_.in(arrays.scratch, worker);
  for (int64_t step = begin; step < end; step += chunk_depth_) {
    const Chunk chunk = read_chunk(arrays, band * band_rows_, step, std::min(chunk_depth_, end - step), worker);
    Epilogue epilogue = arrays.epilogue.during(step == begin, step + chunk.depth == end);
    if (step != begin) epilogue.addend = result;
    for (int64_t panel = first_panel; panel < end_panel; ++panel) {
      sum_panel(arrays, chunk, panel, worker);
      const int64_t column = panel * panels_.width, columns = panels_.columns_of(panel);
      if (form_.transposes_result) {
        copy_matrix({sums, sparse_gemm_.width, result + column * form_.rows + chunk.row, form_.rows, columns,
                     chunk.rows, true});
      } else {
        const int64_t corner = chunk.row * form_.columns + column;
        sparse_gemm_.finish(sums, chunk.rows, columns, epilogue.at(column, corner), result + corner, form_.columns);
      }
    }
  }
  if (arrays.moments == nullptr) return;
  const int64_t column = first_panel * panels_.width;
  arrays.moments->measure(result, band, column, std::min(end_panel * panels_.width, form_.columns) - column,
                          arrays.scratch);
}

SparseProduct::Chunk SparseProduct::read_chunk(const Arrays& arrays, int64_t row, int64_t step, int64_t depth,
                                               int worker) const {
  Chunk chunk{row,
              std::min(band_rows_, form_.rows - row),
              step,
              depth,
              nullptr,
              masks_.in(arrays.scratch, worker),
              nonzeros_.in(arrays.scratch, worker)};
  if (form_.transposes_source) {
    float* turned = transposed_.in(arrays.scratch, worker);
    copy_matrix({arrays.source + step * form_.rows + row, form_.rows, turned, source_stride_, chunk.rows, depth, true});
    chunk.source = turned;
  } else {
    chunk.source = arrays.source + row * form_.depth + step;
  }
  for (int64_t first = 0, piece = 0; first < depth; first += sparse_depth, ++piece) {
    chunk.nonzeros[piece] =
        sparse_gemm_.find_nonzeros(chunk.source + first, source_stride_, chunk.rows,
                                   std::min(sparse_depth, depth - first), chunk.masks + piece * chunk.rows);
  }
  return chunk;
}

void SparseProduct::sum_panel(const Arrays& arrays, const Chunk& chunk, int64_t panel, int worker) const {
  const int64_t column = panel * panels_.width, columns = panels_.columns_of(panel);
  const int64_t stride = form_.transposes_kernel ? form_.depth : form_.columns;
  const auto corner = [&](int64_t step, int64_t first_column) {
    return form_.transposes_kernel ? first_column * stride + step : step * stride + first_column;
  };
  float* packed = packed_.in(arrays.scratch, worker);
  for (int64_t first = 0, piece = 0; first < chunk.depth; first += sparse_depth, ++piece) {
    const int64_t depth = std::min(sparse_depth, chunk.depth - first);
    pack_panel({arrays.kernel + corner(chunk.step + first, column), stride, packed, sparse_gemm_.width, depth, columns,
                form_.transposes_kernel});

    Prefetcher upcoming;
    const bool is_last = first + depth == chunk.depth, is_last_panel = panel + 1 == panels_.count;
    if (!is_last || !is_last_panel) {
      upcoming.add(arrays.kernel,
                   is_last ? corner(chunk.step, column + panels_.width) : corner(chunk.step + first + depth, column),
                   form_.transposes_kernel ? sparse_depth : columns, form_.transposes_kernel ? columns : sparse_depth,
                   stride);
    }
    // Each piece fetches its share of the band's result and of the source's next chunk.
    const int64_t share = divide_up(chunk.rows, divide_up(chunk.depth, sparse_depth));
    if (!form_.transposes_source) {
      const int64_t result_corner = (chunk.row + piece * share) * form_.columns + column;
      upcoming.add(arrays.result, result_corner, columns, share, form_.columns);
      const int64_t floats = divide_up(share * form_.depth, panels_.count);
      upcoming.add(arrays.source, (chunk.row + chunk.rows + piece * share) * form_.depth + panel * floats, floats);
    } else if (chunk.step + chunk.depth < form_.depth) {
      const int64_t steps = divide_up(depth, panels_.count);
      upcoming.add(arrays.source, (chunk.step + chunk.depth + first + panel * steps) * form_.rows + chunk.row,
                   chunk.rows, steps, form_.rows);
    }

    const SparseBlock block{chunk.rows,
                            divide_up(columns, gemm_.lanes),
                            chunk.masks + piece * chunk.rows,
                            chunk.source + first,
                            source_stride_,
                            packed,
                            sums_.in(arrays.scratch, worker),
                            piece > 0,
                            &upcoming};
    // Zero times infinity is NaN, which must not be skipped.
    if (100 * chunk.nonzeros[piece] <= max_percent_nonzero * chunk.rows * depth &&
        sparse_gemm_.is_finite(packed, depth, block.vectors)) {
      sparse_gemm_.multiply(block);
    } else {
      multiply_densely(block, depth);
    }
  }
}

void SparseProduct::multiply_densely(const SparseBlock& sparse, int64_t depth) const {
  GemmBlock block = GemmBlock::dense(source_rows_, depth, 1, sparse_gemm_.width, sum_rows_);
  block.rows = sparse.rows;
  block.a = sparse.a;
  block.accumulate = sparse.accumulate;
  block.upcoming = sparse.upcoming;
  for (int64_t column = 0; column < sparse.vectors * gemm_.lanes; column += gemm_.panel_width) {
    block.columns = std::min(gemm_.panel_width, sparse.vectors * gemm_.lanes - column);
    block.b = sparse.b + column;
    block.c = sparse.sums + column;
    gemm_.multiply_plain(block);
  }
}

}  // namespace lamina::cpu
