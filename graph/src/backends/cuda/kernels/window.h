#pragma once

// Pooling, and the plain convolution that serves where cuDNN does not. `Shapes` has `rank`, `axis(i)`, `taps` and
// `channels`; for a convolution also `filters`, `group_channels` and `group_filters`. Pixels count through the batch.

#include "loop.h"
#include "reduce.h"

struct Axis {
  Uint64 input, output, size, stride, dilation, pad_before;
};

/// Padding makes a position wrap around to a large one.
template <class Index>
struct Pixel {
  Index index;
  bool exists;
};

/// The pixel that a tap of an output pixel reads or, `backward`, the output pixel whose tap reads an input pixel.
template <class Shapes, bool backward, class Index = typename Shapes::Index>
inline Pixel<Index> through_tap(Index pixel, Index tap) {
  Pixel<Index> found{0, true};
  Index step = 1;
  LAMINA_UNROLL
  for (int i = Shapes::rank - 1; i >= 0; --i) {
    const Axis axis = Shapes::axis(i);
    const Index from = backward ? axis.input : axis.output, to = backward ? axis.output : axis.input;
    const Index size = axis.size, stride = axis.stride;
    const Index offset = tap % size * static_cast<Index>(axis.dilation) - static_cast<Index>(axis.pad_before);
    const Index shifted = pixel % from - offset;
    const Index place = backward ? shifted / stride : pixel % from * stride + offset;
    found.exists &= backward ? shifted < to * stride && shifted % stride == 0 : place < to;
    found.index += place * step;
    step *= to;
    pixel /= from;
    tap /= size;
  }
  found.index += pixel * step;
  return found;
}

/// Calls `visit(tap, other pixel)` for each tap that does not fall on padding.
template <class Shapes, bool backward, class Visit>
inline void for_each_tap(typename Shapes::Index pixel, const Visit& visit) {
  const auto one = [&](typename Shapes::Index tap) {
    const auto other = through_tap<Shapes, backward>(pixel, tap);
    if (other.exists) visit(tap, other.index);
  };
  if constexpr (Shapes::taps <= 9) {
    LAMINA_UNROLL
    for (unsigned tap = 0; tap < Shapes::taps; ++tap) one(tap);
  } else {
    for (typename Shapes::Index tap = 0; tap < Shapes::taps; ++tap) one(tap);
  }
}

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
      values.items[n] = input.exists ? at<T>(p, 0)[input.index * Shapes::channels + channel] * dy : 0;
    }
    return values;
  }
  static void store(Pointers /*p*/, Index /*kept*/, Index /*pixel*/, const Values& /*values*/) {}
  static void finish(Pointers p, Index kept, const T* totals) {
    for (int n = 0; n < count; ++n)
      at<T>(p, 2)[(kept / weights_of_tap * count + n) * weights_of_tap + kept % weights_of_tap] = totals[n];
  }
};

/// The index in x of the winner of an output pixel's window.
template <class Shapes, class Index = typename Shapes::Index>
inline Index winner_of(Pointers p, Index pixel, Index channel) {
  using T = typename Shapes::T;
  Pixel<Index> winner{0, false};
  T best = 0;
  for_each_tap<Shapes, false>(pixel, [&](Index /*tap*/, Index input) {
    const Index index = input * Shapes::channels + channel;
    const T value = at<T>(p, 0)[index];
    if (winner.exists && (op::is_nan(best) || value <= best)) return;
    winner = {index, true};
    best = value;
  });
  return winner.index;
}

/// Takes the values from the input `values`: 0 for max_pool, 1 for max_pool_select.
template <class Shapes, int values>
struct MaxPool : WritesTo<Shapes, values + 1> {
  static typename Shapes::T compute(Pointers p, typename Shapes::Index i) {
    return at<typename Shapes::T>(p, values)[winner_of<Shapes>(p, i / Shapes::channels, i % Shapes::channels)];
  }
};

template <class Shapes>
struct MaxPoolGrad : WritesTo<Shapes, 2> {
  using T = typename Shapes::T;
  using Index = typename Shapes::Index;

  static T compute(Pointers p, Index i) {
    const Index channel = i % Shapes::channels;
    T sum = 0;
    for_each_tap<Shapes, true>(i / Shapes::channels, [&](Index /*tap*/, Index pixel) {
      if (winner_of<Shapes>(p, pixel, channel) == i) sum += at<T>(p, 1)[pixel * Shapes::channels + channel];
    });
    return sum;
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
