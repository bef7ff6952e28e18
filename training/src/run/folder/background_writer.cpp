#include "run/folder/background_writer.h"

#include <pthread.h>

#include <csignal>
#include <utility>

namespace lamina::detail {

BackgroundWriter::~BackgroundWriter() {
  {
    const std::lock_guard lock(mutex_);
    is_closing_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

void BackgroundWriter::submit(int file, std::function<void()> write) {
  {
    const std::lock_guard lock(mutex_);
    std::swap(waiting_[file], write);
  }
  changed_.notify_all();
}

void BackgroundWriter::rethrow() const {
  if (has_failed_) std::rethrow_exception(error_);
}

void BackgroundWriter::flush() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return waiting_.empty() && !is_busy_; });
  rethrow();
}

void BackgroundWriter::work() {
  // A limit on the size of files is then a failed write, not the end of the process.
  sigset_t blocked;
  sigemptyset(&blocked);
  sigaddset(&blocked, SIGXFSZ);
  pthread_sigmask(SIG_BLOCK, &blocked, nullptr);

  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return !waiting_.empty() || is_closing_; });
    if (waiting_.empty()) return;
    auto writings = std::exchange(waiting_, {});
    is_busy_ = true;
    lock.unlock();
    try {
      for (auto& entry : writings) {
        if (!has_failed_) std::exchange(entry.second, nullptr)();
      }
    } catch (...) {
      error_ = std::current_exception();
      has_failed_ = true;
    }
    lock.lock();
    is_busy_ = false;
    changed_.notify_all();
  }
}

}  // namespace lamina::detail
