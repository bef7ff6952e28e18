// Branches and loops, whose bodies become graphs inside their nodes.

#include "base/lists.h"
#include "functions/control/cond.h"
#include "functions/control/loop.h"
#include "functions/serving/fold_weights.h"
#include "onnx/rules.h"

namespace lamina::detail {
namespace {

/// The body reads its last inputs, `shared`, from the graph around it. `unread` are inputs that ONNX
/// puts before its first.
OnnxGraph body_graph(OnnxTranslator& out, const Graph& body, const Tensors& shared, const Specs& unread = {}) {
  const size_t port_count = body.inputs.size() - shared.size();
  Tensors constants(port_count);
  for (const Tensor& value : shared) constants.push_back(value.concrete() ? value : Tensor());
  const Graph folded = fold_weights(body, constants);

  OnnxTranslator inner(out.symbols, out.symbols.new_name(out.scope + "body"));
  inner.scope = out.scope;
  const auto new_port = [&](const char* name, const Spec& spec) {
    return OnnxPort{out.symbols.new_name(inner.graph.name + name), spec};
  };
  for (const Spec& spec : unread) inner.graph.inputs.push_back(new_port("/input", spec));
  auto input = folded.inputs.begin();
  for (size_t i = 0; i < port_count; ++i, ++input)
    inner.set(*input, inner.graph.inputs.emplace_back(new_port("/input", input->spec())).name);
  for (const Tensor& value : shared) {
    if (!value.concrete()) inner.set(*input++, out.held(value).name, out.order_of(value));
  }
  inner.translate(folded);
  for (const Tensor& output : folded.outputs)
    inner.add_output(inner.name_of(output), new_port("/output", output.spec()));
  return std::move(inner.graph);
}

OnnxNames names_of_all(OnnxTranslator& out, const Tensors& values) {
  OnnxNames names;
  for (const Tensor& value : values) names.push_back(out.name_of(value));
  return names;
}

void set_results(OnnxTranslator& out, const Tensors& results, const char* type, const OnnxNames& inputs,
                 const OnnxAttributes& attributes) {
  if (results.empty()) return;
  const OnnxNames names = out.add_several(results.size(), type, inputs, attributes);
  for (size_t i = 0; i < names.size(); ++i) out.set(results[i], names[i]);
}

void write_cond(OnnxTranslator& out, const Node& node, const Cond& op) {
  const Tensors shared = part(node.inputs, 1);
  set_results(out, node.outputs, "If", {out.name_of(node.inputs[0])},
              {{"then_branch", body_graph(out, op.bodies[0]->graph(), shared)},
               {"else_branch", body_graph(out, op.bodies[1]->graph(), shared)}});
}

/// A while's first carry is its condition. ONNX gives the body the number of the round before that.
void write_while(OnnxTranslator& out, const Node& node, const Loop& op) {
  const size_t carries = op.options.carries;
  const OnnxGraph body = body_graph(out, op.bodies[0]->graph(), part(node.inputs, carries), {{{}, DType::int64}});
  set_results(out, part(node.outputs, 1), "Loop",
              joined(OnnxNames(1), names_of_all(out, part(node.inputs, 0, carries))), {{"body", body}});
  out.set_same(node.outputs[0], tensor(0, DType::boolean));
}

void write_scan(OnnxTranslator& out, const Node& node, const Loop& op) {
  const size_t carries = op.options.carries, sequences = op.options.sequences;
  Positions kept;
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (i < carries || out.is_needed(node.outputs[i])) kept.push_back(static_cast<int64_t>(i));
  }
  Graph round = op.bodies[0]->graph();
  round.outputs = picked(round.outputs, kept);
  OnnxAttributes attributes = {{"body", body_graph(out, round, part(node.inputs, carries + sequences))},
                               {"num_scan_inputs", sequences}};
  if (op.options.reverse) {
    attributes.emplace_back("scan_input_directions", Ints(sequences, 1));
    if (kept.size() > carries) attributes.emplace_back("scan_output_directions", Ints(kept.size() - carries, 1));
  }
  set_results(out, picked(node.outputs, kept), "Scan", names_of_all(out, part(node.inputs, 0, carries + sequences)),
              attributes);
}

}  // namespace

bool write_control_flow(OnnxTranslator& out, const Node& node) {
  if (const auto* cond = dynamic_cast<const Cond*>(node.op.get())) {
    write_cond(out, node, *cond);
  } else if (const auto* loop = dynamic_cast<const Loop*>(node.op.get())) {
    (loop->options.sequences == 0 ? write_while : write_scan)(out, node, *loop);
  } else {
    return false;
  }
  return true;
}

}  // namespace lamina::detail
