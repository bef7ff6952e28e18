#pragma once

#include <lamina/graph/dtype.h>

namespace lamina::detail {

inline constexpr size_t dtype_count = static_cast<size_t>(DType::bfloat16) + 1;

inline bool is_storage_type(DType dtype) { return arithmetic_type(dtype) != dtype; }
/// As `dtype_named`, but it refuses storage types: for layers and models, which compute.
DType arithmetic_type_named(std::string_view name);

}  // namespace lamina::detail
