#include "machine.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <map>
#include <utility>

namespace lamina::gpu_double {
namespace {

// A real driver's queue is bounded too.
constexpr size_t most_queued = 4096;
constexpr std::align_val_t alignment{256};

class Heap {
 public:
  std::byte* allocate(size_t bytes) {
    auto* const memory = static_cast<std::byte*>(operator new(bytes, alignment));
    std::memset(memory, 0xFF, bytes);
    sizes_[memory] = bytes;
    return memory;
  }
  size_t size_of(std::byte* memory) const {
    expect(sizes_.contains(memory), "only what was allocated can be freed");
    return sizes_.at(memory);
  }
  void release(std::byte* memory) {
    size_of(memory);
    sizes_.erase(memory);
    operator delete(memory, alignment);
  }
  bool holds(std::byte* memory, size_t bytes) const {
    auto found = sizes_.upper_bound(memory);
    if (found == sizes_.begin()) return false;
    --found;
    return static_cast<size_t>(memory - found->first) + bytes <= found->second;
  }

 private:
  std::map<std::byte*, size_t> sizes_;
};

struct Machine {
  std::recursive_mutex mutex;
  Heap device, pinned;
  std::deque<Stream> streams;
};

// Never destroyed: static tensors are freed late.
Machine& machine() {
  static auto* const only = new Machine;
  return *only;
}

thread_local Stream* capturing = nullptr;
uint64_t last_capture = 0;

// NOLINTNEXTLINE(performance-no-int-to-ptr)
std::byte* untagged(uint64_t address) { return reinterpret_cast<std::byte*>(address & ~device_tag); }

}  // namespace

void expect(bool holds, const char* rule) {
  if (!holds) throw Misuse(rule);
}

void report(const Misuse& misuse) { std::fprintf(stderr, "The CUDA double refuses: %s.\n", misuse.what()); }

std::recursive_mutex& machine_mutex() { return machine().mutex; }

// The double is loaded by its path and has a soname of its own, so a bare name never finds it.
void* real_function(const char* library, const char* name) {
  void* const handle = dlopen(library, RTLD_NOW | RTLD_LOCAL);
  void* const function = handle != nullptr ? dlsym(handle, name) : nullptr;
  if (function == nullptr) throw Misuse(std::string("it needs NVIDIA's own library: ") + dlerror());
  return function;
}

CUdeviceptr allocate(size_t bytes) {
  return reinterpret_cast<CUdeviceptr>(machine().device.allocate(bytes)) | device_tag;
}
void release(CUdeviceptr address) { machine().device.release(untagged(address)); }
size_t size_of_allocation(CUdeviceptr address) { return machine().device.size_of(untagged(address)); }

std::byte* reach(CUdeviceptr address, size_t bytes) {
  expect((address & device_tag) != 0, "an address of the host was given for one of the device");
  expect(machine().device.holds(untagged(address), bytes), "device memory was used outside a live allocation");
  return untagged(address);
}

void* allocate_pinned(size_t bytes) { return machine().pinned.allocate(bytes); }
void release_pinned(void* memory) { machine().pinned.release(static_cast<std::byte*>(memory)); }
bool is_pinned(uint64_t address, size_t bytes) {
  expect((address & device_tag) == 0, "an address of the device was given for one of the host");
  return machine().pinned.holds(untagged(address), bytes);
}

Stream& Stream::of(CUstream handle) {
  expect(handle != nullptr, "the legacy stream was used");
  return *reinterpret_cast<Stream*>(handle);
}

CUstream Stream::create() { return reinterpret_cast<CUstream>(&machine().streams.emplace_back()); }

void Stream::finish_all() {
  for (Stream& stream : machine().streams) stream.finish();
}

void Stream::forbid_in_capture(const char* call) {
  if (capturing == nullptr) return;
  capturing->is_spoiled_ = true;
  throw Misuse(std::string(call) + " during a capture");
}

void Stream::add(Work work) {
  if (captured_) {
    expect(capturing != nullptr, "another thread's work went into a capture");
    return captured_->push_back(std::move(work));
  }
  if (queue_.emplace_back(std::move(work)).is_urgent) finish();
  if (queue_.size() > most_queued) run_until(started_ + 1);
}

void Stream::launch(int64_t& count, Work work) {
  if (!captured_) ++count;
  add(std::move(work));
}

void Stream::run_until(uint64_t count) {
  while (started_ < count) {
    const Work work = std::move(queue_.front());
    queue_.pop_front();
    ++started_;
    run(work);
  }
}

void Stream::begin_capture() {
  expect(!captured_ && capturing == nullptr, "captures cannot be nested");
  captured_.emplace();
  is_spoiled_ = false;
  capturing = this;
  ++last_capture;
}

std::optional<std::vector<Work>> Stream::end_capture() {
  expect(capturing == this, "only the thread that began a capture can end it");
  capturing = nullptr;
  auto captured = std::exchange(captured_, std::nullopt);
  for (Stream& side : machine().streams) {
    is_spoiled_ |= side.captured_ && side.joined_ < side.captured_->size();
    side.captured_.reset();
  }
  return is_spoiled_ ? std::nullopt : captured;
}

void Stream::Mark::reach() const {
  expect(capture == 0, "an event of a capture was waited for outside it");
  if (stream != nullptr) stream->run_until(count);
}

Stream::Mark Stream::mark() {
  if (captured_) return {this, captured_->size(), last_capture};
  forbid_in_capture("recording an event on another stream");
  return {this, added(), 0};
}

// A graph is one list, in which a side stream's work stands as late as it may: where the first stream waits for it.
void Stream::wait_for(const Mark& mark) {
  if (capturing == nullptr || mark.capture != last_capture) {
    forbid_in_capture("waiting for work from outside");
    expect(mark.capture == 0, "an event of a capture was waited for outside it");
    return add({"join", [mark] { mark.reach(); }});
  }
  if (this != capturing) {
    expect(mark.stream == capturing, "it captures no waits between side streams");
    if (!captured_) captured_.emplace(), joined_ = 0;
    return;
  }
  for (Stream& side = *mark.stream; &side != this && side.joined_ < mark.count;)
    captured_->push_back((*side.captured_)[side.joined_++]);
}

void run(const Work& work) {
  if (options().logs) std::fprintf(stderr, "double: %s\n", work.name.c_str());
  try {
    work.run();
  } catch (const Misuse& misuse) {
    throw Misuse(work.name + ": " + misuse.what());
  }
}

}  // namespace lamina::gpu_double
