#include "base/cancellation.h"

#include <lamina/graph/error.h>

#include <utility>

namespace lamina::detail {
namespace {

thread_local const CancelWatch* innermost_watch = nullptr;

}  // namespace

CancelWatch::CancelWatch(const std::atomic<uint64_t>& counter, uint64_t start, Reason reason)
    : counter_(counter), start_(start), reason_(reason), outer_(std::exchange(innermost_watch, this)) {}

CancelWatch::~CancelWatch() { innermost_watch = outer_; }

void CancelWatch::check() {
  for (const CancelWatch* watch = innermost_watch; watch != nullptr; watch = watch->outer_) {
    if (watch->counter_.load(std::memory_order_relaxed) == watch->start_) continue;
    if (watch->reason_ == Reason::aborted) throw AbortedError("the runner was closed, or its target was reset.");
    throw CancelledError("the call was cancelled.");
  }
}

WaitMonitor& WaitMonitor::get() {
  // Never destroyed: that would hang a process which exits while another of its threads waits.
  static auto* const monitor = new WaitMonitor;
  return *monitor;
}

void signal_watchers(std::atomic<uint64_t>& counter) {
  WaitMonitor& monitor = WaitMonitor::get();
  const std::lock_guard lock(monitor.mutex);
  ++counter;
  monitor.changed.notify_all();
}

}  // namespace lamina::detail
