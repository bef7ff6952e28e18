#pragma once

#include <string>

namespace lamina {

class Tensor;

/// Chooses the backend for the whole process: "cpu" (the default), "cuda", "reference", or "auto" for a GPU if one can
/// be used, and else the cpu.
void set_device(const std::string& name);
/// The backend that ops and compiled functions use on this thread.
const std::string& current_device();

/// Chooses the backend for this thread while it lives.
class DeviceScope {
 public:
  explicit DeviceScope(const std::string& name);
  ~DeviceScope();
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;

 private:
  const std::string* outer_;
};

/// The same values in the host's memory, where every device can take them. A tensor in a GPU's memory can be read
/// anywhere, but only that device computes with it.
Tensor to_host(const Tensor& tensor);

/// Sets how many threads the cpu backend uses. 0 restores the default: the cores that CPU affinity and the container's
/// quota allow. Results do not depend on it.
void set_thread_count(int count);
int thread_count();

}  // namespace lamina
