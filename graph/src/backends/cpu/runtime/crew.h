#pragma once

#include <tbb/task_arena.h>

#include <atomic>
#include <vector>

namespace lamina::cpu {

/// Tasks of oneTBB that stay for a moment after one kernel, and watch for the next. Starting and joining a task costs
/// 3 µs, which a plan of many short kernels would pay for each; this way it costs a few transfers of a cache line.
class Crew {
 public:
  /// The only crew, with a place for each core. It is never destroyed, since a helper may start while the process ends.
  static Crew& of_process();

  /// Calls `work(0)`, and `work(1)` up to `work(workers - 1)` on those helpers that come before that call has ended.
  /// `work` must not throw. Gives false, without any call, if the crew is busy with another kernel.
  template <class Work>
  bool run(tbb::task_arena& arena, int workers, const Work& work) {
    return run(arena, workers, &work,
               [](const void* erased, int worker) { (*static_cast<const Work*>(erased))(worker); });
  }

 private:
  struct Seat;
  Crew();
  bool run(tbb::task_arena& arena, int workers, const void* work, void (*call)(const void*, int));

  std::atomic<bool> is_busy_ = false;
  std::vector<Seat> seats_;
};

}  // namespace lamina::cpu
