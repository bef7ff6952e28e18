// What the products whose stores are interleaved share. On Zen 3 a vector store stalls multiply-adds, but not
// multiplications. So a register tile starts with those, and the tile before it is stored between them. Measured at a
// depth of 16, a tile then takes 98 cycles in place of 124.
#if defined(LAMINA_CPU_TILES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LAMINA_CPU_TILES_INL_H
#undef LAMINA_CPU_TILES_INL_H
#else
#define LAMINA_CPU_TILES_INL_H
#endif

#include "backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {

/// Calls `body(row, vector)` for all of a register tile.
template <int Rows, int Vectors, class Body>
HWY_INLINE void for_each_in_tile(const Body& body) {
  LAMINA_UNROLL
  for (int row = 0; row < Rows; ++row) {
    LAMINA_UNROLL
    for (int vector = 0; vector < Vectors; ++vector) body(row, vector);
  }
}

/// Hides where a value comes from, so that the compiler keeps one register for it, and not one for each offset from it.
template <class Value>
HWY_INLINE Value opaque(Value value) {
  asm volatile("" : "+r"(value));
  return value;
}

/// Cuts rows into register tiles of nearly equal height: a last one of one or two rows would wait on its own sums.
template <int Tallest>
struct Heights {
  explicit Heights(int64_t rows) : count((rows + Tallest - 1) / Tallest) {
    while (count * (height - 1) >= rows) --height;
    border = (rows - count * (height - 1)) * height;
  }

  /// The tiles are `height` high up to the row `border`, and one less from there.
  int64_t count, height = Tallest, border;
};

}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
