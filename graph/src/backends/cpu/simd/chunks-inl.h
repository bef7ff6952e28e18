// The layout of Winograd's transformed tiles, as winograd.h describes it.
#if defined(LAMINA_CPU_CHUNKS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LAMINA_CPU_CHUNKS_INL_H
#undef LAMINA_CPU_CHUNKS_INL_H
#else
#define LAMINA_CPU_CHUNKS_INL_H
#endif

#include "backends/cpu/simd/vectors-inl.h"
#include "backends/cpu/simd/winograd.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {

/// A panel of the products is a whole number of chunks: two vectors where there are only 16 registers.
#if HWY_TARGET <= HWY_AVX3 || HWY_TARGET == HWY_NEON
inline constexpr int panel_vectors = 4;
#else
inline constexpr int panel_vectors = 2;
#endif
inline constexpr int64_t chunk = panel_vectors * lanes < line_floats ? panel_vectors * lanes : line_floats;
inline constexpr int chunk_vectors = chunk / lanes;
/// The distance between a tile's positions, and between the rows of a kernel's transformed gradient.
inline constexpr int64_t position_step = group_tiles * chunk, kernel_row_step = tile_slots * chunk;

/// A channel's offset from the first.
HWY_INLINE int64_t chunked(uint64_t channel, int64_t chunk_stride) {
  return static_cast<int64_t>(channel / chunk * chunk_stride + channel % chunk);
}

}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
