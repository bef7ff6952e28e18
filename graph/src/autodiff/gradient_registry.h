#pragma once

#include "ir/graph.h"

namespace lamina::detail {

/// Grows with each change to the registry, which makes all traces stale.
uint64_t gradient_registry_version();

/// An eager node as a tape keeps it: without the values that its registered gradient does not use.
Node kept_for_gradient(Node node);

}  // namespace lamina::detail
