#pragma once

// Batch norm's passes over rows of channels.

#include <cstdint>

#include "backends/cpu/simd/reduce.h"

namespace lamina::cpu {

/// (x - center) * scale + offset, by channel. Subtracting first keeps the digits of data far from 0.
struct Affine {
  int64_t channels;
  const float* center;
  const float* scale;
  const float* offset;
};

/// dx = (dy - mean_dy - (x - center) * slope) * scale, by channel.
struct Correction {
  const float* mean_dy;
  const float* slope;
};

/// What a pass without a pool covers: so many floats, in which the channels repeat. The last row may be short.
struct ChannelRun {
  int64_t count;
  bool relu = false;
  /// Unless it is 0, the most that the ReLU gives.
  float ceiling = 0;
};

/// What a pass with a ReLU and a max pool covers: `count` windows side by side.
struct PoolWindows {
  int64_t count;
  /// A window's size, and the distance between its rows in floats.
  int64_t height = 1, width = 1, row_stride = 0;
};

/// For each column: a `shift` near its mean, and the sums of x - shift and of their squares.
void shifted_sums(const Rows<float>& x, float* shift, float* sum, float* sum_of_squares);

/// Applies `affine`, and then the other steps. `residual` may be null.
void normalize(const Affine& affine, const ChannelRun& run, const float* x, const float* residual, float* y);
void normalize(const Affine& affine, const PoolWindows& windows, const float* x, float* y);

// These first take dy back through the pool and the ReLU. Without ReLU they ignore the offset. With a pool, a null `dy`
// stands for zeros.

/// Adds to the sums of dy and of dy * (x - center).
void add_gradient_sums(const Affine& affine, const ChannelRun& run, const float* x, const float* dy, float* sum,
                       float* centered_sum);
void add_gradient_sums(const Affine& affine, const PoolWindows& windows, const float* x, const float* dy, float* sum,
                       float* centered_sum);
void input_gradient(const Affine& affine, const Correction& correction, const ChannelRun& run, const float* x,
                    const float* dy, float* dx);
void input_gradient(const Affine& affine, const Correction& correction, const PoolWindows& windows, const float* x,
                    const float* dy, float* dx);

}  // namespace lamina::cpu
