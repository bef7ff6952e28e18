#pragma once

// Both add up in the order given, floats in float64, so the bits do not depend on who computed the members, or when.

#include <lamina/federated/value.h>

namespace lamina::federated {

/// The members are tensors and structs that fit `type`.
Value sum_of(const std::vector<Value>& members, const Type& type);
Value weighted_mean_of(const std::vector<Value>& members, const std::vector<double>& weights, const Type& type);

}  // namespace lamina::federated
