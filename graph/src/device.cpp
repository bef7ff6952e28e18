#include <lamina/graph/device.h>

#include <atomic>

#include "backends/backends.h"
#include "backends/kernel_registry.h"

namespace lamina {
namespace {

const std::string* resolve(const std::string& name) {
  if (name == "auto") return resolve(cuda::is_usable() ? std::string(cuda::name) : "cpu");
  detail::accelerator_of(name);  // Refuses one that cannot start.
  return &detail::known_backend(name);
}

std::atomic<const std::string*>& process_device() {
  static std::atomic<const std::string*> device = resolve("cpu");
  return device;
}

thread_local const std::string* thread_device = nullptr;

}  // namespace

void set_device(const std::string& name) { process_device() = resolve(name); }

const std::string& current_device() { return thread_device != nullptr ? *thread_device : *process_device().load(); }

DeviceScope::DeviceScope(const std::string& name) : outer_(std::exchange(thread_device, resolve(name))) {}
DeviceScope::~DeviceScope() { thread_device = outer_; }

}  // namespace lamina
