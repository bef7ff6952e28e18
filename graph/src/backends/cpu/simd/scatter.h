#pragma once

#include <cstdint>
#include <span>

#include "backends/cpu/simd/gemm.h"

namespace lamina::cpu {

/// Takes rows of `columns` sums through the epilogue, and stores each at its offset in `result`. A row with a negative
/// offset is dropped. Null `sums` stand for zeros.
void scatter_rows(const float* sums, int64_t columns, std::span<const int64_t> offsets, const Epilogue& epilogue,
                  float* result);

}  // namespace lamina::cpu
