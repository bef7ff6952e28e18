#pragma once

// Resampling, with the geometry of ops/picture.h. `Shapes` has `channels`, and the `height` and `width` of the input
// and, after `out_`, of the output of the forward op.

#include "elementwise.h"
#include "loop.h"

struct Share {
  Int64 source;
  double weight;
};

/// For rows and then for columns, the slots from 3 on hold where each position's shares start, and the shares.
template <class Shapes>
struct Resize : WritesTo<Shapes, 1> {
  using T = typename Shapes::T;
  using Index = typename Shapes::Index;

  static T compute(Pointers p, Index i) {
    const Index pixel = i / Shapes::channels, column = pixel % Shapes::out_width;
    const Index row = pixel / Shapes::out_width % Shapes::out_height,
                image = pixel / Shapes::out_width / Shapes::out_height;
    double sum = 0;
    for (Int64 y = at<Int64>(p, 3)[row]; y < at<Int64>(p, 3)[row + 1]; ++y) {
      for (Int64 x = at<Int64>(p, 5)[column]; x < at<Int64>(p, 5)[column + 1]; ++x) {
        const Share down = at<Share>(p, 4)[y], across = at<Share>(p, 6)[x];
        const Int64 source = (image * Shapes::height + down.source) * Shapes::width + across.source;
        sum += down.weight * across.weight * at<T>(p, 0)[source * Shapes::channels + i % Shapes::channels];
      }
    }
    return static_cast<T>(sum);
  }
};

enum class Fill { reflect, wrap, nearest, constant };
constexpr Int64 outside = -1;

template <Fill fill>
inline Int64 folded(Int64 index, Int64 length) {
  if (index >= 0 && index < length) return index;
  if (fill == Fill::constant) return outside;
  if (fill == Fill::nearest) return index < 0 ? 0 : length - 1;
  const Int64 period = fill == Fill::wrap ? length : 2 * length, phase = (index % period + period) % period;
  return phase < length ? phase : period - 1 - phase;
}

/// One of the two neighbours of a place along an axis.
template <class Shapes>
inline Share neighbour(const typename Shapes::T* t, double row, double column, Int64 length, int side) {
  constexpr double far = 1e15;
  const double exact = t[0] * column + t[1] * row + t[2], place = exact > -far ? smaller(exact, far) : -far;
  const double first = Shapes::is_nearest ? round(place) : op::floor(place),
               rest = Shapes::is_nearest ? 0 : place - first;
  return {folded<Shapes::fill>(static_cast<Int64>(first) + side, length), side == 0 ? 1 - rest : rest};
}

/// Calls `visit(index in the input or outside, weight)` for each term of the output's element i.
template <class Shapes, class Visit>
inline void for_each_warp_share(Pointers p, typename Shapes::Index i, const Visit& visit) {
  const auto pixel = i / Shapes::channels, image = pixel / Shapes::out_width / Shapes::out_height;
  const double row = pixel / Shapes::out_width % Shapes::out_height, column = pixel % Shapes::out_width;  // NOLINT
  const auto* transform = at<typename Shapes::T>(p, 1) + 6 * image;
  for (int corner = 0; corner < 4; ++corner) {
    const Share y = neighbour<Shapes>(transform + 3, row, column, Shapes::height, corner / 2);
    const Share x = neighbour<Shapes>(transform, row, column, Shapes::width, corner % 2);
    if (y.weight == 0 || x.weight == 0) continue;
    const Int64 source = (image * Shapes::height + y.source) * Shapes::width + x.source;
    visit(y.source == outside || x.source == outside
              ? outside
              : source * Shapes::channels + static_cast<Int64>(i % Shapes::channels),
          y.weight * x.weight);
  }
}

template <class Shapes>
struct Warp : WritesTo<Shapes, 2> {
  using T = typename Shapes::T;

  static T compute(Pointers p, typename Shapes::Index i) {
    double sum = 0;
    for_each_warp_share<Shapes>(p, i, [&](Int64 source, double weight) {
      sum += weight * (source == outside ? Shapes::fill_value() : at<T>(p, 0)[source]);
    });
    return static_cast<T>(sum);
  }
};

/// Any pixels can meet in one sum, so a thread takes a whole channel of a picture. The output starts at zero.
template <class Shapes>
struct WarpGrad {
  using T = typename Shapes::T;
  using Index = typename Shapes::Index;

  static bool compute(Pointers /*p*/, Index /*plane*/) { return true; }
  static void store(Pointers p, Index plane, bool /*nothing*/) {
    constexpr Index pixels = Shapes::out_height * Shapes::out_width;
    for (Index pixel = 0; pixel < pixels; ++pixel) {
      const Index i = (plane / Shapes::channels * pixels + pixel) * Shapes::channels + plane % Shapes::channels;
      for_each_warp_share<Shapes>(p, i, [&](Int64 source, double weight) {
        if (source != outside) at<T>(p, 2)[source] += static_cast<T>(weight * at<T>(p, 0)[i]);
      });
    }
  }
};
