#include "autodiff/gradient_registry.h"

#include <lamina/graph/gradient.h>

#include <algorithm>
#include <atomic>
#include <map>

#include "ir/tensor_state.h"

namespace lamina {
namespace {

struct Rules {
  std::mutex mutex;
  std::map<std::string, GradientRule, std::less<>> by_op;
};

Rules& registered() {
  static Rules all;
  return all;
}

std::atomic<uint64_t> version = 0;

void keep_only(Tensors& values, const std::optional<std::vector<size_t>>& used) {
  for (size_t i = 0; used && i < values.size(); ++i) {
    if (std::find(used->begin(), used->end(), i) != used->end()) continue;
    values[i] = Tensor(std::make_shared<detail::TensorState>(
        detail::TensorState{.spec = values[i].spec(), .serial = detail::serial_of(values[i])}));
  }
}

}  // namespace

void register_gradient(const std::string& op, GradientRule rule) {
  require(rule.vjp != nullptr, "the gradient for '{}' needs a function.", op);
  const std::lock_guard lock(registered().mutex);
  if (!registered().by_op.insert_or_assign(op, std::move(rule)).second)
    warn(format_text("the gradient for '{}' is replaced.", op));
  ++version;
}

void unregister_gradient(const std::string& op) {
  const std::lock_guard lock(registered().mutex);
  if (registered().by_op.erase(op) == 0) throw NotFoundError(format_text("no gradient is registered for '{}'.", op));
  ++version;
}

std::optional<GradientRule> find_gradient(std::string_view op) {
  if (version == 0) return {};
  const std::lock_guard lock(registered().mutex);
  const auto found = registered().by_op.find(op);
  return found == registered().by_op.end() ? std::nullopt : std::optional(found->second);
}

uint64_t detail::gradient_registry_version() { return version; }

detail::Node detail::kept_for_gradient(Node node) {
  if (const std::optional<GradientRule> rule = find_gradient(node.op->name())) {
    keep_only(node.inputs, rule->used_inputs);
    keep_only(node.outputs, rule->used_outputs);
  }
  return node;
}

}  // namespace lamina
