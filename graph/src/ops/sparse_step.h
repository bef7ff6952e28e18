#pragma once

#include <lamina/graph/op.h>

namespace lamina::prim {

void add_sparse_step_op(Registry<OpPtr>& registry);

}  // namespace lamina::prim
