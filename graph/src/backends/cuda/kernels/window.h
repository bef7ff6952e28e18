#pragma once

// Windows: the plain convolution that serves where cuDNN does not, average pooling, and what generated code needs for
// its own loops over taps. `Shapes` has `rank`, `axis(i)`, `taps`, `readers` and `channels`; for a convolution also
// `filters`, `group_channels` and `group_filters`. Pixels count through the batch.

#include "loop.h"
#include "reduce.h"

struct Axis {
  Uint64 input, output, size, stride, dilation, pad_before;
};

template <class Index>
struct Pixel {
  /// 0 unless the pixel exists, so that it can be read without a branch.
  Index index, tap;
  bool exists;
};

/// The pixel that the tap `turn` of an output pixel reads. Or, `backward`, one of the `readers` output pixels that may
/// read an input pixel. Padding makes a position wrap around to a large one.
template <class Shapes, bool backward, class Index = typename Shapes::Index>
inline Pixel<Index> through_tap(Index pixel, Index turn) {
  Pixel<Index> found{0, 0, true};
  Index step = 1, tap_step = 1;
  LAMINA_UNROLL
  for (int i = Shapes::rank - 1; i >= 0; --i) {
    const Axis axis = Shapes::axis(i);
    const Index from = backward ? axis.input : axis.output, to = backward ? axis.output : axis.input;
    const Index size = axis.size, stride = axis.stride, padded = pixel % from + static_cast<Index>(axis.pad_before);
    // Without dilation, only every stride-th tap can meet the pixel.
    const Index skip = backward && axis.dilation == 1 ? stride : 1, turns = (size + skip - 1) / skip;
    const Index tap = turn % turns * skip + padded % skip, offset = tap * static_cast<Index>(axis.dilation);
    const Index place =
        backward ? (padded - offset) / stride : pixel % from * stride + offset - static_cast<Index>(axis.pad_before);
    found.exists &=
        backward ? tap < size && padded - offset < to * stride && (padded - offset) % stride == 0 : place < to;
    found.index += place * step;
    found.tap += tap * tap_step;
    step *= to;
    tap_step *= size;
    pixel /= from;
    turn /= turns;
  }
  return {found.exists ? found.index + pixel * step : 0, smaller<Index>(found.tap, tap_step - 1), found.exists};
}

/// Calls `visit(other pixel)` for each turn, also where that pixel does not exist.
template <class Shapes, bool backward, class Visit>
inline void for_each_pixel(typename Shapes::Index pixel, const Visit& visit) {
  constexpr typename Shapes::Index turns = backward ? Shapes::readers : Shapes::taps;
  if constexpr (turns <= 9) {
    LAMINA_UNROLL
    for (typename Shapes::Index turn = 0; turn < turns; ++turn) visit(through_tap<Shapes, backward>(pixel, turn));
  } else {
    LAMINA_UNROLL_NEVER
    for (typename Shapes::Index turn = 0; turn < turns; ++turn) visit(through_tap<Shapes, backward>(pixel, turn));
  }
}

/// Calls `visit(tap, other pixel)` for each tap that does not fall on padding.
template <class Shapes, bool backward, class Visit>
inline void for_each_tap(typename Shapes::Index pixel, const Visit& visit) {
  for_each_pixel<Shapes, backward>(pixel, [&](const auto& other) {
    if (other.exists) visit(other.tap, other.index);
  });
}

/// The first NaN of a window, or else the first of its largest values.
template <class T>
struct Winner {
  T value = 0;
  int tap = -1;

  template <class Index>
  void meet(const Pixel<Index>& pixel, T other) {
    const bool wins = pixel.exists && (tap < 0 || !(op::is_nan(value) || other <= value));
    value = wins ? other : value;
    tap = wins ? static_cast<int>(pixel.tap) : tap;
  }
};

template <class Shapes>
struct Conv : WritesTo<Shapes, 2> {
  using T = typename Shapes::T;
  using Index = typename Shapes::Index;

