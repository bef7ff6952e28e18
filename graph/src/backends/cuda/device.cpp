#include "backends/cuda/device.h"

#include <atomic>
#include <bit>
#include <cstring>

#include "backends/cuda/backend.h"
#include "backends/cuda/peers.h"
#include "backends/cuda/runner.h"
#include "backends/cuda/workspace.h"
#include "distributed/team.h"
#include "distributed/transfer.h"
#include "ops/arrange.h"
#include "ops/softmax.h"

namespace lamina::cuda {
namespace {

using detail::Buffer;

// The oldest architecture that CUDA 13 compiles for.
constexpr int least_architecture = 75;
constexpr size_t faults_of_page = 512;

class PinnedReadback final : public detail::Accelerator::Readback {
 public:
  ~PinnedReadback() override {
    try {
      arrived_.wait();
    } catch (const Error&) {
      // The device has failed, so nothing writes to the buffer any more.
    }
  }

  void request(const void* from, size_t bytes) override {
    const Device::Lock lock;
    check(api().cuMemcpyDtoHAsync(buffer_.get(), address_of(from), bytes, Device::get().stream()),
          "a copy to the host");
    arrived_.record(Device::get().stream());
  }
  const void* receive() override {
    arrived_.wait();
    Device::get().refuse_faults();
    return buffer_.get();
  }

 private:
  Buffer buffer_ = Device::get().allocate_pinned(sizeof(double));
  Event arrived_;
};

}  // namespace

Device::Device() {
  CUdevice device = 0;
  int count = 0;
  check(api().cuDeviceGetCount(&count), "finding the GPU");
  check(api().cuDeviceGet(&device, detail::rank_on_machine() % std::max(count, 1)), "finding the GPU");
  CUuuid uuid = {};
  check(api().cuDeviceGetUuid(&uuid, device), "finding the GPU");
  identity_.assign(uuid.bytes, sizeof(uuid.bytes));
  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    check(api().cuDeviceGetAttribute(&value, which, device), "finding the GPU");
    return value;
  };
  architecture_ = 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                  attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  std::array<char, 256> model{};
  check(api().cuDeviceGetName(model.data(), model.size() - 1, device), "finding the GPU");
  require(architecture_ >= least_architecture && attribute(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED) != 0,
          "the GPU '{}' (sm_{}) is too old: lamina needs sm_{} with memory pools. Use the device 'cpu'.", model.data(),
          architecture_, least_architecture);
  check(api().cuDevicePrimaryCtxRetain(&context_, device), "starting on it");
  check(api().cuCtxSetCurrent(context_), "starting on it");
  check(api().cuStreamCreate(&stream_, CU_STREAM_NON_BLOCKING), "starting on it");
  // Else the pool gives freed memory back at every wait.
  CUmemoryPool pool = nullptr;
  cuuint64_t kept_bytes = UINT64_MAX;
  check(api().cuDeviceGetDefaultMemPool(&pool, device), "starting on it");
  check(api().cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &kept_bytes), "starting on it");
}

Device& Device::get() {
  // Never destroyed: static tensors may outlive any owner.
  static Device* const device = [] {
    try {
      return new Device;
    } catch (const Error& error) {
      refuse("the device 'cuda' cannot be used: {}", error.cause());
    }
  }();
  return *device;
}

// The result is not checked, since destructors take this lock too. A failure shows in the next call.
Device::Lock::Lock() : lock_(get().mutex_) { api().cuCtxSetCurrent(get().context_); }

std::string Device::name() const { return std::string(cuda::name); }

std::unique_ptr<Device::Runner> Device::runner_for(const detail::Plan& plan, const Specs& arguments, bool may_wait) {
  return make_runner(plan, arguments, may_wait);
}

std::unique_ptr<Device::Readback> Device::readback() { return std::make_unique<PinnedReadback>(); }

std::unique_ptr<detail::Transfer> Device::transfer(const Spec& array) { return make_transfer(array); }

Buffer Device::allocate(size_t bytes) {
  const Lock lock;
  CUdeviceptr address = 0;
  const CUresult result = api().cuMemAllocAsync(&address, std::max<size_t>(bytes, 1), stream_);
  size_t free = 0, total = 0;
  if (result == CUDA_ERROR_OUT_OF_MEMORY && api().cuMemGetInfo(&free, &total) == CUDA_SUCCESS)
    check(result, format_text("{} MiB more, with {} of its {} MiB free", bytes >> 20, free >> 20, total >> 20).c_str());
  check(result, "an allocation");
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return {reinterpret_cast<std::byte*>(address), [this](std::byte* data) {
            const Lock freeing;
            api().cuMemFreeAsync(address_of(data), stream_);
          }};
}

