#include "core/model/objective.h"

#include <lamina/graph/internal/ir.h>
#include <lamina/graph/processes.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "core/losses/distance_losses.h"
#include "core/losses/loss_facts.h"
#include "core/losses/loss_terms.h"
#include "core/losses/scores_in_pieces.h"
#include "core/losses/targets.h"
#include "core/losses/weighting.h"
#include "core/metrics/metric_inputs.h"
#include "core/model/language_model.h"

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

/// The losses of one output, and a weight for each. An output without a loss has one weight too.
struct WeightedLosses {
  std::vector<Loss> losses;
  std::vector<double> weights;
};

std::vector<WeightedLosses> losses_for_outputs(const CompileOptions& options, const std::vector<std::string>& outputs) {
  const auto losses = for_outputs(options.loss, outputs, "loss");
  const auto weights = for_outputs(options.loss_weights, outputs, "loss_weights");
  std::vector<WeightedLosses> all(outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    collect(losses[i], all[i].losses);
    collect(weights[i], all[i].weights);
    const size_t count = std::max<size_t>(all[i].losses.size(), 1);
    if (weights[i].value || all[i].weights.empty()) all[i].weights.assign(count, weights[i].value.value_or(1));
    if (all[i].weights.size() == count) continue;
    refuse_at(weights[i].where, "'loss_weights' has {} {} for the output '{}', which has {} {}.", all[i].weights.size(),
              all[i].weights.size() == 1 ? "item" : "items", outputs[i], all[i].losses.size(),
              all[i].losses.size() == 1 ? "loss" : "losses");
  }
  return all;
}

