#pragma once

#include <algorithm>
#include <cstdint>

#include "base/whole_numbers.h"

namespace lamina::cpu {

/// The size of equal pieces of `count`, each at most `limit`. Never 0.
constexpr int64_t even_piece(int64_t count, int64_t limit) {
  return count == 0 ? 1 : divide_up(count, divide_up(count, std::max<int64_t>(limit, 1)));
}

/// How many threads work of about this many processor cycles can keep busy. Only splits that leave every sum in its
/// order may depend on it.
int useful_workers(int64_t cycles);

/// Tasks that may run in any order. Small work stays on the calling thread.
class Schedule {
 public:
  Schedule() = default;
  /// `cycles` estimates all tasks together.
  Schedule(int64_t tasks, int64_t cycles)
      : tasks_(tasks),
        cycles_(cycles),
        workers_(static_cast<int>(std::clamp<int64_t>(tasks, 1, useful_workers(cycles)))) {}

  static Schedule single() {
    Schedule schedule;
    schedule.tasks_ = 1;
    return schedule;
  }

  /// A bound on `worker`, for sizing scratch memory.
  int workers() const { return workers_; }

  /// Calls `body(task, worker)` for each task, rounding to nearest and with denormals flushed. No two calls at a time
  /// have the same `worker`. If tasks throw, the caller gets the error of the lowest one.
  template <class Body>
  void run(const Body& body) const {
    run(&body, [](const void* erased, int64_t task, int worker) { (*static_cast<const Body*>(erased))(task, worker); });
  }

 private:
  void run(const void* body, void (*call)(const void*, int64_t, int)) const;

  int64_t tasks_ = 0, cycles_ = 0;
  int workers_ = 1;
};

/// Calls `body` on this thread, with denormals flushed as in a task.
template <class Body>
void run_here(const Body& body) {
  Schedule::single().run([&](int64_t, int) { body(); });
}

/// Items 0 to `count`, in runs that are long enough to be worth a task and that depend on the arguments alone.
class Chunks {
 public:
  Chunks() = default;
  /// Each run starts at a multiple of `multiple`.
  Chunks(int64_t count, int64_t item_cycles, int64_t multiple = 1)
      : count_(count),
        length_(round_up(even_piece(count, task_cycles / std::max<int64_t>(item_cycles, 1)), multiple)),
        schedule_(divide_up(count, length_), count * item_cycles) {}

  /// Calls `body(first, count)` for each run.
  template <class Body>
  void run(const Body& body) const {
    schedule_.run([&](int64_t task, int) { body(task * length_, std::min(length_, count_ - task * length_)); });
  }

 private:
  static constexpr int64_t task_cycles = 16384;

  int64_t count_ = 0, length_ = 1;
  Schedule schedule_;
};

}  // namespace lamina::cpu
