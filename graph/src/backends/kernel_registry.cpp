#include "backends/kernel_registry.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <set>

#include "backends/backends.h"
#include "host_kernel.h"

namespace lamina {
namespace {

struct Entry {
  KernelPlanner planner;
  KernelHooks hooks;
};

struct Backend {
  std::map<std::string, Entry, std::less<>> kernels;
  std::span<const detail::RewriteRule> rules;
  std::set<std::string, std::less<>> built_in_ops, changed_ops;
  bool is_started = false;
  /// An accelerator's kernels need more than KernelArgs has, so users cannot write or borrow them.
  bool is_closed = false;

  void require_open(const std::string& name) const {
    require(!is_closed, "the kernels of '{}' cannot be changed or copied. Give your op a decomposition.", name);
  }

  void run_hooks(std::function<void()> KernelHooks::*hook) const {
    for (const auto& [op, entry] : kernels) {
      if (entry.hooks.*hook) (entry.hooks.*hook)();
    }
  }
  void start() {
    if (!std::exchange(is_started, true)) run_hooks(&KernelHooks::set_up);
  }
  void end() {
    if (std::exchange(is_started, false)) run_hooks(&KernelHooks::dispose);
  }

  /// Whether there was one.
  bool remove(const std::string& op) {
    const auto removed = kernels.extract(op);
    if (removed.empty()) return false;
    if (built_in_ops.contains(op)) changed_ops.insert(op);
    if (is_started && removed.mapped().hooks.dispose) removed.mapped().hooks.dispose();
    return true;
  }
};

std::atomic<uint64_t> version = 0;

/// Locks the process's backends while it lives. The first one adds the built-in kernels, through further ones.
class Backends {
 public:
  Backends() : state_(shared_state()), lock_(state_.mutex) {
    if (std::exchange(state_.has_built_ins, true)) return;
    KernelTable reference_table("reference"), cpu_table("cpu"), cuda_table{std::string(cuda::name)};
    reference::add_kernels(reference_table);
    cpu::add_kernels(cpu_table);
    cuda::add_kernels(cuda_table);
    all()["cpu"].rules = cpu::rewrite_rules();
    for (auto& [name, backend] : all()) {
      for (const auto& entry : backend.kernels) backend.built_in_ops.insert(entry.first);
    }
    all()[std::string(cuda::name)].is_closed = true;
  }

  std::map<std::string, Backend>& all() const { return state_.backends; }

  Backend* find(const std::string& backend) const {
    const auto found = all().find(backend);
    return found == all().end() ? nullptr : &found->second;
  }
  const Entry* find(const std::string& backend, std::string_view op) const {
    const Backend* found = find(backend);
    if (found == nullptr) return nullptr;
    const auto kernel = found->kernels.find(op);
    return kernel == found->kernels.end() ? nullptr : &kernel->second;
  }

 private:
  struct State {
    std::recursive_mutex mutex;
    bool has_built_ins = false;
    std::map<std::string, Backend> backends;

    ~State() {
      for (auto& entry : backends) entry.second.end();
    }
  };
  static State& shared_state() {
    static State state;
    return state;
  }

