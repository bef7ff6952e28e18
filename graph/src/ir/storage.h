#pragma once

// A concrete tensor's memory, for the code that makes tensors.

#include <lamina/graph/error.h>
#include <lamina/graph/tensor.h>

#include <cstddef>
#include <memory>

#include "../base/storage_types.h"

namespace lamina::detail {

/// The alignment of every buffer: a cache line, and the widest vector.
inline constexpr size_t alignment = 64;

using Buffer = std::shared_ptr<std::byte>;

Buffer allocate_buffer(size_t bytes);
Tensor tensor_over(Spec spec, Buffer buffer);
const Buffer& buffer_of(const Tensor& tensor);

/// A tensor whose values are yet to be written through `bytes_of`.
Tensor allocate_tensor(Spec spec);
inline std::byte* bytes_of(const Tensor& tensor) { return buffer_of(tensor).get(); }
template <class Element>
Element* elements_of(const Tensor& tensor) {
  return reinterpret_cast<Element*>(bytes_of(tensor));
}

/// Calls `action` with a zero of the C++ type of `dtype`. Refuses a storage type.
template <class Action>
decltype(auto) with_element_type(DType dtype, Action&& action) {
  switch (dtype) {
    case DType::float32: return action(float{});
    case DType::float64: return action(double{});
    case DType::int32: return action(int32_t{});
    case DType::int64: return action(int64_t{});
    case DType::boolean: return action(bool{});
    default: refuse("{} is only a storage type. Cast it to {} first.", dtype, arithmetic_type(dtype));
  }
}

/// Converts `count` values. Floats become integers by truncation, saturating; NaN becomes 0. A 16-bit float
/// is the nearest to the float32 value, ties to even.
void convert_elements(const void* from, DType from_dtype, void* to, DType to_dtype, size_t count);
/// `tensor` in another type, at once even inside a trace; the same tensor if it has that type.
Tensor converted(const Tensor& tensor, DType dtype);
inline Tensor widened(const Tensor& tensor) { return converted(tensor, arithmetic_type(tensor.dtype())); }

}  // namespace lamina::detail
