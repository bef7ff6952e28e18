#include "backends/cpu/simd/winograd_products.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <type_traits>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/winograd_products.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/chunks-inl.h"
#include "backends/cpu/simd/tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {
namespace {

// A register tile's sums, a row of the right operand and one value of the left must fit the vector registers.
#if HWY_TARGET <= HWY_AVX3 || HWY_TARGET == HWY_NEON
constexpr int max_vectors = 4;
constexpr int max_rows(int vectors) { return vectors == 4 ? 6 : 8; }
#elif HWY_TARGET == HWY_AVX2
constexpr int max_vectors = 3;
constexpr int max_rows(int vectors) { return vectors == 1 ? 8 : 12 / vectors; }
#else
constexpr int max_vectors = 2;
constexpr int max_rows(int /*vectors*/) { return 4; }
#endif

/// Never empty. A tile that a position does not need has a gradient of zero there, so it can stand in for none.
HWY_INLINE std::span<const int32_t> tiles_of(const KernelProduct& product, int64_t position) {
  const std::span<const int32_t> tiles = (*product.tiles)[position];
  return tiles.empty() ? (*product.tiles)[tile_side + 1].first(1) : tiles;
}

/// One position and panel of a TileProduct.
struct TilePanel {
  const float *inputs, *weights;
  float* products;
  /// The weights of the next panel are fetched meanwhile, so many floats with each chunk of the depth.
  const float* fetched;
  int64_t fetch_step;
};

template <int Rows, int Vectors>
HWY_FLATTEN void multiply_tile_rows(const TileProduct& product, TilePanel& panel, const int32_t* tiles,
                                    const int32_t* end) {
  const int64_t product_stride = product.products.chunk_stride;
  int64_t rows[Rows];
  Floats sums[Rows][Vectors];
  const auto place = [&](float* products, int row, int vector)
                         HWY_ATTR { return products + chunked(vector * lanes, product_stride) + rows[row]; };
  const auto start = [&](auto stores) HWY_ATTR {
    float* const products = opaque(panel.products);
    const float* const inputs = opaque(panel.inputs);
    Floats weights[Vectors];
    for_each_in_tile<1, Vectors>([&](int, int vector)
                                     HWY_ATTR { weights[vector] = Whole::load(panel.weights + vector * lanes); });
    for_each_in_tile<Rows, 1>([&](int row, int) HWY_ATTR {
      if (stores)
        for_each_in_tile<1, Vectors>([&](int, int vector)
                                         HWY_ATTR { Whole::store(sums[row][vector], place(products, row, vector)); });
      rows[row] = opaque<int64_t>(tiles[row]);
      const Floats factor = splat(inputs[rows[row]]);
      for_each_in_tile<1, Vectors>([&](int, int vector)
                                       HWY_ATTR { sums[row][vector] = hn::Mul(factor, weights[vector]); });
    });
  };
  start(std::false_type());
  while (true) {
    if (product.accumulate) {
      float* const products = opaque(panel.products);
      for_each_in_tile<Rows, 1>([&](int row, int) HWY_ATTR { __builtin_prefetch(place(products, row, 0)); });
    }
    const float *first = panel.inputs, *a = first + 1, *weights = panel.weights + Vectors * lanes;
    for (int64_t left = product.depth;; a = first += product.inputs.chunk_stride) {
      if (panel.fetch_step != 0) {
        const float* next_position = opaque(first + position_step);
        for_each_in_tile<Rows, 1>([&](int row, int) HWY_ATTR { __builtin_prefetch(next_position + rows[row]); });
        LAMINA_UNROLL
        for (int line = 0; line < chunk * Vectors * lanes / 4; line += line_floats) prefetch(panel.fetched, line);
        panel.fetched += panel.fetch_step;
      }
      for (const float* const a_end = first + std::min(left, chunk); a != a_end; ++a, weights += Vectors * lanes) {
        for_each_in_tile<Rows, Vectors>([&](int row, int vector) HWY_ATTR {
          sums[row][vector] = hn::MulAdd(splat(a[rows[row]]), Whole::load(weights + vector * lanes), sums[row][vector]);
        });
      }
      if (left -= chunk; left <= 0) break;
    }
    if (product.accumulate) {
      float* const products = opaque(panel.products);
      for_each_in_tile<Rows, Vectors>([&](int row, int vector) HWY_ATTR {
        sums[row][vector] = hn::Add(sums[row][vector], Whole::load(place(products, row, vector)));
      });
    }
    if (tiles += Rows; tiles == end) break;
    start(std::true_type());
  }
  float* const products = opaque(panel.products);
  for_each_in_tile<Rows, Vectors>([&](int row, int vector)
                                      HWY_ATTR { Whole::store(sums[row][vector], place(products, row, vector)); });
}

// AVX-512 does two multiply-adds a cycle but only one broadcast, which halves the speed of a panel of one vector. So
// there two neighbouring floats are broadcast at once, into the even and the odd lanes, and each meets both kinds of
// lanes in two sums.
#if HWY_TARGET <= HWY_AVX3

HWY_INLINE Floats splat_pair(const float* pair) {
  uint64_t bits = 0;
  std::memcpy(&bits, pair, sizeof(bits));
  return hn::BitCast(float_tag, hn::Set(hn::Repartition<uint64_t, FloatTag>(), bits));
}
HWY_INLINE Floats swap_neighbours(Floats values) { return hn::Reverse2(float_tag, values); }

/// The pairs are steps of the depth.
template <int Rows>
HWY_FLATTEN void multiply_narrow_tile_rows(const TileProduct& product, TilePanel& panel, const int32_t* tiles,
                                           const int32_t* end) {
  for (; tiles != end; tiles += Rows) {
    int64_t rows[Rows];
    Floats sums[Rows][2];
    for_each_in_tile<Rows, 1>([&](int row, int) HWY_ATTR {
      rows[row] = tiles[row];
      sums[row][0] = product.accumulate ? Whole::load(panel.products + rows[row]) : zeros();
      sums[row][1] = zeros();
    });
    for (int64_t step = 0; step < product.depth; step += 2) {
      const float* a = panel.inputs + chunked(step, product.inputs.chunk_stride);
      // After an odd depth, the inputs have a zero.
      const Floats first = Whole::load(panel.weights + step * lanes);
      const Floats second = step + 1 < product.depth ? Whole::load(panel.weights + (step + 1) * lanes) : zeros();
      const Floats weights[] = {hn::OddEven(second, first), swap_neighbours(hn::OddEven(first, second))};
      for_each_in_tile<Rows, 2>([&](int row, int kind) HWY_ATTR {
        sums[row][kind] = hn::MulAdd(splat_pair(a + rows[row]), weights[kind], sums[row][kind]);
      });
    }
    for_each_in_tile<Rows, 1>([&](int row, int) HWY_ATTR {
      Whole::store(hn::Add(sums[row][0], swap_neighbours(sums[row][1])), panel.products + rows[row]);
    });
  }
}

/// The pairs are rows, of which a register tile takes a whole chunk. The bits are those of a wider panel.
HWY_FLATTEN void multiply_narrow_kernel_panel(const KernelProduct& product, int64_t column) {
  for (int64_t position = 0; position < tile_positions; ++position) {
    const float* gradients =
        product.gradients.data + position * position_step + chunked(column, product.gradients.chunk_stride);
    for (int64_t first = 0; first < product.rows; first += chunk) {
      const float* inputs =
          product.inputs.data + position * position_step + chunked(first, product.inputs.chunk_stride);
      Floats sums[chunk / 2][2];
      // Adding to -0 changes no product, not even its sign.
      for_each_in_tile<chunk / 2, 2>([&](int pair, int kind) HWY_ATTR { sums[pair][kind] = splat(-0.0F); });
      for (const int64_t offset : tiles_of(product, position)) {
        const Floats gradient = Whole::load(gradients + offset), kinds[] = {gradient, swap_neighbours(gradient)};
        for_each_in_tile<chunk / 2, 2>([&](int pair, int kind) HWY_ATTR {
          sums[pair][kind] = hn::MulAdd(splat_pair(inputs + offset + 2 * pair), kinds[kind], sums[pair][kind]);
        });
      }
      float* corner =
          product.sums.data + position * chunk + chunked(column, product.sums.chunk_stride) + first * kernel_row_step;
      for_each_in_tile<chunk / 2, 2>([&](int pair, int row) HWY_ATTR {
        const Floats own = sums[pair][0], other = swap_neighbours(sums[pair][1]);
        const Floats sum = row == 0 ? hn::OddEven(other, own) : hn::OddEven(own, other);
        float* to = corner + (2 * pair + row) * kernel_row_step;
        Whole::store(product.accumulate ? hn::Add(sum, Whole::load(to)) : sum, to);
      });
    }
  }
}

#endif

template <int Rows, int Vectors>
constexpr auto tile_rows_function = &multiply_tile_rows<Rows, Vectors>;
#if HWY_TARGET <= HWY_AVX3
template <int Rows>
constexpr auto tile_rows_function<Rows, 1> = &multiply_narrow_tile_rows<Rows>;
#endif

template <int Vectors, int... RowsLessOne>
HWY_INLINE void multiply_tile_panel(const TileProduct& product, TilePanel panel, std::span<const int32_t> tiles,
                                    std::integer_sequence<int, RowsLessOne...> /*heights*/) {
  static constexpr std::array functions{tile_rows_function<RowsLessOne + 1, Vectors>...};
  const Heights<functions.size()> heights(std::ssize(tiles));
  constexpr int32_t chunk_weights = chunk * Vectors * lanes;
  if (product.prefetches) panel.fetch_step = chunk_weights / std::max<int32_t>(heights.count, 4) + 1;
  product.upcoming->fetch(product.upcoming_lines);
  const int32_t *border = tiles.data() + heights.border, *end = tiles.data() + tiles.size();
  functions[heights.height - 1](product, panel, tiles.data(), border);
  if (border != end) functions[heights.height - 2](product, panel, border, end);
}

/// Calls `body(vectors)` with the number of vectors in `columns` as a constant.
template <int Vectors = max_vectors, class Body>
HWY_INLINE void with_vectors(int64_t columns, const Body& body) {
  if constexpr (Vectors > 1) {
    if (columns < Vectors * lanes) return with_vectors<Vectors - 1>(columns, body);
  }
  body(std::integral_constant<int, Vectors>());
}

void multiply_tiles(const TileProduct& product);
void multiply_kernels(const KernelProduct& product);
constexpr WinogradProducts products{
    lanes, chunk, panel_vectors* lanes, max_vectors* lanes, max_rows(panel_vectors), multiply_tiles, multiply_kernels};

void multiply_tiles(const TileProduct& product) {
  for (int64_t position = 0; position < tile_positions; ++position) {
    const std::span<const int32_t> tiles = (*product.tiles)[position];
    const float* weights = product.weights + position * product.weight_stride;
    for (int64_t column = 0; column < product.columns && !tiles.empty();) {
      const int64_t columns = products.panel_columns(product.columns - column);
      const bool is_last = column + columns == product.columns;
      const TilePanel panel{
          product.inputs.data + position * position_step, weights + column * product.depth,
          product.products.data + position * position_step + chunked(column, product.products.chunk_stride),
          weights + (is_last ? product.weight_stride : (column + columns) * product.depth), 0};
      with_vectors(columns, [&](auto vectors) HWY_ATTR {
        multiply_tile_panel<vectors>(product, panel, tiles, std::make_integer_sequence<int, max_rows(vectors)>());
      });
      column += columns;
    }
  }
}

/// The chunks of both operands at the next position. Each register tile fetches one of them.
class UpcomingChunks {
 public:
  UpcomingChunks(const KernelProduct& product, int64_t position)
      : product_(product), offset_((position + 1) * position_step) {}

