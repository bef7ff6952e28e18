#include "backends/cpu/simd/winograd.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/winograd.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/chunks-inl.h"
#include "backends/cpu/simd/unfused-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {
namespace {

// Polynomials are evaluated at 0, near, -near, far, -far and infinity. These two are exact in float32, and their
// rounding errors are a quarter of those of the textbook's 1 and 2.
constexpr float near = 0.625F, far = 1.5F;
constexpr float near2 = near * near, far2 = far * far;
constexpr float powers[2][5] = {{1, near, near2, near2* near, near2* near2}, {1, far, far2, far2* far, far2* far2}};
/// The denominators of Lagrange's polynomials, inverted.
constexpr float weights[] = {1 / (near2 * far2),
                             1 / (2 * near2 * (near2 - far2)),
                             1 / (2 * near2 * (near2 - far2)),
                             1 / (2 * far2 * (far2 - near2)),
                             1 / (2 * far2 * (far2 - near2)),
                             1};

template <int Length>
struct Line {
  // NEON's vectors have a constructor, which g++ cannot inline into an implicit one. Even `{}` leaves them unset.
  HWY_INLINE Line() {}  // NOLINT(modernize-use-equals-default)

  Floats at[Length];
};
using Six = Line<tile_side>;

template <int Length, class Element>
HWY_INLINE Line<Length> line_of(const Element& element) {
  Line<Length> line;
  LAMINA_UNROLL
  for (int i = 0; i < Length; ++i) line.at[i] = element(i);
  return line;
}

/// The polynomial with these coefficients at the six points.
template <int Length>
HWY_INLINE Six evaluated(const Line<Length>& terms) {
  Six values;
  values.at[0] = terms.at[0];
  values.at[5] = terms.at[Length - 1];
  LAMINA_UNROLL
  for (int pair = 0; pair < 2; ++pair) {
    const float point = powers[pair][1];
    Floats halves[] = {terms.at[0], terms.at[1]};
    LAMINA_UNROLL
    for (int i = 2; i < Length; ++i)
      halves[i % 2] = plus_product(terms.at[i], splat(powers[pair][i - i % 2]), halves[i % 2]);
    values.at[1 + 2 * pair] = plus_product(halves[1], splat(point), halves[0]);
    values.at[2 + 2 * pair] = minus_product(halves[1], splat(point), halves[0]);
  }
  return values;
}

/// The transpose of `evaluated`.
template <int Length>
HWY_INLINE Line<Length> gathered(const Six& values) {
  const Floats nears[] = {hn::Add(values.at[1], values.at[2]), hn::Sub(values.at[1], values.at[2])};
  const Floats fars[] = {hn::Add(values.at[3], values.at[4]), hn::Sub(values.at[3], values.at[4])};
  return line_of<Length>([&](int i) HWY_ATTR {
    if (i == 0) return hn::Add(hn::Add(nears[0], fars[0]), values.at[0]);
    const Floats factor = splat(powers[0][i]);
    const Floats first =
        i == Length - 1 ? plus_product(nears[i % 2], factor, values.at[5]) : hn::Mul(nears[i % 2], factor);
    return plus_product(fars[i % 2], splat(powers[1][i]), first);
  });
}

/// The transpose of interpolation, but for `weights`, which go with the kernel.
HWY_INLINE Six spread(const Six& x) {
  const Floats near_even = minus_product(x.at[2], splat(far2), x.at[4]);
  const Floats near_odd = minus_product(x.at[1], splat(far2), x.at[3]);
  const Floats far_even = minus_product(x.at[2], splat(near2), x.at[4]);
  const Floats far_odd = minus_product(x.at[1], splat(near2), x.at[3]);
  Six y;
  y.at[0] = minus_product(minus_product(x.at[0], splat(far2), x.at[2]), splat(near2), near_even);
  y.at[1] = plus_product(near_odd, splat(near), near_even);
  y.at[2] = minus_product(near_odd, splat(near), near_even);
  y.at[3] = plus_product(far_odd, splat(far), far_even);
  y.at[4] = minus_product(far_odd, splat(far), far_even);
  y.at[5] = minus_product(near_odd, splat(near2), minus_product(x.at[3], splat(far2), x.at[5]));
  return y;
}

HWY_INLINE Six weighted(const Six& values) {
  return line_of<tile_side>([&](int i) HWY_ATTR { return hn::Mul(values.at[i], splat(weights[i])); });
}

/// Some tiles side by side, whose first point lies at `y` and `x`, perhaps outside the picture.
struct Stretch {
  int64_t image, y, x, tiles;
  /// The tiles of the run that come before these.
  int64_t index;

