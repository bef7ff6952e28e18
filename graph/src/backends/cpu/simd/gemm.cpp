#include "backends/cpu/simd/gemm.h"

#include <algorithm>
#include <array>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/gemm.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {
namespace {

// A tile's sums, one row of b and one value of a must fit the vector registers: 32 on AVX-512 and NEON, 16 on AVX2.
// Each row also takes a general register for its offset, which allows 12.
#if HWY_TARGET <= HWY_AVX3 || HWY_TARGET == HWY_NEON
constexpr int max_vectors = 4;
constexpr int max_rows(int vectors) { return vectors == 1 ? 12 : vectors == 2 ? 10 : 24 / vectors; }
#elif HWY_TARGET == HWY_AVX2
constexpr int max_vectors = 2;
constexpr int max_rows(int vectors) { return vectors == 1 ? 10 : 6; }
#else
constexpr int max_vectors = 2;
constexpr int max_rows(int /*vectors*/) { return 4; }
#endif

constexpr int max_row_vectors = 8;
/// The taps of a 3×3 kernel's gradient make one tile.
constexpr int max_lanewise_rows = lanes > 4 ? 9 : 4;

/// Calls `body(a, b)` for every `Stride`th step of the depth.
template <int Stride, class Body>
HWY_INLINE void for_each_step(const GemmBlock& block, const Body& body, int64_t column = 0) {
  const float* b = block.b + column;
  for (const int64_t segment : block.a_segments) {
    const float* a = block.a + segment + column;
    const float* const b_end = b + block.depth * block.b_stride;
    do {
      body(a, b);
      a += Stride * block.a_step;
      b += Stride * block.b_stride;
    } while (b != b_end);
  }
}

/// Calls `body(row, vector)` for all of a tile.
template <int Rows, int Vectors, class Body>
HWY_INLINE void for_each_sum(const Body& body) {
  LAMINA_UNROLL
  for (int row = 0; row < Rows; ++row) {
    LAMINA_UNROLL
    for (int vector = 0; vector < Vectors; ++vector) body(row, vector);
  }
}

template <int Rows, int Vectors>
HWY_INLINE void add_products(const GemmBlock& block, const int64_t (&a_rows)[Rows], Floats (&sums)[Rows][Vectors]) {
  for_each_step<1>(block, [&](const float* a, const float* b) HWY_ATTR {
    for_each_sum<Rows, Vectors>([&](int row, int vector) HWY_ATTR {
      sums[row][vector] = hn::MulAdd(splat(a[a_rows[row]]), Whole::load(b + vector * lanes), sums[row][vector]);
    });
  });
}

template <int Rows, int Vectors, class Access>
HWY_INLINE void add_lanewise_products(const GemmBlock& block, int64_t column, Access access,
                                      const int64_t (&a_rows)[Rows], Floats (&sums)[Rows][Vectors]) {
  const auto step = [&](const float* a, const float* b) HWY_ATTR {
    for_each_sum<Rows, Vectors>([&](int row, int vector) HWY_ATTR {
      sums[row][vector] =
          hn::MulAdd(access.load(a + a_rows[row] + vector * lanes), Whole::load(b + vector * lanes), sums[row][vector]);
    });
  };
  for_each_step<1>(block, step, column);
}

#if HWY_TARGET <= HWY_AVX3

// AVX-512 does two multiply-adds a cycle but only one broadcast, which halves the speed of a tile that is one vector
// wide. So these broadcast two neighbouring floats of `a` at once, and work on two vectors with interleaved lanes.
struct Interleaved {
  static HWY_INLINE Interleaved of(Floats even, Floats odd) {
    return {hn::InterleaveLower(float_tag, even, odd), hn::InterleaveUpper(float_tag, even, odd)};
  }
  /// Gives back the two vectors of `of`: interleaving three times changes nothing.
  HWY_INLINE Interleaved undone() const {
    const Interleaved twice = of(low, high);
    return of(twice.low, twice.high);
  }
  HWY_INLINE void add_product(const float* pair, const Interleaved& b) {
    uint64_t bits = 0;
    std::memcpy(&bits, pair, sizeof(bits));
    const Floats factors = hn::BitCast(float_tag, hn::Set(hn::Repartition<uint64_t, FloatTag>(), bits));
    low = hn::MulAdd(factors, b.low, low);
    high = hn::MulAdd(factors, b.high, high);
  }

