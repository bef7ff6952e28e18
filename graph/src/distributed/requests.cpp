#include "distributed/requests.h"

#include <lamina/graph/processes.h>

#include <cstdlib>

#include "base/cancellation.h"
#include "distributed/heartbeats.h"
#include "distributed/remote_runner.h"
#include "distributed/server.h"
#include "distributed/team.h"

namespace lamina::detail {
namespace {

struct Present {
  std::atomic<bool> is_taken = false;
  std::mutex mutex;
  std::shared_ptr<Server> server;
};

// This state is never destroyed, so it outlives the handlers of `atexit`.
Present& present() {
  static auto* const one = new Present;
  return *one;
}

std::shared_ptr<Server> present_server() {
  const std::lock_guard lock(present().mutex);
  return present().server;
}

void set_present_server(std::shared_ptr<Server> server) {
  const std::lock_guard lock(present().mutex);
  present().server = std::move(server);
}

void leave_at_exit() {
  if (const std::shared_ptr<Server> server = present_server())
    server->leave(std::make_exception_ptr(Error("the process has ended, while the others need it.")));
}

void serve_together(Serving serving, const std::function<void()>& work) {
  const auto server = std::make_shared<Server>(std::move(serving));
  // MPI has started by now, so this runs before its end.
  [[maybe_unused]] static const int registered = std::atexit(leave_at_exit);
  set_present_server(server);
  std::exception_ptr error;
  try {
    server->open();
    if (work) work();
    server->wait_for_all();
  } catch (...) {
    error = std::current_exception();
  }
  server->leave(error);
  server->end_services();
  set_present_server(nullptr);
  if (error) std::rethrow_exception(error);
  // `together` itself reports a rank that has failed or ended.
  server->require_none_lost();
}

/// Locks the wait monitor, for a thread that is about to wait there for an answer.
class Waiter {
 public:
  explicit Waiter(Server& server) : server_(server) {
    server_.add_waiters(1);
    lock = std::unique_lock(WaitMonitor::get().mutex);
  }
  ~Waiter() {
    lock.unlock();
    server_.add_waiters(-1);
  }
  Waiter(const Waiter&) = delete;
  Waiter& operator=(const Waiter&) = delete;

  std::unique_lock<std::mutex> lock;

 private:
  Server& server_;
};

}  // namespace

void serve_requests(Serving serving, const std::function<void()>& work) {
  require(serving.timeout.count() > 0, "serve needs a timeout above 0, got {} ms.", serving.timeout.count());
  serving.timeout = std::min(serving.timeout, longest_wait);
  require(!present().is_taken.exchange(true), "this process serves already. One call of serve takes all executors.");
  const std::unique_ptr<Present, void (*)(Present*)> taken(&present(), [](Present* one) { one->is_taken = false; });
  serving.services[runner_service] = make_runner_service();
  together([&] {
    const SilenceScope with_own_timeout(Silence::is_ignored);
    serve_together(std::move(serving), work);
  });
}

const Config& Reply::get() const {
  try {
    Waiter waiter(*server_);
    WaitMonitor::get().changed.wait(waiter.lock, [&] {
      if (!state_->answer) CancelWatch::check();
      return state_->answer.has_value();
    });
  } catch (const Error&) {
    server_->cancel(*state_);
    throw;
  }
  if (const Config* error = state_->answer->find("error")) server_->raise(*error);
  return state_->answer->at("result");
}

bool Reply::wait_until(Clock::time_point deadline) const {
  Waiter waiter(*server_);
  return WaitMonitor::get().changed.wait_until(waiter.lock, deadline, [&] { return state_->answer.has_value(); });
}

void Reply::wait() const { wait_until(Clock::now() + longest_wait); }

Connection::Connection(int rank) : server_(present_server()), rank_(rank) {
  if (rank < 0 || rank >= process_count())
    throw NotFoundError(format_text("there is no rank {}: the last is {}.", rank, process_count() - 1));
  if (server_ == nullptr)
    throw NotFoundError(format_text("rank {} can be reached only while the ranks are inside serve.", rank));
}

uint64_t Connection::session() const { return server_->session(); }

Reply Connection::ask(const std::string& service, Config request, Load load) const {
  return {server_, server_->ask(rank_, service, std::move(request), load)};
}

void Connection::tell(const std::string& service, Config request) const {
  server_->tell(rank_, service, std::move(request));
}

}  // namespace lamina::detail
