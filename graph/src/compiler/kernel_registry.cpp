#include "compiler/kernel_registry.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>

#include "ir/host_kernel.h"

namespace lamina {
namespace {

struct Entry {
  KernelPlanner planner;
  KernelHooks hooks;
  /// The planner takes only ops whose first input has this dtype.
  std::optional<DType> dtype;

  bool takes(const Specs& inputs) const { return !dtype || (!inputs.empty() && inputs[0].dtype == *dtype); }
};
/// An op's planners, in the order in which they are asked.
using Entries = std::vector<Entry>;
/// A list is replaced and never changed, so that its planners can run without the registry's lock.
using EntriesPtr = std::shared_ptr<const Entries>;

std::optional<Kernel> ask_in_turn(const Entries& entries, const KernelRequest& request) {
  for (const Entry& entry : entries) {
    if (!entry.takes(request.inputs)) continue;
    if (std::optional<Kernel> kernel = entry.planner(request)) return kernel;
  }
  return {};
}

/// One backend's kernels.
struct Table {
  detail::Backend traits;
  std::map<std::string, EntriesPtr, std::less<>> kernels;
  /// For each op that came with the backend, the dtypes at which users have changed it. No dtype stands for all.
  std::map<std::string, std::vector<std::optional<DType>>, std::less<>> built_in_changes;
  bool is_started = false;
  /// An accelerator's kernels need more than KernelArgs has, so users cannot write or borrow them.
  bool is_closed = false;

  void require_open(const std::string& name) const {
    require(!is_closed, "the kernels of '{}' cannot be changed or copied. Give your op a decomposition.", name);
  }
  void run_hooks(std::function<void()> KernelHooks::*hook) const {
    for (const auto& [op, entries] : kernels) {
      for (const Entry& entry : *entries) {
        if (entry.hooks.*hook) (entry.hooks.*hook)();
      }
    }
  }
  void start() {
    if (!std::exchange(is_started, true)) run_hooks(&KernelHooks::set_up);
  }
  void end() {
    if (std::exchange(is_started, false)) run_hooks(&KernelHooks::dispose);
  }
  /// Removes the op's planner for this dtype or, without one, all its planners. Gives whether there was any.
  bool remove(const std::string& op, std::optional<DType> dtype) {
    if (const auto changes = built_in_changes.find(op); changes != built_in_changes.end())
      changes->second.push_back(dtype);
    const auto old = kernels.extract(op);
    if (old.empty()) return false;
    Entries kept, removed;
    for (const Entry& entry : *old.mapped()) (!dtype || entry.dtype == dtype ? removed : kept).push_back(entry);
    if (!kept.empty()) kernels[op] = std::make_shared<Entries>(std::move(kept));
    for (const Entry& entry : removed) {
      if (is_started && entry.hooks.dispose) entry.hooks.dispose();
    }
    return !removed.empty();
  }
};

std::atomic<uint64_t> version = 0;

/// Locks the process's backends while it lives. The first one adds the built-in kernels, through further ones.
class Backends {
 public:
  Backends() : state_(shared_state()), lock_(state_.mutex) {
    if (std::exchange(state_.has_built_ins, true)) return;
    for (const detail::Backend& traits : detail::built_in_backends()) {
      const std::string name(traits.name);
      KernelTable kernels(name);
      if (traits.add_kernels != nullptr) traits.add_kernels(kernels);
      Table& table = all()[name];
      table.traits = traits;
      for (const auto& entry : table.kernels) table.built_in_changes[entry.first];
      table.is_closed = traits.open != nullptr;
    }
  }

  std::map<std::string, Table>& all() const { return state_.backends; }

  Table* find(const std::string& backend) const {
    const auto found = all().find(backend);
    return found == all().end() ? nullptr : &found->second;
  }
  EntriesPtr find(const std::string& backend, std::string_view op) const {
    const Table* found = find(backend);
    if (found == nullptr) return nullptr;
    const auto kernel = found->kernels.find(op);
    return kernel == found->kernels.end() ? nullptr : kernel->second;
  }

