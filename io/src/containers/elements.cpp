#include "containers/elements.h"

#include <lamina/graph/error.h>
#include <lamina/graph/internal/base.h>
#include <lamina/graph/internal/ir.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

namespace lamina::io {
namespace {

using Kind = ElementType::Kind;

struct Half {
  uint16_t bits;
};
/// A byte that a file means as a bool may be any byte.
struct Flag {
  uint8_t bits;
};

template <class Number>
Number number_of(Number stored) {
  return stored;
}

uint8_t number_of(Flag stored) { return stored.bits != 0 ? 1 : 0; }

float number_of(Half stored) { return half::from_float16(stored.bits); }

template <class Action>
void with_stored_type(ElementType type, Action&& action) {
  if (type.kind == Kind::boolean) return action(Flag{});
  if (type.kind == Kind::floating) {
    if (type.bytes == 2) return action(Half{});
    return type.bytes == 4 ? action(float{}) : action(double{});
  }
  const bool is_signed = type.kind == Kind::integer;
  switch (type.bytes) {
    case 1: return is_signed ? action(int8_t{}) : action(uint8_t{});
    case 2: return is_signed ? action(int16_t{}) : action(uint16_t{});
    case 4: return is_signed ? action(int32_t{}) : action(uint32_t{});
    default: return is_signed ? action(int64_t{}) : action(uint64_t{});
  }
}

/// Floats may round; integers and bool must hold the value exactly.
template <class To, class From>
bool holds(From value) {
  if constexpr (std::floating_point<To>) {
    return true;
  } else if constexpr (std::same_as<To, bool>) {
    return value == 0 || value == 1;
  } else if constexpr (std::floating_point<From>) {
    constexpr auto lowest = static_cast<From>(std::numeric_limits<To>::min());  // a power of two, so exact
    return value >= lowest && value < -lowest && value == std::trunc(value);
  } else {
    return std::in_range<To>(value);
  }
}

[[noreturn]] void refuse_value(const std::string& value, size_t position, const Spec& spec) {
  const int64_t row = spec.shape.empty() ? 0 : static_cast<int64_t>(position) / (spec.shape.elements() / spec.shape[0]);
  refuse("row {} holds {}, but {} is needed.", row, value,
         spec.dtype == DType::boolean ? "0 or 1" : "a whole number that fits " + to_text(spec.dtype));
}

DType default_dtype(ElementType type) {
  if (type.kind == Kind::boolean) return DType::boolean;
  if (type.kind == Kind::floating) return DType::float32;
  return type.bytes < 4 || (type.bytes == 4 && type.kind == Kind::integer) ? DType::int32 : DType::int64;
}

}  // namespace

ElementType element_type_of(DType dtype) {
  require(!detail::is_storage_type(dtype), "arrays are read as {}, not as {}. Cast the tensor afterwards.",
          arithmetic_type(dtype), dtype);
  if (dtype == DType::boolean) return {Kind::boolean, 1};
  return {is_floating(dtype) ? Kind::floating : Kind::integer, size_of(dtype)};
}

void require_room(const Shape& shape, size_t element_bytes, uint64_t most_bytes) {
  constexpr int most_axes = 32;
  require(shape.rank() <= most_axes, "the array has {} axes, more than the limit of {}.", shape.rank(), most_axes);
  uint64_t bytes = element_bytes;
  bool overflows = false;
  for (const Dim dim : shape) overflows = overflows || __builtin_mul_overflow(bytes, dim.code(), &bytes);
  require(!overflows && bytes <= most_bytes,
          "the file is cut short or damaged: its header claims an array of shape {}, more than the file holds.", shape);
}

ArrayBuilder::ArrayBuilder(ArrayLayout layout, std::optional<DType> dtype)
    : layout_(std::move(layout)),
      result_(detail::allocate_tensor({layout_.shape, dtype.value_or(default_dtype(layout_.element))})),
      size_(static_cast<size_t>(int64_t{layout_.shape.elements()})) {
  layout_.fortran_order = layout_.fortran_order && layout_.shape.rank() > 1 && size_ > 0;
  if (!layout_.fortran_order) return;
  auto stride = static_cast<int64_t>(size_);
  for (const Dim length : layout_.shape) strides_.push_back(stride /= length);
  index_.resize(strides_.size());
}

bool ArrayBuilder::needs_no_conversion() const {
  return !layout_.fortran_order && layout_.element.kind != Kind::boolean &&
         layout_.element == element_type_of(result_.dtype());
}

void ArrayBuilder::step_first_axis_fastest() {
  for (size_t axis = 0; axis < index_.size(); ++axis) {
    position_ += strides_[axis];
    if (++index_[axis] < layout_.shape[axis].code()) return;
    position_ -= strides_[axis] * std::exchange(index_[axis], 0);
  }
}

template <class From, class To>
void ArrayBuilder::append_as(const std::byte* elements, size_t count) {
  To* const destination = detail::elements_of<To>(result_);
  const auto convert = [&](size_t from, size_t to) {
    From stored;
    std::memcpy(&stored, elements + from * sizeof(From), sizeof(From));
    const auto value = number_of(stored);
    if (!holds<To>(value)) refuse_value(to_text(value), to, result_.spec());
    destination[to] = static_cast<To>(value);  // NOLINT(bugprone-signed-char-misuse): int8 is a number here
  };
  if (layout_.fortran_order) {
    for (size_t i = 0; i < count; ++i, step_first_axis_fastest()) convert(i, position_);
  } else {
    const size_t first = std::exchange(position_, position_ + count);
    for (size_t i = 0; i < count; ++i) convert(i, first + i);
  }
}

void ArrayBuilder::append(std::byte* elements, size_t count) {
  const size_t bytes = layout_.element.bytes;
  if (layout_.element.order != std::endian::native && bytes > 1) {
    for (size_t i = 0; i < count; ++i) std::reverse(elements + i * bytes, elements + (i + 1) * bytes);
  }
  with_stored_type(layout_.element, [&]<class From>(From) {
    detail::with_element_type(result_.dtype(), [&]<class To>(To) { append_as<From, To>(elements, count); });
  });
}

Tensor read_elements(ByteSource& source, const ArrayLayout& layout, std::optional<DType> dtype) {
  const size_t bytes = layout.element.bytes;
  require_room(layout.shape, bytes, source.most_bytes());
  ArrayBuilder builder(layout, dtype);
  if (builder.needs_no_conversion()) {
    source.read(detail::bytes_of(builder.result()), builder.size() * bytes);
  } else {
    const size_t piece_size = std::min(builder.size(), (size_t{1} << 18) / bytes);
    std::vector<std::byte> piece(piece_size * bytes);
    for (size_t done = 0; done < builder.size(); done += piece_size) {
      const size_t count = std::min(piece_size, builder.size() - done);
      source.read(piece.data(), count * bytes);
      builder.append(piece.data(), count);
    }
  }
  source.expect_end();
  return builder.result();
}

}  // namespace lamina::io
