#pragma once

#include "backends/cpu/simd/stored_matrix.h"

namespace lamina::cpu {

/// As `pack_panel`, from any stored type. `rows` and `columns` are those of the panel.
void pack_widened_panel(const StoredMatrix& from, bool transpose, int64_t rows, int64_t columns, float* to,
                        int64_t to_stride);

}  // namespace lamina::cpu