  HWY_INLINE int64_t offset(const TiledPictures& pictures, int64_t row, int64_t column) const {
    return ((image * pictures.height + y + row) * pictures.width + x + column) * pictures.channels;
  }
};

/// Calls `body(stretch)` for all of a run, whose tiles are `Side` apart.
template <int Side, class Body>
HWY_INLINE void for_each_stretch(const TiledPictures& pictures, const TileRun& run, const Body& body) {
  const int64_t row = run.first_tile / pictures.tiles_across;
  int64_t across = run.first_tile % pictures.tiles_across;
  int64_t down = row % pictures.tiles_down, image = row / pictures.tiles_down;
  for (int64_t index = 0; index < run.tiles;) {
    const int64_t tiles = std::min(std::min(pictures.tiles_across - across, run.tiles - index), max_stretch_tiles);
    body(Stretch{image, down * Side - pictures.top, across * Side - pictures.left, tiles, index});
    index += tiles;
    if (across += tiles; across < pictures.tiles_across) continue;
    across = 0;
    if (++down < pictures.tiles_down) continue;
    down = 0;
    ++image;
  }
}

/// The columns of a stretch, of which those from `first` up to `end` lie in the picture. `rows` start at `first`.
template <int Length>
struct StretchRows {
  const float* rows[Length];
  int64_t first, end, step, tiles, index;
};
using ColumnBuffer = float[max_stretch_tiles * tile_side][tile_side][chunk];

/// Applies `Transform` to the columns and then the rows of a stretch's tiles, in some vectors of one chunk.
template <int Side, int Length, Six (*Transform)(const Line<Length>&), int Vectors, class Access>
HWY_INLINE void transform_stretch(const StretchRows<Length>& stretch, int64_t channel, Access access,
                                  ColumnBuffer& columns, float* chunk_start) {
  int64_t column = stretch.first, at = channel;
  for (int64_t tile = 0; tile < stretch.tiles; ++tile) {
    float* to = chunk_start + tile_place(stretch.index + tile) * chunk;
    for (const int64_t end = std::min(stretch.end, tile * Side + Length); column < end; ++column, at += stretch.step) {
      LAMINA_UNROLL
      for (const float* row : stretch.rows) prefetch(row, at + Side * stretch.step);
      LAMINA_UNROLL
      for (int vector = 0; vector < Vectors; ++vector) {
        const Six line = Transform(
            line_of<Length>([&](int row) HWY_ATTR { return access.load(stretch.rows[row] + at + vector * lanes); }));
        LAMINA_UNROLL
        for (int row = 0; row < tile_side; ++row) Whole::store(line.at[row], columns[column][row] + vector * lanes);
      }
    }
    const auto* own = columns + tile * Side;
    for (int row = 0; row < tile_side; ++row, to += tile_side * position_step) {
      LAMINA_UNROLL
      for (int vector = 0; vector < Vectors; ++vector) {
        const Six line =
            Transform(line_of<Length>([&](int i) HWY_ATTR { return Whole::load(own[i][row] + vector * lanes); }));
        LAMINA_UNROLL
        for (int i = 0; i < tile_side; ++i) Whole::store(line.at[i], to + i * position_step + vector * lanes);
      }
    }
  }
}

template <int Side, int Length, Six (*Transform)(const Line<Length>&)>
HWY_FLATTEN void from_tiles(const TiledPictures& given, const TileRun& given_run, const float* source,
                            const float* blank, float* to) {
  const TiledPictures pictures = given;
  const TileRun run = given_run;
  alignas(64) ColumnBuffer columns;
  for_each_stretch<Side>(pictures, run, [&](const Stretch& stretch) HWY_ATTR {
    const int64_t width = (stretch.tiles - 1) * Side + Length;
    StretchRows<Length> rows;
    rows.first = std::clamp<int64_t>(-stretch.x, 0, width);
    rows.end = std::clamp<int64_t>(pictures.width - stretch.x, rows.first, width);
    rows.step = pictures.channels;
    rows.tiles = stretch.tiles;
    rows.index = stretch.index;
    LAMINA_UNROLL
    for (int row = 0; row < Length; ++row) {
      const bool is_inside = stretch.y + row >= 0 && stretch.y + row < pictures.height && rows.first < rows.end;
      rows.rows[row] = is_inside ? source + stretch.offset(pictures, row, rows.first) + run.first_channel : blank;
    }
    const auto clear = [&](int64_t column) HWY_ATTR {
      LAMINA_UNROLL
      for (int row = 0; row < tile_side; ++row) {
        LAMINA_UNROLL
        for (int vector = 0; vector < chunk_vectors; ++vector)
          Whole::store(zeros(), columns[column][row] + vector * lanes);
      }
    };
    for (int64_t column = 0; column < rows.first; ++column) clear(column);
    for (int64_t column = rows.end; column < width; ++column) clear(column);

    float* place = to;
    int64_t channel = 0;
    for (; channel + chunk <= run.channels; channel += chunk, place += run.chunk_stride)
      transform_stretch<Side, Length, Transform, chunk_vectors>(rows, channel, Whole{}, columns, place);
    for_each_vector(run.channels - channel, [&](int64_t within, auto access) HWY_ATTR {
      transform_stretch<Side, Length, Transform, 1>(rows, channel + within, access, columns, place + within);
    });
  });
}

/// The outputs of a tile that lie in the picture: the columns from `left` up to `right`, of some rows.
template <int Side>
struct TileOutputs {
  /// This row always does. Those that do not have its offset, and are stored before it, so no branch is needed.
  static constexpr int sure_row = Side / 2 - 1;

