#pragma once

// Sums between the ranks of one machine. Each puts its values into memory that the others map, and they add them up
// from there, in the order of the ranks. MPI would copy them three more times; here it only says when they are ready.

#include "distributed/transfer.h"

namespace lamina::detail {

/// Whether all ranks can map each other's memory.
bool can_share_memory();
std::unique_ptr<Transfer> make_shared_transfer(const Spec& array);

}  // namespace lamina::detail
