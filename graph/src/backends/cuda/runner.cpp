#include "backends/cuda/runner.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "backends/cpu/runtime/share_out.h"
#include "backends/cuda/device.h"
#include "backends/cuda/overlap.h"
#include "backends/cuda/peers.h"
#include "backends/cuda/settings.h"
#include "base/cancellation.h"
#include "base/whole_numbers.h"
#include "compiler/plan.h"
#include "compiler/plan_timer.h"

namespace lamina::cuda {
namespace {

using detail::Buffer;
using Memory = detail::Accelerator::Memory;

/// Where the arguments, or the results, lie behind each other.
struct Block {
  std::vector<size_t> offsets, sizes;
  size_t end;

  Block(const Specs& specs, size_t start) : end(start) {
    for (const Spec& spec : specs) {
      offsets.push_back(end);
      sizes.push_back(spec.bytes());
      end += (spec.bytes() + 255) / 256 * 256;
    }
  }
  std::vector<void*> pointers_in(std::byte* arena) const {
    std::vector<void*> pointers;
    for (const size_t offset : offsets) pointers.push_back(arena + offset);
    return pointers;
  }
};

/// One core takes longer to copy a batch of pictures than an H100 takes to train on it.
void copy_on_all_cores(std::byte* to, const void* from, size_t bytes) {
  constexpr int64_t page = 4096;
  const auto end = static_cast<int64_t>(bytes);
  detail::share_out(divide_up(end, page), page / 2, [&](int64_t first, int64_t count) {
    const int64_t start = first * page;
    std::memcpy(to + start, static_cast<const std::byte*>(from) + start, std::min(count * page, end - start));
  });
}

/// Brings the host's arguments to the device through pinned memory, on a stream of its own, while earlier runs go on.
class InputStager {
 public:
  InputStager() { check(api().cuStreamCreate(&stream_, CU_STREAM_NON_BLOCKING), "making a stream"); }

  /// Overwrites the places of the other arguments too.
  void deliver(std::span<const Memory> arguments, const Block& block, std::byte* arena) {
    Device& device = Device::get();
    Slot& slot = slots_[deliveries_++ % slots_.size()];
    slot.is_taken.wait();
    if (slot.bytes < block.end) {
      slot.bytes = 0;
      slot.pinned = device.allocate_pinned(block.end);
      slot.on_device = device.allocate(block.end);
      slot.bytes = block.end;
      slot.is_taken.record(device.stream());
      slot.is_taken.hold_up(stream_);
    }
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (!arguments[i].is_on_device)
        copy_on_all_cores(slot.pinned.get() + block.offsets[i], arguments[i].data, block.sizes[i]);
    }
    check(api().cuMemcpyHtoDAsync(address_of(slot.on_device.get()), slot.pinned.get(), block.end, stream_),
          "a copy from the host");
    slot.has_arrived.record(stream_);
    slot.has_arrived.hold_up(device.stream());
    device.copy(arena, slot.on_device.get(), block.end);
    slot.is_taken.record(device.stream());
  }

 private:
  struct Slot {
    Buffer pinned, on_device;
    size_t bytes = 0;
    Event has_arrived, is_taken;
  };

  CUstream stream_ = nullptr;
  /// The host is at most this many runs ahead.
  std::array<Slot, 2> slots_;
  size_t deliveries_ = 0;
};

/// With one stream, no two runs overlap, so all plans share these. Device::Lock guards them.
struct Shared {
  InputStager stager;
  Buffer arena;
  size_t arena_bytes = 0;

  static Shared& get() {
    static auto* const shared = new Shared;
    return *shared;
  }
  std::byte* arena_of(size_t bytes) {
    if (arena_bytes < bytes) {
      arena_bytes = 0;
      arena = nullptr;
      arena = Device::get().allocate(bytes);
      arena_bytes = bytes;
    }
    return arena.get();
  }
};

class PlanRunner final : public detail::Accelerator::Runner {
 public:
  PlanRunner(const detail::Plan& plan, const Specs& arguments, bool may_wait)
      : plan_(plan), arguments_(arguments, 0), results_(plan.results, arguments_.end), may_wait_(may_wait) {
    // The arena is reserved now, so that a plan which is too large is refused when it is made.
    const Device::Lock lock;
    if (!may_wait) Shared::get().arena_of(arena_bytes());
  }