  const float* next() {
    if (filter_ < product_.columns && (filter_ <= channel_ || channel_ >= product_.rows))
      return take(product_.gradients, filter_);
    return channel_ < product_.rows ? take(product_.inputs, channel_) : product_.inputs.data + offset_;
  }

 private:
  const float* take(const Chunked<const float>& operand, int64_t& index) const {
    return operand.data + chunked(std::exchange(index, index + chunk), operand.chunk_stride) + offset_;
  }

  const KernelProduct& product_;
  int64_t offset_, channel_ = 0, filter_ = 0;
};

/// The panels from column `first` up to `end`, with stores as in `multiply_tile_rows`. Register tiles have `Rows` rows
/// or one less, and may reach past the last row into the rest of its chunk.
template <int Vectors, int Rows = std::min<int>(max_rows(Vectors), chunk)>
HWY_FLATTEN void multiply_kernel_panels(const KernelProduct& product, int64_t first, int64_t end) {
  static_assert((chunk + Rows - 1) / Rows * (Rows - 1) <= chunk);
  const int64_t gradient_stride = product.gradients.chunk_stride, sum_stride = product.sums.chunk_stride;
  const auto place = [&](float* corner, int row, int vector)
                         HWY_ATTR { return corner + row * kernel_row_step + chunked(vector * lanes, sum_stride); };
  Floats sums[Rows][Vectors];
  for_each_in_tile<Rows, Vectors>([&](int row, int vector) HWY_ATTR { sums[row][vector] = zeros(); });
  // The tile that has yet to be stored. At first that is one of zeros, for the spare slot.
  float* unstored = product.sums.data + tile_positions * chunk + chunked(first, sum_stride);
  bool is_tall = false;
  const auto store_row = [&](int row) HWY_ATTR {
    if (row == Rows - 1 && !is_tall) return;
    for_each_in_tile<1, Vectors>([&](int, int vector)
                                     HWY_ATTR { Whole::store(sums[row][vector], place(unstored, row, vector)); });
  };
  const auto multiply = [&](auto rows, const float* inputs, const float* gradients, float* corner,
                            std::span<const int32_t> tiles, const float* upcoming) HWY_ATTR {
    const auto gradient = [&](int64_t offset, int vector) HWY_ATTR {
      return Whole::load(gradients + chunked(vector * lanes, gradient_stride) + offset);
    };
    const int64_t start = tiles[0];
    __builtin_prefetch(upcoming + start);
    Floats first_gradients[Vectors];
    for_each_in_tile<1, Vectors>([&](int, int vector) HWY_ATTR { first_gradients[vector] = gradient(start, vector); });
    for_each_in_tile<Rows, 1>([&](int row, int) HWY_ATTR {
      store_row(row);
      const Floats factor = row < rows ? splat(inputs[start + row]) : zeros();
      for_each_in_tile<1, Vectors>([&](int, int vector) HWY_ATTR {
        sums[row][vector] = row < rows ? hn::Mul(factor, first_gradients[vector]) : zeros();
      });
    });
    unstored = opaque(corner);
    is_tall = rows == Rows;
    for_each_in_tile<rows, Vectors>([&](int row, int vector) HWY_ATTR {
      if (vector % chunk_vectors == 0) __builtin_prefetch(place(unstored, row, vector));
    });
    for (const int64_t offset : tiles.subspan(1)) {
      __builtin_prefetch(upcoming + offset);
      for_each_in_tile<rows, Vectors>([&](int row, int vector) HWY_ATTR {
        sums[row][vector] = hn::MulAdd(splat(inputs[offset + row]), gradient(offset, vector), sums[row][vector]);
      });
    }
    if (product.accumulate) {
      for_each_in_tile<rows, Vectors>([&](int row, int vector) HWY_ATTR {
        sums[row][vector] = hn::Add(sums[row][vector], Whole::load(place(unstored, row, vector)));
      });
    }
  };

  for (int64_t position = 0; position < tile_positions; ++position) {
    const std::span<const int32_t> tiles = tiles_of(product, position);
    UpcomingChunks upcoming(product, position);
    for (int64_t column = first; column < end; column += Vectors * lanes) {
      const float* gradients = product.gradients.data + position * position_step + chunked(column, gradient_stride);
      const float* inputs = product.inputs.data + position * position_step;
      float* corner = product.sums.data + position * chunk + chunked(column, sum_stride);
      for (int64_t left = product.rows; left > 0; left -= chunk) {
        product.upcoming->fetch(product.upcoming_lines);
        const int64_t rows = std::min(left, chunk), count = (rows + Rows - 1) / Rows;
        const int64_t border = (rows - count * (Rows - 1)) * Rows;
        int64_t row = 0;
        for (; row < border; row += Rows)
          multiply(std::integral_constant<int, Rows>(), opaque(inputs + row), gradients, corner + row * kernel_row_step,
                   tiles, upcoming.next());
        for (; row < rows; row += Rows - 1)
          multiply(std::integral_constant<int, Rows - 1>(), opaque(inputs + row), gradients,
                   corner + row * kernel_row_step, tiles, upcoming.next());
        inputs += product.inputs.chunk_stride;
        corner += chunk * kernel_row_step;
      }
    }
  }
  for_each_in_tile<Rows, 1>([&](int row, int) HWY_ATTR { store_row(row); });
}

void multiply_kernels(const KernelProduct& product) {
  int64_t last = 0;
  while (products.panel_columns(product.columns - last) < product.columns - last) last += products.panel_width;
  if (product.columns - last == products.panel_width) last = product.columns;
  if (last > 0) multiply_kernel_panels<panel_vectors>(product, 0, last);
  if (last == product.columns) return;
#if HWY_TARGET <= HWY_AVX3
  if (product.columns - last == lanes) return multiply_narrow_kernel_panel(product, last);
#endif
  with_vectors(product.columns - last,
               [&](auto vectors) HWY_ATTR { multiply_kernel_panels<vectors>(product, last, product.columns); });
}

const WinogradProducts* target_products() { return &products; }

}  // namespace
}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

HWY_EXPORT(target_products);
const WinogradProducts& best_winograd_products() { return *HWY_DYNAMIC_DISPATCH(target_products)(); }

}  // namespace lamina::cpu
#endif
