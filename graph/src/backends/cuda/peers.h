#pragma once

// The GPUs of the other ranks, as NCCL connects them.
//
// A GPU waits for ever for a sum that one rank has not queued. NCCL also demands that all ranks queue a sum alike:
// each by a call, or each by a graph from the same capture. But a rank's plan and graph depend on its rows. So the
// hosts vote through MPI before they queue any, which also ends the step if one of them has failed. No vote waits for a
// GPU.

#include <optional>

#include "backends/cuda/device.h"
#include "backends/cuda/nccl_api.h"

namespace lamina::cuda {

/// The NCCL communicator of all ranks. It lives until the process ends, since NCCL cannot end while a graph holds one
/// of its sums. Callers of its methods hold a Device::Lock.
class Peers {
 public:
  /// The first call connects the GPUs, and all ranks must make it. Null if they cannot be connected, with one warning.
  static Peers* connect();
  /// The peers, or null if `connect` has not connected them.
  static Peers* connected();

  /// A stream beside the device's, so that sums overlap its kernels.
  CUstream stream() const { return stream_; }
  void sum(void* values, const Spec& array);
  uint64_t sum_count() const { return sum_count_; }

  /// For a plan with sums that could be captured, and has the graph of the capture with this number, or 0 for none.
  /// Gives the capture whose graph all are to launch, a new one unless all have the same, or nothing if the plan
  /// must run kernel by kernel.
  std::optional<uint64_t> agree_on_capture(uint64_t own);
  /// Runs `capture`, and returns when all ranks have done so.
  void capture_together(const std::function<void()>& capture);
  bool is_capturing() const { return is_capturing_; }

 private:
  explicit Peers(ncclComm* ranks);

  ncclComm* ranks_;
  CUstream stream_ = nullptr;
  uint64_t sum_count_ = 0, last_capture_ = 0;
  bool is_capturing_ = false;
};

/// A transfer through NCCL if the ranks' GPUs can be connected, and else through the host.
std::unique_ptr<detail::Transfer> make_transfer(const Spec& array);

}  // namespace lamina::cuda
