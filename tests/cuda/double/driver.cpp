// The driver's functions. cuda.h has declared them, with C linkage.

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <map>
#include <memory>

#include "module.h"

using namespace lamina::gpu_double;

// NOLINTBEGIN(readability-identifier-naming)
struct CUctx_st {
  CUdevice device = 0;
};
struct CUevent_st {
  Stream::Mark mark;
  bool has_timing = false;
};
struct CUfunc_st {
  std::weak_ptr<Module> module;
  const LaminaKernel* kernel;
  std::string name;
};
struct CUmod_st {
  std::shared_ptr<Module> module;
  std::deque<CUfunc_st> functions;
};
struct CUgraph_st {
  std::vector<Work> work;
};
struct CUgraphExec_st {
  std::shared_ptr<std::vector<Work>> work;
};
// NOLINTEND(readability-identifier-naming)

namespace {

// A kernel's numbers are smaller, and the host's addresses larger.
constexpr uint64_t least_address = uint64_t{1} << 40;
constexpr size_t most_argument_bytes = 4096;

CUctx_st primary_context;
thread_local CUcontext current_context = nullptr;
size_t used_bytes = 0;

template <class Body>
CUresult in_context(const Body& body) {
  return guarded(CUDA_ERROR_ILLEGAL_STATE, [&] {
    expect(current_context != nullptr, "this thread has no context");
    return body();
  });
}

uint64_t number_of(const void* address) { return reinterpret_cast<uint64_t>(address); }

void note(const char* wait) {
  if (options().logs) std::fprintf(stderr, "double: the host waits for %s\n", wait);
}

std::vector<uint64_t> slots_in(void** extra) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  expect(extra != nullptr && extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER && extra[2] == CU_LAUNCH_PARAM_BUFFER_SIZE &&
             extra[4] == CU_LAUNCH_PARAM_END,
         "arguments must come in one buffer");
  const size_t bytes = *static_cast<size_t*>(extra[3]);
  expect(bytes <= most_argument_bytes, "a kernel's arguments take at most 4 KiB");
  const auto* const first = static_cast<uint64_t*>(extra[1]);
  return {first, first + bytes / sizeof(uint64_t)};
}

