#pragma once

#include <lamina/federated/type.h>

namespace lamina::federated {

enum class Intrinsic : uint8_t { value, broadcast, map, zip, sum, weighted_mean, aggregate };

/// Refuses an unknown name, and a type that the intrinsic cannot have.
Intrinsic find_intrinsic(const std::string& name, const Type& type);

}  // namespace lamina::federated
