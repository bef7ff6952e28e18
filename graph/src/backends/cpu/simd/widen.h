#pragma once

#include "backends/cpu/simd/stored_matrix.h"

namespace lamina::cpu {

/// Converts `count` values of a type that a StoredMatrix can have.
void widen(const void* from, DType dtype, int64_t count, float* to);

/// As `pack_panel`, from any stored type. `rows` and `columns` are those of the panel.
void pack_widened_panel(const StoredMatrix& from, bool transpose, int64_t rows, int64_t columns, float* to,
                        int64_t to_stride);

}  // namespace lamina::cpu
