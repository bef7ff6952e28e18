#pragma once

#include <map>
#include <mutex>
#include <utility>

#include "backends/cuda/api.h"
#include "backends/cuda/launch.h"
#include "compiler/accelerator.h"

namespace lamina::cuda {

/// This process's GPU, with the stream that its work goes to. It lives until the process ends.
class Device final : public detail::Accelerator {
 public:
  static Device& get();

  /// Keeps other threads off the device, and makes its context this thread's. A thread may nest these locks.
  class Lock {
   public:
    Lock();

   private:
    std::lock_guard<std::recursive_mutex> lock_;
  };

  /// Sends work to another stream for a while. Its owner holds a Lock.
  class StreamScope {
   public:
    explicit StreamScope(CUstream stream) : outer_(std::exchange(get().stream_, stream)) {}
    ~StreamScope() { get().stream_ = outer_; }
    StreamScope(const StreamScope&) = delete;
    StreamScope& operator=(const StreamScope&) = delete;

   private:
    CUstream outer_;
  };

  CUstream stream() const { return stream_; }
  /// The compute capability: 90 for sm_90.
  int architecture() const { return architecture_; }
  /// The GPU's UUID, as bytes.
  const std::string& identity() const { return identity_; }
  /// How often the host has waited for the stream. What makes it wait cannot be captured. The caller holds a Lock.
  uint64_t waits() const { return waits_; }
  /// Memory of the host that the GPU can reach.
  detail::Buffer allocate_pinned(size_t bytes);

  uint64_t* fault_slot(Checked what, int64_t limit);
  /// Refuses a bad index or label that a finished kernel has met, once.
  void refuse_faults();

  std::string name() const override;
  std::unique_ptr<Runner> runner_for(const detail::Plan& plan, const Specs& arguments, bool may_wait) override;
  std::unique_ptr<Readback> readback() override;
  std::unique_ptr<detail::Transfer> transfer(const Spec& array) override;
  double seconds_of(const std::function<void()>& queue_work) override;
  detail::Buffer allocate(size_t bytes) override;
  void copy(void* to, const void* from, size_t bytes) override;
  void clear(void* to, size_t bytes) override;
  void upload(void* to, const void* host, size_t bytes) override;
  void download(void* host, const void* from, size_t bytes) override;
  void wait() override;

 private:
  Device();

  std::recursive_mutex mutex_;
  CUcontext context_ = nullptr;
  CUstream stream_ = nullptr;
  int architecture_ = 0;
  std::string identity_;
  uint64_t waits_ = 0;
  std::map<std::pair<Checked, int64_t>, uint64_t*> fault_slots_;
  std::vector<detail::Buffer> fault_pages_;
};

inline CUdeviceptr address_of(const void* data) { return reinterpret_cast<CUdeviceptr>(data); }

class Event {
 public:
  Event() : Event(CU_EVENT_DISABLE_TIMING) {}
  explicit Event(CUevent_flags flags);
  ~Event();
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;

  void record(CUstream stream) const;
  /// Makes `stream` wait until the work before the event's last recording is done.
  void hold_up(CUstream stream) const;
  void wait() const;
  /// Both events must have timing, and the GPU must have reached them.
  double seconds_since(const Event& start) const;

 private:
  CUevent event_ = nullptr;
};

}  // namespace lamina::cuda
