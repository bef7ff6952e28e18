#pragma once

// Work that all processes do together. One thread of each makes the same calls, in the same order.

#include <functional>
#include <string>
#include <vector>

#include "../base/follower.h"
#include "../base/machine.h"

namespace lamina::detail {

/// Whether Open MPI can be loaded. It is not started.
bool has_mpi();

/// Runs `work` on every rank, and returns when all have done it. If it throws on one, or a process ends, it throws on
/// all: the others get that error from their next wait, with the rank's number in front. Calls may nest.
void together(const std::function<void()>& work);

/// Whether a rank has fallen silent. The message has been printed then, and the ranks can do no more together.
bool has_lost_rank();

/// A broadcast and an all-gather, for use inside `together`. Each gives the same on all ranks.
std::string from_first_rank(const std::string& bytes);
std::vector<std::string> from_all_ranks(const std::string& bytes);
/// The bits that are set on any rank. It allocates nothing.
unsigned on_any_rank(unsigned bits);

/// Gives all ranks the first one's place in the sequence of `next_random_seed`.
void share_random_seed();

}  // namespace lamina::detail
