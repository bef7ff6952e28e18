#include "jobs/moved_targets.h"

#include <lamina/graph/internal/ir.h>
#include <lamina/layers/internal/core.h>

#include <algorithm>
#include <set>
#include <unordered_map>

#include "core/losses/loss_facts.h"
#include "core/model/model_state.h"

namespace lamina::detail {
namespace {

/// What is known of a value that follows from moved pictures.
struct Moved {
  /// The last node that gives pictures in the layer that moved them.
  const Node* warp = nullptr;
  /// Whether its numbers still stand for places in the picture, as they do after a Flatten but not after a Dense.
  bool has_places = false;
};

bool is_feature_map(const Shape& shape) {
  return shape.rank() >= 4 &&
         std::count_if(shape.begin() + 1, shape.end(), [](Dim length) { return length != 1; }) >= 2;
}

bool mixes_places(const Node& node) {
  const std::string_view op = node.op->name();
  if (op != "sum" && op != "max") return op == "matmul" || op == "recurrence" || op == "scan";
  return node.inputs[0].rank() < 4 || node.op->attributes().at("axes") != Config::list({node.inputs[0].rank() - 1});
}

/// Whether a row of the output has the picture's size, however it is laid out.
bool has_size_of(const Shape& pictures, const Shape& output, const Loss& loss) {
  const Dim pixels = Shape{pictures[1], pictures[2]}.elements();
  if (output.rank() < 2 || !pixels.known() || pixels == 1) return false;
  if (output.rank() > 2) return output[1] == pixels || (output[1] == pictures[1] && output[2] == pictures[2]);
  const bool has_classes = class_of(loss).find("Categorical") != std::string::npos;
  return !has_classes && (output[1] == pixels || output[1] == Shape{pixels, pictures[3]}.elements());
}

std::set<std::string> names_of_moving_layers(const Model& model) {
  std::set<std::string> names;
  for (const LayerVariables& each : variables_by_path(model)) {
    if (each.layer.traits().moves_pixels) names.insert(each.layer.name());
  }
  return names;
}

/// A transposition only brings the pictures back into the layer's data format.
bool gives_moved_pictures(const Node& node, const std::set<std::string>& moving_layers) {
  return node.origin != nullptr && node.origin->training && moving_layers.contains(node.origin->name) &&
         !node.outputs.empty() && node.outputs[0].rank() == 4 && node.op->name() != "transpose";
}

Graph training_graph_of(const Model& model) {
  const EagerScope apart;
  Trace trace;
  Tensors inputs;
  for (const Tensor& input : model.inputs()) inputs.push_back(trace.add_input(without_symbols(input.spec())));
  return trace.finish(model(inputs, {.training = true}, {}));
}

}  // namespace

void require_unmoved_targets(const Model& model) {
  const std::set<std::string> moving_layers = names_of_moving_layers(model);
  if (moving_layers.empty()) return;
  const Graph graph = training_graph_of(model);
  std::unordered_map<const TensorState*, Moved> moved;
  for (const Node& node : graph.nodes) {
    Moved from;
    for (const Tensor& input : node.inputs) {
      const auto found = moved.find(input.identity());
      if (found == moved.end() || node.op->name() == "size") continue;
      from = {found->second.warp, from.has_places || found->second.has_places};
    }
    if (gives_moved_pictures(node, moving_layers)) from.warp = &node;
    if (from.warp == nullptr) continue;
    for (const Tensor& output : node.outputs) {
      const bool has_places =
          output.rank() >= 4 ? is_feature_map(output.shape()) : from.has_places && !mixes_places(node);
      moved[output.identity()] = {from.warp, has_places};
    }
  }
  const std::vector<Objective::Output>& outputs = steps_of(model).objective.outputs();
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::optional<Loss>& loss = outputs[i].loss;
    const auto found = moved.find(graph.outputs.at(i).identity());
    if (!loss || found == moved.end()) continue;
    const Node& warp = *found->second.warp;
    if (!found->second.has_places && !has_size_of(warp.outputs[0].shape(), graph.outputs[i].shape(), *loss)) continue;
    refuse(
        "the layer '{}' moves the pictures at random, but not the targets of '{}', which has an output for each pixel. "
        "Move that layer to `augment` in data.train, which moves the targets too.",
        warp.origin->name, outputs[i].name);
  }
}

}  // namespace lamina::detail
