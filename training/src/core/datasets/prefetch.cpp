#include "core/datasets/prefetch.h"

#include <lamina/graph/device.h>
#include <tbb/task_arena.h>

#include <mutex>
#include <utility>

namespace lamina::detail {
namespace {

/// It shares oneTBB's threads with the kernels, which would keep them all if it had no priority.
tbb::task_arena& reading_arena() {
  static tbb::task_arena arena(tbb::task_arena::automatic, 1, tbb::task_arena::priority::high);
  return arena;
}

}  // namespace

struct Prefetch::State {
  void run() {
    const std::lock_guard lock(mutex);
    if (read == nullptr) return;
    try {
      const DeviceScope scope(device);
      // A reader's own parallel work must not pick up another reading while it holds locks.
      tbb::this_task_arena::isolate([&] { batch = read(); });
    } catch (...) {
      error = std::current_exception();
    }
    read = nullptr;
  }

  std::mutex mutex;
  std::function<Data()> read;
  std::string device;
  Data batch;
  std::exception_ptr error;
};

Prefetch::Prefetch(std::function<Data()> read) : state_(std::make_shared<State>()) {
  {
    const std::lock_guard lock(state_->mutex);
    state_->read = std::move(read);
    state_->device = current_device();
  }
  reading_arena().enqueue([state = state_] { state->run(); });
}

Prefetch::~Prefetch() {
  if (state_ == nullptr) return;
  const std::lock_guard lock(state_->mutex);
  state_->read = nullptr;
  state_->batch = {};
  state_->error = nullptr;
}

Data Prefetch::take() {
  state_->run();
  if (state_->error != nullptr) std::rethrow_exception(state_->error);
  return std::move(state_->batch);
}

}  // namespace lamina::detail
