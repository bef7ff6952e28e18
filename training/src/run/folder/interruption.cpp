#include "run/folder/interruption.h"

#include <atomic>
#include <csignal>
#include <cstdint>
#include <ctime>
#include <exception>
#include <map>
#include <mutex>

namespace lamina::detail {
namespace {

std::atomic<int> first_signal = 0;
std::atomic<int64_t> first_millisecond = 0;

void note(int number) {
  timespec time = {};
  clock_gettime(CLOCK_MONOTONIC, &time);
  const int64_t now = time.tv_sec * 1000 + time.tv_nsec / 1000000;
  int64_t first = 0;
  if (first_millisecond.compare_exchange_strong(first, now)) {
    first_signal = number;
  } else if (now - first >= 1000) {  // `timeout` and `mpirun` send theirs twice
    std::signal(number, SIG_DFL);
    std::raise(number);
  }
}

/// Runs on several threads share the handlers.
struct Handlers {
  std::mutex mutex;
  int users = 0;
  std::map<int, struct sigaction> replaced;
};

Handlers& handlers() {
  static Handlers all;
  return all;
}

}  // namespace

Interruption::Interruption(bool is_active) : is_active_(is_active), outer_exceptions_(std::uncaught_exceptions()) {
  if (!is_active_) return;
  const std::lock_guard lock(handlers().mutex);
  if (handlers().users++ > 0) return;
  first_signal = 0;
  first_millisecond = 0;
  for (const int number : {SIGINT, SIGTERM}) {
    struct sigaction before = {}, own = {};
    sigaction(number, nullptr, &before);
    // A script's background job starts with SIGINT ignored, and can be told to save all the same.
    if (before.sa_handler != SIG_DFL && before.sa_handler != SIG_IGN) continue;
    own.sa_handler = note;
    own.sa_flags = SA_RESTART;
    sigaction(number, &own, nullptr);
    handlers().replaced[number] = before;
  }
}

Interruption::~Interruption() {
  if (!is_active_) return;
  const std::lock_guard lock(handlers().mutex);
  if (--handlers().users > 0) return;
  for (const auto& [number, before] : handlers().replaced) sigaction(number, &before, nullptr);
  handlers().replaced.clear();
  if (first_signal != 0 && std::uncaught_exceptions() == outer_exceptions_) std::raise(first_signal);
}

int Interruption::signal() const { return is_active_ ? first_signal.load() : 0; }

}  // namespace lamina::detail
