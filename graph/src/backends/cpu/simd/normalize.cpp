#include "backends/cpu/simd/normalize.h"

#include <algorithm>

#include "backends/cpu/simd/prefetcher.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/normalize.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/unfused-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {
namespace {

/// The passes without a pool go through memory in order, and prefetch this many floats ahead: the processor's own
/// prefetcher stops at each page.
constexpr int64_t lookahead = 512;

/// Calls `body(index, access)` for the vectors that cover `count` floats, and `fetch(index)` for each cache line.
template <class Fetch, class Body>
HWY_INLINE void for_each_in_lines(int64_t count, const Fetch& fetch, const Body& body) {
  int64_t index = 0;
  for (; index + line_floats <= count; index += line_floats) {
    fetch(index + lookahead);
    LAMINA_UNROLL
    for (int within = 0; within < line_floats; within += lanes) body(index + within, Whole{});
  }
  for (; index < count; index += lanes) body(index, WholeOrPart{count - index});
}

/// Calls `body(first, end, channel, access)` for a few windows at a time, which share the constants of their channels.
template <class Body>
HWY_INLINE void for_each_patch(int64_t windows, int64_t channels, const Body& body) {
  constexpr int64_t patch_windows = 4;
  for (int64_t first = 0; first < windows; first += patch_windows) {
    const int64_t end = std::min(windows, first + patch_windows);
    for_each_vector(channels, [&](int64_t channel, auto access) HWY_ATTR { body(first, end, channel, access); });
  }
}

struct AffineVectors {
  template <class Access>
  HWY_INLINE AffineVectors(const Affine& affine, int64_t channel, Access access)
      : center(access.load(affine.center + channel)),
        scale(access.load(affine.scale + channel)),
        offset(access.load(affine.offset + channel)) {}

  HWY_INLINE Floats centered(Floats x) const { return hn::Sub(x, center); }
  /// Both directions go through here, so they agree on every sign and every winner.
  HWY_INLINE Floats output(Floats centered_x) const { return plus_product(centered_x, scale, offset); }

  Floats center, scale, offset;
};

/// A pooling window. With a `Side` it is a square known to the compiler.
template <int Side>
struct Window {
  HWY_INLINE Window(const PoolWindows& cells, int64_t channel_count)
      : height(cells.height), width(cells.width), row_stride(cells.row_stride), channels(channel_count) {}

  HWY_INLINE int64_t start(int64_t cell) const { return cell * (Side > 0 ? Side : width) * channels; }
  /// The distance to the same place in the next row of windows.
  HWY_INLINE int64_t lookahead() const { return height * row_stride; }
  /// Calls `body(tap, offset)` in row-major order.
  template <class Body>
  HWY_INLINE void for_each_tap(const Body& body) const {
    if constexpr (Side > 0) {
      LAMINA_UNROLL
      for (int tap = 0; tap < Side * Side; ++tap) body(tap, tap / Side * row_stride + tap % Side * channels);
    } else {
      int tap = 0;
      for (int64_t y = 0; y < height; ++y) {
        for (int64_t x = 0; x < width; ++x) body(tap++, y * row_stride + x * channels);
      }
    }
  }

  int64_t height, width, row_stride, channels;
};

template <class Body>
HWY_INLINE void with_window(const PoolWindows& cells, int64_t channels, const Body& body) {
  if (cells.height == 2 && cells.width == 2) return body(Window<2>(cells, channels));
  body(Window<0>(cells, channels));
}

/// Orders the values of x as their outputs, before the ReLU: that changes only winners that it then makes 0.
struct Ranking {
  HWY_INLINE explicit Ranking(Floats scale)
      : is_flat(hn::Eq(scale, zeros())), sign(hn::IfThenZeroElse(is_flat, hn::CopySign(splat(1), scale))) {}

  HWY_INLINE Floats key(Floats x) const { return hn::Mul(x, sign); }

