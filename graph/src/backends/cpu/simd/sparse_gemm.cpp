#include "backends/cpu/simd/sparse_gemm.h"

#include <array>
#include <bit>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/sparse_gemm.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {
namespace {

constexpr int max_vectors = 8;
constexpr int64_t width = max_vectors * lanes;

HWY_FLATTEN int64_t find_nonzeros(const float* a, int64_t a_stride, int64_t rows, int64_t depth, uint64_t* masks) {
  int64_t count = 0;
  for (int64_t row = 0; row < rows; ++row, a += a_stride) {
    uint64_t mask = 0;
    for_each_vector(depth, [&](int64_t step, auto access) HWY_ATTR {
      uint8_t bytes[8] = {};
      hn::StoreMaskBits(float_tag, hn::Not(hn::Eq(access.load(a + step), zeros())), bytes);
      mask |= (uint64_t{bytes[0]} | uint64_t{bytes[1]} << 8) << step;
    });
    masks[row] = mask;
    count += std::popcount(mask);
  }
  return count;
}

bool is_finite(const float* b, int64_t depth, int64_t vectors) {
  Floats marks = zeros();
  for (int64_t step = 0; step < depth; ++step, b += width) {
    Floats sum = Whole::load(b);
    for (int64_t vector = 1; vector < vectors; ++vector) sum = hn::Add(sum, Whole::load(b + vector * lanes));
    marks = hn::MulAdd(sum, zeros(), marks);
  }
  return hn::AllFalse(float_tag, hn::IsNaN(marks));
}

template <int Vectors>
HWY_FLATTEN void multiply_rows(const SparseBlock& given) {
  const SparseBlock block = given;
  const float* a = block.a;
  float* to = block.sums;
  for (int64_t row = 0; row < block.rows; ++row, a += block.a_stride, to += width) {
    if (row % 4 == 0) block.upcoming->fetch(Vectors * 3);
    Floats sums[Vectors];
    LAMINA_UNROLL
    for (int vector = 0; vector < Vectors; ++vector)
      sums[vector] = block.accumulate ? Whole::load(to + vector * lanes) : zeros();
    for (int64_t line = 0; line < sparse_depth; line += line_floats) prefetch(a, block.a_stride + line);
    for (uint64_t mask = block.masks[row]; mask != 0; mask &= mask - 1) {
      const size_t step = hwy::Num0BitsBelowLS1Bit_Nonzero64(mask);
      const Floats factor = splat(a[step]);
      const float* b = block.b + step * width;
      LAMINA_UNROLL
      for (int vector = 0; vector < Vectors; ++vector)
        sums[vector] = hn::MulAdd(factor, Whole::load(b + vector * lanes), sums[vector]);
    }
    LAMINA_UNROLL
    for (int vector = 0; vector < Vectors; ++vector) Whole::store(sums[vector], to + vector * lanes);
  }
}

template <int... VectorsLessOne>
void multiply_with(const SparseBlock& block, std::integer_sequence<int, VectorsLessOne...> /*widths*/) {
  static constexpr std::array functions{&multiply_rows<VectorsLessOne + 1>...};
  functions[block.vectors - 1](block);
}
void multiply(const SparseBlock& block) { multiply_with(block, std::make_integer_sequence<int, max_vectors>()); }

HWY_FLATTEN void finish(const float* sums, int64_t rows, int64_t columns, const Epilogue& given, float* c,
                        int64_t c_stride) {
  const Epilogue epilogue = given;
  for (int64_t row = 0; row < rows; ++row, sums += width) {
    for_each_vector(columns, [&](int64_t column, auto access) HWY_ATTR {
      Floats sum = Whole::load(sums + column);
      if (epilogue.bias != nullptr) sum = hn::Add(sum, access.load(epilogue.bias + column));
      const int64_t place = row * c_stride + column;
      access.store(finished(epilogue, sum, place, access), c + place);
    });
  }
}

const SparseGemm* target_sparse_gemm() {
  static constexpr SparseGemm gemm{HWY_TARGET == HWY_AVX2, width, find_nonzeros, is_finite, multiply, finish};
  return &gemm;
}

}  // namespace
}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

HWY_EXPORT(target_sparse_gemm);
const SparseGemm& best_sparse_gemm() { return *HWY_DYNAMIC_DISPATCH(target_sparse_gemm)(); }

}  // namespace lamina::cpu
#endif
