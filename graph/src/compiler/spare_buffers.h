#pragma once

// The memory of eager ops' large results. malloc hands such a block back to the system, and faulting its pages in again
// takes several times as long as an elementwise op. So the last few that were freed are kept.

#include "ir/storage.h"

namespace lamina::detail {

/// As `allocate_buffer`. A large buffer is a spare one of this size if there is any, and becomes one when it is freed.
Buffer reusable_buffer(size_t bytes);
/// Frees the spare buffers. Those that are in use now, such as a model's first weights, will not become spare.
void release_spare_buffers();

}  // namespace lamina::detail
