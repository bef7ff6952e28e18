#include "compiler/lower.h"

#include <lamina/graph/device.h>

#include <algorithm>

#include "compiler/backend.h"
#include "compiler/kernel_registry.h"
#include "compiler/simplify.h"
#include "compiler/specialize.h"
#include "compiler/verify.h"
#include "ir/context.h"
#include "ir/host_kernel.h"
#include "ir/trace.h"

namespace lamina::detail {

std::vector<RewriteRule> rules_for(const std::string& backend) {
  std::vector<RewriteRule> rules;
  for (const auto list : {simplification_rules(), backend_named(backend).rules})
    rules.insert(rules.end(), list.begin(), list.end());
  return rules;
}

Graph lower(const Graph& graph, const Specs& inputs, const std::string& backend,
            const std::vector<RewriteRule>& rules) {
  const EagerScope apart;
  const DeviceScope device(backend);
  const PrecisionScope as_recorded(Precision::full);
  const Backend traits = backend_named(backend);
  // Before the rules it is enough that the op has a kernel. After them, that must also take these shapes and types.
  const auto keeps_whole = [&](bool asks_kernels) -> KeepsWhole {
    return [&, asks_kernels](const Op& op, const Specs& in, const Specs& out) {
      if (does_nothing(op, out) || host_kernel_of(op) != nullptr) return true;
      if (traits.keeps_whole != nullptr) return traits.keeps_whole(op, in);
      return asks_kernels ? plan_kernel({op, in, out, backend}).has_value() : has_kernel(backend, op.name());
    };
  };

  Graph lowered = specialize(graph, inputs, keeps_whole(false), traits.decompose);
  const Specs results = specs_of(lowered.outputs);
  const auto checked = [&](Graph after, std::string_view pass) {
    if (verifies_graphs()) verify(after, results, pass);
    return after;
  };
  lowered = checked(std::move(lowered), "specialize");

  // A rule could fuse away the very op whose kernel a user has replaced.
  const bool has_users_kernel = std::any_of(lowered.nodes.begin(), lowered.nodes.end(),
                                            [&](const Node& node) { return overrides_built_in(backend, node); });
  GraphEditor editor(std::move(lowered));
  for (const RewriteRule& rule : rules) {
    if (!has_users_kernel && editor.apply(rule) && verifies_graphs()) verify(editor.graph(), results, rule.name);
  }

  // This also removes the common subexpressions that the rules have made.
  lowered = checked(specialize(std::move(editor).finish(), inputs, keeps_whole(true), traits.decompose), "specialize");
  return traits.fuse != nullptr ? checked(traits.fuse(lowered), "fuse") : std::move(lowered);
}

}  // namespace lamina::detail