  FloatMask is_flat;
  Floats sign;
};

struct Winner {
  Floats key, centered_x, output;
};

/// A NaN wins, or else the first of the largest outputs.
template <int Side, class Access>
HWY_INLINE Winner find_winner(const Window<Side>& window, const AffineVectors& affine, const Ranking& ranking,
                              Access access, const float* x) {
  const Floats first = access.load(x);
  Floats best = ranking.key(first);
  window.for_each_tap([&](int tap, int64_t offset) HWY_ATTR {
    prefetch(x, offset + window.lookahead());
    if (tap == 0) return;
    const Floats key = ranking.key(access.load(x + offset));
    best = hn::Or(at_least(key, best), hn::VecFromMask(float_tag, hn::IsNaN(key)));
  });
  const Floats centered = affine.centered(hn::Add(ranking.key(best), hn::IfThenElseZero(ranking.is_flat, first)));
  return {best, centered, affine.output(centered)};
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
  // A patch has enough rows to pay for adding to the sums, and no more than a set of L1 has ways.
  constexpr int64_t patch_rows = 8;
  for (int64_t first = 0; first < x.rows; first += patch_rows) {
    const auto add_rows = [&](const int64_t rows) HWY_ATTR {
      for_each_vector(x.columns, [&](int64_t channel, auto access) HWY_ATTR {
        const float* from = x.data + first * x.stride + channel;
        const Floats center = access.load(shift + channel);
        Floats total = hn::Sub(access.load(from), center);
        Floats squares = hn::Mul(total, total);
        LAMINA_UNROLL
        for (int64_t row = 1; row < rows; ++row) {
          const Floats centered = hn::Sub(access.load(from + row * x.stride), center);
          total = hn::Add(total, centered);
          squares = hn::MulAdd(centered, centered, squares);
        }
        access.store(hn::Add(total, access.load(sum + channel)), sum + channel);
        access.store(hn::Add(squares, access.load(sum_of_squares + channel)), sum_of_squares + channel);
      });
    };
    if (first + patch_rows <= x.rows) {
      add_rows(patch_rows);
    } else {
      add_rows(x.rows - first);
    }
  }
}

HWY_FLATTEN void normalize_run(const Affine affine, const ChannelRun run, const float* x, const float* residual,
                               float* y) {
  const Floats floor = run.relu ? zeros() : hn::Neg(hn::Inf(float_tag));
  const Floats ceiling = run.ceiling != 0 ? splat(run.ceiling) : hn::Inf(float_tag);
  const auto pass = [&](auto has_residual) HWY_ATTR {
    for (int64_t row = 0; row < run.count; row += affine.channels) {
      const auto fetch = [&](int64_t at) HWY_ATTR {
        prefetch(x, row + at);
        prefetch_for_writing(y, row + at);
        if (has_residual) prefetch(residual, row + at);
      };
      for_each_in_lines(std::min(affine.channels, run.count - row), fetch, [&](int64_t channel, auto access) HWY_ATTR {
        const AffineVectors vectors(affine, channel, access);
        Floats output = vectors.output(vectors.centered(access.load(x + row + channel)));
        if (has_residual) output = hn::Add(output, access.load(residual + row + channel));
        access.store(at_most(ceiling, at_least(floor, output)), y + row + channel);
      });
    }
  };
  residual != nullptr ? pass(std::true_type()) : pass(std::false_type());
}

/// Calls `body(gate)`, where `gate(output, dy)` takes dy back through the run's activation.
template <class Body>
HWY_INLINE void with_gate(const ChannelRun& run, const Body& body) {
  if (!run.relu) return body([](Floats /*output*/, Floats dy) HWY_ATTR { return dy; });
  if (run.ceiling == 0) return body([](Floats output, Floats dy) HWY_ATTR { return relu_grad(output, dy); });
  body([ceiling = run.ceiling](Floats output, Floats dy)
           HWY_ATTR { return relu_grad(output, hn::IfThenElseZero(hn::Le(output, splat(ceiling)), dy)); });
}

HWY_FLATTEN void add_run_sums(const Affine affine, const ChannelRun run, const float* x, const float* dy, float* sum,
                              float* centered_sum) {
  with_gate(run, [&](const auto gate) HWY_ATTR {
    for (int64_t row = 0; row < run.count; row += affine.channels) {
      const auto fetch = [&](int64_t at) HWY_ATTR {
        prefetch(x, row + at);
        prefetch(dy, row + at);
      };
      for_each_in_lines(std::min(affine.channels, run.count - row), fetch, [&](int64_t channel, auto access) HWY_ATTR {
        const AffineVectors vectors(affine, channel, access);
        const Floats centered = vectors.centered(access.load(x + row + channel));
        const Floats gradient = gate(vectors.output(centered), access.load(dy + row + channel));
        access.store(hn::Add(access.load(sum + channel), gradient), sum + channel);
        access.store(plus_product(gradient, centered, access.load(centered_sum + channel)), centered_sum + channel);
      });
    }
  });
}

HWY_FLATTEN void run_gradient(const Affine affine, const Correction correction, const ChannelRun run, const float* x,
                              const float* dy, float* dx) {
  with_gate(run, [&](const auto gate) HWY_ATTR {
    for (int64_t row = 0; row < run.count; row += affine.channels) {
      const auto fetch = [&](int64_t at) HWY_ATTR {
        prefetch(x, row + at);
        prefetch(dy, row + at);
      };
      for_each_in_lines(std::min(affine.channels, run.count - row), fetch, [&](int64_t channel, auto access) HWY_ATTR {
        const AffineVectors vectors(affine, channel, access);
        const Floats centered = vectors.centered(access.load(x + row + channel));
        const Floats gradient = gate(vectors.output(centered), access.load(dy + row + channel));
        const Floats own = hn::Sub(gradient, access.load(correction.mean_dy + channel));
        access.store(hn::Mul(minus_product(centered, access.load(correction.slope + channel), own), vectors.scale),
                     dx + row + channel);
      });
    }
  });
}

HWY_FLATTEN void normalize_windows(const Affine affine, const PoolWindows cells, const float* x, float* y) {
  const int64_t channels = affine.channels;
  with_window(cells, channels, [&](const auto window) HWY_ATTR {
    for_each_patch(cells.count, channels, [&](int64_t first, int64_t end, int64_t channel, auto access) HWY_ATTR {
      const AffineVectors vectors(affine, channel, access);
      const Ranking ranking(vectors.scale);
      for (int64_t cell = first; cell < end; ++cell) {
        const int64_t place = cell * channels + channel;
        const Floats output = find_winner(window, vectors, ranking, access, x + window.start(cell) + channel).output;
        prefetch_for_writing(y, place + cells.count * channels);
        access.store(at_least(zeros(), output), y + place);
      }
    });
  });
}

/// The gradient of a window's winner, and a prefetch of that in the next row of windows.
template <class Access>
HWY_INLINE Floats winner_gradient(const Winner& winner, const float* dy, int64_t place, int64_t row_floats,
                                  Access access) {
  if (dy == nullptr) return zeros();
  prefetch(dy, place + row_floats);
  return relu_grad(winner.output, access.load(dy + place));
}

HWY_FLATTEN void add_window_sums(const Affine affine, const PoolWindows cells, const float* x, const float* dy,
                                 float* sum, float* centered_sum) {
  const int64_t channels = affine.channels;
  with_window(cells, channels, [&](const auto window) HWY_ATTR {
    for_each_patch(cells.count, channels, [&](int64_t first, int64_t end, int64_t channel, auto access) HWY_ATTR {
      const AffineVectors vectors(affine, channel, access);
      const Ranking ranking(vectors.scale);
      Floats total = zeros();
      Floats centered_total = zeros();
      for (int64_t cell = first; cell < end; ++cell) {
        const Winner winner = find_winner(window, vectors, ranking, access, x + window.start(cell) + channel);
        const Floats gradient = winner_gradient(winner, dy, cell * channels + channel, cells.count * channels, access);
        total = hn::Add(total, gradient);
        centered_total = plus_product(gradient, winner.centered_x, centered_total);
      }
      access.store(hn::Add(total, access.load(sum + channel)), sum + channel);
      access.store(hn::Add(centered_total, access.load(centered_sum + channel)), centered_sum + channel);
    });
  });
}

HWY_FLATTEN void window_gradient(const Affine affine, const Correction correction, const PoolWindows cells,
                                 const float* x, const float* dy, float* dx) {
  const int64_t channels = affine.channels;
  with_window(cells, channels, [&](const auto window) HWY_ATTR {
    for_each_patch(cells.count, channels, [&](int64_t first, int64_t end, int64_t channel, auto access) HWY_ATTR {
      const AffineVectors vectors(affine, channel, access);
      const Ranking ranking(vectors.scale);
      const Floats mean_dy = access.load(correction.mean_dy + channel);
      const Floats slope = access.load(correction.slope + channel);
      for (int64_t cell = first; cell < end; ++cell) {
        const int64_t start = window.start(cell) + channel;
        const Winner winner = find_winner(window, vectors, ranking, access, x + start);
        Floats gradient = winner_gradient(winner, dy, cell * channels + channel, cells.count * channels, access);
        window.for_each_tap([&](int /*tap*/, int64_t offset) HWY_ATTR {
          const Floats value = access.load(x + start + offset), centered = vectors.centered(value);
          const FloatMask wins = hn::Eq(ranking.key(value), winner.key);
          const Floats own = hn::IfThenElseZero(wins, gradient);
          gradient = hn::IfThenZeroElse(wins, gradient);
          access.store(hn::Mul(minus_product(centered, slope, hn::Sub(own, mean_dy)), vectors.scale),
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

HWY_EXPORT(normalize_run);
void normalize(const Affine& affine, const ChannelRun& run, const float* x, const float* residual, float* y) {
  HWY_DYNAMIC_DISPATCH(normalize_run)(affine, run, x, residual, y);
}

HWY_EXPORT(normalize_windows);
void normalize(const Affine& affine, const PoolWindows& windows, const float* x, float* y) {
  HWY_DYNAMIC_DISPATCH(normalize_windows)(affine, windows, x, y);
}

HWY_EXPORT(add_run_sums);
void add_gradient_sums(const Affine& affine, const ChannelRun& run, const float* x, const float* dy, float* sum,
                       float* centered_sum) {
  HWY_DYNAMIC_DISPATCH(add_run_sums)(affine, run, x, dy, sum, centered_sum);
}

HWY_EXPORT(add_window_sums);
void add_gradient_sums(const Affine& affine, const PoolWindows& windows, const float* x, const float* dy, float* sum,
                       float* centered_sum) {
  HWY_DYNAMIC_DISPATCH(add_window_sums)(affine, windows, x, dy, sum, centered_sum);
}

HWY_EXPORT(run_gradient);
void input_gradient(const Affine& affine, const Correction& correction, const ChannelRun& run, const float* x,
                    const float* dy, float* dx) {
  HWY_DYNAMIC_DISPATCH(run_gradient)(affine, correction, run, x, dy, dx);
}

HWY_EXPORT(window_gradient);
void input_gradient(const Affine& affine, const Correction& correction, const PoolWindows& windows, const float* x,
                    const float* dy, float* dx) {
  HWY_DYNAMIC_DISPATCH(window_gradient)(affine, correction, windows, x, dy, dx);
}

}  // namespace lamina::cpu
#endif
