#include "data/parallel.h"

#include <lamina/graph/device.h>
#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>

#include <atomic>
#include <mutex>

namespace lamina::detail {

void for_each_in_parallel(int64_t count, const std::function<void(int64_t)>& work) {
  std::mutex mutex;
  std::atomic<int64_t> first_failed = count;
  std::exception_ptr failure;
  tbb::task_arena(thread_count()).execute([&] {
    tbb::parallel_for(int64_t{0}, count, [&](int64_t index) {
      try {
        if (index < first_failed) work(index);
      } catch (...) {
        const std::lock_guard lock(mutex);
        if (index > first_failed) return;
        first_failed = index;
        failure = std::current_exception();
      }
    });
  });
  if (failure) std::rethrow_exception(failure);
}

}  // namespace lamina::detail
