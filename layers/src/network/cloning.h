#pragma once

#include <lamina/layers/network.h>

namespace lamina::detail {

/// Makes the same graph of new layers. A layer that it holds twice, at any depth, is one layer in the clone too.
Network cloned_network(const Network& network);

}  // namespace lamina::detail
