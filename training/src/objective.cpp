#include "objective.h"

#include <lamina/graph/detail/state_ops.h>

#include <algorithm>
#include <cmath>
#include <map>

namespace lamina::detail {
namespace {

/// The part of `setting` for each output.
template <class Value>
std::vector<PerOutput<Value>> for_outputs(const PerOutput<Value>& setting, const std::vector<std::string>& outputs,
                                          const char* what) {
  if (setting.items.empty()) return std::vector<PerOutput<Value>>(outputs.size(), setting);
  if (setting.names.empty()) {
    if (outputs.size() == 1) return std::vector<PerOutput<Value>>(1, setting);
    if (setting.items.size() != outputs.size()) {
      refuse_at(setting.where,
                "'{}' needs an item for each of the outputs {}, got {}. You can also give them by output name.", what,
                outputs, setting.items.size());
    }
    return setting.items;
  }
  std::vector<PerOutput<Value>> parts(outputs.size());
  for (size_t i = 0; i < setting.names.size(); ++i) {
    const auto found = std::find(outputs.begin(), outputs.end(), setting.names[i]);
    if (found == outputs.end()) {
      refuse_at(setting.items[i].where, "'{}' names '{}', which is no output of the model.{}", what, setting.names[i],
                suggest(setting.names[i], outputs));
    }
    parts[found - outputs.begin()] = setting.items[i];
  }
  return parts;
}

template <class Value>
void collect(const PerOutput<Value>& setting, std::vector<Value>& values) {
  if (setting.value) values.push_back(*setting.value);
  for (const PerOutput<Value>& item : setting.items) collect(item, values);
}

template <class Value>
std::optional<Value> at_most_one(const PerOutput<Value>& setting, const std::string& output, const char* what) {
  std::vector<Value> values;
  collect(setting, values);
  if (values.size() > 1)
    refuse_at(setting.where, "'{}' has {} items for the one output '{}'.", what, values.size(), output);
  return values.empty() ? std::nullopt : std::optional(values[0]);
}

template <class Value>
PerOutput<Value> in_order(const PerOutput<Value>& setting, const std::vector<std::string>& outputs, const char* what,
                          const std::optional<Value>& fallback) {
  if (!setting.value && setting.items.empty()) return setting;
  const auto parts = for_outputs(setting, outputs, what);
  PerOutput<Value> list;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::optional<Value> value = at_most_one(parts[i], outputs[i], what);
    list.items.emplace_back().value = value ? value : fallback;
  }
  return outputs.size() == 1 ? list.items[0] : list;
}

void warn_of_accuracy_on_logits(const Objective::Output& output) {
  const Config& loss = output.loss->config();
  if (loss.class_name() != "BinaryCrossentropy" || !loss.arguments().at("from_logits").as_bool()) return;
  for (const Metric& metric : output.metrics) {
    if (metric.config() != "accuracy" && metric.config() != "acc" && metric.config() != "binary_accuracy") continue;
    warn(format_text(
        "'{}' compares the logits of '{}' with 0.5, as in Keras. You probably want `BinaryAccuracy: {{threshold: 0}}`.",
        metric.name(), output.name));
  }
}

}  // namespace

CompileOptions with_losses_in_order(CompileOptions options, const std::vector<std::string>& output_names) {
  options.loss = in_order<Loss>(options.loss, output_names, "loss", std::nullopt);
  options.loss_weights = in_order<double>(options.loss_weights, output_names, "loss_weights", 1.0);
  return options;
}

Objective::Objective(const CompileOptions& options, const std::vector<std::string>& output_names) {
  if (options.metrics.value && output_names.size() > 1) {
    refuse_at(options.metrics.where,
              "the model has the outputs {}, so 'metrics' needs an item for each, or their names.", output_names);
  }
  const auto losses = for_outputs(options.loss, output_names, "loss");
  const auto weights = for_outputs(options.loss_weights, output_names, "loss_weights");
  const auto metrics = for_outputs(options.metrics, output_names, "metrics");
  std::vector<const VariableState*> metric_states;
  for (size_t i = 0; i < output_names.size(); ++i) {
    Output& output = outputs_.emplace_back(Output{output_names[i]});
    output.loss = at_most_one(losses[i], output.name, "loss");
    output.loss_weight = at_most_one(weights[i], output.name, "loss_weights").value_or(1);
    collect(metrics[i], output.metrics);
    if (output.loss) {
      ++loss_count_;
      warn_of_accuracy_on_logits(output);
    }
    for (const Metric& metric : output.metrics) {
      for (const Variable& variable : metric.variables()) {
        require(std::count(metric_states.begin(), metric_states.end(), variable.identity()) == 0,
                "the metric '{}' is listed twice, and would mix its batches. Make a second one.", metric.name());
        metric_states.push_back(variable.identity());
      }
    }
  }
  if (loss_count_ == 0) refuse_at(options.loss.where, "compile needs a 'loss'.");
}

Tensor Objective::score(const Tensors& y_true, const Tensors& y_pred) const {
  const Tensor rows = ops::size(y_true.at(0), 0, DType::float32);
  Tensor total;
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const Output& output = outputs_[i];
    if (output.loss) {
      const Tensor loss = (*output.loss)(y_true[i], y_pred[i]);
      if (loss_count_ > 1) output.mean_loss.add(loss * rows, rows);
      total = total.defined() ? total + loss * output.loss_weight : loss * output.loss_weight;
    }
    for (const Metric& metric : output.metrics) metric.update_state(y_true[i], y_pred[i]);
  }
  mean_loss_.add(total * rows, rows);
  return total;
}

Logs Objective::logs() const {
  Logs logs;
  std::map<std::string, int> counts;
  const auto add = [&](const std::string& name, const Tensor& value) {
    const int earlier = counts[name]++;
    logs.emplace_back(earlier == 0 ? name : format_text("{}_{}", name, earlier), value.item<double>());
  };
  add("loss", mean_loss_.result());
  const bool has_several = outputs_.size() > 1;
  for (const Output& output : outputs_) {
    if (loss_count_ > 1 && output.loss) add(output.name + "_loss", output.mean_loss.result());
    for (const Metric& metric : output.metrics)
      add(has_several ? output.name + "_" + metric.name() : metric.name(), metric.result());
  }
  return logs;
}

void Objective::reset() const {
  mean_loss_.reset();
  for (const Output& output : outputs_) {
    output.mean_loss.reset();
    for (const Metric& metric : output.metrics) metric.reset_state();
  }
}

bool Objective::loss_is_finite() const { return std::isfinite(first_value(mean_loss_.total)); }

}  // namespace lamina::detail
