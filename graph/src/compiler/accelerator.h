#pragma once

// A backend with memory of its own. Its kernels get that memory's addresses, and only queue their work.

#include <lamina/graph/kernel.h>

#include <functional>
#include <span>

#include "ir/device_memory.h"
#include "ir/graph.h"
#include "ir/storage.h"

namespace lamina::detail {

struct Plan;
class Transfer;

class Accelerator : public DeviceMemory {
 public:
  /// An argument or a result of a run.
  struct Memory {
    void* data;
    bool is_on_device;
  };

  /// Runs one plan, which must outlive it.
  class Runner {
   public:
    virtual ~Runner() = default;
    /// `state` are the plan's last inputs, on the device. A run is fastest while their addresses stay the same. It
    /// waits only for results on the host.
    virtual void run(std::span<const Memory> arguments, std::span<void* const> state,
                     std::span<const Memory> results) = 0;
  };

  /// With `may_wait`, a kernel may wait for another thread that uses the device.
  virtual std::unique_ptr<Runner> runner_for(const Plan& plan, const Specs& arguments, bool may_wait) = 0;
  virtual std::unique_ptr<Transfer> transfer(const Spec& array) = 0;
  /// Waits for the work that the function queues, and gives its time by the accelerator's own clock.
  virtual double seconds_of(const std::function<void()>& queue_work) = 0;

 protected:
  ~Accelerator() = default;
};

/// The backend's accelerator; null for a backend that works in the host's memory.
Accelerator* accelerator_of(const std::string& backend);

/// The memory of a backend, for kernels that steer others.
class BackendMemory {
 public:
  explicit BackendMemory(Accelerator* accelerator) : accelerator_(accelerator) {}

  Buffer allocate(size_t bytes) const;
  /// Does nothing where the planner has made both the same memory.
  void copy(void* to, const void* from, size_t bytes) const;
  void clear(void* to, size_t bytes) const;
  bool is_true(const void* predicate) const;

 private:
  Accelerator* accelerator_;
};

/// Runs a kernel of the host between copies of its inputs and outputs.
Kernel on_host(Kernel kernel, const KernelRequest& request, Accelerator& accelerator);

}  // namespace lamina::detail
