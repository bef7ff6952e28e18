#pragma once

// Depthwise convolution of pictures, a row at a time. Neighbouring outputs share the inputs that they have loaded.

#include <cstdint>

#include "backends/cpu/simd/gemm.h"

namespace lamina::cpu {

/// One row of the result, and the rows of the source and of the kernel that meet in it.
struct DepthwiseRow {
  int64_t channels, source_width, result_width, pad_before;
  /// The first pair of rows, how many there are, and the distances from one to the next.
  const float* source;
  int64_t kernel_offset, rows, source_stride, kernel_stride;
  /// The distance from `source` to what the next row of the result reads first and this one does not.
  int64_t source_ahead;
};

/// The functions for one kernel width, stride and instruction set.
struct DepthwiseKernels {
  /// Of the epilogue, only the bias and the ReLU count.
  using Convolve = void (*)(const DepthwiseRow& row, const float* kernel, const Epilogue& epilogue, float* result);
  Convolve forward, backward;
  /// `row` is that of the forward pass.
  void (*add_kernel_gradient)(const DepthwiseRow& row, const float* dy, float* dkernel);
};

/// Gives null unless the width is 3 or 5, and the stride 1 or 2.
const DepthwiseKernels* best_depthwise_kernels(int64_t width, int64_t stride);

}  // namespace lamina::cpu
