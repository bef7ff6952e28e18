#include "distributed/host_sums.h"

#include <Eigen/Core>
#include <algorithm>
#include <cstring>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace lamina::detail {
namespace {

template <class Value>
void add_blocks(std::span<std::byte* const> terms, int64_t first, int64_t count, void* sums) {
  // The partial sums of a block stay in L1.
  constexpr int64_t block = 1024;
  using Array = Eigen::Array<Value, Eigen::Dynamic, 1>;
  Eigen::Array<Value, block, 1> partial;
  for (int64_t done = 0; done < count; done += block) {
    const int64_t length = std::min(block, count - done);
    const auto term = [&](size_t rank) { return reinterpret_cast<const Value*>(terms[rank]) + first + done; };
    const Value* before = term(0);
    for (size_t rank = 1; rank < terms.size(); ++rank) {
      Value* const after = rank + 1 == terms.size() ? static_cast<Value*>(sums) + done : partial.data();
      Array::Map(after, length) = Array::Map(before, length) + Array::Map(term(rank), length);
      before = after;
    }
  }
}

/// `Pack` is a float, or a vector of them.
template <class Pack>
[[gnu::always_inline]] inline void add_weighted_pack(float* sums, const float* own, float share, const float* other) {
  Pack products, others;
  std::memcpy(&products, own, sizeof(Pack));
  std::memcpy(&others, other, sizeof(Pack));
  products *= share;
#if !defined(__x86_64__) || defined(__FMA__)
  // A fused multiply-add would round in another way than the other rank does, and their weights would drift apart.
  asm("" : "+m"(products));
#endif
  products += others;
  std::memcpy(sums, &products, sizeof(Pack));
}

}  // namespace

void copy_weighted(float* to, const float* from, int64_t count, float share) {
  if (share > 0) {
    Eigen::ArrayXf::Map(to, count) = Eigen::ArrayXf::Map(from, count) * share;
  } else {
    std::fill_n(to, count, 0.0F);
  }
}

void publish_weighted(float* to, const float* from, int64_t count, float share) {
  int64_t done = 0;
#ifdef __SSE2__
  // A plain store must first take its cache line back from the core that read it last. For 2 MiB on an AMD EPYC, that
  // took up to 360 µs, and stores that pass the cache 100. A small array is read soon enough to gain from the cache.
  constexpr int64_t least_streamed = 1 << 16;
  if (share > 0 && count >= least_streamed) {
    for (; reinterpret_cast<uintptr_t>(to + done) % sizeof(__m128) != 0; ++done) to[done] = from[done] * share;
      // NOLINTBEGIN(portability-simd-intrinsics)
#pragma GCC unroll 4
    for (; done + 4 <= count; done += 4)
      _mm_stream_ps(to + done, _mm_mul_ps(_mm_loadu_ps(from + done), _mm_set1_ps(share)));
    // NOLINTEND(portability-simd-intrinsics)
    _mm_sfence();
  }
#endif
  copy_weighted(to + done, from + done, count - done, share);
}

void add_in_order(DType dtype, std::span<std::byte* const> terms, int64_t first, int64_t count, void* sums) {
  const auto floats = dtype == DType::float32 ? add_blocks<float> : add_blocks<double>;
  // Unsigned sums wrap around, as MPI's do.
  const auto integers = dtype == DType::int32 ? add_blocks<uint32_t> : add_blocks<uint64_t>;
  (is_floating(dtype) ? floats : integers)(terms, first, count, sums);
}

void add_weighted(float* sums, const float* own, float share, const float* other, int64_t count) {
  using Four = float __attribute__((vector_size(4 * sizeof(float))));
  // The processor's own prefetching stops at the end of each page.
  constexpr int64_t line = 16, ahead = 512;
  int64_t done = 0;
  for (; done + line <= count; done += line) {
    __builtin_prefetch(other + std::min(done + ahead, count));
#pragma GCC unroll 4
    for (int64_t i = 0; i < line; i += 4)
      add_weighted_pack<Four>(sums + done + i, own + done + i, share, other + done + i);
  }
  for (; done < count; ++done) add_weighted_pack<float>(sums + done, own + done, share, other + done);
}

}  // namespace lamina::detail
