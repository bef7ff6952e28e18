#pragma once

// The parts of a stored function that stand alone.

#include <lamina/graph/variable.h>

#include "ir/graph.h"

namespace lamina::detail {

/// A stored spec has its symbols as negative lengths.
Config write_spec(const Spec& spec);
Spec read_spec(const Config& config);

/// A stored tensor is its spec, with the exact bytes.
Config write_tensor(const Tensor& tensor);
Tensor read_tensor(const Config& config);

Config write_variable(const Variable& variable);
Variable read_variable(const Config& config);

/// A stored origin lists its layers and functions from the outside in.
Config write_origin(const OriginPtr& origin);
OriginPtr read_origin(const Config& config);

}  // namespace lamina::detail
