#include "compiler/compile.h"

#include <lamina/graph/detail/trace.h>
#include <lamina/graph/device.h>

#include "backends/kernel_registry.h"
#include "compiler/simplify.h"
#include "compiler/specialize.h"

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
  GraphEditor editor(specialize(
      graph, inputs, [&](const Op& op, const Specs&, const Specs&) { return has_kernel(backend, op.name()); }));
  for (const RewriteRule& rule : rules) editor.apply(rule);
  // A kernel may yet decline these shapes or types.
  return specialize(std::move(editor).finish(), inputs, [&](const Op& op, const Specs& in, const Specs& out) {
    return does_nothing(op, out) || plan_kernel({op, in, out, backend}).has_value();
  });
}

}  // namespace lamina::detail
