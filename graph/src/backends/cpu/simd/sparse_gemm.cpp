#include "backends/cpu/simd/sparse_gemm.h"

#include <algorithm>
#include <array>
#include <bit>
#include <type_traits>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/sparse_gemm.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_AVX2

/// A row of a piece takes 100 to 250 cycles, so these many cover the wait for memory.
constexpr int64_t rows_ahead = 8;

/// For each mask of a vector, the lanes that it keeps. Highway's CompressStore has such a table too, but g++ 12 copies
/// that to the stack in every call.
alignas(64) constexpr auto kept_lanes = [] {
  std::array<std::array<int32_t, lanes>, 1 << lanes> table{};
  for (size_t mask = 0; mask < table.size(); ++mask) {
    size_t count = 0;
    for (int32_t lane = 0; lane < lanes; ++lane) {
      if ((mask >> lane & 1) != 0) table[mask][count++] = lane;
    }
  }
  return table;
}();

HWY_FLATTEN CompressedRows compress(const float* a, int64_t a_stride, int64_t rows, int64_t depth, CompressedRows to) {
  for (int64_t row = 0; row < rows; ++row, a += a_stride) {
    uint64_t mask = 0;
    const auto keep = [&](int64_t step, auto access) HWY_ATTR {
      const Floats values = access.load(a + step);
      uint8_t zero_bits[8] = {};
      hn::StoreMaskBits(float_tag, hn::Eq(values, zeros()), zero_bits);
      const uint64_t kept = zero_bits[0] ^ 0xFFU;
      Whole::store(hn::TableLookupLanes(values, hn::SetTableIndices(float_tag, kept_lanes[kept].data())), to.values);
      to.values += std::popcount(kept);
      mask |= kept << step;
    };
    if (depth == sparse_depth) {
      LAMINA_UNROLL
      for (int64_t step = 0; step < sparse_depth; step += lanes) keep(step, Whole{});
    } else {
      for_each_vector(depth, keep);
    }
    *to.masks++ = mask;
  }
  return to;
}

bool is_finite(const float* b, int64_t count) {
  // Infinity and NaN are the floats with all bits of the exponent, so they win an unsigned maximum without the sign.
  const hn::RebindToUnsigned<FloatTag> bits_tag;
  const auto magnitude = [&](int64_t at) HWY_ATTR { return hn::BitCast(bits_tag, hn::Abs(Whole::load(b + at))); };
  auto largest = magnitude(0);
  int64_t at = count % (2 * lanes);
  for (; at < count; at += 2 * lanes) largest = hn::Max(largest, hn::Max(magnitude(at), magnitude(at + lanes)));
  return hn::AllTrue(float_tag, hn::IsFinite(hn::BitCast(float_tag, largest)));
}

template <bool IsWritten>
HWY_INLINE void prefetch_line(const float* array, int64_t index) {
  if constexpr (IsWritten) {
    prefetch_for_writing(array, index);
  } else {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(array) + index * sizeof(float)), 0, 2);
  }
}

/// It goes in groups of lines, as many as a row of the widest panel may touch, so that it seldom loops.
template <bool IsWritten>
HWY_INLINE void prefetch_run(const UpcomingRuns& runs, int64_t run) {
  constexpr int group = most_sparse_vectors * lanes / line_floats + 1;
  int64_t at = runs.first + run * runs.stride;
  const int64_t last = at + runs.floats - 1;
  do {
    LAMINA_UNROLL
    for (int line = 0; line < group; ++line, at += line_floats)
      prefetch_line<IsWritten>(runs.array, std::min(at, last));
  } while (at <= last);
}

/// Calls `body(sum, column, access)` for a row's sums.
template <int Vectors, class Body>
HWY_INLINE void for_each_sum(const SparseBlock& block, Floats (&sums)[Vectors], const Body& body) {
  constexpr int last = Vectors - 1;
  LAMINA_UNROLL
  for (int vector = 0; vector < last; ++vector) body(sums[vector], vector * lanes, Whole{});
  body(sums[last], last * lanes, WholeOrPart{block.columns - last * lanes});
}

/// A row of an array that is laid out like the result. It prefetches a later one.
template <int Vectors, class Float>
HWY_INLINE Float* row_of(const SparseBlock& block, Float* array, int64_t row) {
  // The rows past the block may be another thread's.
  const int64_t ahead = std::min(row + rows_ahead, block.rows - 1) * block.c_stride;
  LAMINA_UNROLL
  for (int64_t line = 0; line < Vectors * lanes; line += line_floats)
    prefetch_line<!std::is_const_v<Float>>(array, ahead + line);
  return array + row * block.c_stride;
}

