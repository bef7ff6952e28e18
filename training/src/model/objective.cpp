#include "model/objective.h"

#include <lamina/graph/detail/trace.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "losses/weighting.h"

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

std::vector<Metrics> metrics_for_outputs(const Metrics& metrics, const std::vector<std::string>& outputs,
                                         const char* what) {
  if (metrics.value && outputs.size() > 1)
    refuse_at(metrics.where, "the model has the outputs {}, so '{}' needs an item for each, or their names.", outputs,
              what);
  return for_outputs(metrics, outputs, what);
}

Tensor plus(const Tensor& total, const Tensor& term) {
  const Tensor number = ops::cast(term, is_floating(term.dtype()) ? term.dtype() : DType::float32);
  return total.defined() ? total + number : number;
}

void warn_of_accuracy_on_logits(const Objective::Output& output) {
  const Config& loss = output.loss->config();
  if (loss.class_name() != "BinaryCrossentropy" && loss.class_name() != "BinaryFocalCrossentropy") return;
  if (!loss.arguments().at("from_logits").as_bool()) return;
  for (const Metric& metric : output.all_metrics()) {
    if (metric.config() != "accuracy" && metric.config() != "acc" && metric.config() != "binary_accuracy") continue;
    warn(format_text(
        "'{}' compares the logits of '{}' with 0.5, as in Keras. You probably want `BinaryAccuracy: {{threshold: 0}}`.",
        metric.name(), output.name));
  }
}

}  // namespace

bool takes_targets(const CompileOptions& options) {
  std::vector<Loss> losses;
  std::vector<Metric> metrics;
  collect(options.loss, losses);
  collect(options.metrics, metrics);
  collect(options.weighted_metrics, metrics);
  return !losses.empty() || !metrics.empty();
}

void add_result(Logs& logs, const std::string& name, const Tensor& result) {
  const std::vector<double> values = result.to_vector<double>();
  for (size_t i = 0; i < values.size(); ++i)
    logs.emplace_back(values.size() == 1 ? name : format_text("{}[{}]", name, i), values[i]);
}

CompileOptions with_losses_in_order(CompileOptions options, const std::vector<std::string>& output_names) {
  options.loss = in_order<Loss>(options.loss, output_names, "loss", std::nullopt);
  options.loss_weights = in_order<double>(options.loss_weights, output_names, "loss_weights", 1.0);
  return options;
}

std::vector<Metric> Objective::Output::all_metrics() const {
  std::vector<Metric> all = metrics;
  all.insert(all.end(), weighted_metrics.begin(), weighted_metrics.end());
  return all;
}

Objective::Objective(const CompileOptions& options, const std::vector<std::string>& output_names) {
  const auto losses = for_outputs(options.loss, output_names, "loss");
  const auto weights = for_outputs(options.loss_weights, output_names, "loss_weights");
  const auto metrics = metrics_for_outputs(options.metrics, output_names, "metrics");
  const auto weighted_metrics = metrics_for_outputs(options.weighted_metrics, output_names, "weighted_metrics");
  std::vector<Metric> listed;
  for (size_t i = 0; i < output_names.size(); ++i) {
    Output& output = outputs_.emplace_back(Output{output_names[i]});
    output.loss = at_most_one(losses[i], output.name, "loss");
    output.loss_weight = at_most_one(weights[i], output.name, "loss_weights").value_or(1);
    collect(metrics[i], output.metrics);
    collect(weighted_metrics[i], output.weighted_metrics);
    if (output.loss) {
      ++loss_count_;
      warn_of_accuracy_on_logits(output);
    }
    for (const Metric& metric : output.all_metrics()) {
      require(std::ranges::count(listed, metric) == 0,
              "the metric '{}' is listed twice, and would mix its batches. Make a second one.", metric.name());
      listed.push_back(metric);
    }
  }
}

Tensor Objective::score(const Data& batch, const Tensors& y_pred, const Tensors& layer_losses) const {
  const OriginScope origin(Origin::Kind::function, "loss and metrics");
  const Tensor rows = ops::size(batch.x.at(0), 0, DType::float32);
  // They differ for a loss without reduction, of which Keras minimizes the sum and logs the mean.
  Tensor minimized, logged;
  for (size_t i = 0; i < batch.y.size(); ++i) {
    const Output& output = outputs_[i];
    const Tensor weights =
        batch.sample_weight.empty() ? Tensor() : batch.sample_weight[batch.sample_weight.size() > 1 ? i : 0];
    if (output.loss) {
      const Tensor loss = (*output.loss)(batch.y[i], y_pred[i], weights);
      const Tensor mean = loss.rank() > 0 ? ops::mean(loss) : loss;
      if (loss_count_ > 1) output.mean_loss.add(mean * rows, rows);
      minimized = plus(minimized, (loss.rank() > 0 ? total_of(loss, y_pred[i]) : loss) * output.loss_weight);
      logged = plus(logged, mean * output.loss_weight);
    }
    for (const Metric& metric : output.metrics) metric.update_state(batch.y[i], y_pred[i]);
    for (const Metric& metric : output.weighted_metrics) metric.update_state(batch.y[i], y_pred[i], weights);
  }
  for (const Tensor& loss : layer_losses) {
    minimized = plus(minimized, loss);
    logged = plus(logged, loss);
  }
  // A layer may add its loss only in training.
  mean_loss_.add(logged.defined() ? logged * rows : tensor(0), rows);
  return minimized;
}

Logs Objective::logs() const {
  Logs logs;
  std::map<std::string, int> counts;
  const auto add = [&](const std::string& name, const Tensor& value) {
    const int earlier = counts[name]++;
    add_result(logs, earlier == 0 ? name : format_text("{}_{}", name, earlier), value);
  };
  const auto prefix = [&](const Output& output) { return outputs_.size() > 1 ? output.name + "_" : ""; };
  add("loss", mean_loss_.result());
  for (const Output& output : outputs_) {
    if (loss_count_ > 1 && output.loss) add(output.name + "_loss", output.mean_loss.result());
    for (const Metric& metric : output.metrics) add(prefix(output) + metric.name(), metric.result());
  }
  for (const Output& output : outputs_) {
    for (const Metric& metric : output.weighted_metrics) {
      const bool is_taken = counts.contains(prefix(output) + metric.name());
      add(prefix(output) + (is_taken ? "weighted_" : "") + metric.name(), metric.result());
    }
  }
  return logs;
}

void Objective::reset() const {
  mean_loss_.reset();
  for (const Output& output : outputs_) {
    output.mean_loss.reset();
    for (const Metric& metric : output.all_metrics()) metric.reset_state();
  }
}

Variables Objective::variables() const {
  Variables all = {mean_loss_.total, mean_loss_.count};
  for (const Output& output : outputs_) {
    all.insert(all.end(), {output.mean_loss.total, output.mean_loss.count});
    for (const Metric& metric : output.all_metrics()) {
      const Variables own = metric.variables();
      all.insert(all.end(), own.begin(), own.end());
    }
  }
  return all;
}

}  // namespace lamina::detail
