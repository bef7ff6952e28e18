#include <algorithm>

#include "cancellation.h"
#include "state/resource.h"

namespace lamina {

using detail::CancelWatch;
using detail::WaitingRoom;

struct Runner::State {
  /// 0 while it is open.
  std::atomic<uint64_t> closings = 0;
  /// Guarded by the waiting room.
  int running_calls = 0;
};

namespace {

/// Guarded by the waiting room.
std::vector<std::weak_ptr<Runner::State>>& local_runners() {
  static std::vector<std::weak_ptr<Runner::State>> runners;
  return runners;
}

void require_target(const std::string& target) {
  if (target != local_target)
    throw NotFoundError(format_text("the target '{}' is not found. This process is '{}'.", target, local_target));
}

class RunningCall {
 public:
  explicit RunningCall(std::shared_ptr<Runner::State> runner)
      : runner_(std::move(runner)), watch_(runner_->closings, 0, CancelWatch::Reason::aborted) {
    const std::lock_guard lock(WaitingRoom::get().mutex);
    CancelWatch::check();
    ++runner_->running_calls;
  }
  ~RunningCall() {
    const std::lock_guard lock(WaitingRoom::get().mutex);
    --runner_->running_calls;
    WaitingRoom::get().changed.notify_all();
  }
  RunningCall(const RunningCall&) = delete;
  RunningCall& operator=(const RunningCall&) = delete;

 private:
  std::shared_ptr<Runner::State> runner_;
  CancelWatch watch_;
};

bool close_local_runners(std::chrono::steady_clock::time_point deadline) {
  WaitingRoom& room = WaitingRoom::get();
  std::unique_lock lock(room.mutex);
  std::vector<std::shared_ptr<Runner::State>> runners;
  for (const auto& runner : local_runners()) {
    if (auto alive = runner.lock()) ++runners.emplace_back(std::move(alive))->closings;
  }
  room.changed.notify_all();
  return room.changed.wait_until(lock, deadline, [&] {
    return std::all_of(runners.begin(), runners.end(), [](const auto& runner) { return runner->running_calls == 0; });
  });
}

}  // namespace

Runner::Runner(const std::string& target) : state_(std::make_shared<State>()) {
  require_target(target);
  const std::lock_guard lock(WaitingRoom::get().mutex);
  std::erase_if(local_runners(), [](const auto& runner) { return runner.expired(); });
  local_runners().push_back(state_);
}

std::shared_ptr<void> Runner::begin_call() const { return std::make_shared<RunningCall>(state_); }
void Runner::close() const { detail::signal_watchers(state_->closings); }
bool Runner::is_open() const { return state_->closings == 0; }

void reset(const std::string& target, const std::vector<std::string>& containers, std::chrono::milliseconds timeout) {
  require_target(target);
  // A longer wait would overflow the clock.
  const auto deadline =
      std::chrono::steady_clock::now() + std::min<std::chrono::milliseconds>(timeout, std::chrono::years(10));
  if (close_local_runners(deadline) && detail::release_containers(containers, deadline)) return;
  throw DeadlineExceededError(
      format_text("deadline exceeded: the target '{}' still has calls running after {} ms, so nothing was freed.",
                  target, timeout.count()));
}

}  // namespace lamina
