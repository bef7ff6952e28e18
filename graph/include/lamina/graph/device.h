#pragma once

#include <string>

namespace lamina {

/// Chooses the backend for the whole process: "cpu" (the default), "reference", or "auto" for the fastest one present.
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

/// Sets how many threads the cpu backend uses. 0 restores the default: the cores that CPU affinity and the container's
/// quota allow. Results do not depend on it.
void set_thread_count(int count);
int thread_count();

}  // namespace lamina
