#include "backends/cpu/runtime/threads.h"

#include <lamina/graph/device.h>
#include <lamina/graph/error.h>
#include <tbb/global_control.h>
#include <tbb/info.h>
#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>

#include <array>
#include <atomic>
#include <memory>
#include <mutex>
#include <optional>

#include "backends/cpu/runtime/crew.h"
#include "backends/cpu/runtime/planned_threads.h"
#include "backends/cpu/runtime/share_out.h"
#include "base/quotas.h"
#include "compiler/profile.h"
#include "compiler/shared_work_timer.h"

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace lamina::cpu {
namespace {

constexpr int max_threads = 1024;
/// Below about 8 microseconds of work each, threads lose more to waking and to cold caches than they gain.
constexpr int64_t cycles_per_worker = 24000;

#if defined(__x86_64__)
constexpr uint64_t kernel_mode = 0x9FC0;  // flush to zero, round to nearest, no traps, denormals are zero
uint64_t float_mode() { return _mm_getcsr(); }
void set_float_mode(uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
#elif defined(__aarch64__)
constexpr uint64_t kernel_mode = uint64_t{1} << 24;  // flush to zero; the other bits round to nearest, without traps
uint64_t float_mode() {
  uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void set_float_mode(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#else
constexpr uint64_t kernel_mode = 0;
uint64_t float_mode() { return 0; }
void set_float_mode(uint64_t /*mode*/) {}
#endif

/// Every thread computes in one mode, whatever rounding the host program has set on its own. Denormals are flushed:
/// arithmetic on them is up to a hundred times slower, and decaying optimizer slots are full of them.
class KernelFloatMode {
 public:
  KernelFloatMode() { set_float_mode(kernel_mode); }
  ~KernelFloatMode() { set_float_mode(outer_); }
  KernelFloatMode(const KernelFloatMode&) = delete;
  KernelFloatMode& operator=(const KernelFloatMode&) = delete;

 private:
  uint64_t outer_ = float_mode();
};

int default_thread_count() {
  static const int count = std::min(detail::usable_cores(), max_threads);
  return count;
}

std::atomic<int> chosen_thread_count = 0, least_planned_threads = 1;

struct Pool {
  explicit Pool(int count) : threads(count), exceeds_cores(count > tbb::info::default_concurrency()), arena(count) {}

  int threads;
  bool exceeds_cores;
  tbb::task_arena arena;
};

/// The pool is shared, so that a change of the thread count leaves running kernels their pool.
std::shared_ptr<Pool> pool_of(int threads) {
  static std::mutex mutex;
  static std::shared_ptr<Pool> pool;
  const std::lock_guard lock(mutex);
  if (pool == nullptr || pool->threads != threads) {
    pool.reset();
    pool = std::make_shared<Pool>(threads);
  }
  return pool;
}

/// Each worker starts on its own run of tasks, so that it meets the same part of a batch, still in its cache, in one
/// kernel after another. Then it helps the others.
class Shares {
 public:
  Shares(int64_t tasks, int workers) : tasks_(tasks), workers_(workers) {
    for (int owner = 0; owner < workers; ++owner) next_[owner].task = start(owner);
  }

  std::optional<int64_t> take(int owner) {
    const std::atomic_ref next(next_[owner].task);
    if (next.load(std::memory_order_relaxed) >= start(owner + 1)) return {};
    const int64_t task = next.fetch_add(1, std::memory_order_relaxed);
    return task < start(owner + 1) ? std::optional(task) : std::nullopt;
  }

 private:
  struct alignas(64) Counter {
    int64_t task;
  };
  int64_t start(int owner) const { return tasks_ * owner / workers_; }

  int64_t tasks_;
  int workers_;
  std::array<Counter, max_threads> next_;
};

/// Keeps the error that a single thread would have met first.
class FirstError {
 public:
  void offer(int64_t task, std::exception_ptr error) {
    const std::lock_guard lock(mutex_);
    if (error_ != nullptr && task_ < task) return;
    task_ = task;
    error_ = std::move(error);
  }
  void rethrow() const {
    if (error_ != nullptr) std::rethrow_exception(error_);
  }

 private:
  std::mutex mutex_;
  int64_t task_ = 0;
  std::exception_ptr error_;
};

// Not inlined, so that small ops do not pay for its stack frame.
[[gnu::noinline]] void run_in_pool(int64_t tasks, int workers, const void* body,
                                   void (*call)(const void*, int64_t, int)) {
  Shares shares(tasks, workers);
  FirstError error;
  const auto work = [&](int worker) {
    const KernelFloatMode mode;
    for (int turn = 0; turn < workers; ++turn) {
      while (const std::optional<int64_t> task = shares.take((worker + turn) % workers)) {
        try {
          call(body, *task, worker);
        } catch (...) {
          error.offer(*task, std::current_exception());
        }
      }
    }
  };
  const std::shared_ptr<Pool> pool = pool_of(thread_count());
  // oneTBB stops at the number of cores unless it has a limit. The lowest limit of a process holds, so this one lasts
  // only for the kernel, and is not set where the host program has a higher one.
  constexpr auto parallelism = tbb::global_control::max_allowed_parallelism;
  const bool is_limited = tbb::global_control::active_value(parallelism) < static_cast<size_t>(pool->threads);
  std::optional<tbb::global_control> limit;
  if (pool->exceeds_cores && is_limited) limit.emplace(parallelism, pool->threads);
  // The crew's helpers would come in spite of a limit, and should not spin without a core of their own.
  if (!is_limited && !pool->exceeds_cores &&
      Crew::of_process().run(pool->arena, std::min(workers, pool->threads), work))
    return error.rethrow();
  pool->arena.execute([&] {
    // Callers hold locks and a thread-local arena, so a thread that waits here must not pick up other work. Nor may
    // the cancellation of a caller's own tasks cut a kernel short.
    tbb::this_task_arena::isolate([&] {
      tbb::task_group_context context(tbb::task_group_context::isolated);
      tbb::parallel_for(0, workers, work, tbb::static_partitioner(), context);
    });
  });
  error.rethrow();
}

}  // namespace

int useful_workers(int64_t cycles) {
  return static_cast<int>(std::clamp<int64_t>(cycles / cycles_per_worker, 1, detail::planned_threads()));
}

void Schedule::run(const void* body, void (*call)(const void*, int64_t, int)) const {
  const int workers = workers_ == 1 ? 1 : std::min(workers_, thread_count());
  const detail::SharedWorkTimer timer(tasks_, cycles_ / cycles_per_worker, workers);
  if (workers > 1) return run_in_pool(tasks_, workers, body, call);
  const KernelFloatMode mode;
  for (int64_t task = 0; task < tasks_; ++task) call(body, task, 0);
}

}  // namespace lamina::cpu

namespace lamina {

void set_thread_count(int count) {
  require(count >= 0 && count <= cpu::max_threads,
          "the number of threads must be 1 to {}, or 0 for the default, got {}.", cpu::max_threads, count);
  cpu::chosen_thread_count = count;
}

int thread_count() {
  const int chosen = cpu::chosen_thread_count;
  return chosen != 0 ? chosen : cpu::default_thread_count();
}

void detail::share_out(int64_t count, int64_t item_cycles, const void* body,
                       void (*call)(const void*, int64_t, int64_t)) {
  cpu::Chunks(count, item_cycles).run([&](int64_t first, int64_t length) { call(body, first, length); });
}

void detail::plan_for_threads(int count) {
  require(count >= 1 && count <= cpu::max_threads, "the number of threads must be 1 to {}, got {}.", cpu::max_threads,
          count);
  cpu::least_planned_threads = count;
}

int detail::planned_threads() {
  // Plans outlive a change of the thread count, so they are made for no fewer threads than the default.
  return std::max({thread_count(), cpu::default_thread_count(), cpu::least_planned_threads.load()});
}

}  // namespace lamina