  State& state_;
  std::lock_guard<std::recursive_mutex> lock_;
};

void require_backend_name(const std::string& name) {
  require(!name.empty() && name != "auto", "a backend cannot be named '{}'.", name);
}

}  // namespace

void KernelTable::add(const std::string& op, KernelPlanner planner, KernelHooks hooks) {
  require_backend_name(backend_);
  require(planner != nullptr, "the kernel for '{}' needs a planner.", op);
  const Backends backends;
  Backend& backend = backends.all()[backend_];
  backend.require_open(backend_);
  ++version;
  if (backend.remove(op)) warn(format_text("the kernel for '{}' on '{}' is replaced.", op, backend_));
  if (backend.is_started && hooks.set_up) hooks.set_up();
  backend.kernels[op] = {std::move(planner), std::move(hooks)};
}

void KernelTable::remove(const std::string& op) {
  const Backends backends;
  if (backends.find(backend_, op) == nullptr)
    throw NotFoundError(format_text("there is no kernel for '{}' on '{}'.", op, backend_));
  backends.find(backend_)->require_open(backend_);
  ++version;
  backends.find(backend_)->remove(op);
}

KernelTable KernelTable::copy_to(const std::string& new_backend) const {
  require_backend_name(new_backend);
  const Backends backends;
  const Backend* source = backends.find(backend_);
  if (source == nullptr) throw NotFoundError(format_text("there is no backend '{}'.", backend_));
  source->require_open(backend_);
  const auto [copy, is_new] = backends.all().try_emplace(new_backend, *source);
  require(is_new, "there is a backend '{}' already.", new_backend);
  copy->second.is_started = false;
  return KernelTable(new_backend);
}

void KernelTable::shut_down() {
  const Backends backends;
  ++version;
  if (Backend* backend = backends.find(backend_)) backend->end();
}

KernelPlanner KernelTable::find(std::string_view op) const {
  const Backends backends;
  const Entry* entry = backends.find(backend_, op);
  return entry != nullptr ? entry->planner : nullptr;
}

std::vector<std::string> KernelTable::ops() const {
  const Backends backends;
  std::vector<std::string> names;
  if (const Backend* backend = backends.find(backend_)) {
    for (const auto& entry : backend->kernels) names.push_back(entry.first);
  }
  return names;
}

namespace detail {

// A backend was named before any plan is made for it, so the built-in kernels are counted by then.
uint64_t kernel_registry_version() { return version; }

const std::string& known_backend(const std::string& name) {
  const Backends backends;
  if (const auto found = backends.all().find(name); found != backends.all().end()) return found->first;
  std::vector<std::string> names = {"auto"};
  for (const auto& entry : backends.all()) names.push_back(entry.first);
  refuse("there is no device '{}'.{}", name, suggest(name, names));
}

bool has_kernel(const std::string& backend, std::string_view op) { return Backends().find(backend, op) != nullptr; }

bool is_built_in_kernel_changed(const std::string& backend, std::string_view op) {
  return Backends().all().at(backend).changed_ops.contains(op);
}

std::span<const RewriteRule> rewrite_rules_of(const std::string& backend) { return Backends().all().at(backend).rules; }

std::optional<Kernel> plan_kernel(const KernelRequest& request) {
  if (const HostKernel* own = host_kernel_of(request.op)) {
    Accelerator* const accelerator = own->only_steers() ? nullptr : accelerator_of(request.backend);
    if (accelerator == nullptr) return own->plan(request);
    return on_host(own->plan({request.op, request.inputs, request.outputs, known_backend("cpu")}), request,
                   *accelerator);
  }
  Backends().all().at(request.backend).start();
  const KernelPlanner planner = KernelTable(request.backend).find(request.op.name());
  return planner ? planner(request) : std::nullopt;
}

Kernel plan_fallback_kernel(const KernelRequest& request) {
  const auto plan_on = [&](const char* backend) {
    return plan_kernel({request.op, request.inputs, request.outputs, known_backend(backend)});
  };
  Accelerator* const accelerator = accelerator_of(request.backend);
  std::optional<Kernel> kernel = accelerator != nullptr ? plan_on("cpu") : std::nullopt;
  if (!kernel) kernel = plan_on("reference");
  if (!kernel)
    refuse("the op '{}' has no kernel for {} on the device '{}', and no decomposition.", request.op.name(),
           request.inputs, request.backend);
  return accelerator != nullptr ? on_host(std::move(*kernel), request, *accelerator) : std::move(*kernel);
}

bool does_nothing(const Op& op, const Specs& outputs) {
  return op.effect() != Effect::stateful &&
         std::all_of(outputs.begin(), outputs.end(), [](const Spec& spec) { return spec.shape.elements() == 0; });
}

}  // namespace detail
}  // namespace lamina
