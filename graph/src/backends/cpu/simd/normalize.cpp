#include "backends/cpu/simd/normalize.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/normalize.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {
namespace {

/// A patch has enough rows to pay for loading the constants of a vector of channels, and few enough to stay in L1.
constexpr int64_t patch_rows = 16;

/// Calls `body(first, end, channel, access)` for a few rows at a time. The processor's prefetcher follows this order
/// badly, so the passes prefetch for themselves.
template <class Body>
HWY_INLINE void for_each_patch(int64_t rows, int64_t channels, const Body& body) {
  for (int64_t first = 0; first < rows; first += patch_rows) {
    const int64_t end = std::min(rows, first + patch_rows);
    for_each_vector(channels, [&](int64_t channel, auto access) HWY_ATTR { body(first, end, channel, access); });
  }
}

struct AffineVectors {
  template <class Access>
  HWY_INLINE AffineVectors(const Affine& affine, int64_t channel, Access access)
      : center(access.load(affine.center + channel)),
        scale(access.load(affine.scale + channel)),
        offset(affine.offset != nullptr ? access.load(affine.offset + channel) : zeros()) {}

  HWY_INLINE Floats centered(Floats x) const { return hn::Sub(x, center); }
  /// Both directions go through here, so they agree on every sign and every winner.
  HWY_INLINE Floats output(Floats centered_x) const { return hn::MulAdd(centered_x, scale, offset); }

  Floats center, scale, offset;
};

/// A pooling window. With a `Side` it is a square known to the compiler; a side of 1 is no pool at all.
template <int Side>
struct Window {
  HWY_INLINE Window(const Cells& cells, int64_t channel_count)
      : height(cells.height), width(cells.width), row_stride(cells.row_stride), channels(channel_count) {}

  HWY_INLINE int64_t start(int64_t cell) const { return cell * (Side > 0 ? Side : width) * channels; }
  /// The distance to the same place in the next row of windows, or in the next patch.
  HWY_INLINE int64_t lookahead() const { return Side == 1 ? patch_rows * channels : height * row_stride; }
  /// Calls `body(tap, offset)` in row-major order.
  template <class Body>
  HWY_INLINE void for_each_tap(const Body& body) const {
    int tap = 0;
    for (int64_t y = 0; y < (Side > 0 ? Side : height); ++y) {
      for (int64_t x = 0; x < (Side > 0 ? Side : width); ++x) body(tap++, y * row_stride + x * channels);
    }
  }

