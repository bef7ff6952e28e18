#pragma once

// What tests can set and see of the double. Each option starts from the environment variable that is named with it.

#include <cstddef>
#include <cstdint>

namespace lamina::gpu_double {

/// Planted, to show that the checks can fail.
enum class Fault : uint8_t { none, swapped_pads, filter_layout, missing_barrier, no_connection, no_plan };

struct Options {
  /// LAMINA_DOUBLE_DRIVER: 12080 is CUDA 12.8.
  int driver_version = 13000;
  /// LAMINA_DOUBLE_CUDNN: 91402 is cuDNN 9.14.2.
  size_t cudnn_version = 91900;
  /// LAMINA_DOUBLE_NO_DEVICE=1.
  bool has_device = true;
  /// LAMINA_DOUBLE_DEVICES. A process can use one of them.
  int device_count = 1;
  /// LAMINA_DOUBLE_MEMORY_MIB.
  size_t memory_bytes = size_t{4} << 30;
  /// LAMINA_DOUBLE_ORDER: forward or backward, for blocks and their threads.
  bool runs_backward = false;
  /// LAMINA_DOUBLE_NVRTC=1: the real NVRTC must compile each module too, without spills.
  bool checks_with_nvrtc = false;
  /// LAMINA_DOUBLE_LOG=1: names all work on standard error as it runs.
  bool logs = false;
  /// cuBLASLt finds no algorithm. Only tests set it.
  bool declines_products = false;
  /// LAMINA_DOUBLE_FAULT.
  Fault fault = Fault::none;
};

/// Of the host's calls. Those that a capture records are left out.
struct Counts {
  int64_t graph_launches = 0, kernel_launches = 0, products = 0, convolutions = 0, attentions = 0;
  int64_t stream_waits = 0, event_waits = 0, downloads = 0, allocations = 0;
};

struct Controls {
  Options options;
  Counts counts;
};

}  // namespace lamina::gpu_double

extern "C" lamina::gpu_double::Controls* lamina_double_controls();
