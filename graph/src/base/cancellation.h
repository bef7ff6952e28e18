#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>

namespace lamina::detail {

/// While it lives, this thread's work is to end once `counter` has changed from `start`.
class CancelWatch {
 public:
  enum class Reason : uint8_t { cancelled, aborted };

  CancelWatch(const std::atomic<uint64_t>& counter, uint64_t start, Reason reason);
  ~CancelWatch();
  CancelWatch(const CancelWatch&) = delete;
  CancelWatch& operator=(const CancelWatch&) = delete;

  /// Throws CancelledError or AbortedError if any watch of this thread says so.
  static void check();

 private:
  const std::atomic<uint64_t>& counter_;
  uint64_t start_;
  Reason reason_;
  const CancelWatch* outer_;
};

/// The mutex and condition variable of all cancellable waits. With one for the process, a cancellation can wake any
/// waiting thread.
struct WaitMonitor {
  std::mutex mutex;
  std::condition_variable changed;

  static WaitMonitor& get();
};

/// Changes the counter, and wakes those who wait so that they notice.
void signal_watchers(std::atomic<uint64_t>& counter);

}  // namespace lamina::detail