/// The addend and the bias come first.
template <int Vectors>
HWY_INLINE void start_row(const SparseBlock& block, int64_t row, Floats (&sums)[Vectors]) {
  if (block.epilogue.addend != nullptr) {
    const float* const addend = row_of<Vectors>(block, block.epilogue.addend, row);
    for_each_sum(block, sums, [&](Floats& sum, int64_t at, auto access) HWY_ATTR { sum = access.load(addend + at); });
  } else {
    LAMINA_UNROLL
    for (int vector = 0; vector < Vectors; ++vector) sums[vector] = zeros();
  }
  if (const float* const bias = block.epilogue.bias; bias != nullptr) {
    for_each_sum(block, sums,
                 [&](Floats& sum, int64_t at, auto access) HWY_ATTR { sum = hn::Add(sum, access.load(bias + at)); });
  }
}

template <int Vectors>
HWY_INLINE void finish_row(const SparseBlock& block, int64_t row, Floats (&sums)[Vectors]) {
  if (block.epilogue.relu) {
    const Floats ceiling = splat(block.epilogue.ceiling);
    for_each_sum(block, sums, [&](Floats& sum, int64_t, auto) HWY_ATTR { sum = rectified(sum, ceiling); });
  }
  if (block.epilogue.gate != nullptr) {
    const float* const gate = row_of<Vectors>(block, block.epilogue.gate, row);
    for_each_sum(block, sums,
                 [&](Floats& sum, int64_t at, auto access) HWY_ATTR { sum = relu_grad(access.load(gate + at), sum); });
  }
  float* const c = row_of<Vectors>(block, block.c, row);
  for_each_sum(block, sums, [&](Floats& sum, int64_t at, auto access) HWY_ATTR { access.store(sum, c + at); });
}

/// The loop over a mask is bound by its loads, one for each multiply-add and one for the factor. A list of steps in
/// place of the mask would be one more, and measured 6% slower.
template <int Vectors, bool Finishes>
HWY_FLATTEN void multiply_rows(const SparseBlock& block) {
  constexpr int64_t width = Vectors * lanes;
  const int64_t rows = block.rows;
  const uint64_t* const masks = block.a.masks;
  const float *value = block.a.values, *const b = block.b;
  const bool accumulate = block.accumulate;
  float* row_sums = block.sums;
  for (int64_t row = 0; row < rows; ++row, row_sums += width) {
    LAMINA_UNROLL
    for (const UpcomingRuns& runs : block.upcoming) {
      if (row < runs.count) runs.is_written ? prefetch_run<true>(runs, row) : prefetch_run<false>(runs, row);
    }
    Floats sums[Vectors];
    if (accumulate) {
      LAMINA_UNROLL
      for (int vector = 0; vector < Vectors; ++vector) sums[vector] = Whole::load(row_sums + vector * lanes);
    } else {
      start_row(block, row, sums);
    }
    for (uint64_t mask = masks[row]; mask != 0; mask &= mask - 1) {
      const Floats factor = splat(*value++);
      const float* b_row = b + hwy::Num0BitsBelowLS1Bit_Nonzero64(mask) * width;
      // This keeps the sum in one register. Loads from a base and an index measured 8% slower.
      asm("" : "+r"(b_row));
      LAMINA_UNROLL
      for (int vector = 0; vector < Vectors; ++vector)
        sums[vector] = hn::MulAdd(factor, Whole::load(b_row + vector * lanes), sums[vector]);
    }
    if constexpr (Finishes) {
      finish_row(block, row, sums);
    } else {
      LAMINA_UNROLL
      for (int vector = 0; vector < Vectors; ++vector) Whole::store(sums[vector], row_sums + vector * lanes);
    }
  }
}

template <int... VectorsLessOne>
void multiply_with(const SparseBlock& block, std::integer_sequence<int, VectorsLessOne...> /*widths*/) {
  static constexpr std::array adding{&multiply_rows<VectorsLessOne + 1, false>...};
  static constexpr std::array finishing{&multiply_rows<VectorsLessOne + 1, true>...};
  (block.c != nullptr ? finishing : adding)[(block.columns - 1) / lanes](block);
}
void multiply(const SparseBlock& block) {
  multiply_with(block, std::make_integer_sequence<int, most_sparse_vectors>());
}

const SparseGemm* target_sparse_gemm() {
  static constexpr SparseGemm gemm{compress, is_finite, multiply};
  return &gemm;
}

#else

const SparseGemm* target_sparse_gemm() { return nullptr; }

#endif

}  // namespace
}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

HWY_EXPORT(target_sparse_gemm);
const SparseGemm* best_sparse_gemm() { return HWY_DYNAMIC_DISPATCH(target_sparse_gemm)(); }

}  // namespace lamina::cpu
#endif
