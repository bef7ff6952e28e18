#pragma once

#include <cstdint>

namespace lamina::detail {

struct Times;

/// While it lives, the running kernel shares out tasks. A profile takes the rest of a kernel's time to be serial.
class SharedWorkTimer {
 public:
  /// The work is enough for `useful_threads` on a machine that has them, and `running_threads` do it here.
  SharedWorkTimer(int64_t tasks, int64_t useful_threads, int running_threads) {
    if (kernel_times != nullptr && tasks > 1 && useful_threads > 1) start(tasks, useful_threads, running_threads);
  }
  ~SharedWorkTimer() {
    if (times_ != nullptr) stop();
  }
  SharedWorkTimer(const SharedWorkTimer&) = delete;
  SharedWorkTimer& operator=(const SharedWorkTimer&) = delete;

 private:
  friend class PlanTimer;

  void start(int64_t tasks, int64_t useful_threads, int running_threads);
  void stop();

  /// Set in a profiled kernel, outside the work that it shares out.
  static inline thread_local Times* kernel_times = nullptr;

  Times* times_ = nullptr;
  double start_ = 0, speed_up_here_ = 1, modelled_speed_up_ = 1;
};

}  // namespace lamina::detail