  void run(std::span<const Memory> arguments, std::span<void* const> state, std::span<const Memory> results) override {
    if (may_wait_) {
      const Buffer arena = Device::get().allocate(arena_bytes());
      take(arguments, arena.get());
      run_kernels(state, arena.get());
      return give(results, arena.get());
    }
    const Device::Lock lock;
    std::byte* const arena = Shared::get().arena_of(arena_bytes());
    take(arguments, arena);
    if (can_capture_ && !detail::PlanTimer::is_wanted() && prepare_graph(state, arena)) {
      check(api().cuGraphLaunch(graph_.get(), Device::get().stream()), "a captured step");
    } else {
      run_and_watch(state, arena);
    }
    give(results, arena);
  }

 private:
  size_t arena_bytes() const { return results_.end + plan_.arena_bytes; }

  void take(std::span<const Memory> arguments, std::byte* arena) const {
    const Device::Lock lock;
    if (arguments_.end > 0 && !std::ranges::all_of(arguments, &Memory::is_on_device))
      Shared::get().stager.deliver(arguments, arguments_, arena);
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (arguments[i].is_on_device)
        Device::get().copy(arena + arguments_.offsets[i], arguments[i].data, arguments_.sizes[i]);
    }
  }

  void run_kernels(std::span<void* const> state, std::byte* arena) const {
    std::vector<void*> inputs = arguments_.pointers_in(arena);
    inputs.insert(inputs.end(), state.begin(), state.end());
    plan_.run(inputs, results_.pointers_in(arena), arena + results_.end);
  }

  void run_and_watch(std::span<void* const> state, std::byte* arena) {
    const auto sum_count = [] { return Peers::connected() != nullptr ? Peers::connected()->sum_count() : 0; };
    const uint64_t waits = Device::get().waits(), sums = sum_count();
    run_kernels(state, arena);
    // A plan in which the host decides, as for a cond, waits in every run.
    can_capture_ |= settings().capture && !plan_.steps.empty() && Device::get().waits() == waits;
    has_sums_ = sum_count() != sums;
  }

  /// Captures a CUDA graph if none fits. Gives false if this run must go kernel by kernel.
  bool prepare_graph(std::span<void* const> state, std::byte* arena) {
    detail::CancelWatch::check();
    const bool fits = graph_ != nullptr && arena == captured_arena_ && std::ranges::equal(state, captured_state_);
    if (!has_sums_) {
      if (!fits) capture(state, arena);
      return true;
    }
    Peers& peers = *Peers::connected();
    const std::optional<uint64_t> agreed = peers.agree_on_capture(fits ? capture_number_ : 0);
    if (agreed && *agreed != capture_number_) {
      capture_number_ = 0;
      peers.capture_together([&] { capture(state, arena); });
      capture_number_ = *agreed;
    }
    return agreed.has_value();
  }

  void give(std::span<const Memory> results, const std::byte* arena) const {
    for (size_t i = 0; i < results.size(); ++i) {
      (Device::get().*(results[i].is_on_device ? &Device::copy : &Device::download))(
          results[i].data, arena + results_.offsets[i], results_.sizes[i]);
    }
  }

  // Thread-local, so that what other threads call meanwhile does not end the capture.
  void capture(std::span<void* const> state, std::byte* arena) {
    CUstream stream = Device::get().stream();
    graph_ = nullptr;
    CUgraph recorded = nullptr;
    const OverlapScope overlap;
    check(api().cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL), "capturing a step");
    try {
      run_kernels(state, arena);
    } catch (...) {
      if (api().cuStreamEndCapture(stream, &recorded) == CUDA_SUCCESS) api().cuGraphDestroy(recorded);
      throw;
    }
    check(api().cuStreamEndCapture(stream, &recorded), "capturing a step");
    CUgraphExec graph = nullptr;
    const CUresult result = api().cuGraphInstantiate(&graph, recorded, 0);
    api().cuGraphDestroy(recorded);
    check(result, "a captured step");
    graph_.reset(graph, [](CUgraphExec done) {
      const Device::Lock lock;
      api().cuGraphExecDestroy(done);
    });
    captured_arena_ = arena;
    captured_state_.assign(state.begin(), state.end());
  }

  const detail::Plan& plan_;
  Block arguments_, results_;
  bool may_wait_, can_capture_ = false, has_sums_ = false;
  /// The number of `graph_` among the captures that all ranks have made together.
  uint64_t capture_number_ = 0;
  std::shared_ptr<CUgraphExec_st> graph_;
  /// A graph holds its kernels' addresses.
  std::byte* captured_arena_ = nullptr;
  std::vector<void*> captured_state_;
};

}  // namespace

std::unique_ptr<detail::Accelerator::Runner> make_runner(const detail::Plan& plan, const Specs& arguments,
                                                         bool may_wait) {
  return std::make_unique<PlanRunner>(plan, arguments, may_wait);
}

}  // namespace lamina::cuda
