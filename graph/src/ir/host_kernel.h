#pragma once

#include <lamina/graph/kernel.h>

namespace lamina::detail {

/// A second base for an op that brings its own kernel to every backend, because it only steers other kernels or moves
/// memory: control flow, queues.
class HostKernel {
 public:
  virtual Kernel plan(const KernelRequest& request) const = 0;
  /// Whether it touches values only through plans and BackendMemory, and so can leave them on an accelerator.
  virtual bool only_steers() const { return false; }

 protected:
  ~HostKernel() = default;
};

inline const HostKernel* host_kernel_of(const Op& op) { return dynamic_cast<const HostKernel*>(&op); }

}  // namespace lamina::detail
