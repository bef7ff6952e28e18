#pragma once

// The boundary between graphs and backends.

#include <lamina/graph/op.h>

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace lamina {

/// The memory of one run of a kernel. Arrays are dense and row-major, and need not be aligned beyond their type.
struct KernelArgs {
  void* const* inputs;
  void* const* outputs;
  /// `Kernel::scratch_bytes` of undefined content, aligned to 64 bytes.
  std::byte* scratch;

  template <class Element>
  const Element* in(size_t index) const {
    return static_cast<const Element*>(inputs[index]);
  }
  template <class Element>
  Element* out(size_t index = 0) const {
    return static_cast<Element*>(outputs[index]);
  }
};

/// An op prepared for fixed shapes. `run` may be called from several threads at once, and should not allocate.
struct Kernel {
  struct InPlace {
    size_t output, input;
  };

  std::function<void(const KernelArgs&)> run = {};
  size_t scratch_bytes = 0;
  /// Pairs that may share their memory. The planner takes one only if the sizes are equal and no later kernel, nor
  /// another input of this one, needs the input.
  std::vector<InPlace> in_place = {};
};

/// What a planner is asked for. All shapes are known, and at least one output has elements, unless the op is stateful.
struct KernelRequest {
  const Op& op;
  const Specs& inputs;
  const Specs& outputs;
  const std::string& backend;
  /// Either empty, or a tensor for each input. A concrete one has the value that the input has in every run.
  std::span<const Tensor> values = {};
};

/// Prepares a kernel, or declines. If all its planners decline, an op runs as its decomposition, or else on the
/// reference backend.
using KernelPlanner = std::function<std::optional<Kernel>(const KernelRequest&)>;

/// A kernel's set-up and clean-up. Both run with the registry locked.
struct KernelHooks {
  /// Called when the kernel's backend starts, which is at its first use; at once if it has started.
  std::function<void()> set_up = {};
  /// Called when the backend ends, or when the kernel leaves a backend that has started.
  std::function<void()> dispose = {};
};

/// One backend's way into the kernel registry, which is one for the process and safe across threads. A backend comes to
/// be with its first kernel. Every change takes effect at the next call of functions that are compiled already.
class KernelTable {
 public:
  explicit KernelTable(std::string backend) : backend_(std::move(backend)) {}

  /// Replaces all the op's kernels, with a warning if it has any. A graph is not fused if one of its ops has lost a
  /// built-in kernel.
  void add(const std::string& op, KernelPlanner planner, KernelHooks hooks = {});
  /// Throws NotFoundError if the op has no kernel.
  void remove(const std::string& op);
  /// Makes a new backend with the same kernels and fusions.
  KernelTable copy_to(const std::string& new_backend) const;
  /// Ends the backend, as the end of the process does. It starts again when it is next used.
  void shut_down();

  /// `plan(definition, request)` is asked for ops made from `Definition`.
  template <class Definition, class Planner>
  void add(Planner plan) {
    add(Definition::name, planner_of<Definition>(plan));
  }
  /// Adds a planner that is asked only where the first input has this dtype. It replaces only a kernel for that dtype,
  /// and is asked before the op's other kernels, which get what it declines.
  template <class Definition, class Planner>
  void add(DType dtype, Planner plan) {
    add(Definition::name, dtype, planner_of<Definition>(plan), {});
  }

  /// A planner that asks each of the op's planners in turn; empty if the backend has none.
  KernelPlanner find(std::string_view op) const;
  /// The names of the ops that have a kernel, sorted.
  std::vector<std::string> ops() const;

 private:
  template <class Definition, class Planner>
  static KernelPlanner planner_of(Planner plan) {
    return [plan](const KernelRequest& request) -> std::optional<Kernel> {
      return plan(*request.op.as<Definition>(), request);
    };
  }
  void add(const std::string& op, std::optional<DType> dtype, KernelPlanner planner, KernelHooks hooks);

  std::string backend_;
};

}  // namespace lamina
