#pragma once

// The processes that mpirun has started together. MPI is loaded by the first call that needs it.

#include <lamina/graph/tensor.h>

namespace lamina {

/// This process's rank, and the number of ranks: 0 and 1 in a process that was started alone.
int process_rank();
int process_count();

/// In a data-parallel step, the mean of `x` over the ranks, each weighted by its rows of the batch. Anywhere else it is
/// `x`. So `replica_mean(ops::mean(rows))` is the mean over the whole batch, also in its gradient.
Tensor replica_mean(const Tensor& x);

}  // namespace lamina
