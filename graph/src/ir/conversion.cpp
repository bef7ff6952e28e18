// Elements from one dtype to another.

#include <cmath>
#include <limits>

#include "base/half.h"
#include "ir/storage.h"

namespace lamina::detail {
namespace {

template <uint16_t (*Encode)(float), float (*Decode)(uint16_t)>
struct Half {
  uint16_t bits;

  static Half of(float value) { return {Encode(value)}; }
  float value() const { return Decode(bits); }
};

template <class Action>
void with_stored_type(DType dtype, Action&& action) {
  switch (dtype) {
    case DType::uint8: return action(uint8_t{});
    case DType::int8: return action(int8_t{});
    case DType::float16: return action(Half<half::to_float16, half::from_float16>{});
    case DType::bfloat16: return action(Half<half::to_bfloat16, half::from_bfloat16>{});
    default: return with_element_type(dtype, action);
  }
}

template <class To, class From>
To convert(From value) {
  if constexpr (std::same_as<To, From>) {
    return value;
  } else if constexpr (std::is_class_v<From>) {
    return convert<To>(value.value());
  } else if constexpr (std::is_class_v<To>) {
    return To::of(static_cast<float>(value));
  } else {
    if constexpr (std::floating_point<From> && std::integral<To> && !std::same_as<To, bool>) {
      // The language leaves these three undefined.
      if (std::isnan(value)) return 0;
      if (value <= static_cast<From>(std::numeric_limits<To>::min())) return std::numeric_limits<To>::min();
      if (value >= static_cast<From>(std::numeric_limits<To>::max())) return std::numeric_limits<To>::max();
    }
    return static_cast<To>(value);  // NOLINT(bugprone-signed-char-misuse): int8 holds numbers
  }
}

}  // namespace

void convert_elements(const void* from, DType from_dtype, void* to, DType to_dtype, size_t count) {
  with_stored_type(from_dtype, [&]<class From>(From) {
    with_stored_type(to_dtype, [&]<class To>(To) {
      for (size_t i = 0; i < count; ++i) static_cast<To*>(to)[i] = convert<To>(static_cast<const From*>(from)[i]);
    });
  });
}

Tensor converted(const Tensor& tensor, DType dtype) {
  if (tensor.dtype() == dtype) return tensor;
  const std::byte* from = bytes_of(tensor);
  Tensor result = allocate_tensor({tensor.shape(), dtype});
  convert_elements(from, tensor.dtype(), bytes_of(result), dtype, tensor.shape().elements());
  return result;
}

}  // namespace lamina::detail
