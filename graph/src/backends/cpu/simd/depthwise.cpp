#include "backends/cpu/simd/depthwise.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/depthwise.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {
namespace {

/// The vectors of a group's points, five taps and an input fit the registers of AVX2.
constexpr int group_points = lanes > 4 ? 8 : 2;

/// How a group of the result's points meets the columns of the source.
template <int Taps, int Stride, bool Backward>
struct Geometry {
  static constexpr int taps = Taps, stride = Stride;
  static constexpr int reach_back = (Taps - 1) / Stride;
  static constexpr int columns = Backward ? reach_back + group_points / Stride : (group_points - 1) * Stride + Taps;
  /// The source's floats that come into reach with each vector of a group.
  static constexpr int64_t new_floats = lanes * (Backward ? columns - reach_back : group_points * Stride * Stride);

  /// The tap that links a point with a column. It may lie outside the kernel.
  static constexpr int tap(int point, int column) {
    return Backward ? point - (column - reach_back) * Stride : column - point * Stride;
  }
  /// Backward, groups start where a window does.
  static int64_t first_point(const DepthwiseRow& row) { return Backward ? -(row.pad_before % Stride) : 0; }
  static int64_t first_column(const DepthwiseRow& row, int64_t point) {
    return Backward ? (point + row.pad_before) / Stride - reach_back : point * Stride - row.pad_before;
  }
};

/// Bit i says whether `first + i` lies between 0 and `length`.
HWY_INLINE uint32_t inside(int64_t first, int64_t length) {
  const auto below = [](int64_t count) { return (uint32_t{1} << std::clamp<int64_t>(count, 0, 31)) - 1; };
  return below(length - first) & ~below(-first);
}

/// Some points side by side, in one vector of channels.
struct Group {
  /// The offsets of the first point and the first column, which may lie before their rows.
  int64_t result_offset, source_offset;
  uint32_t points, columns;
  int64_t channel;
};

/// Calls `body(group, access)` along a row, and prefetches for the next one. With `Overlaps`, a last partial vector
/// reaches back to be whole, so `body` meets some channels twice.
template <class Layout, bool Overlaps, class Body>
HWY_INLINE void for_each_group(const DepthwiseRow& row, const float* result, const Body& body) {
  int64_t source_ahead = row.source_ahead, result_ahead = row.result_width * row.channels;
  for (int64_t point = Layout::first_point(row); point < row.result_width; point += group_points) {
    const int64_t column = Layout::first_column(row, point);
    const uint32_t points = inside(point, row.result_width), columns = inside(column, row.source_width);
    const auto visit = [&](int64_t channel, auto access) HWY_ATTR {
      LAMINA_UNROLL
      for (int64_t i = 0; i < Layout::new_floats; i += line_floats) prefetch(row.source, source_ahead + i);
      LAMINA_UNROLL
      for (int64_t i = 0; i < group_points * lanes; i += line_floats)
        Overlaps ? prefetch_for_writing(result, result_ahead + i) : prefetch(result, result_ahead + i);
      source_ahead += Layout::new_floats;
      result_ahead += group_points * lanes;
      body(Group{point * row.channels + channel, column * row.channels + channel, points, columns, channel}, access);
    };
    if (Overlaps && row.channels >= lanes) {
      for (int64_t channel = 0; channel < row.channels; channel += lanes)
        visit(std::min(channel, row.channels - lanes), Whole{});
    } else if constexpr (Overlaps) {
      visit(0, Part{row.channels});
    } else {
      for_each_vector(row.channels, visit);
    }
  }
}

/// Calls `body(point, tap, input)` for the terms of a group in one row of the source.
template <class Layout, class Access, class Body>
HWY_INLINE void for_each_term(const float* source, int64_t channels, const Group& group, Access access,
                              const Body& body) {
  int64_t offset = group.source_offset;
  _Pragma("GCC unroll 19") for (int column = 0; column < Layout::columns; ++column, offset += channels) {
    if (HWY_UNLIKELY((group.columns >> column & 1) == 0)) continue;
    const Floats input = access.load(source + offset);
    LAMINA_UNROLL
    for (int point = 0; point < group_points; ++point) {
      if (const int tap = Layout::tap(point, column); tap >= 0 && tap < Layout::taps) body(point, tap, input);
    }
  }
}

template <class Layout>
HWY_FLATTEN void convolve(const DepthwiseRow& given, const float* kernel, const Epilogue& given_epilogue,
                          float* result) {
  const DepthwiseRow row = given;
  const Epilogue epilogue = given_epilogue;

  for_each_group<Layout, true>(row, result, [&](const Group group, auto access) HWY_ATTR {
    Floats sums[group_points];
    const Floats bias = epilogue.bias != nullptr ? access.load(epilogue.bias + group.channel) : zeros();
    LAMINA_UNROLL
    for (Floats& sum : sums) sum = bias;
    for (int64_t pair = 0; pair < row.rows; ++pair) {
      const float* taps = kernel + row.kernel_offset + pair * row.kernel_stride + group.channel;
      Floats weights[Layout::taps];
      LAMINA_UNROLL
      for (int tap = 0; tap < Layout::taps; ++tap) weights[tap] = access.load(taps + tap * row.channels);
      for_each_term<Layout>(row.source + pair * row.source_stride, row.channels, group, access,
                            [&](int point, int tap, Floats input)
                                HWY_ATTR { sums[point] = hn::MulAdd(input, weights[tap], sums[point]); });
    }
    if (epilogue.relu) {
      LAMINA_UNROLL
      for (Floats& sum : sums) sum = rectified(sum, splat(epilogue.ceiling));
    }
    int64_t place = group.result_offset;
    LAMINA_UNROLL
    for (int point = 0; point < group_points; ++point, place += row.channels) {
      if (HWY_LIKELY((group.points >> point & 1) != 0)) access.store(sums[point], result + place);
    }
  });
}

/// Adds the terms of the group at the end of a row. Zeros in place of its missing gradients would carry a NaN to taps
/// that never met it.
template <class Layout, class Access>
HWY_INLINE void add_last_terms(const float* source, const float* dy, int64_t channels, const Group& group,
                               Access access, Floats (&sums)[Layout::taps]) {
  for (int point = 0; (group.points >> point & 1) != 0; ++point) {
    const Floats gradient = access.load(dy + group.result_offset + point * channels);
    LAMINA_UNROLL
    for (int tap = 0; tap < Layout::taps; ++tap) {
      if (const int column = point * Layout::stride + tap; (group.columns >> column & 1) != 0)
        sums[tap] = hn::MulAdd(access.load(source + (group.source_offset + column * channels)), gradient, sums[tap]);
    }
  }
}

template <class Layout>
HWY_FLATTEN void add_kernel_gradient(const DepthwiseRow& given, const float* dy, float* dkernel) {
  const DepthwiseRow row = given;
  for_each_group<Layout, false>(row, dy, [&](const Group group, auto access) HWY_ATTR {
    constexpr uint32_t all_points = (1U << group_points) - 1;
    const bool is_whole = (group.points & all_points) == all_points;
    Floats gradients[group_points];
    LAMINA_UNROLL
    for (int point = 0; point < group_points; ++point)
      gradients[point] = is_whole ? access.load(dy + group.result_offset + point * row.channels) : zeros();
    for (int64_t pair = 0; pair < row.rows; ++pair) {
      const float* source = row.source + pair * row.source_stride;
      float* taps = dkernel + row.kernel_offset + pair * row.kernel_stride + group.channel;
      Floats sums[Layout::taps];
      LAMINA_UNROLL
      for (Floats& sum : sums) sum = zeros();
      if (is_whole) {
        for_each_term<Layout>(source, row.channels, group, access, [&](int point, int tap, Floats input) HWY_ATTR {
          sums[tap] = hn::MulAdd(input, gradients[point], sums[tap]);
        });
      } else {
        add_last_terms<Layout>(source, dy, row.channels, group, access, sums);
      }
      LAMINA_UNROLL
      for (int tap = 0; tap < Layout::taps; ++tap)
        access.store(hn::Add(sums[tap], access.load(taps + tap * row.channels)), taps + tap * row.channels);
    }
  });
}

template <int Taps, int Stride>
constexpr DepthwiseKernels kernels{convolve<Geometry<Taps, Stride, false>>, convolve<Geometry<Taps, Stride, true>>,
                                   add_kernel_gradient<Geometry<Taps, Stride, false>>};

const DepthwiseKernels* target_kernels(int64_t width, int64_t stride) {
  if (width == 3 && stride <= 2) return stride == 1 ? &kernels<3, 1> : &kernels<3, 2>;
  if (width == 5 && stride <= 2) return stride == 1 ? &kernels<5, 1> : &kernels<5, 2>;
  return nullptr;
}

}  // namespace
}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

HWY_EXPORT(target_kernels);
const DepthwiseKernels* best_depthwise_kernels(int64_t width, int64_t stride) {
  return HWY_DYNAMIC_DISPATCH(target_kernels)(width, stride);
}

}  // namespace lamina::cpu
#endif