  int64_t rows[Side];
  int64_t left, right, step;
};

/// Transforms some vectors of a tile's products into its outputs, from `channel` on. Meanwhile it fetches `next`.
template <int Side, int Vectors, class Access>
HWY_INLINE void store_tile(const float* from, const float* next, const TileOutputs<Side>& outputs, int64_t channel,
                           const bool* is_blank, const Epilogue& epilogue, Access access, float* y) {
  alignas(64) float columns[Side][tile_side][Vectors * lanes];
  for (int row = 0; row < tile_side; ++row, from += tile_side * position_step, next += tile_side * position_step) {
    LAMINA_UNROLL
    for (int i = 0; i < tile_side; ++i) __builtin_prefetch(next + i * position_step);
    LAMINA_UNROLL
    for (int vector = 0; vector < Vectors; ++vector) {
      const Line<Side> line = gathered<Side>(
          line_of<tile_side>([&](int i) HWY_ATTR { return Whole::load(from + i * position_step + vector * lanes); }));
      LAMINA_UNROLL
      for (int i = 0; i < Side; ++i) Whole::store(line.at[i], columns[i][row] + vector * lanes);
    }
  }
  const bool is_plain =
      is_blank == nullptr && epilogue.bias == nullptr && epilogue.addend == nullptr && !epilogue.has_ending();
  for (int64_t column = outputs.left; column < outputs.right; ++column) {
    LAMINA_UNROLL
    for (int vector = 0; vector < Vectors; ++vector) {
      const int64_t place = column * outputs.step + channel + vector * lanes;
      Line<Side> line = gathered<Side>(
          line_of<tile_side>([&](int row) HWY_ATTR { return Whole::load(columns[column][row] + vector * lanes); }));
      const auto update = [&](const auto& step) HWY_ATTR {
        line = line_of<Side>([&](int row) HWY_ATTR { return step(line.at[row], place + outputs.rows[row]); });
      };
      if (!is_plain) {
        // A NaN, as from an infinite weight, stays.
        if (is_blank != nullptr)
          update([&](Floats sum, int64_t at)
                     HWY_ATTR { return is_blank[at / outputs.step] ? hn::Sub(sum, sum) : sum; });
        if (epilogue.bias != nullptr) {
          const Floats bias = access.load(epilogue.bias + channel + vector * lanes);
          update([&](Floats sum, int64_t) HWY_ATTR { return hn::Add(sum, bias); });
        }
        if (epilogue.addend != nullptr)
          update([&](Floats sum, int64_t at) HWY_ATTR { return hn::Add(sum, access.load(epilogue.addend + at)); });
        if (epilogue.relu)
          update([&](Floats sum, int64_t) HWY_ATTR { return rectified(sum, splat(epilogue.ceiling)); });
        if (epilogue.gate != nullptr)
          update([&](Floats sum, int64_t at) HWY_ATTR { return relu_grad(access.load(epilogue.gate + at), sum); });
      }
      LAMINA_UNROLL
      for (int turn = 1; turn <= Side; ++turn) {
        const int row = (outputs.sure_row + turn) % Side;
        access.store(line.at[row], y + place + outputs.rows[row]);
      }
    }
  }
}

template <int Side>
HWY_FLATTEN void to_outputs(const TiledPictures& given, const TileRun& given_run, const float* from,
                            const bool* is_blank, const Epilogue& given_epilogue, float* y) {
  const TiledPictures pictures = given;
  const TileRun run = given_run;
  const Epilogue epilogue = given_epilogue;
  for_each_stretch<Side>(pictures, run, [&](const Stretch& stretch) HWY_ATTR {
    TileOutputs<Side> outputs;
    outputs.step = pictures.channels;
    LAMINA_UNROLL
    for (int row = 0; row < Side; ++row) {
      const bool is_inside = stretch.y + row >= 0 && stretch.y + row < pictures.height;
      outputs.rows[row] = stretch.offset(pictures, is_inside ? row : outputs.sure_row, 0);
    }
    for (int64_t tile = 0, x = stretch.x; tile < stretch.tiles; ++tile, x += Side) {
      outputs.left = std::max<int64_t>(-x, 0);
      outputs.right = std::min<int64_t>(Side, pictures.width - x);
      const float* const first = from + tile_place(stretch.index + tile) * chunk;
      const float* const next_tile = from + tile_place(std::min(stretch.index + tile + 1, run.tiles - 1)) * chunk;
      const float* products = first;
      int64_t channel = 0;
      for (; channel + chunk <= run.channels; channel += chunk, products += run.chunk_stride) {
        const float* next = channel + chunk < run.channels ? products + run.chunk_stride : next_tile;
        store_tile<Side, chunk_vectors>(products, next, outputs, run.first_channel + channel, is_blank, epilogue,
                                        Whole{}, y);
      }
      for (int64_t within = 0; channel + within < run.channels; within += lanes) {
        store_tile<Side, 1>(products + within, next_tile, outputs, run.first_channel + channel + within, is_blank,
                            epilogue, WholeOrPart{run.channels - channel - within}, y);
      }
      LAMINA_UNROLL
      for (int64_t& row : outputs.rows) row += Side * pictures.channels;
    }
  });
}

/// Applies `transform` to the rows and then the columns of a square of `From` × `From` vectors.
template <int From, int To, class Load, class Transform, class Store>
HWY_INLINE void transform_square(const Load& load, const Transform& transform, const Store& store) {
  alignas(64) float columns[To][From][lanes];
  for (int row = 0; row < From; ++row) {
    const Line<To> line = transform(line_of<From>([&](int column) HWY_ATTR { return load(row, column); }));
    LAMINA_UNROLL
    for (int column = 0; column < To; ++column) Whole::store(line.at[column], columns[column][row]);
  }
  for (int column = 0; column < To; ++column) {
    const Line<To> line = transform(line_of<From>([&](int row) HWY_ATTR { return Whole::load(columns[column][row]); }));
    LAMINA_UNROLL
    for (int row = 0; row < To; ++row) store(line.at[row], row, column);
  }
}

template <int Taps>
HWY_FLATTEN void from_kernels(const KernelRun& given, const float* kernels, float* to) {
  const KernelRun run = given;
  for (int64_t first = 0; first < run.count; first += lanes) {
    transform_square<Taps, tile_side>(
        [&](int row, int column)
            HWY_ATTR { return Whole::load(kernels + (row * Taps + column) * run.tap_stride + first); },
        [](const Line<Taps>& taps) HWY_ATTR { return weighted(evaluated(taps)); },
        [&](Floats values, int row, int column)
            HWY_ATTR { Whole::store(values, to + (row * tile_side + column) * run.position_stride + first); });
  }
}

template <int Taps>
HWY_FLATTEN void to_kernel_gradients(const KernelBlock& given, const float* from, float* dkernels) {
  const KernelBlock block = given;
  for (int64_t kernel_row = 0; kernel_row < block.rows; ++kernel_row) {
    for (int64_t first = 0; first < block.columns; first += lanes) {
      const WholeOrPart access{block.columns - first};
      const float* sums = from + kernel_row * kernel_row_step + chunked(first, block.chunk_stride);
      float* to = dkernels + kernel_row * block.row_stride + first;
      transform_square<tile_side, Taps>(
          [&](int row, int column) HWY_ATTR {
            prefetch(sums, kernel_row_step + (row * tile_side + column) * chunk);
            return Whole::load(sums + (row * tile_side + column) * chunk);
          },
          [](const Six& values) HWY_ATTR { return gathered<Taps>(weighted(values)); },
          [&](Floats values, int row, int column) HWY_ATTR {
            prefetch(to, (row * Taps + column) * block.tap_stride + 2 * block.row_stride);
            access.store(values, to + (row * Taps + column) * block.tap_stride);
          });
    }
  }
}

template <int Taps, int Side = tile_side + 1 - Taps>
constexpr WinogradTransforms transforms{Side,
                                        from_tiles<Side, tile_side, spread>,
                                        from_kernels<Taps>,
                                        to_outputs<Side>,
                                        from_tiles<Side, Side, evaluated<Side>>,
                                        to_kernel_gradients<Taps>};

const WinogradTransforms* target_transforms(int64_t taps) { return taps == 3 ? &transforms<3> : &transforms<5>; }

}  // namespace
}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

HWY_EXPORT(target_transforms);
const WinogradTransforms& best_winograd_transforms(int64_t taps) {
  return *HWY_DYNAMIC_DISPATCH(target_transforms)(taps);
}

}  // namespace lamina::cpu
#endif
