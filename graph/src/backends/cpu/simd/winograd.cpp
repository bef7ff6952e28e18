#include "backends/cpu/simd/winograd.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/winograd.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/epilogue-inl.h"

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

HWY_INLINE Six six_zeros() {
  return line_of<tile_side>([](int /*i*/) HWY_ATTR { return zeros(); });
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
      halves[i % 2] = hn::MulAdd(terms.at[i], splat(powers[pair][i - i % 2]), halves[i % 2]);
    values.at[1 + 2 * pair] = hn::MulAdd(halves[1], splat(point), halves[0]);
    values.at[2 + 2 * pair] = hn::NegMulAdd(halves[1], splat(point), halves[0]);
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
        i == Length - 1 ? hn::MulAdd(nears[i % 2], factor, values.at[5]) : hn::Mul(nears[i % 2], factor);
    return hn::MulAdd(fars[i % 2], splat(powers[1][i]), first);
  });
}

/// The transpose of interpolation, but for `weights`, which go with the kernel.
HWY_INLINE Six spread(const Six& x) {
  const Floats near_even = hn::NegMulAdd(x.at[2], splat(far2), x.at[4]);
  const Floats near_odd = hn::NegMulAdd(x.at[1], splat(far2), x.at[3]);
  const Floats far_even = hn::NegMulAdd(x.at[2], splat(near2), x.at[4]);
  const Floats far_odd = hn::NegMulAdd(x.at[1], splat(near2), x.at[3]);
  Six y;
  y.at[0] = hn::NegMulAdd(hn::NegMulAdd(x.at[0], splat(far2), x.at[2]), splat(near2), near_even);
  y.at[1] = hn::MulAdd(near_odd, splat(near), near_even);
  y.at[2] = hn::NegMulAdd(near_odd, splat(near), near_even);
  y.at[3] = hn::MulAdd(far_odd, splat(far), far_even);
  y.at[4] = hn::NegMulAdd(far_odd, splat(far), far_even);
  y.at[5] = hn::NegMulAdd(near_odd, splat(near2), hn::NegMulAdd(x.at[3], splat(far2), x.at[5]));
  return y;
}

HWY_INLINE Six weighted(const Six& values) {
  return line_of<tile_side>([&](int i) HWY_ATTR { return hn::Mul(values.at[i], splat(weights[i])); });
}

/// Goes through the tiles of a run, which are `Side` apart.
template <int Side>
class TileCursor {
 public:
  HWY_INLINE TileCursor(const TiledPictures& pictures, int64_t tile)
      : pictures_(pictures),
        across_(tile % pictures.tiles_across),
        down_(tile / pictures.tiles_across % pictures.tiles_down),
        image_(tile / pictures.tiles_across / pictures.tiles_down) {}

  HWY_INLINE int64_t y() const { return down_ * Side - pictures_.top; }
  HWY_INLINE int64_t x() const { return across_ * Side - pictures_.left; }
  HWY_INLINE int64_t offset(int64_t y, int64_t x) const {
    return ((image_ * pictures_.height + y) * pictures_.width + x) * pictures_.channels;
  }
  HWY_INLINE void advance() {
    if (++across_ < pictures_.tiles_across) return;
    across_ = 0;
    if (++down_ < pictures_.tiles_down) return;
    down_ = 0;
    ++image_;
  }

 private:
  TiledPictures pictures_;
  int64_t across_, down_, image_;
};

/// Applies `Transform` to the columns and then the rows of tiles of `Length` × `Length` points.
template <int Side, int Length, Six (*Transform)(const Line<Length>&)>
HWY_FLATTEN void from_tiles(const TiledPictures& given, const TileRun& given_run, const float* source,
                            const float* blank, float* to) {
  const TiledPictures pictures = given;
  const TileRun run = given_run;
  TileCursor<Side> tile(pictures, run.first_tile);
  for (int64_t index = 0; index < run.tiles; ++index, tile.advance(), to += run.tile_stride) {
    const int64_t first = std::clamp<int64_t>(-tile.x(), 0, Length);
    const int64_t end = std::clamp<int64_t>(pictures.width - tile.x(), first, Length);
    const float* rows[Length];
    LAMINA_UNROLL
    for (int row = 0; row < Length; ++row) {
      const int64_t y = tile.y() + row;
      const bool is_inside = y >= 0 && y < pictures.height && first < end;
      rows[row] = is_inside ? source + tile.offset(y, tile.x() + first) + run.first_channel : blank;
    }
    for_each_vector(run.channels, [&](int64_t channel, auto access) HWY_ATTR {
      Six columns[Length];
      for (int64_t column = 0; column < first; ++column) columns[column] = six_zeros();
      for (int64_t column = first, at = channel; column < end; ++column, at += pictures.channels)
        columns[column] = Transform(line_of<Length>([&](int row) HWY_ATTR { return access.load(rows[row] + at); }));
      for (int64_t column = end; column < Length; ++column) columns[column] = six_zeros();
      float* position = to + channel;
      for (int row = 0; row < tile_side; ++row) {
        const Six line = Transform(line_of<Length>([&](int column) HWY_ATTR { return columns[column].at[row]; }));
        LAMINA_UNROLL
        for (int column = 0; column < tile_side; ++column, position += run.position_stride)
          Whole::store(line.at[column], position);
      }
    });
  }
}

