#include "core/tracker.h"

#include <lamina/graph/internal/ir.h>

#include <algorithm>
#include <memory_resource>
#include <unordered_set>

namespace lamina::detail {
namespace {

constexpr size_t none = SIZE_MAX;

class ValueSet {
 public:
  explicit ValueSet(const Tensors& values) { add(values); }
  void add(const Tensors& values) {
    for (const Tensor& value : values) members_.insert(value.identity());
  }
  bool has_any(const Tensors& values) const {
    return std::any_of(values.begin(), values.end(),
                       [&](const Tensor& value) { return members_.contains(value.identity()); });
  }

 private:
  // A large model's set has a member for each value. Freeing those one by one would scatter the heap.
  std::pmr::monotonic_buffer_resource memory_;
  std::pmr::unordered_set<const TensorState*> members_{&memory_};
};

bool is_stateful(const Node& node) { return node.op->effect() == Effect::stateful; }

/// For each read, the last write to its variable before it; `none` for all other nodes.
std::vector<size_t> writes_seen(std::span<const Node> nodes) {
  std::vector<size_t> seen(nodes.size(), none);
  std::unordered_map<const VariableState*, size_t> last_write;
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (const AssignVariables* assign = as_assign(*nodes[i].op)) {
      for (const Variable& variable : assign->variables) last_write[variable.identity()] = i;
    } else if (const ReadVariable* read = as_read(*nodes[i].op)) {
      if (const auto found = last_write.find(read->variable.identity()); found != last_write.end())
        seen[i] = found->second;
    }
  }
  return seen;
}

/// Whether each node runs anyway, because `outputs` or a later stateful node need it.
std::vector<bool> consumed_by(std::span<const Node> nodes, const Tensors& outputs) {
  const std::vector<size_t> seen = writes_seen(nodes);
  std::vector<bool> consumed(nodes.size());
  ValueSet needed(outputs);
  for (size_t i = nodes.size(); i-- > 0;) {
    if (needed.has_any(nodes[i].outputs)) consumed[i] = true;
    if (!consumed[i] && !is_stateful(nodes[i])) continue;
    needed.add(nodes[i].inputs);
    if (seen[i] != none) consumed[seen[i]] = true;
  }
  return consumed;
}

}  // namespace

const RegisteredWrites& register_writes(Trace& trace) {
  const auto writes = std::make_shared<RegisteredWrites>();
  trace.user_data = writes;
  return *writes;
}

UpdateScope::UpdateScope() : trace_(Trace::active()), first_(trace_ != nullptr ? trace_->nodes().size() : 0) {}

std::span<const Node> UpdateScope::nodes() const {
  if (trace_ == nullptr || trace_->user_data == nullptr) return {};
  return std::span(trace_->nodes()).subspan(first_);
}

void UpdateScope::add(size_t own_index) const {
  static_cast<RegisteredWrites*>(trace_->user_data.get())->insert(first_ + own_index);
}

void UpdateScope::close(const Tensors& outputs) const {
  const std::span<const Node> own = nodes();
  if (std::none_of(own.begin(), own.end(), is_stateful)) return;
  const std::vector<bool> consumed = consumed_by(own, outputs);
  for (size_t i = 0; i < own.size(); ++i) {
    if (is_stateful(own[i]) && !consumed[i]) add(i);
  }
}

void UpdateScope::close_explicitly() const {
  const std::span<const Node> own = nodes();
  for (size_t i = 0; i < own.size(); ++i) {
    if (is_stateful(own[i])) add(i);
  }
}

}  // namespace lamina::detail