  int64_t height, width, row_stride, channels;
};

template <class Body>
HWY_INLINE void with_window(const Cells& cells, int64_t channels, const Body& body) {
  if (!cells.pooled) return body(Window<1>(cells, channels));
  if (cells.height == 2 && cells.width == 2) return body(Window<2>(cells, channels));
  body(Window<0>(cells, channels));
}

HWY_INLINE Floats through_activation(const Cells& cells, Floats output, Floats gradient) {
  if (cells.ceiling != 0) gradient = hn::IfThenElseZero(hn::Le(output, splat(cells.ceiling)), gradient);
  return cells.relu ? relu_grad(output, gradient) : gradient;
}

struct Winner {
  Floats output, centered_x, tap;
};

/// Comparing before the ReLU changes only winners that the ReLU then makes 0.
template <int Side, class Access>
HWY_INLINE Winner find_winner(const Window<Side>& window, const AffineVectors& affine, Access access, const float* x) {
  const Floats first = affine.centered(access.load(x));
  Winner winner{affine.output(first), first, zeros()};
  window.for_each_tap([&](int tap, int64_t offset) HWY_ATTR {
    prefetch(x, offset + window.lookahead());
    if (tap == 0) return;
    const Floats centered = affine.centered(access.load(x + offset));
    const Floats output = affine.output(centered);
    const FloatMask wins = beats(output, winner.output);
    winner = {hn::IfThenElse(wins, output, winner.output), hn::IfThenElse(wins, centered, winner.centered_x),
              hn::IfThenElse(wins, splat(static_cast<float>(tap)), winner.tap)};
  });
  return winner;
}

HWY_FLATTEN void shifted_sums_of(const Rows<float> x, float* shift, float* sum, float* sum_of_squares) {
  // If these rows are far from the mean, they make the variance large too, so little is lost to cancellation.
  const int64_t samples = std::min<int64_t>(x.rows, 16);
  for_each_vector(x.columns, [&](int64_t channel, auto access) HWY_ATTR {
    const Floats first = access.load(x.data + channel);
    Floats total = zeros();
    for (int64_t row = 1; row < samples; ++row) {
      total = hn::Add(total, hn::Sub(access.load(x.data + row * x.stride + channel), first));
    }
    access.store(hn::MulAdd(total, splat(1 / static_cast<float>(samples)), first), shift + channel);
    access.store(zeros(), sum + channel);
    access.store(zeros(), sum_of_squares + channel);
  });
  for_each_patch(x.rows, x.columns, [&](int64_t first, int64_t end, int64_t channel, auto access) HWY_ATTR {
    const Floats center = access.load(shift + channel);
    Floats total = zeros();
    Floats squares = zeros();
    for (int64_t row = first; row < end; ++row) {
      const Floats centered = hn::Sub(access.load(x.data + row * x.stride + channel), center);
      total = hn::Add(total, centered);
      squares = hn::MulAdd(centered, centered, squares);
    }
    access.store(hn::Add(total, access.load(sum + channel)), sum + channel);
    access.store(hn::Add(squares, access.load(sum_of_squares + channel)), sum_of_squares + channel);
  });
}

HWY_FLATTEN void normalize_cells(const Affine affine, const Cells cells, const float* x, const float* residual,
                                 float* y) {
  const int64_t channels = affine.channels;
  const Floats ceiling = cells.ceiling != 0 ? splat(cells.ceiling) : hn::Inf(float_tag);
  with_window(cells, channels, [&](const auto window) HWY_ATTR {
    for_each_patch(cells.count, channels, [&](int64_t first, int64_t end, int64_t channel, auto access) HWY_ATTR {
      const AffineVectors vectors(affine, channel, access);
      for (int64_t cell = first; cell < end; ++cell) {
        const int64_t place = cell * channels + channel;
        Floats output = find_winner(window, vectors, access, x + window.start(cell) + channel).output;
        prefetch(y, place + patch_rows * channels);
        if (residual != nullptr) output = hn::Add(output, access.load(residual + place));
        access.store(cells.relu ? rectified(output, ceiling) : output, y + place);
      }
    });
  });
}

HWY_FLATTEN void add_gradient_sums_of(const Affine affine, const Cells cells, const float* x, const float* dy,
                                      float* sum, float* centered_sum) {
  const int64_t channels = affine.channels;
  with_window(cells, channels, [&](const auto window) HWY_ATTR {
    for_each_patch(cells.count, channels, [&](int64_t first, int64_t end, int64_t channel, auto access) HWY_ATTR {
      const AffineVectors vectors(affine, channel, access);
      Floats total = zeros();
      Floats centered_total = zeros();
      for (int64_t cell = first; cell < end; ++cell) {
        const Winner winner = find_winner(window, vectors, access, x + window.start(cell) + channel);
        prefetch(dy, (cell + patch_rows) * channels + channel);
        Floats gradient = dy != nullptr ? access.load(dy + cell * channels + channel) : zeros();
        gradient = through_activation(cells, winner.output, gradient);
        total = hn::Add(total, gradient);
        centered_total = hn::MulAdd(gradient, winner.centered_x, centered_total);
      }
      access.store(hn::Add(total, access.load(sum + channel)), sum + channel);
      access.store(hn::Add(centered_total, access.load(centered_sum + channel)), centered_sum + channel);
    });
  });
}

HWY_FLATTEN void input_gradient_of(const Affine affine, const Correction correction, const Cells cells, const float* x,
                                   const float* dy, float* dx) {
  const int64_t channels = affine.channels;
  with_window(cells, channels, [&](const auto window) HWY_ATTR {
    for_each_patch(cells.count, channels, [&](int64_t first, int64_t end, int64_t channel, auto access) HWY_ATTR {
      const AffineVectors vectors(affine, channel, access);
      const Floats mean_dy = access.load(correction.mean_dy + channel);
      const Floats slope = access.load(correction.slope + channel);
      for (int64_t cell = first; cell < end; ++cell) {
        const int64_t start = window.start(cell) + channel;
        const Winner winner = find_winner(window, vectors, access, x + start);
        prefetch(dy, (cell + patch_rows) * channels + channel);
        Floats gradient = dy != nullptr ? access.load(dy + cell * channels + channel) : zeros();
        gradient = through_activation(cells, winner.output, gradient);
        window.for_each_tap([&](int tap, int64_t offset) HWY_ATTR {
          const Floats own = hn::IfThenElseZero(hn::Eq(winner.tap, splat(static_cast<float>(tap))), gradient);
          const Floats centered = vectors.centered(access.load(x + start + offset));
          access.store(hn::Mul(hn::NegMulAdd(centered, slope, hn::Sub(own, mean_dy)), vectors.scale),
                       dx + start + offset);
        });
      }
    });
  });
}

}  // namespace
}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

HWY_EXPORT(shifted_sums_of);
void shifted_sums(const Rows<float>& x, float* shift, float* sum, float* sum_of_squares) {
  HWY_DYNAMIC_DISPATCH(shifted_sums_of)(x, shift, sum, sum_of_squares);
}

HWY_EXPORT(normalize_cells);
void normalize(const Affine& affine, const Cells& cells, const float* x, const float* residual, float* y) {
  HWY_DYNAMIC_DISPATCH(normalize_cells)(affine, cells, x, residual, y);
}

HWY_EXPORT(add_gradient_sums_of);
void add_gradient_sums(const Affine& affine, const Cells& cells, const float* x, const float* dy, float* sum,
                       float* centered_sum) {
  HWY_DYNAMIC_DISPATCH(add_gradient_sums_of)(affine, cells, x, dy, sum, centered_sum);
}

HWY_EXPORT(input_gradient_of);
void input_gradient(const Affine& affine, const Correction& correction, const Cells& cells, const float* x,
                    const float* dy, float* dx) {
  HWY_DYNAMIC_DISPATCH(input_gradient_of)(affine, correction, cells, x, dy, dx);
}

}  // namespace lamina::cpu
#endif