/// One item stands for itself.
template <class Value>
PerOutput<Value> list_of(const std::vector<PerOutput<Value>>& items) {
  PerOutput<Value> list;
  list.items = items;
  return items.size() == 1 ? items[0] : list;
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

/// Undefined without sample weights.
Tensor weights_for_output(const Data& batch, size_t output) {
  return batch.sample_weight.empty() ? Tensor() : batch.sample_weight[batch.sample_weight.size() > 1 ? output : 0];
}

/// A user's loss may read NaN as a mark of its own, so it gets the targets as they are.
Tensor targets_for_output(const Data& batch, size_t output, const std::optional<Loss>& loss, const Tensor& y_pred) {
  if (loss && !is_built_in(*loss)) return batch.y[output];
  return without_masked_gaps(batch.y[output], y_pred, weights_for_output(batch, output));
}

/// Which pixels have a class. It is undefined if all have one.
Tensor labelled_pixels(const Data& batch, size_t output, const Tensor& y_pred) {
  const Tensor weights = weights_for_output(batch, output);
  if (!weights.defined() || weights.rank() != 3 || y_pred.rank() != 4) return {};
  return ops::not_equal(weights, 0);
}

Tensor mean_of(const Tensor& loss) { return loss.rank() > 0 ? ops::mean(loss) : loss; }

/// The value of `loss`, which is the output's own or a term of its sum.
Tensor value_of(const Loss& loss, const Objective::Output& own, size_t output, const Data& batch, const Tensor& y_pred,
                bool skips_pixels) {
  return term_of(in_pieces(loss), own.loss.value_or(loss),
                 {targets_for_output(batch, output, loss, y_pred), y_pred, weights_for_output(batch, output),
                  skips_pixels ? labelled_pixels(batch, output, y_pred) : Tensor()});
}

/// What to minimize of a loss whose `value` is in the unit of a target that the model learns standardized.
Tensor standardized(const Loss& loss, const Tensor& value, const std::vector<double>& deviations, size_t output,
                    const Data& batch, const Tensor& y_pred) {
  const auto total = [&](const Tensor& values) { return values.rank() > 0 ? total_of(values, y_pred) : values; };
  if (deviations.empty() || !is_distance(loss)) return total(value);
  const auto count = static_cast<int>(deviations.size());
  if (count == 1) return total(value) * standardizing_factor(loss, deviations[0]);
  Tensor sum;
  for (int i = 0; i < count; ++i) {
    const auto column_of = [i](const Tensor& all) { return ops::slice(all, {.axis = -1, .start = i, .stop = i + 1}); };
    const Tensor column = loss(column_of(batch.y[output]), column_of(y_pred), weights_for_output(batch, output));
    sum = plus(sum, total(column) * (standardizing_factor(loss, deviations[i]) / count));
  }
  return sum;
}

/// "dice" for Dice, and "term" for a loss without a name.
std::string log_name_of(const Loss& loss) {
  const Config name = is_built_in(loss) ? loss.config().arguments().take("name") : Config();
  const std::string text = name.is_text() ? name.as_text() : "term";
  return text.ends_with("_loss") ? text : text + "_loss";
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
  std::vector<Losses> losses;
  std::vector<LossWeights> weights;
  for (const WeightedLosses& own : losses_for_outputs(options, output_names)) {
    losses.push_back(list_of<Loss>({own.losses.begin(), own.losses.end()}));
    weights.push_back(list_of<double>({own.weights.begin(), own.weights.end()}));
  }
  if (options.loss.value || !options.loss.items.empty()) options.loss = list_of(losses);
  if (options.loss_weights.value || !options.loss_weights.items.empty()) options.loss_weights = list_of(weights);
  return options;
}

CompileOptions with_metrics_in_order(CompileOptions options, const std::vector<std::string>& output_names) {
  for (Metrics* metrics : {&options.metrics, &options.weighted_metrics}) {
    if (metrics->names.empty()) continue;
    const std::vector<Metrics> parts = for_outputs(*metrics, output_names, "metrics");
    *metrics = parts.size() == 1 ? parts[0] : Metrics();
    if (parts.size() > 1) metrics->items = parts;
  }
  return options;
}

std::vector<Metric> Objective::Output::all_metrics() const {
  std::vector<Metric> all = metrics;
  all.insert(all.end(), weighted_metrics.begin(), weighted_metrics.end());
  return all;
}

Objective::Objective(const CompileOptions& options, const std::vector<std::string>& output_names,
                     std::shared_ptr<const OutputKinds> kinds)
    : kinds_(std::move(kinds)) {
  const std::vector<WeightedLosses> all_losses = losses_for_outputs(options, output_names);
  const auto metrics = metrics_for_outputs(options.metrics, output_names, "metrics");
  const auto weighted_metrics = metrics_for_outputs(options.weighted_metrics, output_names, "weighted_metrics");
  std::vector<Metric> listed;
  for (size_t i = 0; i < output_names.size(); ++i) {
    Output& output = outputs_.emplace_back(Output{output_names[i]});
    const auto& [losses, weights] = all_losses[i];
    if (!losses.empty()) output.loss = leading_loss(losses);
    if (losses.size() <= 1) output.loss_weight = weights[0];
    for (size_t term = 0; losses.size() > 1 && term < losses.size(); ++term)
      output.terms.push_back({losses[term], weights[term]});
    collect(metrics[i], output.metrics);
    collect(weighted_metrics[i], output.weighted_metrics);
    if (output.loss) ++loss_count_;
    for (const Metric& metric : output.all_metrics()) {
      require(std::ranges::count(listed, metric) == 0,
              "the metric '{}' is listed twice, and would mix its batches. Make a second one.", metric.name());
      listed.push_back(metric);
    }
  }
}

Tensor Objective::score(const Data& batch, const Tensors& y_pred, const Tensors& layer_losses) const {
  const OriginScope origin(Origin::Kind::function, "loss and metrics");
  if (counts_tokens_) return score_tokens(batch, y_pred[0], layer_losses);
  const Tensor rows = ops::size(batch.x.at(0), 0, DType::float32);
  // They differ for a loss without reduction, of which Keras minimizes the sum and logs the mean.
  Tensor minimized, logged;
  for (size_t i = 0; i < batch.y.size(); ++i) {
    const Output& output = outputs_[i];
    if (const Tensor loss = loss_of(i, batch, y_pred[i]); loss.defined()) {
      const Tensor mean = mean_of(loss);
      for (const Term& term : output.terms)
        term.mean.add(mean_of(value_of(term.loss, output, i, batch, y_pred[i], skips_unweighted_pixels_)) * rows, rows);
      if (loss_count_ > 1 || !layer_losses.empty()) output.mean_loss.add(mean * rows, rows);
      minimized = plus(minimized, minimized_for(i, batch, y_pred[i], loss) * output.loss_weight);
      logged = plus(logged, mean * output.loss_weight);
    }
    update_metrics(i, batch, y_pred[i]);
  }
  for (const Tensor& loss : layer_losses) {
    minimized = plus(minimized, loss);
    logged = plus(logged, loss);
  }
  // A layer may add its loss only in training.
  mean_loss_.add(logged.defined() ? logged * rows : tensor(0), rows);
  return minimized;
}

Tensor Objective::score_tokens(const Data& batch, const Tensor& y_pred, const Tensors& layer_losses) const {
  const Output& output = outputs_[0];
  // The targets alone say which tokens count. A mask of the id 0 would leave out the first of each text.
  const Tensor scores = y_pred.with_mask({});
  const Tensor each = in_pieces(output.loss.value()).values(batch.y[0], scores);
  const Tensor counts = ops::cast(each.mask(), each.dtype()), tokens = ops::cast(ops::sum(counts), DType::float32);
  const Tensor weights = lined_up(weights_for_output(batch, 0), each);
  const Tensor terms = weighted(each, weights) * output.loss_weight;
  Tensor minimized = divide_or_zero(total_of(terms, scores), replica_mean(total_of(counts, scores)));
  Tensor logged = ops::sum(terms);
  for (const Tensor& loss : layer_losses) {
    minimized = plus(minimized, loss);
    logged = plus(logged, loss * tokens);
  }
  mean_loss_.add(logged, tokens);
  output.mean_loss.add(ops::sum(weighted(each, weights)),
                       ops::cast(ops::sum(weighted(counts, weights)), DType::float32));
  update_metrics(0, batch, scores);
  return minimized;
}

void Objective::set_deviations(size_t output, std::vector<double> deviations) {
  const std::optional<Loss>& loss = outputs_[output].loss;
  if (loss && is_distance(*loss)) outputs_[output].deviations = std::move(deviations);
}

Tensor Objective::minimized_for(size_t output, const Data& batch, const Tensor& y_pred, const Tensor& loss) const {
  const Output& own = outputs_[output];
  if (own.terms.empty()) return own.loss ? standardized(*own.loss, loss, own.deviations, output, batch, y_pred) : loss;
  Tensor sum;
  for (const Term& term : own.terms) {
    const Tensor value = value_of(term.loss, own, output, batch, y_pred, skips_unweighted_pixels_);
    sum = plus(sum, standardized(term.loss, value, own.deviations, output, batch, y_pred) * term.weight);
  }
  return sum;
}

Tensor Objective::loss_of(size_t output, const Data& batch, const Tensor& y_pred) const {
  const Output& own = outputs_[output];
  const auto value = [&](const Loss& loss) {
    return value_of(loss, own, output, batch, y_pred, skips_unweighted_pixels_);
  };
  if (own.terms.empty()) return own.loss ? value(*own.loss) : Tensor();
  Tensor sum;
  for (const Term& term : own.terms) sum = plus(sum, mean_of(value(term.loss)) * term.weight);
  return sum;
}

void Objective::update_metrics(size_t output, const Data& batch, const Tensor& y_pred) const {
  const Output& own = outputs_[output];
  if (own.metrics.empty() && own.weighted_metrics.empty()) return;
  if (has_first_metrics_) {
    for (const Metric& metric : own.metrics) metric.update_state(batch.y[output], y_pred);
    for (const Metric& metric : own.weighted_metrics)
      metric.update_state(batch.y[output], y_pred, weights_for_output(batch, output));
    return;
  }
  const OutputKind kind = kinds_->of(output);
  const Tensor counts = skips_unweighted_pixels_ ? labelled_pixels(batch, output, y_pred) : Tensor();
  const Tensor scores = counts.defined() ? y_pred.with_mask(counts) : y_pred;
  // Sample weights do not count for the plain metrics, so they hide no target from them.
  for (const Metric& metric : own.metrics)
    update_metric(metric, kind, own.loss, targets_for_output({{}, batch.y}, output, own.loss, y_pred), scores, {},
                  counts_tokens_);
  for (const Metric& metric : own.weighted_metrics) {
    update_metric(metric, kind, own.loss, targets_for_output(batch, output, own.loss, y_pred), scores,
                  weights_for_output(batch, output), counts_tokens_);
  }
}

double Objective::loss_of_outputs() const {
  Tensor total;
  for (const Output& output : outputs_) {
    if (output.mean_loss.count.item<double>() != 0) total = plus(total, output.mean_loss.result() * output.loss_weight);
  }
  return (total.defined() ? total : mean_loss_.result()).item<double>();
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
  if (counts_tokens_) add("perplexity", ops::exp(ops::cast(outputs_[0].mean_loss.result(), DType::float64)));
  for (const Output& output : outputs_) {
    if (loss_count_ > 1 && output.loss) add(output.name + "_loss", output.mean_loss.result());
    for (const Term& term : output.terms) add(prefix(output) + log_name_of(term.loss), term.mean.result());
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
    for (const Term& term : output.terms) term.mean.reset();
    for (const Metric& metric : output.all_metrics()) metric.reset_state();
  }
}

Variables Objective::variables() const {
  Variables all = {mean_loss_.total, mean_loss_.count};
  for (const Output& output : outputs_) {
    all.insert(all.end(), {output.mean_loss.total, output.mean_loss.count});
    for (const Term& term : output.terms) all.insert(all.end(), {term.mean.total, term.mean.count});
    for (const Metric& metric : output.all_metrics()) {
      const Variables own = metric.variables();
      all.insert(all.end(), own.begin(), own.end());
    }
  }
  return all;
}

}  // namespace lamina::detail