  Floats low, high;
};

template <int Rows>
HWY_INLINE void add_pairs_of_steps(const GemmBlock& block, const int64_t (&a_rows)[Rows], Floats (&sums)[Rows][1]) {
  Interleaved pairs[Rows];
  LAMINA_UNROLL
  for (int row = 0; row < Rows; ++row) pairs[row] = Interleaved::of(sums[row][0], zeros());
  for_each_step<2>(block, [&](const float* a, const float* b) HWY_ATTR {
    const Interleaved b_rows = Interleaved::of(Whole::load(b), Whole::load(b + block.b_stride));
    LAMINA_UNROLL
    for (int row = 0; row < Rows; ++row) pairs[row].add_product(a + a_rows[row], b_rows);
  });
  LAMINA_UNROLL
  for (int row = 0; row < Rows; ++row) {
    const Interleaved halves = pairs[row].undone();
    sums[row][0] = hn::Add(halves.low, halves.high);
  }
}

template <int Rows>
HWY_INLINE void add_pairs_of_rows(const GemmBlock& block, const int64_t (&a_rows)[Rows], Floats (&sums)[Rows][1]) {
  Interleaved pairs[Rows / 2];
  LAMINA_UNROLL
  for (int pair = 0; pair < Rows / 2; ++pair) pairs[pair] = Interleaved::of(sums[2 * pair][0], sums[2 * pair + 1][0]);
  for_each_step<1>(block, [&](const float* a, const float* b) HWY_ATTR {
    const Interleaved b_twice = Interleaved::of(Whole::load(b), Whole::load(b));
    LAMINA_UNROLL
    for (int pair = 0; pair < Rows / 2; ++pair) pairs[pair].add_product(a + a_rows[2 * pair], b_twice);
  });
  LAMINA_UNROLL
  for (int pair = 0; pair < Rows / 2; ++pair) {
    const Interleaved rows = pairs[pair].undone();
    sums[2 * pair][0] = rows.low;
    sums[2 * pair + 1][0] = rows.high;
  }
}

#endif

template <int Rows>
HWY_INLINE void add_narrow_products(const GemmBlock& block, const int64_t (&a_rows)[Rows], Floats (&sums)[Rows][1]) {
#if HWY_TARGET <= HWY_AVX3
  // This changes the order of a sum, so it must not depend on the tile.
  if (block.a_step == 1 && block.depth % 2 == 0) return add_pairs_of_steps(block, a_rows, sums);
  if constexpr (Rows >= 8 && Rows % 2 == 0) {
    bool side_by_side = true;
    LAMINA_UNROLL
    for (int row = 0; row < Rows; row += 2) side_by_side = side_by_side && a_rows[row + 1] == a_rows[row] + 1;
    if (side_by_side) return add_pairs_of_rows(block, a_rows, sums);
  }
#endif
  add_products(block, a_rows, sums);
}

/// Where a tile lies in the result.
struct TilePlace {
  const int64_t* c_rows;
  int64_t column;
  /// The columns from there on, which may end within the tile.
  int64_t columns;