template <int Side>
HWY_FLATTEN void to_outputs(const TiledPictures& given, const TileRun& given_run, const float* from,
                            const Epilogue& given_epilogue, float* y) {
  const TiledPictures pictures = given;
  const TileRun run = given_run;
  const Epilogue epilogue = given_epilogue;
  const bool is_plain = epilogue.bias == nullptr && epilogue.addend == nullptr && !epilogue.has_ending();
  TileCursor<Side> tile(pictures, run.first_tile);
  for (int64_t index = 0; index < run.tiles; ++index, tile.advance(), from += run.tile_stride) {
    const int64_t height = std::min<int64_t>(Side, pictures.height - tile.y());
    const int64_t width = std::min<int64_t>(Side, pictures.width - tile.x());
    const int64_t corner = tile.offset(tile.y(), tile.x()) + run.first_channel;
    for_each_vector(run.channels, [&](int64_t channel, auto access) HWY_ATTR {
      Line<Side> rows[tile_side];
      for (int row = 0; row < tile_side; ++row) {
        const float* positions = from + row * tile_side * run.position_stride + channel;
        rows[row] = gathered<Side>(line_of<tile_side>(
            [&](int column) HWY_ATTR { return Whole::load(positions + column * run.position_stride); }));
      }
      const Floats bias = epilogue.bias != nullptr ? access.load(epilogue.bias + run.first_channel + channel) : zeros();
      for (int64_t column = 0; column < width; ++column) {
        const Line<Side> line =
            gathered<Side>(line_of<tile_side>([&](int row) HWY_ATTR { return rows[row].at[column]; }));
        int64_t place = corner + column * pictures.channels + channel;
        LAMINA_UNROLL
        for (int row = 0; row < Side; ++row, place += pictures.width * pictures.channels) {
          if (row >= height) break;
          access.store(is_plain ? line.at[row] : finished(epilogue, hn::Add(line.at[row], bias), place, access),
                       y + place);
        }
      }
    });
  }
}

template <int Taps>
HWY_FLATTEN void from_kernels(const KernelRun& run, const float* kernels, float* to) {
  for (int64_t first = 0; first < run.count; first += lanes) {
    const WholeOrPart access{run.count - first};
    Six rows[Taps];
    for (int row = 0; row < Taps; ++row) {
      rows[row] = weighted(evaluated(line_of<Taps>(
          [&](int column) HWY_ATTR { return access.load(kernels + (row * Taps + column) * run.tap_stride + first); })));
    }
    for (int column = 0; column < tile_side; ++column) {
      const Six line = weighted(evaluated(line_of<Taps>([&](int row) HWY_ATTR { return rows[row].at[column]; })));
      LAMINA_UNROLL
      for (int row = 0; row < tile_side; ++row)
        Whole::store(line.at[row], to + (row * tile_side + column) * run.position_stride + first);
    }
  }
}

template <int Taps>
HWY_FLATTEN void to_kernel_gradients(const KernelRun& run, const float* from, float* dkernels) {
  for (int64_t first = 0; first < run.count; first += lanes) {
    const WholeOrPart access{run.count - first};
    Line<Taps> rows[tile_side];
    for (int row = 0; row < tile_side; ++row) {
      rows[row] = gathered<Taps>(weighted(line_of<tile_side>([&](int column) HWY_ATTR {
        return Whole::load(from + (row * tile_side + column) * run.position_stride + first);
      })));
    }
    for (int column = 0; column < Taps; ++column) {
      const Line<Taps> line =
          gathered<Taps>(weighted(line_of<tile_side>([&](int row) HWY_ATTR { return rows[row].at[column]; })));
      LAMINA_UNROLL
      for (int row = 0; row < Taps; ++row)
        access.store(line.at[row], dkernels + (row * Taps + column) * run.tap_stride + first);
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
