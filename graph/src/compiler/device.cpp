#include <lamina/graph/device.h>

#include "compiler/backend.h"
#include "compiler/kernel_registry.h"
#include "ir/context.h"

namespace lamina {
namespace {

const std::string& resolve(const std::string& name) {
  if (name != "auto") {
    detail::accelerator_of(name);  // Refuses one that cannot start.
    return detail::known_backend(name);
  }
  for (const detail::Backend& backend : detail::built_in_backends()) {
    if (backend.is_usable != nullptr && backend.is_usable()) return resolve(std::string(backend.name));
  }
  return resolve("cpu");
}

}  // namespace

void set_device(const std::string& name) { detail::set_process_device(resolve(name)); }

DeviceScope::DeviceScope(const std::string& name)
    : outer_(std::exchange(detail::thread_context().device.chosen, &resolve(name))) {}
DeviceScope::~DeviceScope() { detail::thread_context().device.chosen = outer_; }

}  // namespace lamina
