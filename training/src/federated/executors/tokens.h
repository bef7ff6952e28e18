#pragma once

// What the executors' bodies have in common.

#include <lamina/federated/executor.h>

#include "federated/executors/nodes.h"

namespace lamina::federated {

using Token = Held::Token;

/// `Kept` is what the value's executor keeps behind its tokens.
template <class Kept>
std::shared_ptr<const Kept> kept(const Held& value) {
  return std::static_pointer_cast<const Kept>(value.token());
}

}  // namespace lamina::federated
