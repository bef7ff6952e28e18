#include "functions/operation_count.h"

#include <algorithm>
#include <array>

#include "compiler/profile.h"
#include "compiler/specialize.h"
#include "compiler/substitute_op.h"
#include "functions/control/loop.h"
#include "functions/control/sparse_step.h"
#include "ir/trace.h"
#include "ops/attention.h"
#include "ops/attention_cache.h"
#include "ops/conv.h"
#include "ops/matmul.h"
#include "ops/stored_products.h"

namespace lamina::detail {
namespace {

constexpr std::array<std::string_view, 12> ops_without_arithmetic = {
    "argmax", "barrier", "broadcast_to", "concatenate", "copy",      "equal",
    "gather", "reshape", "set_rows",     "slice",       "transpose", "unslice"};

double count_of(Dim length) { return static_cast<double>(int64_t{length}); }
double elements(const Spec& spec) { return count_of(spec.shape.elements()); }

/// Each element of `y` is a sum over one filter. Padding counts like any other input.
double conv_terms(const Spec& y, const Spec& kernel) {
  return elements(y) * elements(kernel) / std::max(1.0, count_of(kernel.shape.back()));
}

/// The terms of a matrix product or convolution; nothing for an op that is no product.
std::optional<double> product_terms(const Op& op, const Specs& inputs, const Specs& outputs) {
  if (const auto* matmul = op.as<prim::MatMul>())
    return elements(outputs[0]) * count_of(inputs[0].shape[inputs[0].rank() - (matmul->transpose_a ? 2 : 1)]);
  if (prim::is_stored_product(op) || op.as<prim::QuantizedMatMul>() != nullptr)
    return elements(outputs[0]) * count_of(inputs[0].shape[1]);
  if (op.as<prim::Conv>() != nullptr) return conv_terms(outputs[0], inputs[1]);
  if (op.as<prim::ConvInputGrad>() != nullptr) return conv_terms(inputs[0], inputs[1]);
  if (op.as<prim::ConvKernelGrad>() != nullptr) return conv_terms(inputs[1], outputs[0]);
  return {};
}

double count_graph(const Graph& graph, const Specs& inputs);

double count_bodies(const BodyOp& op, const Specs& inputs, const Specs& outputs) {
  const Graph& first = op.bodies.at(0)->graph();
  if (const auto* loop = dynamic_cast<const Loop*>(&op)) {
    const double rounds = loop->options.sequences > 0 ? count_of(inputs[loop->options.carries].shape[0]) : 1;
    return rounds * count_graph(first, loop->round_inputs(inputs));
  }
  if (const auto* step = dynamic_cast<const SparseStep*>(&op)) {
    const Specs block = specs_of(first.inputs);
    const double rows = step->options.skips_untouched ? elements(inputs[1]) : count_of(outputs[0].shape[0]);
    return elements(inputs[0]) + rows / count_of(block[0].shape[0]) * count_graph(first, block);
  }
  // A branch takes the op's last inputs.
  double most = 0;
  for (size_t i = 0; i < op.running_body_count(); ++i) {
    const Graph& body = op.bodies[i]->graph();
    most = std::max(most, count_graph(body, part(inputs, inputs.size() - body.inputs.size())));
  }
  return most;
}

/// Counts the operations of an op without a decomposition.
double count_primitive(const Op& op, const Specs& inputs, const Specs& outputs) {
  if (const std::optional<double> terms = product_terms(op, inputs, outputs)) return 2 * *terms;
  if (const BodyOp* with_bodies = as_body_op(op)) return count_bodies(*with_bodies, inputs, outputs);
  if (std::ranges::count(ops_without_arithmetic, op.name()) > 0) return 0;
  double most = 0;
  for (const Spec& spec : joined(inputs, outputs)) most = std::max(most, elements(spec));
  return most;
}

double count_graph(const Graph& graph, const Specs& inputs) {
  const Graph primitives = specialize(graph, inputs, [](const Op& op, const Specs& in, const Specs& out) {
    return host_kernel_of(op) != nullptr || product_terms(op, in, out).has_value();
  });
  double total = 0;
  for (const Node& node : primitives.nodes)
    total += count_primitive(*node.op, specs_of(node.inputs), specs_of(node.outputs));
  return total;
}

}  // namespace

double operation_count(const OpPtr& op, const Specs& inputs) {
  if (const auto* substitute = dynamic_cast<const SubstituteOp*>(op.get())) {
    double total = 0;
    for (const OpCall& call : substitute->replaced) total += operation_count(call.op, call.inputs);
    return total;
  }
  // The decomposition of this op compares every row with every other, but it only lists rows.
  if (op->name() == "find_rows") return 0;
  // The decompositions of these read a whole cache. How full it is shows only when they run, so it counts as empty.
  if (op->as<prim::WriteCache>() != nullptr) return 0;
  if (op->as<prim::CachedAttention>() != nullptr) {
    using enum prim::CachedAttention::Input;
    return operation_count(std::make_shared<OpOf<prim::DotProductAttention>>(prim::DotProductAttention()),
                           {inputs[query], inputs[key], inputs[value]});
  }
  const EagerScope apart;
  const Graph graph = [&] {
    Trace trace(Trace::Kind::compiler);
    return trace.finish(trace.append(op, trace.add_inputs(inputs), op->infer(inputs)));
  }();
  return count_graph(graph, inputs);
}

}  // namespace lamina::detail
