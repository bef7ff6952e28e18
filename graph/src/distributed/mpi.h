#pragma once

// All that lamina uses of Open MPI. This is the binary interface of libmpi.so.40, which versions 3 to 5 share, so the
// build needs none of MPI's files. An error inside MPI ends the job with MPI's own message.

#include <cstddef>

namespace lamina::mpi {

using Comm = struct OpaqueComm*;
using Datatype = struct OpaqueDatatype*;
using Reduction = struct OpaqueReduction*;
using Request = struct OpaqueRequest*;

struct Status {
  int source, tag, error;
  /// MPI's private fields. `get_count` reads them.
  int is_cancelled;
  size_t bytes;
};
inline constexpr int any_source = -1, any_tag = -1;
// NOLINTNEXTLINE(performance-no-int-to-ptr): MPI_IN_PLACE
inline const void* const in_place = reinterpret_cast<void*>(1);

struct Api {
  /// The communicator of all ranks. Duplicate it to send anything, since the host program may use it too.
  Comm world;
  /// This process's rank in `world`, and the number of ranks.
  int rank, size;
  Datatype byte, int32, int64, float32, float64;
  Reduction sum, bitwise_or;

  int (*comm_dup)(Comm, Comm*);
  int (*comm_free)(Comm*);
  int (*comm_idup)(Comm, Comm*, Request*);
  int (*get_count)(const Status*, Datatype, int*);
  int (*iallgather)(const void*, int, Datatype, void*, int, Datatype, Comm, Request*);
  int (*iallreduce)(const void*, void*, int, Datatype, Reduction, Comm, Request*);
  int (*ibcast)(void*, int, Datatype, int root, Comm, Request*);
  int (*iprobe)(int source, int tag, Comm, int* found, Status*);
  int (*irecv)(void*, int, Datatype, int source, int tag, Comm, Request*);
  int (*isend)(const void*, int, Datatype, int rank, int tag, Comm, Request*);
  int (*recv)(void*, int, Datatype, int source, int tag, Comm, Status*);
  int (*test)(Request*, int* is_done, Status*);
};

/// The first call loads MPI and starts it for any number of threads, which waits for all ranks. It ends with the
/// process, after the handlers that `atexit` has got since. Refuses a rank or size that is not the launcher's.
const Api& api();
/// Whether MPI has been finalized. A host program that has started MPI ends it too.
bool has_ended();
/// Calls `action` before MPI ends, whoever ends it, and also when the process exits.
void call_before_end(void (*action)());
/// Skips MPI's end, for when a rank has stopped answering. That end would wait for the rank, so this process will exit
/// without that, and mpirun then ends the others.
void give_up();

}  // namespace lamina::mpi
