#pragma once

// What this machine gives the process.

#include <cstdint>

namespace lamina::detail {

/// The least of the machine's memory, the container's limit and the process's own limits, in bytes.
uint64_t memory_limit();
/// This process's place among the ranks on this machine, and their number.
int rank_on_machine();
int ranks_on_machine();

}  // namespace lamina::detail
