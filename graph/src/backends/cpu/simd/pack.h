#pragma once

#include <cstdint>

namespace lamina::cpu {

/// A copy between two matrices. `rows` and `columns` are those of the one that is written.
struct MatrixCopy {
  const float* from;
  int64_t from_stride;
  float* to;
  int64_t to_stride;
  int64_t rows, columns;
  bool transpose = false;
};

/// Makes a panel for the matrix product: each row is filled up with zeros to a whole number of vectors.
void pack_panel(const MatrixCopy& copy);
/// Makes panels that are `to_stride` wide, a whole number of vectors, and `panel_stride` apart.
void pack_panels(const MatrixCopy& copy, int64_t panel_stride);
/// Copies the matrix without padding its rows.
void copy_matrix(const MatrixCopy& copy);

}  // namespace lamina::cpu
