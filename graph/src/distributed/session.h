#pragma once

// The collective calls of a `together`. They never block inside MPI, so that a rank's failure can end the wait.

#include <cstdint>
#include <memory>

#include "distributed/mpi.h"

namespace lamina::detail {

class Collective {
 public:
  /// `begin(comm, &request)` makes MPI's call. If the session fails first, `memory` is kept for MPI to write to.
  template <class Begin>
  void start(const std::shared_ptr<void>& memory, const Begin& begin) {
    const Slot slot = reserve(memory);
    begin(slot.comm, slot.request);
  }
  /// Throws the error of a rank that will not take part.
  void wait() const;

 private:
  struct Slot {
    mpi::Comm comm;
    mpi::Request* request;
  };
  Slot reserve(const std::shared_ptr<void>& memory);

  uint64_t number_ = 0;
};

/// Starts a collective call, and waits for it.
template <class Begin>
void run_collective(const std::shared_ptr<void>& memory, const Begin& begin) {
  Collective collective;
  collective.start(memory, begin);
  collective.wait();
}

/// A collective call's place among all that the ranks make.
struct CallNumber {
  uint64_t session = 0, number = 0;
};
CallNumber next_call();
/// Whether that call or a later one is complete here. If it needs all ranks, they have then all come as far as it.
bool is_complete(const CallNumber& call);

/// Lets the pending calls progress, since MPI moves data only while it is called.
void advance_collectives();

}  // namespace lamina::detail
