#pragma once

#include "compiler/editor.h"

namespace lamina::detail {

/// The rules that `lower` runs for a backend, in order.
std::vector<RewriteRule> rules_for(const std::string& backend);

/// A graph without variables, made ready for `make_plan`: specialized, rewritten, and in ops that have kernels.
Graph lower(const Graph& graph, const Specs& inputs, const std::string& backend, const std::vector<RewriteRule>& rules);
inline Graph lower(const Graph& graph, const Specs& inputs, const std::string& backend) {
  return lower(graph, inputs, backend, rules_for(backend));
}

}  // namespace lamina::detail
