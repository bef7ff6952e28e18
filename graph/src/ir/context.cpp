#include "ir/context.h"

#include <lamina/graph/device.h>

#include <atomic>

#include "ir/trace.h"

namespace lamina {
namespace {

std::atomic<const std::string*>& process_device() {
  static const std::string first = "cpu";
  static std::atomic<const std::string*> device = &first;
  return device;
}

thread_local detail::Context context_of_thread;

}  // namespace

const std::string& current_device() { return context_of_thread.device.name(); }
const std::string& current_container() { return context_of_thread.container; }

namespace detail {

const std::string& DeviceChoice::name() const { return chosen != nullptr ? *chosen : *process_device().load(); }
void set_process_device(const std::string& lasting_name) { process_device() = &lasting_name; }

Context& thread_context() { return context_of_thread; }

Context captured_context() {
  Context context = context_of_thread;
  context.device.chosen = &current_device();
  return context;
}

const char* change_between(const Context& before, const Context& now) {
  if (before.device != now.device) return "the device changed";
  if (before.container != now.container) return "the current container changed";
  if (before.precision != now.precision) return "the dtype policy of the layer around it changed";
  if (before.replica != now.replica) return "it went into or out of a data-parallel step";
  return "a setting of the thread changed";
}

bool is_in_replica() { return current_replication() != Replication::none && Trace::active() != nullptr; }

}  // namespace detail
}  // namespace lamina
