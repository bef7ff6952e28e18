#pragma once

#include <cstdint>

namespace lamina::cpu {

/// Rows of `columns` elements, `stride` apart.
template <class Element>
struct Rows {
  const Element* data;
  int64_t rows, columns, stride;
};

/// These two write one result for each row.
void sum_each_row(const Rows<float>& from, float* to);
void max_of_each_row(const Rows<float>& from, float* to);
/// These two write one result for each column.
void sum_each_column(const Rows<float>& from, float* to);
void max_of_each_column(const Rows<float>& from, float* to);

}  // namespace lamina::cpu
