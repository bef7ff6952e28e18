#include "serving/model/served_graph.h"

#include <lamina/graph/internal/functions.h>
#include <lamina/graph/internal/ops.h>
#include <lamina/graph/internal/rows.h>

#include <algorithm>

#include "core/model/flat_trace.h"

namespace lamina::detail {
namespace {

void refuse_carried_state(const Graph& graph) {
  for (const Node& node : graph.nodes) {
    const AssignVariables* assign = as_assign(*node.op);
    if (assign == nullptr) continue;
    for (const Variable& variable : assign->variables) {
      require(variable.role() == Role::rng,
              "the model carries the state '{}' from one call to the next, so one client's requests would change "
              "another's answers. Serve a model without `stateful`, and send it whole sequences.",
              variable.name());
    }
  }
}

/// However narrow its heads are, an attention's score was measured to take as long as 60 operations of a product.
double operations_of_scores(const Op& op, const Specs& inputs) {
  constexpr double operations_per_score = 60;
  if (op.as<prim::DotProductAttention>() == nullptr) return 0;
  const Shape &query = inputs[0].shape, &key = inputs[1].shape;
  double operations = operations_per_score;
  for (const Dim length : {query[0], query[1], query[2], key[1]}) operations *= static_cast<double>(int64_t{length});
  return operations;
}

bool has_open_shape(const Tensor& value) { return !value.shape().known(); }

}  // namespace

ServedGraph::ServedGraph(const Model& model) : input_names_(model.input_names()), output_names_(model.output_names()) {
  for (const Tensor& input : model.inputs()) {
    require(input.rank() > 0, "the input '{}' has no axis of rows.", input_names_[inputs_.size()]);
    inputs_.push_back(without_symbols(input.spec()));
    if (input.shape()[0].known()) fixed_rows_ = input.shape()[0];
  }
  graph_ =
      flat_trace(inputs_, [&](const Tensors& inputs) -> Tensors { return model(inputs, {.training = false}, {}); });
  refuse_carried_state(graph_);
  for (size_t i = 0; i < graph_.outputs.size(); ++i) {
    const Shape shape = without_symbols(graph_.outputs[i].spec()).shape;
    require(shape.rank() > 0 && (!shape[0].known() || shape[0] == fixed_rows_),
            "the output '{}' has shape {}, so it has no answer for each row.", output_names_[i], shape);
  }
}

std::shared_ptr<const BatchFacts> ServedGraph::facts_for(const Specs& inputs) const {
  const auto matches = [&](const BatchFacts& facts) { return facts.inputs == inputs; };
  if (std::shared_ptr<const BatchFacts> facts = known_.find(matches)) return facts;
  const std::lock_guard lock(finding_);
  const std::shared_ptr<const BatchFacts> facts = known_.find(matches);
  return facts != nullptr ? facts : known_.add(find_facts(inputs));
}

BatchFacts ServedGraph::find_facts(const Specs& inputs) const {
  for (size_t i = 0; i < inputs.size(); ++i) {
    require(compatible(inputs[i].shape, inputs_[i].shape), "the input '{}' has shape {}, got {}.", input_names_[i],
            inputs_[i].shape, inputs[i].shape);
  }
  BatchFacts facts = {inputs};
  const EagerScope apart;
  Trace scratch(Trace::Kind::compiler);
  Replay sized;
  sized.bind(graph_.inputs, scratch.add_inputs(inputs));
  for (const Node& node : graph_.nodes) {
    sized.run(node);
    if (node.op->effect() != Effect::pure || std::ranges::none_of(node.outputs, has_open_shape)) continue;
    const Specs operands = specs_of(sized.values(node.inputs));
    facts.operations +=
        std::max(operation_count(sized.dims.resolve(node.op), operands), operations_of_scores(*node.op, operands));
    for (const Tensor& output : sized.values(node.outputs)) {
      auto bytes = static_cast<double>(size_of(output.dtype()));
      for (const Dim length : output.shape()) bytes *= length.known() ? static_cast<double>(length.code()) : 1;
      facts.widest_bytes = std::max(facts.widest_bytes, bytes);
    }
  }
  facts.outputs = specs_of(sized.values(graph_.outputs));
  for (size_t i = 0; i < facts.outputs.size(); ++i) {
    const Shape& shape = facts.outputs[i].shape;
    require(shape.known() && shape[0] == inputs[0].shape[0],
            "for {} rows the output '{}' has shape {}, so it has no answer for each.", inputs[0].shape[0],
            output_names_[i], shape);
  }
  facts.has_independent_rows = has_independent_rows(graph_, inputs);
  return facts;
}

}  // namespace lamina::detail
