#pragma once

// A backend with memory of its own. Its kernels get that memory's addresses, and only queue their work.

#include <lamina/graph/detail/graph.h>
#include <lamina/graph/detail/storage.h>
#include <lamina/graph/kernel.h>

#include <span>

namespace lamina::detail {

struct Plan;
class Transfer;

/// All work runs in the order in which it was queued, by whichever thread.
class Accelerator {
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

  /// Fetches a few bytes without making the host wait for later work.
  class Mailbox {
   public:
    virtual ~Mailbox() = default;
    /// At most 8 bytes.
    virtual void request(const void* from, size_t bytes) = 0;
    virtual const void* receive() = 0;
  };

  virtual std::string name() const = 0;
  /// As `detail::lower`.
  virtual Graph lower(const Graph& graph, const Specs& inputs) = 0;
  /// With `may_wait`, a kernel may wait for another thread that uses the device.
  virtual std::unique_ptr<Runner> runner_for(const Plan& plan, const Specs& arguments, bool may_wait) = 0;
  virtual std::unique_ptr<Mailbox> mailbox() = 0;
  virtual std::unique_ptr<Transfer> transfer(const Spec& array) = 0;

  virtual Buffer allocate(size_t bytes) = 0;
  virtual void copy(void* to, const void* from, size_t bytes) = 0;
  virtual void clear(void* to, size_t bytes) = 0;
  /// The host's memory is free again when it returns.
  virtual void upload(void* to, const void* host, size_t bytes) = 0;
  /// Both wait for all queued work, and refuse a bad index or label that it has met.
  virtual void download(void* host, const void* from, size_t bytes) = 0;
  virtual void wait() = 0;

  Buffer uploaded(const void* host, size_t bytes) {
    Buffer buffer = allocate(bytes);
    upload(buffer.get(), host, bytes);
    return buffer;
  }

 protected:
  ~Accelerator() = default;
};

/// Null for a backend that works in the host's memory.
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