 private:
  struct State {
    std::recursive_mutex mutex;
    bool has_built_ins = false;
    std::map<std::string, Table> backends;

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

std::optional<Kernel> plan_with(const std::string& backend, const KernelRequest& request) {
  Backends().all().at(backend).start();
  const EntriesPtr entries = Backends().find(backend, request.op.name());
  return entries != nullptr ? ask_in_turn(*entries, request) : std::nullopt;
}

void require_backend_name(const std::string& name) {
  require(!name.empty() && name != "auto", "a backend cannot be named '{}'.", name);
}

}  // namespace

void KernelTable::add(const std::string& op, KernelPlanner planner, KernelHooks hooks) {
  add(op, std::nullopt, std::move(planner), std::move(hooks));
}

void KernelTable::add(const std::string& op, std::optional<DType> dtype, KernelPlanner planner, KernelHooks hooks) {
  require_backend_name(backend_);
  require(planner != nullptr, "the kernel for '{}' needs a planner.", op);
  const Backends backends;
  Table& table = backends.all()[backend_];
  table.require_open(backend_);
  ++version;
  if (table.remove(op, dtype)) warn(format_text("the kernel for '{}' on '{}' is replaced.", op, backend_));
  if (table.is_started && hooks.set_up) hooks.set_up();
  Entries entries = {{std::move(planner), std::move(hooks), dtype}};
  if (const EntriesPtr others = backends.find(backend_, op))
    entries.insert(entries.end(), others->begin(), others->end());
  table.kernels[op] = std::make_shared<Entries>(std::move(entries));
}

void KernelTable::remove(const std::string& op) {
  const Backends backends;
  if (backends.find(backend_, op) == nullptr)
    throw NotFoundError(format_text("there is no kernel for '{}' on '{}'.", op, backend_));
  backends.find(backend_)->require_open(backend_);
  ++version;
  backends.find(backend_)->remove(op, std::nullopt);
}

KernelTable KernelTable::copy_to(const std::string& new_backend) const {
  require_backend_name(new_backend);
  const Backends backends;
  const Table* source = backends.find(backend_);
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
  if (Table* backend = backends.find(backend_)) backend->end();
}

KernelPlanner KernelTable::find(std::string_view op) const {
  const EntriesPtr entries = Backends().find(backend_, op);
  if (entries == nullptr) return nullptr;
  return [entries](const KernelRequest& request) { return ask_in_turn(*entries, request); };
}

std::vector<std::string> KernelTable::ops() const {
  const Backends backends;
  std::vector<std::string> names;
  if (const Table* backend = backends.find(backend_)) {
    for (const auto& entry : backend->kernels) names.push_back(entry.first);
  }
  return names;
}

namespace detail {

uint64_t kernel_registry_version() {
  // Adding the built-in kernels must not make the first plan stale.
  [[maybe_unused]] static const bool has_built_ins = !Backends().all().empty();
  return version;
}

const std::string& known_backend(const std::string& name) {
  const Backends backends;
  if (const auto found = backends.all().find(name); found != backends.all().end()) return found->first;
  std::vector<std::string> names = {"auto"};
  for (const auto& entry : backends.all()) names.push_back(entry.first);
  refuse("there is no device '{}'.{}", name, suggest(name, names));
}

bool has_kernel(const std::string& backend, std::string_view op) { return Backends().find(backend, op) != nullptr; }

bool overrides_built_in(const std::string& backend, const Node& node) {
  const Backends backends;
  const auto& changes = backends.all().at(backend).built_in_changes;
  const auto found = changes.find(node.op->name());
  return found != changes.end() && std::any_of(found->second.begin(), found->second.end(), [&](const auto& dtype) {
           return !dtype || (!node.inputs.empty() && node.inputs[0].dtype() == *dtype);
         });
}

Backend backend_named(const std::string& name) { return Backends().all().at(name).traits; }

std::optional<Kernel> plan_kernel(const KernelRequest& request) {
  if (const HostKernel* own = host_kernel_of(request.op)) {
    Accelerator* const accelerator = own->only_steers() ? nullptr : accelerator_of(request.backend);
    if (accelerator == nullptr) return own->plan(request);
    return on_host(own->plan({request.op, request.inputs, request.outputs, known_backend("cpu")}), request,
                   *accelerator);
  }
  return plan_with(request.backend, request);
}

FallbackKernel plan_fallback_kernel(const KernelRequest& request) {
  Accelerator* const accelerator = accelerator_of(request.backend);
  for (const char* backend : {"cpu", "reference"}) {
    if (accelerator == nullptr && backend == std::string_view("cpu")) continue;
    // Plans inside the kernel stay on the backend that asks, if that works in the host's memory.
    const std::string& inner = accelerator != nullptr ? known_backend(backend) : request.backend;
    std::optional<Kernel> kernel = plan_with(backend, {request.op, request.inputs, request.outputs, inner});
    if (!kernel) continue;
    return {accelerator != nullptr ? on_host(std::move(*kernel), request, *accelerator) : std::move(*kernel), backend};
  }
  refuse("the op '{}' has no kernel for {} on the device '{}', and no decomposition.", request.op.name(),
         request.inputs, request.backend);
}

bool does_nothing(const Op& op, const Specs& outputs) {
  return op.effect() != Effect::stateful &&
         std::all_of(outputs.begin(), outputs.end(), [](const Spec& spec) { return spec.shape.elements() == 0; });
}

}  // namespace detail
}  // namespace lamina
