#pragma once

// All that lamina calls of NCCL. Each function throws an Error with the cause, also in a build without nccl.h.

#include <cuda.h>
#include <lamina/graph/shape.h>

struct ncclComm;

namespace lamina::cuda::nccl {

void load();
/// Makes a communicator's id. One rank makes it, and all join with it.
std::string make_id();
/// Joins the communicator with the GPU of this thread's context. Waits for all ranks.
ncclComm* join(const std::string& id, int rank, int count);
/// Queues the sum over all ranks, in place.
void sum(ncclComm* ranks, void* values, const Spec& array, CUstream stream);
/// Why the queued sums will never finish, or nothing. It does not throw, and any thread may ask.
std::string failure_of(ncclComm* ranks);

}  // namespace lamina::cuda::nccl
