#pragma once

// What this machine gives the process.

#include <cstdint>

namespace lamina::detail {

/// The least of the machine's memory, the container's limit and the process's own limits, in bytes.
uint64_t memory_limit();
/// Among the ranks on this machine.
int rank_on_machine();
int ranks_on_machine();

}  // namespace lamina::detail
