#include "pretrained/new_head.h"

#include <lamina/io/internal/text.h>
#include <lamina/layers/internal/core.h>

#include <algorithm>

#include "core/model/compile_config.h"
#include "core/model/flat_calls.h"
#include "core/model/provenance.h"
#include "pretrained/merged_weights.h"

namespace lamina::detail {
namespace {

NewHead::Product product_of(const Layer& dense) {
  const Tensors weights = merged_weights(dense);
  const Tensor& kernel = weights.at(0);
  const Config arguments = dense.config().arguments();
  return {dense.name(), arguments.at("activation"), kernel,
          arguments.at("use_bias").as_bool() ? weights.at(1) : ops::zeros({kernel.shape()[1]})};
}

void fold_scale(NewHead::Product& last, const Layer& rescaling) {
  const auto numbers = [&](const char* key) {
    std::vector<float> values;
    for (const Config& each : rescaling.config().arguments().take(key).one_or_more())
      values.push_back(static_cast<float>(each.as_real()));
    return tensor(values, {values.size()});
  };
  last.kernel = last.kernel * numbers("scale");
  last.bias = last.bias * numbers("scale") + numbers("offset");
}

/// The function of a layer that is only an activation, or null.
Config activation_of(const CallSummary& call) {
  Config arguments = call.layer ? call.layer->config().arguments() : Config();
  if (call.class_name == "Softmax" && arguments.take("axis").one_or_more() == std::vector{Config(-1)}) return "softmax";
  return call.class_name == "Activation" ? arguments.take("activation") : Config();
}

void add_default_labels(std::vector<std::string>& labels, int units) {
  while (std::ssize(labels) < units) labels.push_back(format_text("LABEL_{}", labels.size()));
}

bool is_op_call(const CallSummary& call) { return call.class_name.starts_with("ops."); }

}  // namespace

std::optional<NewHead> new_head_of(const Model& model) {
  if (model.outputs().size() != 1) return {};
  const std::vector<CallSummary> calls = flat_calls_of(model);
  const CallSummary* call = &*std::ranges::find_if(calls, &CallSummary::is_output);
  const auto is_new = [](const CallSummary& each) {
    return each.layer && !is_op_call(each) && each.sources.size() == 1 &&
           heritage_of(*each.layer).pretrained == nullptr;
  };
  NewHead head;
  std::optional<Layer> scale;
  if (is_new(*call) && call->class_name == "Rescaling") {
    scale = call->layer;
    head.layers.push_back(call->name);
    call = &calls[call->sources[0]];
  }
  Config activation;
  for (; is_new(*call); call = &calls[call->sources[0]]) {
    if (passes_through(*call, calls)) continue;
    head.layers.push_back(call->name);
    if (call->layer && call->class_name == "Dense") {
      NewHead::Product& product = *head.products.insert(head.products.begin(), product_of(*call->layer));
      if (activation.is_null()) continue;
      if (product.activation != "linear") return {};
      product.activation = std::exchange(activation, Config());
    } else {
      if (!activation.is_null()) return {};
      activation = activation_of(*call);
      if (activation.is_null()) return {};
    }
  }
  if (head.products.empty() || !activation.is_null()) return {};
  // Some families end in an op, which has no heritage.
  if (!call->layer || (!is_op_call(*call) && heritage_of(*call->layer).pretrained == nullptr)) return {};
  if (scale && head.products.back().activation != "linear") return {};
  if (scale) fold_scale(head.products.back(), *scale);
  head.input = call->name;
  return head;
}

std::vector<std::string> target_labels(const Model& model, int units) {
  const std::vector<ColumnEncoding> targets = encoding_of(model).value_or(Encoding()).targets;
  std::vector<std::string> labels;
  for (const ColumnEncoding& target : targets) {
    if (!target.is_category()) labels.push_back(target.name);
    // One unit for two classes speaks of the second.
    const bool is_one_of_two = units == 1 && target.categories.size() == 2;
    labels.insert(labels.end(), target.categories.begin() + (is_one_of_two ? 1 : 0), target.categories.end());
  }
  // A sparse loss allows more units than classes.
  if (targets.size() == 1 && targets[0].is_category()) add_default_labels(labels, units);
  return std::ssize(labels) == units ? labels : std::vector<std::string>();
}

std::optional<Task> task_of_last(const Model& model, int units, const Config& activation) {
  const std::vector<ColumnEncoding> targets = encoding_of(model).value_or(Encoding()).targets;
  const bool has_classes = targets.size() == 1 && targets[0].is_category();
  const std::string loss = model.compiled() ? io::folded(to_text(saved_compile_settings(model).take("loss"))) : "";
  const bool is_cross_entropy = loss.find("crossentropy") != std::string::npos;
  Task task = {.units = units};
  if (activation == "sigmoid" ||
      (activation == "linear" && is_cross_entropy && loss.find("binary") != std::string::npos)) {
    task.kind = Task::Kind::multi_label;
  } else if (activation == "linear" && !is_cross_entropy && !has_classes) {
    task.kind = Task::Kind::regression;
  } else if (activation != "softmax" && activation != "linear") {
    return {};
  }
  task.labels = target_labels(model, units);
  add_default_labels(task.labels, units);
  return task;
}

}  // namespace lamina::detail