Buffer Device::allocate_pinned(size_t bytes) {
  const Lock lock;
  void* memory = nullptr;
  const CUresult result = api().cuMemHostAlloc(&memory, bytes, CU_MEMHOSTALLOC_DEVICEMAP);
  require(result != CUDA_ERROR_OUT_OF_MEMORY, "the host cannot pin {} MiB for the GPU. Use a smaller batch_size.",
          bytes >> 20);
  check(result, "pinning memory");
  return {static_cast<std::byte*>(memory), [](std::byte* data) {
            const Lock freeing;
            api().cuMemFreeHost(data);
          }};
}

void Device::copy(void* to, const void* from, size_t bytes) {
  const Lock lock;
  if (bytes > 0) check(api().cuMemcpyDtoDAsync(address_of(to), address_of(from), bytes, stream_), "a copy");
}

void Device::clear(void* to, size_t bytes) {
  const Lock lock;
  if (bytes > 0) check(api().cuMemsetD8Async(address_of(to), 0, bytes, stream_), "clearing memory");
}

// The driver takes its own copy of memory that is not pinned before it returns.
void Device::upload(void* to, const void* host, size_t bytes) {
  const Lock lock;
  if (bytes > 0) check(api().cuMemcpyHtoDAsync(address_of(to), host, bytes, stream_), "a copy from the host");
}

void Device::download(void* host, const void* from, size_t bytes) {
  const Lock lock;
  if (bytes > 0) check(api().cuMemcpyDtoHAsync(host, address_of(from), bytes, stream_), "a copy to the host");
  wait();
}

void Device::wait() {
  const Lock lock;
  ++waits_;
  check(api().cuStreamSynchronize(stream_), "its queued work");
  refuse_faults();
}

uint64_t* Device::fault_slot(Checked what, int64_t limit) {
  const Lock lock;
  if (const auto known = fault_slots_.find({what, limit}); known != fault_slots_.end()) return known->second;
  const size_t place = fault_slots_.size() % faults_of_page;
  if (place == 0) fault_pages_.push_back(allocate_pinned(faults_of_page * sizeof(uint64_t)));
  uint64_t* const slot = reinterpret_cast<uint64_t*>(fault_pages_.back().get()) + place;
  *slot = 0;
  return fault_slots_[{what, limit}] = slot;
}

void Device::refuse_faults() {
  const Lock lock;
  const auto found = std::find_if(fault_slots_.begin(), fault_slots_.end(),
                                  [](const auto& entry) { return std::atomic_ref(*entry.second).load() != 0; });
  if (found == fault_slots_.end()) return;
  // Queued kernels may meet the same fault, which is then not reported twice.
  check(api().cuStreamSynchronize(stream_), "its queued work");
  const uint64_t fault = *found->second;
  for (const auto& entry : fault_slots_) *entry.second = 0;
  const auto [what, limit] = found->first;
  const auto value = static_cast<int32_t>(fault);
  if (what == Checked::label) prim::check_label(value, limit, static_cast<int64_t>(fault >> 32) - 1);
  prim::check_row(value, limit);
}

Event::Event(CUevent_flags flags) {
  const Device::Lock lock;
  check(api().cuEventCreate(&event_, flags), "making an event");
}

Event::~Event() {
  const Device::Lock lock;
  api().cuEventDestroy(event_);
}

void Event::record(CUstream stream) const { check(api().cuEventRecord(event_, stream), "recording an event"); }
void Event::hold_up(CUstream stream) const {
  check(api().cuStreamWaitEvent(stream, event_, 0), "ordering its streams");
}
void Event::wait() const { check(api().cuEventSynchronize(event_), "its queued work"); }

int64_t& workspace_limit() {
  static int64_t bytes = [] {
    const Device::Lock lock;
    size_t free = 0, total = 0;
    check(api().cuMemGetInfo(&free, &total), "finding its size");
    // A card reports a little less than its nominal size, by an amount that depends on the driver.
    return static_cast<int64_t>(std::bit_ceil(total) / 32);
  }();
  return bytes;
}

double Event::seconds_since(const Event& start) const {
  const Device::Lock lock;
  float milliseconds = 0;
  check(api().cuEventElapsedTime(&milliseconds, start.event_, event_), "timing a kernel");
  return milliseconds / 1e3;
}

detail::Accelerator& open() { return Device::get(); }

bool is_usable() {
  static const bool starts = [] {
    if (!has_gpu()) return false;
    try {
      Device::get();
      return true;
    } catch (const InputError& error) {
      warn(error.cause() + " The cpu is used instead.");
      return false;
    }
  }();
  return starts;
}

}  // namespace lamina::cuda
