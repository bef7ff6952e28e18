#pragma once

// From generated text to a Kernel. Planners need only this and source.h, and none of NVIDIA's headers.

#include <lamina/graph/kernel.h>

#include "ir/storage.h"

namespace lamina::cuda {

struct Launch {
  /// Defines `run(Pointers)`, with all of kernels/ in sight.
  std::string source;
  int64_t blocks;
  int threads;
  /// Numbers and addresses, in the slots after the scratch memory's.
  std::vector<uint64_t> extras = {};
};

/// What one op runs, in order.
struct Launches {
  std::vector<Launch> steps;
  size_t scratch_bytes = 0;
  /// Whether the first output starts at zero.
  bool clears_output = false;
  /// The tables that `extras` point to.
  std::vector<detail::Buffer> tables = {};
  std::vector<Kernel::InPlace> in_place = {};
};

Kernel launching(const Launches& launches, const KernelRequest& request);

enum class Checked : uint8_t { row, label };
/// The address at which `checked` in kernels/prelude.h reports a bad index. The host refuses what it finds there when
/// it next waits for the device.
uint64_t fault_address(Checked what, int64_t limit);

}  // namespace lamina::cuda
