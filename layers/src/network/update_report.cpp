// What a layer says of its updates, from a training trace that is never run.

#include <lamina/graph/internal/ir.h>

#include <algorithm>

#include "core/layer_state.h"
#include "core/tracker.h"
#include "network/network_body.h"

namespace lamina {

struct detail::UpdateReport {
  Graph graph;
  /// For each node.
  std::vector<Sources> sources;
  RegisteredWrites registered;
  std::vector<Guard> guards;
};

namespace {

using detail::UpdateReport;

std::shared_ptr<const UpdateReport> trace_call(const Layer& layer, Specs inputs) {
  const detail::EagerScope apart;
  detail::Trace trace;
  const detail::RegisteredWrites& registered = register_writes(trace);
  for (Spec& spec : inputs) spec = detail::without_symbols(spec);
  Tensors outputs = layer(trace.add_inputs(inputs), {.training = true}, {});
  const auto report =
      std::make_shared<UpdateReport>(UpdateReport{trace.finish(std::move(outputs)), {}, registered, trace.guards()});
  report->sources = sources_of_nodes(report->graph, report->graph.inputs);
  return report;
}

std::shared_ptr<const UpdateReport> own_report(const Layer& layer) {
  detail::LayerState& state = detail::state_of(layer);
  require(layer.built(), "{} '{}' has not been called yet, so its updates are not known.", layer.class_name(),
          layer.name());
  const std::lock_guard lock(state.mutex);
  if (state.report == nullptr || !all_hold(state.report->guards)) state.report = trace_call(layer, state.built_for);
  return state.report;
}

/// The layers around a node, without the one that was asked, unless it is the only one.
std::string layer_path(const detail::Node& node) {
  std::vector<std::string> names;
  for (const detail::Origin* origin = node.origin.get(); origin != nullptr; origin = origin->outer.get()) {
    if (origin->kind == detail::Origin::Kind::layer) names.push_back(origin->name);
  }
  if (names.size() > 1) names.pop_back();
  std::string path;
  for (auto name = names.rbegin(); name != names.rend(); ++name) path += (path.empty() ? "" : "/") + *name;
  return path;
}

UpdateKind kind_of(const UpdateReport& report, size_t index) {
  return report.sources[index].inputs ? UpdateKind::conditional : UpdateKind::unconditional;
}

/// The stateful nodes whose index `selects` takes.
template <class Selects>
Updates selected(const UpdateReport& report, Selects&& selects) {
  Updates updates;
  for (size_t index = 0; index < report.graph.nodes.size(); ++index) {
    const detail::Node& node = report.graph.nodes[index];
    if (node.op->effect() != Effect::stateful || !selects(index)) continue;
    const detail::AssignVariables* assign = detail::as_assign(*node.op);
    updates.push_back({layer_path(node), assign != nullptr ? assign->source : std::string(node.op->name()),
                       assign != nullptr ? assign->variables : Variables(), kind_of(report, index)});
  }
  return updates;
}

Updates registered(const UpdateReport& report, UpdateKind kind) {
  return selected(report,
                  [&](size_t index) { return report.registered.contains(index) && kind_of(report, index) == kind; });
}

/// Where each of `tensors` is among the network's inputs; nothing if the layer is no network or one is not.
std::optional<std::vector<size_t>> input_positions(const Layer& layer, const Tensors& tensors) {
  const detail::NetworkBody* network = detail::as_network(layer);
  if (network == nullptr) return {};
  const Tensors& inputs = network->graph.inputs;
  std::vector<size_t> positions;
  for (const Tensor& tensor : tensors) {
    const auto found = std::find_if(inputs.begin(), inputs.end(),
                                    [&](const Tensor& input) { return input.identity() == tensor.identity(); });
    if (found == inputs.end()) return {};
    positions.push_back(found - inputs.begin());
  }
  return positions;
}

}  // namespace

std::string to_text(UpdateKind kind) { return kind == UpdateKind::conditional ? "conditional" : "unconditional"; }

Updates Layer::updates() const {
  const auto report = own_report(*this);
  return selected(*report, [&](size_t index) { return report->registered.contains(index); });
}

Updates Layer::updates(UpdateKind kind) const { return registered(*own_report(*this), kind); }

Updates Layer::writes() const {
  return selected(*own_report(*this), [](size_t) { return true; });
}

Updates Layer::updates_for(const TensorList& inputs) const {
  if (inputs.empty()) return updates(UpdateKind::unconditional);
  const auto positions = input_positions(*this, inputs);
  if (!positions) return registered(*trace_call(*this, specs_of(inputs)), UpdateKind::conditional);

  const auto report = own_report(*this);
  Tensors chosen;
  for (const size_t position : *positions) chosen.push_back(report->graph.inputs[position]);
  const std::vector<detail::Sources> sources = sources_of_nodes(report->graph, chosen);
  return selected(*report, [&](size_t index) { return report->registered.contains(index) && sources[index].inputs; });
}

void Layer::run_unconditional_updates() const {
  const auto report = own_report(*this);
  detail::Graph part;
  for (size_t i = 0; i < report->sources.size(); ++i) {
    if (!report->sources[i].inputs) part.nodes.push_back(report->graph.nodes[i]);
  }
  prune(part);
  replay(part, {});
}

}  // namespace lamina
