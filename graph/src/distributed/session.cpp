#include "distributed/session.h"

#include <lamina/graph/error.h>
#include <lamina/graph/processes.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <thread>

#include "compiler/plan.h"
#include "distributed/heartbeats.h"
#include "distributed/machines.h"
#include "distributed/notices.h"
#include "distributed/team.h"

namespace lamina::detail {
namespace {

using namespace std::chrono_literals;

struct Pending {
  uint64_t number;
  mpi::Request request;
  std::shared_ptr<void> memory;
};

struct Sessions {
  uint64_t number = 0;
  std::atomic<bool> is_open = false;
  mpi::Comm comm = nullptr;
  uint64_t started_calls = 0;
  /// The calls that are not complete, the oldest first.
  std::vector<Pending> pending;
  /// The calls of failed sessions. They are kept, since MPI cannot cancel a collective call.
  std::vector<Pending> abandoned;
  /// Another rank's notice, which has ended a wait.
  const Notice* heeded = nullptr;

  uint64_t settled_calls() const { return pending.empty() ? started_calls : pending[0].number - 1; }
};

// This state is never destroyed, so it outlives the handlers of `atexit`.
Sessions& sessions() {
  static auto* const all = new Sessions;
  return *all;
}

thread_local bool is_in_session = false;

void announce_exit() {
  if (mpi::has_ended() || has_lost_rank()) return;
  const Sessions& all = sessions();
  send_to_others({{Notice::Kind::exit, all.number + (all.is_open ? 0 : 1), all.is_open ? all.settled_calls() : 0},
                  format_text("rank {} has ended, while the others need it.", process_rank())});
}

void open_session() {
  Sessions& all = sessions();
  if (all.number++ == 0) {
    open_notices();
    std::atexit(announce_exit);
  }
  all.started_calls = 0;
  all.heeded = nullptr;
  // A session that failed has left its calls unmatched, so each has a communicator of its own.
  const auto fresh = std::make_shared<mpi::Comm>();
  run_collective(fresh,
                 [&](mpi::Comm, mpi::Request* call) { mpi::api().comm_idup(mpi::api().world, fresh.get(), call); });
  all.comm = *fresh;
  if (all.number > 1) return;
  find_machines();
  start_heartbeats();
}

void throw_heeded_error() {
  const Notice* notice = sessions().heeded;
  if (notice == nullptr) return;
  if (notice->head.kind == Notice::Kind::bad_input) throw InputError(notice->text);
  throw Error(notice->text);
}

void abandon_session(Notice::Kind kind, const char* cause) {
  Sessions& all = sessions();
  Notice notice = {{kind, all.number, all.settled_calls()}, format_text("rank {}: {}", process_rank(), cause)};
  if (all.heeded != nullptr) notice.text = all.heeded->text;
  all.abandoned.insert(all.abandoned.end(), all.pending.begin(), all.pending.end());
  all.pending.clear();
  // The heartbeats have told the others, who must not wait for MPI's end either.
  if (!has_lost_rank()) send_to_others(notice);
  // The error is thrown anew, without the ops and files of this rank that it has passed on its way.
  throw_heeded_error();
}

}  // namespace

Collective::Slot Collective::reserve(const std::shared_ptr<void>& memory) {
  require(is_in_session, "ranks can combine values only inside a data-parallel fit or evaluate.");
  Sessions& all = sessions();
  number_ = ++all.started_calls;
  return {all.comm, &all.pending.emplace_back(Pending{number_, nullptr, memory}).request};
}

void Collective::wait() const {
  Sessions& all = sessions();
  const auto start = std::chrono::steady_clock::now();
  for (advance_collectives(); all.settled_calls() < number_; advance_collectives()) {
    const auto waited = std::chrono::steady_clock::now() - start;
    if (waited < 50us) continue;
    all.heeded = notice_against(all.number, number_);
    throw_heeded_error();
    require_no_rank_lost();
    // Ranks may share a core, and a long wait is for one that loads or saves.
    waited < 100ms ? std::this_thread::yield() : std::this_thread::sleep_for(100us);
  }
}

CallNumber next_call() { return {sessions().number, sessions().started_calls + 1}; }

bool is_complete(const CallNumber& call) {
  return call.session < sessions().number || call.number <= sessions().settled_calls();
}

void advance_collectives() {
  if (!is_in_session) return;
  // One test moves all calls on.
  for (std::vector<Pending>& pending = sessions().pending; !pending.empty(); pending.erase(pending.begin())) {
    int is_done = 0;
    mpi::api().test(&pending[0].request, &is_done, nullptr);
    if (is_done == 0) return;
  }
}

void together(const std::function<void()>& work) {
  if (process_count() == 1 || is_in_session) return work();
  mpi::api();
  require(!sessions().is_open.exchange(true), "only one thread of a process can work with the other ranks at a time.");
  is_in_session = true;
  call_between_kernels(advance_collectives);
  const std::unique_ptr<Sessions, void (*)(Sessions*)> closing(&sessions(), [](Sessions* all) {
    is_in_session = false;
    call_between_kernels(nullptr);
    all->is_open = false;
  });
  const SilenceScope needing_all(Silence::ends_job);
  try {
    require_no_rank_lost();
    open_session();
    work();
    on_any_rank(0);
  } catch (const InputError& error) {
    abandon_session(Notice::Kind::bad_input, error.what());
    throw;
  } catch (const std::bad_alloc&) {
    abandon_session(Notice::Kind::bad_input, "there is not enough memory.");
    throw;
  } catch (const std::exception& error) {
    abandon_session(Notice::Kind::failure, error.what());
    throw;
  } catch (...) {
    abandon_session(Notice::Kind::failure, "it has thrown an exception.");
    throw;
  }
  mpi::api().comm_free(&sessions().comm);
}

}  // namespace lamina::detail
