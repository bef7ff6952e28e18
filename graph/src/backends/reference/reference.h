#pragma once

// The reference backend is the plain, slow truth. It has kernels only for ops without a decomposition, in every type,
// and it sums in double.

#include <lamina/graph/kernel.h>

#include <cmath>

#include "ir/storage.h"

namespace lamina::reference {

void add_arrange_kernels(KernelTable& table);
void add_elementwise_kernels(KernelTable& table);
void add_matmul_kernels(KernelTable& table);
void add_picture_kernels(KernelTable& table);
void add_random_kernels(KernelTable& table);
void add_reduce_kernels(KernelTable& table);
void add_window_kernels(KernelTable& table);

/// `make(zero)` returns the kernel's function for the C++ type of `dtype`.
template <class Make>
Kernel for_any_type(DType dtype, Make&& make) {
  return detail::with_element_type(dtype, [&](auto zero) { return Kernel{make(zero)}; });
}

template <class Make>
Kernel for_float_type(DType dtype, Make&& make) {
  return dtype == DType::float64 ? Kernel{make(double{})} : Kernel{make(float{})};
}

template <class T>
bool is_nan(T value) {
  return std::isnan(static_cast<double>(value));
}

/// Whether `challenger` takes the lead from an earlier `best`. The first NaN keeps it.
template <class T>
bool beats(T challenger, T best) {
  return !is_nan(best) && (challenger > best || is_nan(challenger));
}

/// Finds, for each position in an array of `lengths`, an element of another array.
struct Walk {
  Ints lengths, strides;
  int64_t start = 0;

  /// A walk through an array of `shape`, in its own order.
  static Walk through(const Shape& shape);
  /// A walk through an array of shape `from` that is broadcast to `to`.
  static Walk broadcast(const Shape& from, const Shape& to);

  int64_t count() const;
  int64_t operator()(int64_t position) const;
};

}  // namespace lamina::reference
