#include "core/model/compile_config.h"

#include <lamina/layers/internal/network.h>

#include <algorithm>

#include "core/model/model_state.h"

namespace lamina {
namespace {

/// A map with one key is `{Class: {arguments}}` or `{output: setting}`. Only the former has a class's name as its key,
/// or holds plain arguments.
template <class Value>
bool is_one_object(const Config& config, const Registry<Value>& registry) {
  if (!config.is_map()) return !config.is_list();
  if (!config.family().empty()) return true;
  if (config.keys().size() != 1) return false;
  const Config& inner = config.at(config.keys()[0]);
  if (inner.is_text() || inner.is_list()) return false;
  if (inner.is_null() || inner.keys().size() != 1) return true;
  if (!inner.family().empty()) return false;
  // An argument may be named like a class: `{PrecisionAtRecall: {recall: 0.5}}`.
  const Config& innermost = inner.at(inner.keys()[0]);
  return !registry.contains(inner.keys()[0]) || !(innermost.is_map() || innermost.is_null());
}

template <class Value, class IsOne>
PerOutput<Value> read_setting(const Config* config, const IsOne& is_one) {
  PerOutput<Value> setting;
  if (config == nullptr) return setting;
  setting.where = config->where();
  if (config->is_null()) return setting;
  if (is_one(*config)) {
    if constexpr (std::same_as<Value, double>) {
      setting.value = config->as_real();
    } else {
      setting.value = Value::from_config(*config);
    }
  } else if (config->is_list()) {
    for (const Config& item : config->items()) setting.items.push_back(read_setting<Value>(&item, is_one));
  } else {
    setting.names = config->keys();
    for (const std::string& name : setting.names)
      setting.items.push_back(read_setting<Value>(config->find(name), is_one));
  }
  return setting;
}

template <class Value>
Config write_setting(const PerOutput<Value>& setting) {
  if (setting.value) return write_value(*setting.value);
  if (setting.items.empty()) return {};
  Config config = setting.names.empty() ? Config::list() : Config::map();
  for (size_t i = 0; i < setting.items.size(); ++i) {
    if (setting.names.empty()) {
      config.push_back(write_setting(setting.items[i]));
    } else {
      config.set(setting.names[i], write_setting(setting.items[i]));
    }
  }
  return config;
}

/// Keras takes metrics only as a list or a map.
Config write_metrics(const Metrics& metrics) {
  return metrics.value ? Config::list({write_setting(metrics)}) : write_setting(metrics);
}

/// A lambda has no config, since a file cannot hold its code.
template <class Value>
bool is_lambda(const PerOutput<Value>& setting) {
  return setting.value && setting.value->config().is_null();
}

bool holds_lambda(const Losses& losses) { return is_lambda(losses) || std::ranges::any_of(losses.items, holds_lambda); }

/// If the items are those of several outputs, each keeps its place.
Metrics without_lambdas(Metrics metrics, bool is_for_several) {
  if (is_lambda(metrics)) return {};
  if (!is_for_several && metrics.names.empty()) std::erase_if(metrics.items, is_lambda<Metric>);
  for (Metrics& item : metrics.items) item = without_lambdas(item, false);
  return metrics;
}

}  // namespace

CompileOptions CompileOptions::from_config(const Config& config) {
  config.allow_only({"optimizer", "loss", "loss_weights", "metrics", "weighted_metrics", "auto_scale_loss"}, "compile",
                    "argument");
  CompileOptions options;
  if (const Config* optimizer = config.find("optimizer"))
    options.optimizer = optimizer->is_null() ? std::nullopt : std::optional(Optimizer::from_config(*optimizer));
  options.loss =
      read_setting<Loss>(config.find("loss"), [](const Config& item) { return is_one_object(item, loss_registry()); });
  options.loss_weights = read_setting<double>(config.find("loss_weights"),
                                              [](const Config& item) { return !item.is_list() && !item.is_map(); });
  const auto is_metric = [](const Config& item) { return is_one_object(item, metric_registry()); };
  options.metrics = read_setting<Metric>(config.find("metrics"), is_metric);
  options.weighted_metrics = read_setting<Metric>(config.find("weighted_metrics"), is_metric);
  if (const Config* scales = config.find("auto_scale_loss")) options.auto_scale_loss = scales->as_bool();
  if (options.loss.where.file.empty()) options.loss.where = config.where();
  return options;
}

Config detail::compile_config(const CompileOptions& options) {
  return Config::map({{"optimizer", write_value(options.optimizer)},
                      {"loss", write_setting(options.loss)},
                      {"loss_weights", write_setting(options.loss_weights)},
                      {"metrics", write_metrics(options.metrics)},
                      {"weighted_metrics", write_metrics(options.weighted_metrics)}});
}

Config detail::saved_compile_settings(const Model& model) {
  if (const auto& options = model.model_state().compiled) {
    CompileOptions ordered = with_losses_in_order(*options, model.output_names());
    // In Keras, a scaled output has the name of the layer that scales it.
    for (size_t i = 0; i < model.outputs().size(); ++i) {
      if (!target_scale_of(model, i).scale.empty()) ordered = with_metrics_in_order(ordered, model.output_names());
    }
    for (Metrics* metrics : {&ordered.metrics, &ordered.weighted_metrics})
      *metrics = without_lambdas(*metrics, model.outputs().size() > 1);
    return compile_config(ordered);
  }
  return {};
}

bool detail::has_lambda_loss(const Model& model) {
  const std::optional<CompileOptions>& options = model.model_state().compiled;
  return options && holds_lambda(options->loss);
}

}  // namespace lamina
