#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <thread>

namespace lamina::detail {

/// Writes files while training goes on. It has a thread of its own: waiting for a disk on one of oneTBB's would keep
/// that from the kernels.
class BackgroundWriter {
 public:
  BackgroundWriter() : thread_([this] { work(); }) {}
  /// Finishes what is waiting.
  ~BackgroundWriter();

  /// Never waits: `write` replaces a writing of the same file that has not begun. Lower numbers are written first.
  void submit(int file, std::function<void()> write);
  /// Throws the error of a writing that failed, after which nothing more is written. Cheap enough for every step.
  void rethrow() const;
  /// Waits for all, and rethrows.
  void flush();

 private:
  void work();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<int, std::function<void()>> waiting_;
  bool is_busy_ = false, is_closing_ = false;
  std::exception_ptr error_;
  std::atomic<bool> has_failed_ = false;
  std::thread thread_;
};

}  // namespace lamina::detail
