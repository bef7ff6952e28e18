#include <algorithm>
#include <charconv>

#include "base/cancellation.h"
#include "distributed/remote_runner.h"
#include "ir/resource.h"

namespace lamina {

using detail::CancelWatch;
using detail::RemoteRunner;
using detail::WaitMonitor;

struct Runner::State {
  /// How often the runner was closed; 0 while it is open.
  std::atomic<uint64_t> closings = 0;
  /// Guarded by the wait monitor.
  int running_calls = 0;
  /// The runner on another rank; null for the local target.
  std::unique_ptr<RemoteRunner> remote;
};

namespace {

/// The runners of the local target. The wait monitor guards the list.
std::vector<std::weak_ptr<Runner::State>>& local_runners() {
  static std::vector<std::weak_ptr<Runner::State>> runners;
  return runners;
}

detail::Connection connection_to(const std::string& target) {
  int rank = 0;
  std::from_chars(target.data() + (target.find(':') + 1), target.data() + target.size(), rank);
  if (target != rank_target(rank)) {
    throw NotFoundError(format_text("the target '{}' is not found. This process is '{}', and a serving rank is '{}'.",
                                    target, local_target, "rank:N"));
  }
  try {
    return detail::Connection(rank);
  } catch (NotFoundError& error) {
    error.add_context(format_text("the target '{}' is not found: ", target));
    throw;
  }
}

class RunningCall {
 public:
  explicit RunningCall(std::shared_ptr<Runner::State> runner)
      : runner_(std::move(runner)), watch_(runner_->closings, 0, CancelWatch::Reason::aborted) {
    const std::lock_guard lock(WaitMonitor::get().mutex);
    CancelWatch::check();
    ++runner_->running_calls;
    RemoteRunner::divert_next_call(runner_->remote.get());
  }
  ~RunningCall() {
    RemoteRunner::divert_next_call(nullptr);
    const std::lock_guard lock(WaitMonitor::get().mutex);
    --runner_->running_calls;
    WaitMonitor::get().changed.notify_all();
  }
  RunningCall(const RunningCall&) = delete;
  RunningCall& operator=(const RunningCall&) = delete;

 private:
  std::shared_ptr<Runner::State> runner_;
  CancelWatch watch_;
};

bool close_local_runners(std::chrono::steady_clock::time_point deadline) {
  WaitMonitor& monitor = WaitMonitor::get();
  std::unique_lock lock(monitor.mutex);
  std::vector<std::shared_ptr<Runner::State>> runners;
  for (const auto& runner : local_runners()) {
    if (auto alive = runner.lock()) ++runners.emplace_back(std::move(alive))->closings;
  }
  monitor.changed.notify_all();
  return monitor.changed.wait_until(lock, deadline, [&] {
    return std::all_of(runners.begin(), runners.end(), [](const auto& runner) { return runner->running_calls == 0; });
  });
}

bool reset_locally(const std::vector<std::string>& containers, std::chrono::milliseconds timeout) {
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  return close_local_runners(deadline) && detail::release_containers(containers, deadline);
}

}  // namespace

std::string rank_target(int rank) { return format_text("rank:{}", rank); }

Runner::Runner(const std::string& target) : state_(std::make_shared<State>()) {
  if (target != local_target) {
    state_->remote = std::make_unique<RemoteRunner>(connection_to(target));
    return;
  }
  const std::lock_guard lock(WaitMonitor::get().mutex);
  std::erase_if(local_runners(), [](const auto& runner) { return runner.expired(); });
  local_runners().push_back(state_);
}

std::shared_ptr<void> Runner::begin_call(bool is_compiled) const {
  require(is_compiled || state_->remote == nullptr,
          "only a compiled function can run on another rank. Put the callable into lamina::function.");
  return std::make_shared<RunningCall>(state_);
}
void Runner::close() const { detail::signal_watchers(state_->closings); }
bool Runner::is_open() const {
  return state_->closings == 0 && (state_->remote == nullptr || state_->remote->is_open());
}

void reset(const std::string& target, const std::vector<std::string>& containers, std::chrono::milliseconds timeout) {
  const auto wait = std::clamp(timeout, std::chrono::milliseconds(0), detail::longest_wait);
  if (target == local_target ? reset_locally(containers, wait)
                             : detail::reset_remotely(connection_to(target), containers, wait))
    return;
  throw DeadlineExceededError(
      format_text("deadline exceeded: the target '{}' still has calls running after {} ms, so nothing was freed.",
                  target, timeout.count()));
}

}  // namespace lamina
