#include "compiler/compile.h"

#include <lamina/graph/detail/precision.h>
#include <lamina/graph/detail/trace.h>
#include <lamina/graph/device.h>

#include <algorithm>

#include "backends/accelerator.h"
#include "backends/kernel_registry.h"
#include "compiler/simplify.h"
#include "compiler/specialize.h"
#include "host_kernel.h"

namespace lamina::detail {

std::vector<RewriteRule> rules_for(const std::string& backend) {
  std::vector<RewriteRule> rules;
  for (const auto list : {simplification_rules(), rewrite_rules_of(backend)})
    rules.insert(rules.end(), list.begin(), list.end());
  return rules;
}

Graph lower(const Graph& graph, const Specs& inputs, const std::string& backend,
            const std::vector<RewriteRule>& rules) {
  const EagerScope apart;
  const DeviceScope device(backend);
  const PrecisionScope as_recorded(Precision::full);
  if (Accelerator* accelerator = accelerator_of(backend)) return accelerator->lower(graph, inputs);
  Graph specialized = specialize(graph, inputs, [&](const Op& op, const Specs&, const Specs&) {
    return host_kernel_of(op) != nullptr || has_kernel(backend, op.name());
  });
  // A rule could fuse away the very op whose kernel a user has replaced.
  const bool has_users_kernel = std::any_of(specialized.nodes.begin(), specialized.nodes.end(), [&](const Node& node) {
    return is_built_in_kernel_changed(backend, node.op->name());
  });
  GraphEditor editor(std::move(specialized));
  for (const RewriteRule& rule : rules) {
    if (!has_users_kernel) editor.apply(rule);
  }
  // A kernel may yet decline these shapes or types.
  return specialize(std::move(editor).finish(), inputs, [&](const Op& op, const Specs& in, const Specs& out) {
    return does_nothing(op, out) || host_kernel_of(op) != nullptr || plan_kernel({op, in, out, backend}).has_value();
  });
}

}  // namespace lamina::detail
