#include "backends/cpu/simd/few_rows.h"

#include <algorithm>
#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/few_rows.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/epilogue-inl.h"
#include "backends/cpu/simd/widen-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t line_bytes = 64;
/// The memory delivers about this much in the time that it takes to answer.
constexpr int64_t prefetched_bytes = 4096;

/// Adds the terms of `steps` steps from `step` on to a tile of c. Each step fetches as much as it reads from `ahead`.
template <int Rows, int Vectors, class Stored, class Access>
HWY_INLINE void add_to_tile(const FewRowsBlock& block, const Stored* b, int64_t step, int64_t steps, int64_t column,
                            Access access, int64_t ahead, int64_t ahead_stride) {
  float* const c = block.c + column;
  Floats sums[Rows][Vectors];
  LAMINA_UNROLL
  for (int i = 0; i < Rows * Vectors; ++i) {
    sums[i / Vectors][i % Vectors] =
        step == 0 ? zeros() : access.load(c + i / Vectors * block.c_stride + i % Vectors * lanes);
  }
  for (const int64_t end = step + steps; step < end; ++step, ahead += ahead_stride) {
    LAMINA_UNROLL
    for (int64_t i = 0; i < Vectors * lanes; i += line_bytes / sizeof(Stored)) prefetch_stored(b, ahead + i);
    LAMINA_UNROLL
    for (int vector = 0; vector < Vectors; ++vector) {
      const Floats values = widened(b + step * block.b.stride + column + vector * lanes, access);
      LAMINA_UNROLL
      for (int row = 0; row < Rows; ++row)
        sums[row][vector] = hn::MulAdd(splat(block.a[row * block.a_stride + step]), values, sums[row][vector]);
    }
  }
  LAMINA_UNROLL
  for (int i = 0; i < Rows * Vectors; ++i)
    access.store(sums[i / Vectors][i % Vectors], c + i / Vectors * block.c_stride + i % Vectors * lanes);
}

/// It goes along a band of b's rows, while it fetches the next band.
template <int Rows, class Stored>
HWY_FLATTEN HWY_NOINLINE void add_bands(const FewRowsBlock block, const Stored* b) {
  // About eight sums keep the multipliers busy.
  constexpr int vectors = Rows == 1 ? 8 : Rows == 2 ? 4 : Rows == 3 ? 3 : 2;
  constexpr int64_t band = 8, width = vectors * lanes;
  const int64_t stride = block.b.stride;
  // Whole rows are fetched in the order of their addresses.
  const bool is_contiguous = block.columns == stride;
  for (int64_t step = 0; step < block.depth; step += band) {
    const int64_t steps = std::min(band, block.depth - step);
    const auto ahead = [&](int64_t column) {
      return (step + band) * stride + (is_contiguous ? band * column : column);
    };
    int64_t column = 0;
    for (; column + width <= block.columns; column += width)
      add_to_tile<Rows, vectors>(block, b, step, steps, column, Whole{}, ahead(column), is_contiguous ? width : stride);
    for_each_vector(block.columns - column, [&](int64_t rest, auto access) HWY_ATTR {
      add_to_tile<Rows, 1>(block, b, step, steps, column + rest, access, ahead(column + rest),
                           is_contiguous ? lanes : stride);
    });
  }
}

template <int Rows, class Stored>
HWY_FLATTEN HWY_NOINLINE void multiply_dot_rows(const FewRowsBlock block, const Stored* b) {
  // About eight sums keep the multipliers busy, and four streams the memory.
  constexpr int width = Rows <= 2 ? 4 : Rows == 3 ? 3 : 2;
  constexpr int64_t element_bytes = sizeof(Stored), line = line_bytes / element_bytes;
  const int64_t stride = block.b.stride;
  const int64_t ahead = round_up(divide_up(prefetched_bytes, stride * element_bytes), width) * stride;
  for (int64_t first = 0; first < block.columns; first += width) {
    Floats sums[Rows][width];
    const Stored* b_rows[width];
    LAMINA_UNROLL
    for (int i = 0; i < width; ++i) {
      b_rows[i] = b + std::min(first + i, block.columns - 1) * stride;
      LAMINA_UNROLL
      for (int row = 0; row < Rows; ++row) sums[row][i] = zeros();
    }
    for_each_vector(block.depth, [&](int64_t step, auto access) HWY_ATTR {
      // A row is too short for the processor to foresee it. Fetching in the order of the addresses is a third faster.
      if (block.depth == stride) {
        LAMINA_UNROLL
        for (int64_t i = 0; i < width * lanes; i += line) prefetch_stored(b_rows[0], ahead + step * width + i);
      } else if (step % line == 0) {
        LAMINA_UNROLL
        for (const Stored* row : b_rows) prefetch_stored(row, ahead + step);
      }
      LAMINA_UNROLL
      for (int i = 0; i < width; ++i) {
        const Floats values = widened(b_rows[i] + step, access);
        LAMINA_UNROLL
        for (int row = 0; row < Rows; ++row)
          sums[row][i] = hn::MulAdd(access.load(block.a + row * block.a_stride + step), values, sums[row][i]);
      }
    });
    LAMINA_UNROLL
    for (int i = 0; i < Rows * width; ++i) {
      if (const int64_t column = first + i % width; column < block.columns)
        block.c[i / width * block.c_stride + column] = sum_of_lanes(sums[i / width][i % width]);
    }
  }
}

void add_any_bands(const FewRowsBlock& block) {
  with_elements(block.b, [&]<class Stored>(const Stored* b) HWY_ATTR {
    static constexpr std::array by_rows{add_bands<1, Stored>, add_bands<2, Stored>, add_bands<3, Stored>,
                                        add_bands<FewRowsBlock::max_rows, Stored>};
    by_rows[block.rows - 1](block, b);
  });
}

void multiply_any_dots(const FewRowsBlock& block) {
  with_elements(block.b, [&]<class Stored>(const Stored* b) HWY_ATTR {
    static constexpr std::array by_rows{multiply_dot_rows<1, Stored>, multiply_dot_rows<2, Stored>,
                                        multiply_dot_rows<3, Stored>,
                                        multiply_dot_rows<FewRowsBlock::max_rows, Stored>};
    by_rows[block.rows - 1](block, b);
  });
}

HWY_FLATTEN void add_all_terms(const float* terms, int64_t count, int64_t stride, int64_t columns,
                               const Epilogue& epilogue, float* c) {
  for_each_vector(columns, [&](int64_t column, auto access) HWY_ATTR {
    Floats sums = count > 0 ? access.load(terms + column) : zeros();
    for (int64_t term = 1; term < count; ++term) sums = hn::Add(sums, access.load(terms + term * stride + column));
    if (epilogue.bias != nullptr) sums = hn::Add(sums, access.load(epilogue.bias + column));
    access.store(finished(epilogue, sums, column, access), c + column);
  });
}

}  // namespace
}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

HWY_EXPORT(add_any_bands);
void add_scaled_rows(const FewRowsBlock& block) { HWY_DYNAMIC_DISPATCH(add_any_bands)(block); }

HWY_EXPORT(multiply_any_dots);
void multiply_dots(const FewRowsBlock& block) { HWY_DYNAMIC_DISPATCH(multiply_any_dots)(block); }

HWY_EXPORT(add_all_terms);
void add_terms(const float* terms, int64_t count, int64_t stride, int64_t columns, const Epilogue& epilogue, float* c) {
  HWY_DYNAMIC_DISPATCH(add_all_terms)(terms, count, stride, columns, epilogue, c);
}

}  // namespace lamina::cpu
#endif
