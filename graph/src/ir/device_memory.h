#pragma once

#include <string>

#include "ir/storage.h"

namespace lamina::detail {

/// The memory of an accelerator. All work on it runs in the order in which it was queued, by whichever thread.
class DeviceMemory {
 public:
  /// Fetches a few bytes without making the host wait for later work.
  class Readback {
   public:
    virtual ~Readback() = default;
    /// Queues the copy of at most 8 bytes.
    virtual void request(const void* from, size_t bytes) = 0;
    virtual const void* receive() = 0;
  };

  virtual std::string name() const = 0;
  virtual std::unique_ptr<Readback> readback() = 0;
  virtual Buffer allocate(size_t bytes) = 0;
  virtual void copy(void* to, const void* from, size_t bytes) = 0;
  virtual void clear(void* to, size_t bytes) = 0;
  /// Copies to the device. The caller may reuse `host` as soon as this returns.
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
  ~DeviceMemory() = default;
};

}  // namespace lamina::detail