  static T compute(Pointers p, Index i) {
    constexpr Index depth = Shapes::group_channels, filters = Shapes::filters;
    const Index filter = i % filters, first_channel = filter / Shapes::group_filters * depth;
    T sum = 0;
    for_each_tap<Shapes, false>(i / filters, [&](Index tap, Index pixel) {
      const T* x = at<T>(p, 0) + (pixel * Shapes::channels + first_channel);
      for (Index c = 0; c < depth; ++c)
        sum = op::multiply_add(x[c], at<T>(p, 1)[(tap * depth + c) * filters + filter], sum);
    });
    return sum;
  }
};

template <class Shapes>
struct ConvInputGrad : WritesTo<Shapes, 2> {
  using T = typename Shapes::T;
  using Index = typename Shapes::Index;

  static T compute(Pointers p, Index i) {
    constexpr Index depth = Shapes::group_channels, filters = Shapes::filters;
    const Index channel = i % Shapes::channels, first_filter = channel / depth * Shapes::group_filters;
    T sum = 0;
    for_each_tap<Shapes, true>(i / Shapes::channels, [&](Index tap, Index pixel) {
      const T* dy = at<T>(p, 0) + (pixel * filters + first_filter);
      const T* weights = at<T>(p, 1) + ((tap * depth + channel % depth) * filters + first_filter);
      for (Index f = 0; f < Shapes::group_filters; ++f) sum = op::multiply_add(dy[f], weights[f], sum);
    });
    return sum;
  }
};

/// A reduction over the output pixels, for `tap_group` taps at a time, which then share their reading of dy.
template <class Shapes, int tap_group>
struct ConvKernelGrad {
  using T = typename Shapes::T;
  using Index = typename Shapes::Index;
  using Reducer = SumOf<T>;
  static constexpr int count = tap_group;
  static constexpr Index weights_of_tap = Shapes::group_channels * Shapes::filters;
  struct Values {
    T items[count];
  };

  static Values compute(Pointers p, Index kept, Index pixel) {
    const Index filter = kept % Shapes::filters;
    const Index channel =
        filter / Shapes::group_filters * Shapes::group_channels + kept % weights_of_tap / Shapes::filters;
    const T dy = at<T>(p, 1)[pixel * Shapes::filters + filter];
    Values values;
    LAMINA_UNROLL
    for (int n = 0; n < count; ++n) {
      const auto input = through_tap<Shapes, false, Index>(pixel, kept / weights_of_tap * count + n);
      values.items[n] = op::where<T>(input.exists, at<T>(p, 0)[input.index * Shapes::channels + channel] * dy, 0);
    }
    return values;
  }
  static void store(Pointers /*p*/, Index /*kept*/, Index /*pixel*/, const Values& /*values*/) {}
  static void finish(Pointers p, Index kept, const T* totals) {
    for (int n = 0; n < count; ++n)
      at<T>(p, 2)[(kept / weights_of_tap * count + n) * weights_of_tap + kept % weights_of_tap] = totals[n];
  }
};

template <class Shapes, bool backward>
struct AveragePool : WritesTo<Shapes, 1> {
  using T = typename Shapes::T;
  using Index = typename Shapes::Index;

  static T taps_of(Index output_pixel) {
    Index count = 0;
    for_each_tap<Shapes, false>(output_pixel, [&](Index /*tap*/, Index /*pixel*/) { ++count; });
    return static_cast<T>(count);
  }
  static T compute(Pointers p, Index i) {
    T sum = 0;
    for_each_tap<Shapes, backward>(i / Shapes::channels, [&](Index /*tap*/, Index pixel) {
      const T value = at<T>(p, 0)[pixel * Shapes::channels + i % Shapes::channels];
      sum += backward ? value / taps_of(pixel) : value;
    });
    return backward ? sum : sum / taps_of(i / Shapes::channels);
  }
};