  HWY_INLINE int64_t at(int row, int vector) const { return c_rows[row] + column + vector * lanes; }
  HWY_INLINE WholeOrPart access(int vector) const { return {columns - vector * lanes}; }
};

/// The cache lines to prefetch for a tile: about as many as arrive from memory during a tile, and not many more than
/// the processor can wait for at once.
HWY_INLINE int64_t lines_per_tile(const GemmBlock& block, int vectors) {
  return std::min<int64_t>(std::ssize(block.a_segments) * block.depth * std::max(vectors, 2) / 8 + 2, 24);
}
HWY_NOINLINE void fetch_some(Prefetcher& upcoming, int64_t lines) { upcoming.fetch(lines); }

// A tile's last vector may be partial. That goes through memory, so that the code of all heights of tiles stays small.
HWY_NOINLINE void load_parts(const float* from, const int64_t* c_rows, int rows, Part part, Floats* to) {
  for (int row = 0; row < rows; ++row) to[row] = part.load(from + c_rows[row]);
}

HWY_NOINLINE void store_parts(const Floats* from, const int64_t* c_rows, int rows, Part part, const float* gate,
                              float* to) {
  for (int row = 0; row < rows; ++row)
    part.store(gate != nullptr ? relu_grad(part.load(gate + c_rows[row]), from[row]) : from[row], to + c_rows[row]);
}

/// Calls `take(row, vector, values)` for a tile of an array that is laid out like the result.
template <int Rows, int Vectors, class Take>
HWY_INLINE void load_tile(const float* array, const TilePlace place, const Take& take) {
  constexpr int last = Vectors - 1;
  if (place.access(last).whole()) {
    for_each_sum<Rows, 1>([&](int row, int) HWY_ATTR { take(row, last, Whole::load(array + place.at(row, last))); });
  } else {
    Floats parts[Rows];
    load_parts(array + place.column + last * lanes, place.c_rows, Rows, {place.access(last).count}, parts);
    for_each_sum<Rows, 1>([&](int row, int) HWY_ATTR { take(row, last, parts[row]); });
  }
  for_each_sum<Rows, last>([&](int row, int vector)
                               HWY_ATTR { take(row, vector, Whole::load(array + place.at(row, vector))); });
}

template <int Rows, int Vectors>
HWY_INLINE void start_sums(const GemmBlock& block, const TilePlace place, Floats (&sums)[Rows][Vectors]) {
  if (block.accumulate) {
    load_tile<Rows, Vectors>(block.c, place, [&](int row, int vector, Floats c) HWY_ATTR { sums[row][vector] = c; });
  } else {
    for_each_sum<Rows, Vectors>([&](int row, int vector) HWY_ATTR { sums[row][vector] = zeros(); });
  }
  if (block.epilogue.bias == nullptr) return;
  LAMINA_UNROLL
  for (int vector = 0; vector < Vectors; ++vector) {
    const Floats bias = place.access(vector).load(block.epilogue.bias + place.column + vector * lanes);
    for_each_sum<Rows, 1>([&](int row, int) HWY_ATTR { sums[row][vector] = hn::Add(sums[row][vector], bias); });
  }
}

/// Stores the first `Count` vectors of each row.
template <int Count, int Rows, int Vectors>
HWY_INLINE void store_vectors(const GemmBlock& block, const TilePlace place, Floats (&sums)[Rows][Vectors]) {
  if (const float* gate = block.epilogue.gate; gate != nullptr) {
    for_each_sum<Rows, Count>([&](int row, int vector) HWY_ATTR {
      sums[row][vector] = relu_grad(Whole::load(gate + place.at(row, vector)), sums[row][vector]);
    });
  }
  float* const c = block.c + place.column;
  LAMINA_UNROLL
  for (int row = 0; row < Rows; ++row) {
    float* const to = c + place.c_rows[row];
    for_each_sum<1, Count>([&](int, int vector) HWY_ATTR { Whole::store(sums[row][vector], to + vector * lanes); });
  }
}

template <int Rows, int Vectors>
HWY_INLINE void store_sums(const GemmBlock& block, const TilePlace place, Floats (&sums)[Rows][Vectors]) {
  constexpr int last = Vectors - 1;
  // A residual may be far larger than the terms, each of which it would round if it came first.
  if (!block.accumulate && block.epilogue.addend != nullptr) {
    load_tile<Rows, Vectors>(block.epilogue.addend, place, [&](int row, int vector, Floats addend) HWY_ATTR {
      sums[row][vector] = hn::Add(sums[row][vector], addend);
    });
  }
  if (block.epilogue.relu) {
    const Floats ceiling = splat(block.epilogue.ceiling);
    for_each_sum<Rows, Vectors>([&](int row, int vector)
                                    HWY_ATTR { sums[row][vector] = rectified(sums[row][vector], ceiling); });
  }
  if (place.access(last).whole()) return store_vectors<Vectors>(block, place, sums);
  Floats parts[Rows];
  for_each_sum<Rows, 1>([&](int row, int) HWY_ATTR { parts[row] = sums[row][last]; });
  store_vectors<last>(block, place, sums);
  const int64_t column = place.column + last * lanes;
  store_parts(parts, place.c_rows, Rows, {place.access(last).count}, block.epilogue.at(0, column).gate,
              block.c + column);
}

/// The next tile's part of the result, and of what is laid out like it, arrives while this one is summed.
template <int Rows, int Vectors>
HWY_INLINE void prefetch_tile(const GemmBlock& block, const int64_t* c_rows, int64_t column) {
  const auto fetch = [&](const float* array, bool is_written = false) HWY_ATTR {
    LAMINA_UNROLL
    for (int row = 0; row < Rows; ++row) {
      LAMINA_UNROLL
      for (int line = 0; line < Vectors * lanes; line += line_floats) {
        const int64_t place = c_rows[row] + column + line;
        is_written ? prefetch_for_writing(array, place) : prefetch(array, place);
      }
    }
  };
  fetch(block.c, true);
  if (block.epilogue.addend != nullptr && block.epilogue.addend != block.c) fetch(block.epilogue.addend);
  if (block.epilogue.gate != nullptr) fetch(block.epilogue.gate);
}

/// The tiles from row `first` up to `end`. Lanewise ones are one vector wide, and go through all columns.
template <int Rows, int Vectors, bool Lanewise>
HWY_FLATTEN void multiply_tiles(const GemmBlock& block, int64_t first, int64_t end) {
  const int64_t upcoming_lines = lines_per_tile(block, Vectors) * (Lanewise ? 2 : 1);
  for (int64_t first_row = first; first_row < end; first_row += Rows) {
    int64_t a_rows[Rows];
    LAMINA_UNROLL
    for (int row = 0; row < Rows; ++row) a_rows[row] = block.a_rows[first_row + row];
    const bool prefetches = first_row + 2 * Rows <= block.rows;
    int64_t column = 0;
    do {
      const TilePlace place{block.c_rows + first_row, column, block.columns - column};
      if (prefetches) prefetch_tile<Rows, Vectors>(block, place.c_rows + Rows, column);
      if (block.upcoming != nullptr) fetch_some(*block.upcoming, upcoming_lines);
      Floats sums[Rows][Vectors];
      start_sums(block, place, sums);
      if constexpr (Lanewise) {
        add_lanewise_products(block, column, place.access(0), a_rows, sums);

      } else if constexpr (Vectors == 1) {
        add_narrow_products(block, a_rows, sums);
      } else {
        add_products(block, a_rows, sums);
      }
      store_sums(block, place, sums);
      column += Vectors * lanes;
    } while (Lanewise && column < block.columns);
  }
}

template <int Rows, int Vectors>
HWY_FLATTEN void multiply_plain_tiles(const GemmBlock& block, int64_t first, int64_t end) {
  const int64_t a_stride = block.a_rows[1] - block.a_rows[0], c_stride = block.c_rows[1] - block.c_rows[0];
  const int64_t lines = lines_per_tile(block, Vectors), a_step = block.a_step, b_stride = block.b_stride;
  const float *const b_first = block.b, *const b_end = b_first + block.depth * b_stride;
  const bool accumulate = block.accumulate, is_shallow = block.depth <= 32;
  if (block.upcoming != nullptr && is_shallow) fetch_some(*block.upcoming, lines * ((end - first) / Rows));
  for (int64_t first_row = first; first_row < end; first_row += Rows) {
    if (!is_shallow && block.upcoming != nullptr) fetch_some(*block.upcoming, lines);
    const float *a = block.a + block.a_rows[first_row], *b = b_first;
    float* const c = block.c + block.c_rows[first_row];
    Floats sums[Rows][Vectors];
    const auto for_each = [&](const auto& body) HWY_ATTR { for_each_sum<Rows, Vectors>(body); };
    const auto product = [&](int row, int vector, Floats sum) HWY_ATTR {
      return hn::MulAdd(splat(a[row * a_stride]), Whole::load(b + vector * lanes), sum);
    };
    if (accumulate) {
      for_each([&](int row, int vector)
                   HWY_ATTR { sums[row][vector] = Whole::load(c + row * c_stride + vector * lanes); });
    } else {
      for_each([&](int row, int vector) HWY_ATTR { sums[row][vector] = zeros(); });
    }
    do {
      for_each([&](int row, int vector) HWY_ATTR { sums[row][vector] = product(row, vector, sums[row][vector]); });
      a += a_step;
      b += b_stride;
    } while (b != b_end);
    for_each([&](int row, int vector)
                 HWY_ATTR { Whole::store(sums[row][vector], c + row * c_stride + vector * lanes); });
  }
}

enum class Kind : uint8_t { general, plain, lanewise };

template <int Rows, int Vectors, Kind Which>
constexpr auto tiles_function() {
  // Low and narrow tiles are rare, and have no plain form.
  if constexpr (Which == Kind::plain && Rows >= 5 && Vectors > 1)
    return &multiply_plain_tiles<Rows, Vectors>;
  else
    return &multiply_tiles<Rows, Vectors, Which == Kind::lanewise>;
}

/// Cuts the rows into tiles of nearly equal height: a last tile of one or two rows would wait on its own sums.
template <int Vectors, Kind Which, int... RowsLessOne>
void multiply_rows(const GemmBlock& block, std::integer_sequence<int, RowsLessOne...> /*heights*/) {
  static constexpr std::array tiles{tiles_function<RowsLessOne + 1, Vectors, Which>()...};
  constexpr int64_t tallest = tiles.size();
  if (block.rows == 0) return;
  const int64_t count = (block.rows + tallest - 1) / tallest;
  int64_t height = tallest;
  while (count * (height - 1) >= block.rows) --height;
  const int64_t border = (block.rows - count * (height - 1)) * height;
  tiles[height - 1](block, 0, border);
  if (border < block.rows) tiles[height - 2](block, border, block.rows);
}

template <int Vectors, Kind Which>
void multiply(const GemmBlock& block) {
  if constexpr (Vectors > 1) {
    if (block.columns <= (Vectors - 1) * lanes) return multiply<Vectors - 1, Which>(block);
  }
  multiply_rows<Vectors, Which>(block, std::make_integer_sequence<int, max_rows(Vectors)>());
}

template <int... Extra>
void multiply_wide_row(const GemmBlock& block, std::integer_sequence<int, Extra...> /*widths*/) {
  static constexpr std::array tiles{&multiply_tiles<1, max_vectors + 1 + Extra, false>...};
  tiles[(block.columns - 1) / lanes - max_vectors](block, 0, 1);
}

template <Kind Which>
void multiply_any(const GemmBlock& block) {
  if (block.columns <= max_vectors * lanes) return multiply<max_vectors, Which>(block);
  multiply_wide_row(block, std::make_integer_sequence<int, max_row_vectors - max_vectors>());
}

void multiply_lanewise(const GemmBlock& block) {
  multiply_rows<1, Kind::lanewise>(block, std::make_integer_sequence<int, max_lanewise_rows>());
}

const Gemm* target_gemm() {
  static constexpr Gemm gemm{lanes,
                             max_vectors * lanes,
                             max_rows(max_vectors),
                             max_row_vectors * lanes,
                             multiply_any<Kind::general>,
                             multiply_any<Kind::plain>,
                             multiply_lanewise};
  return &gemm;
}

}  // namespace
}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

HWY_EXPORT(target_gemm);
const Gemm& best_gemm() { return *HWY_DYNAMIC_DISPATCH(target_gemm)(); }

}  // namespace lamina::cpu
#endif
