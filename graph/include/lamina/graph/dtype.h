#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace lamina {

/// The last four are storage types. Tensors of them can be cast, moved and kept in variables; arithmetic first widens
/// them to their `arithmetic_type`. Files hold these numbers, so a new type goes at the end.
enum class DType : uint8_t { float32, float64, int32, int64, boolean, uint8, int8, float16, bfloat16 };

/// Keras's name for the type: "float32", "bool", …
std::string to_text(DType dtype);
DType dtype_named(std::string_view name);
size_t size_of(DType dtype);
bool is_floating(DType dtype);
/// int32 for the 8-bit integers, float32 for the 16-bit floats, and for any other type that type itself.
DType arithmetic_type(DType dtype);

template <class Element>
constexpr DType dtype_of() {
  if constexpr (std::same_as<Element, float>)
    return DType::float32;
  else if constexpr (std::same_as<Element, double>)
    return DType::float64;
  else if constexpr (std::same_as<Element, int32_t>)
    return DType::int32;
  else if constexpr (std::same_as<Element, int64_t>)
    return DType::int64;
  else if constexpr (std::same_as<Element, uint8_t>)
    return DType::uint8;
  else if constexpr (std::same_as<Element, int8_t>)
    return DType::int8;
  else {
    static_assert(std::same_as<Element, bool>,
                  "a tensor holds float, double, int32_t, int64_t, uint8_t, int8_t or bool");
    return DType::boolean;
  }
}

}  // namespace lamina