void* argument_of(uint64_t slot) {
  if ((slot & device_tag) != 0) return reach(slot, 0);
  expect(slot < least_address || is_pinned(slot, 1), "a kernel was given pageable memory of the host");
  return reinterpret_cast<void*>(slot);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace

CUdevice lamina::gpu_double::current_device() {
  expect(current_context != nullptr, "this thread has no context");
  return current_context->device;
}

// NOLINTBEGIN(readability-identifier-naming)
CUresult cuDriverGetVersion(int* version) {
  *version = options().driver_version;
  return CUDA_SUCCESS;
}

CUresult cuInit(unsigned /*flags*/) { return options().has_device ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE; }

CUresult cuGetErrorString(CUresult error, const char** text) {
  *text = error == CUDA_ERROR_NO_DEVICE
              ? "no CUDA-capable device is detected"
              : (error == CUDA_ERROR_OUT_OF_MEMORY ? "out of memory" : "the double has refused a call");
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  *device = ordinal;
  return ordinal >= 0 && ordinal < options().device_count ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetCount(int* count) {
  *count = options().device_count;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) {
  *uuid = {};
  uuid->bytes[sizeof(uuid->bytes) - 1] = static_cast<char>(device);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice /*device*/) {
  return guarded(CUDA_ERROR_INVALID_VALUE, [&] {
    const std::map<CUdevice_attribute, int> known = {{CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 9},
                                                     {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0},
                                                     {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 132},
                                                     {CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, 1}};
    expect(known.contains(attribute), "it does not know this attribute of a device");
    *value = known.at(attribute);
  });
}

CUresult cuDeviceGetName(char* name, int length, CUdevice /*device*/) {
  std::snprintf(name, length, "a double of an H100");
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  primary_context.device = device;
  *context = &primary_context;
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  current_context = context;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetDefaultMemPool(CUmemoryPool* pool, CUdevice /*device*/) {
  *pool = reinterpret_cast<CUmemoryPool>(&used_bytes);
  return CUDA_SUCCESS;
}

CUresult cuMemPoolSetAttribute(CUmemoryPool /*pool*/, CUmemPool_attribute attribute, void* /*value*/) {
  return attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  return in_context([&] {
    *total = options().memory_bytes;
    *free = *total - std::min(*total, used_bytes);
  });
}

CUresult cuMemAllocAsync(CUdeviceptr* address, size_t bytes, CUstream /*stream*/) {
  return in_context([&] {
    Stream::forbid_in_capture("an allocation");
    if (bytes > options().memory_bytes || used_bytes + bytes > options().memory_bytes) return CUDA_ERROR_OUT_OF_MEMORY;
    *address = allocate(bytes);
    used_bytes += bytes;
    ++counts().allocations;
    return CUDA_SUCCESS;
  });
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
  return in_context([&] {
    Stream::forbid_in_capture("freeing memory");
    used_bytes -= size_of_allocation(address);
    Stream::of(stream).add({"free", [address] { release(address); }});
  });
}

CUresult cuMemHostAlloc(void** memory, size_t bytes, unsigned /*flags*/) {
  return in_context([&] {
    Stream::forbid_in_capture("pinning memory");
    *memory = allocate_pinned(bytes);
    ++counts().allocations;
  });
}

CUresult cuMemFreeHost(void* memory) {
  return in_context([&] {
    Stream::forbid_in_capture("freeing pinned memory");
    Stream::finish_all();
    release_pinned(memory);
  });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return in_context([&] {
    expect(to == from || to + bytes <= from || from + bytes <= to, "the two sides of a copy overlap");
    Stream::of(stream).add({"copy", [=] { std::memmove(reach(to, bytes), reach(from, bytes), bytes); }});
  });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  return in_context([&] {
    if (is_pinned(number_of(from), bytes))
      return Stream::of(stream).add({"upload", [=] { std::memcpy(reach(to, bytes), from, bytes); }});
    Stream::forbid_in_capture("a copy from pageable memory");
    Stream::of(stream).add({"pageable upload", [to, staged = std::string(static_cast<const char*>(from), bytes)] {
                              std::memcpy(reach(to, staged.size()), staged.data(), staged.size());
                            }});
  });
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return in_context([&] {
    const bool is_pageable = !is_pinned(number_of(to), bytes);
    if (is_pageable) Stream::forbid_in_capture("a copy to pageable memory");
    Stream::of(stream).launch(counts().downloads, {"download", [=] { std::memcpy(to, reach(from, bytes), bytes); }});
    if (is_pageable) Stream::of(stream).finish();
  });
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
  return in_context([&] { Stream::of(stream).add({"fill", [=] { std::memset(reach(to, bytes), value, bytes); }}); });
}

CUresult cuStreamCreate(CUstream* stream, unsigned /*flags*/) {
  return in_context([&] { *stream = Stream::create(); });
}

CUresult cuStreamSynchronize(CUstream stream) {
  return in_context([&] {
    Stream::forbid_in_capture("waiting for a stream");
    expect(!Stream::of(stream).is_capturing(), "a stream that is being captured was waited for");
    ++counts().stream_waits;
    note("a stream");
    Stream::of(stream).finish();
  });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned /*flags*/) {
  return in_context([&] { Stream::of(stream).wait_for(event->mark); });
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  return in_context([&] { *event = new CUevent_st{{}, (flags & CU_EVENT_DISABLE_TIMING) == 0}; });
}

CUresult cuEventDestroy(CUevent event) {
  return in_context([&] { delete event; });
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  return in_context([&] { event->mark = Stream::of(stream).mark(); });
}

// Each piece of a stream's work takes a second, so that tests can tell this clock from the host's.
CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  return in_context([&] {
    expect(start->has_timing && end->has_timing, "an event without timing was timed");
    expect(start->mark.is_reached() && end->mark.is_reached(), "an event was timed before the GPU had reached it");
    *milliseconds = 1000 * static_cast<float>(end->mark.count - start->mark.count);
  });
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void* data) {
  return in_context([&] { Stream::of(stream).add({"a function of the host", [=] { function(data); }}); });
}

// An event knows its context.
CUresult cuEventSynchronize(CUevent event) {
  return guarded(CUDA_ERROR_ILLEGAL_STATE, [&] {
    Stream::forbid_in_capture("waiting for an event");
    ++counts().event_waits;
    note("an event");
    event->mark.reach();
  });
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return in_context([&] {
    Stream::forbid_in_capture("loading a module");
    *module = new CUmod_st{std::make_shared<Module>(image), {}};
  });
}

CUresult cuModuleUnload(CUmodule module) {
  return in_context([&] {
    Stream::forbid_in_capture("unloading a module");
    delete module;
  });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return in_context([&] {
    const LaminaKernel* const kernel = module->module->find(name);
    expect(kernel != nullptr, "the module has no such kernel");
    module->functions.push_back({module->module, kernel, name});
    *function = &module->functions.back();
  });
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* launch, CUfunction function, void** parameters, void** extra) {
  return in_context([&] {
    const unsigned blocks = launch->gridDimX, threads = launch->blockDimX;
    CUstream stream = launch->hStream;
    expect(launch->gridDimY * launch->gridDimZ * launch->blockDimY * launch->blockDimZ == 1 &&
               launch->sharedMemBytes == 0 && parameters == nullptr,
           "it runs only launches along one axis");
    expect(blocks > 0 && blocks <= INT32_MAX, "a grid has 1 to 2^31 - 1 blocks");
    expect(threads > 0 && threads <= std::min(1024U, function->kernel->most_threads), "a block has too many threads");
    const std::vector<uint64_t> slots = slots_in(extra);
    expect(slots.size() == function->kernel->slots, "the arguments are not as many as the kernel takes");
    const auto run = [=, launched = *function] {
      const std::shared_ptr<Module> module = launched.module.lock();
      expect(module != nullptr, "the kernel's module has been unloaded");
      std::vector<void*> arguments(slots.size());
      std::transform(slots.begin(), slots.end(), arguments.begin(), argument_of);
      module->run(*launched.kernel, blocks, threads, arguments.data());
    };
    Stream::of(stream).launch(counts().kernel_launches,
                              {function->name + " " + std::to_string(blocks) + "x" + std::to_string(threads), run});
  });
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  return in_context([&] {
    expect(mode == CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, "other threads could spoil this capture");
    Stream::of(stream).begin_capture();
  });
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  return in_context([&] {
    std::optional<std::vector<Work>> work = Stream::of(stream).end_capture();
    *graph = work ? new CUgraph_st{std::move(*work)} : nullptr;
    return work ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
  });
}

CUresult cuGraphInstantiate(CUgraphExec* executable, CUgraph graph, unsigned long long /*flags*/) {
  return in_context([&] { *executable = new CUgraphExec_st{std::make_shared<std::vector<Work>>(graph->work)}; });
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  return in_context([&] {
    Stream::forbid_in_capture("launching a graph");
    const auto run_all = [all = executable->work] {
      for (const Work& work : *all) run(work);
    };
    Stream::of(stream).launch(counts().graph_launches,
                              {"graph", run_all, std::ranges::any_of(*executable->work, &Work::is_urgent)});
  });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return in_context([&] { delete graph; });
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return in_context([&] { delete executable; });
}
// NOLINTEND(readability-identifier-naming)
