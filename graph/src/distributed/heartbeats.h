#pragma once

// A broken link or a frozen machine raises no error in MPI or NCCL, so the other ranks would wait for ever. A wait
// cannot have a time limit, since a rank may compile or save for any time. So a thread of each rank shows that it
// lives.

#include <cstdint>
#include <string>

namespace lamina::detail {

/// All ranks call it once, inside `together`. The first one's LAMINA_RANK_TIMEOUT counts for all.
void start_heartbeats();

/// Throws a DeadlineExceededError once a rank has been silent for the time-out.
void require_no_rank_lost();

/// For a link beside MPI's, which may fail while heartbeats still arrive. Their thread calls `failure`, and any text
/// that it gives ends the job as silence does.
void watch_link(std::string (*failure)());

enum class Silence : uint8_t {
  is_ignored,
  /// The rank is given up. If the scope is still open some seconds later, as in a wait for NCCL, the process exits.
  ends_job,
};

/// Says what a rank's silence means while it lives. Outside of any, silence is ignored.
class SilenceScope {
 public:
  explicit SilenceScope(Silence meaning);
  ~SilenceScope();
  SilenceScope(const SilenceScope&) = delete;
  SilenceScope& operator=(const SilenceScope&) = delete;

 private:
  Silence outer_;
};

}  // namespace lamina::detail
