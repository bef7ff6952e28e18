#include "backends/kernel_registry.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>

#include "backends/backends.h"

namespace lamina {
namespace {

struct Backend {
  std::map<std::string, KernelPlanner, std::less<>> kernels;
  std::span<const detail::RewriteRule> rules;
};

std::atomic<uint64_t> version = 0;

/// Locks the process's backends while it lives. The first one adds the built-in kernels, through further ones.
class Backends {
 public:
  Backends() : lock_(state().mutex) {
    if (std::exchange(state().started, true)) return;
    KernelTable reference_table("reference"), cpu_table("cpu");
    reference::add_kernels(reference_table);
    cpu::add_kernels(cpu_table);
    all()["cpu"].rules = cpu::rewrite_rules();
  }

  static std::map<std::string, Backend>& all() { return state().backends; }

  const KernelPlanner* find(const std::string& backend, std::string_view op) const {
    const auto found = all().find(backend);
    if (found == all().end()) return nullptr;
    const auto kernel = found->second.kernels.find(op);
    return kernel == found->second.kernels.end() ? nullptr : &kernel->second;
  }

 private:
  struct State {
    std::recursive_mutex mutex;
    bool started = false;
    std::map<std::string, Backend> backends;
  };
  static State& state() {
    static State state;
    return state;
  }

  std::lock_guard<std::recursive_mutex> lock_;
};

}  // namespace

void KernelTable::add(const std::string& op, KernelPlanner planner) {
  const Backends backends;
  if (backends.find(backend_, op) != nullptr)
    warn(format_text("the kernel for '{}' on '{}' is replaced.", op, backend_));
  Backends::all()[backend_].kernels[op] = std::move(planner);
  ++version;
}

KernelPlanner KernelTable::find(std::string_view op) const {
  const Backends backends;
  const KernelPlanner* planner = backends.find(backend_, op);
  return planner != nullptr ? *planner : nullptr;
}

std::vector<std::string> KernelTable::ops() const {
  const Backends backends;
  std::vector<std::string> names;
  if (const auto found = Backends::all().find(backend_); found != Backends::all().end()) {
    for (const auto& entry : found->second.kernels) names.push_back(entry.first);
  }
  return names;
}

namespace detail {

uint64_t kernel_registry_version() {
  static const bool started = (Backends(), true);
  return started ? version.load() : 0;
}

const std::string& known_backend(const std::string& name) {
  const Backends backends;
  if (const auto found = Backends::all().find(name); found != Backends::all().end()) return found->first;
  require(name != "cuda", "the device 'cuda' is not supported by this version of lamina. Use 'cpu'.");
  std::vector<std::string> names = {"auto"};
  for (const auto& entry : Backends::all()) names.push_back(entry.first);
  refuse("there is no device '{}'.{}", name, suggest(name, names));
}

bool has_kernel(const std::string& backend, std::string_view op) { return Backends().find(backend, op) != nullptr; }

std::span<const RewriteRule> rewrite_rules_of(const std::string& backend) {
  const Backends backends;
  return Backends::all().at(backend).rules;
}

std::optional<Kernel> plan_kernel(const KernelRequest& request) {
  const KernelPlanner planner = KernelTable(request.backend).find(request.op.name());
  return planner ? planner(request) : std::nullopt;
}

Kernel plan_fallback_kernel(const KernelRequest& request) {
  std::optional<Kernel> kernel = plan_kernel({request.op, request.inputs, request.outputs, known_backend("reference")});
  require(kernel.has_value(), "the op '{}' has no kernel for {} on the device '{}', and no decomposition.",
          request.op.name(), request.inputs, request.backend);
  return std::move(*kernel);
}

bool does_nothing(const Op& op, const Specs& outputs) {
  return op.effect() != Effect::stateful &&
         std::all_of(outputs.begin(), outputs.end(), [](const Spec& spec) { return spec.shape.elements() == 0; });
}

}  // namespace detail
}  // namespace lamina
