#pragma once

// From the numbers of a file to a tensor, a piece at a time.

#include <lamina/graph/tensor.h>

#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "containers/input.h"

namespace lamina::io {

/// How a file stores one number.
struct ElementType {
  enum class Kind : uint8_t { boolean, integer, natural, floating };

  Kind kind = Kind::floating;
  size_t bytes = 4;
  std::endian order = std::endian::native;

  bool operator==(const ElementType&) const = default;
};
ElementType element_type_of(DType dtype);

struct ArrayLayout {
  Shape shape = {};
  ElementType element = {};
  /// The first axis varies fastest.
  bool fortran_order = false;
};

/// Refuses a header that claims more than `most_bytes`, or very many axes.
void require_room(const Shape& shape, size_t element_bytes, uint64_t most_bytes);

/// Fills a tensor from elements in the file's order, converting them as `load_array` says.
class ArrayBuilder {
 public:
  ArrayBuilder(ArrayLayout layout, std::optional<DType> dtype);

  /// The number of elements.
  size_t size() const { return size_; }
  /// Whether the file's bytes may be read straight into `result`, in place of `append`.
  bool needs_no_conversion() const;
  /// May overwrite `elements`.
  void append(std::byte* elements, size_t count);
  const Tensor& result() const { return result_; }

 private:
  template <class From, class To>
  void append_as(const std::byte* elements, size_t count);
  /// Moves `position_` on in Fortran's order.
  void step_first_axis_fastest();

  ArrayLayout layout_;
  Tensor result_;
  size_t size_;
  size_t position_ = 0;  // in `result_`, of the next element
  Ints index_, strides_;
};

/// Reads the rest of `source` as the values of an array.
Tensor read_elements(ByteSource& source, const ArrayLayout& layout, std::optional<DType> dtype);

}  // namespace lamina::io
