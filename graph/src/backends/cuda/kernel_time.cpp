// Measures a kernel by the GPU's own clock, for profiles.

#include <chrono>
#include <future>
#include <tuple>

#include "backends/cuda/device.h"

namespace lamina::cuda {
namespace {

// A kernel that waits for the GPU while it is queued, as a cond does, goes on after this time.
constexpr std::chrono::milliseconds longest_hold{1};

/// The stream's later work starts when the result is destroyed.
std::promise<void> hold_stream() {
  std::promise<void> hold;
  auto released = std::make_unique<std::future<void>>(hold.get_future());
  const auto wait = [](void* future) {
    const std::unique_ptr<std::future<void>> owned(static_cast<std::future<void>*>(future));
    owned->wait_for(longest_hold);
  };
  check(api().cuLaunchHostFunc(Device::get().stream(), wait, released.get()), "timing a kernel");
  std::ignore = released.release();
  return hold;
}

}  // namespace

double Device::seconds_of(const std::function<void()>& queue_work) {
  const Event start(CU_EVENT_DEFAULT), end(CU_EVENT_DEFAULT);
  {
    // An idle GPU would reach the first event at once, and then count the host's time to queue the work.
    const std::promise<void> hold = [&] {
      const Lock lock;
      std::promise<void> held = hold_stream();
      start.record(stream_);
      return held;
    }();
    queue_work();
    const Lock lock;
    end.record(stream_);
  }
  wait();
  return end.seconds_since(start);
}

}  // namespace lamina::cuda
