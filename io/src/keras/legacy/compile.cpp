#include <functional>

#include "keras/legacy/legacy.h"

namespace lamina::io {
namespace {

Config envelope(const char* module, const std::string& class_name, Config arguments) {
  return Config::map({{"module", module}, {"class_name", class_name}, {"config", std::move(arguments)}});
}

bool is_object(const Config& json) { return is_envelope(json) && json.at("config").is_map(); }

/// Without the "Custom>" that Keras 2.11 and later put before their own optimizers.
std::string plain_class(const Config& object) { return class_of(object).substr(class_of(object).rfind('>') + 1); }

Config upgraded_optimizer(const Config& optimizer);

Config upgraded_loss_scaling(Config arguments) {
  // Before Keras 2.4 the scale was an object, and then `compile` adds today's.
  if (const Config* inner = arguments.find("optimizer")) return upgraded_optimizer(*inner);
  Config inner = upgraded_optimizer(optional_at(arguments, "inner_optimizer"));
  if (arguments.take("dynamic") == Config(false) && is_object(inner)) {
    inner.find("config")->set("loss_scale_factor", optional_at(arguments, "initial_scale"));
    return inner;
  }
  arguments.set("inner_optimizer", std::move(inner));
  return envelope("keras.optimizers", "LossScaleOptimizer", std::move(arguments));
}

Config upgraded_optimizer(const Config& optimizer) {
  if (!is_object(optimizer)) return optimizer;
  const std::string class_name = plain_class(optimizer);
  Config arguments = optimizer.at("config");
  if (class_name.starts_with("LossScaleOptimizer")) return upgraded_loss_scaling(std::move(arguments));
  if (arguments.find("lr") != nullptr) arguments.set("learning_rate", arguments.take("lr"));
  for (const char* key : {"jit_compile", "is_legacy_optimizer", "schedule_decay"}) arguments.take(key);
  if (optional_at(arguments, "epsilon").is_null()) arguments.take("epsilon");
  if (Config* rate = arguments.find("learning_rate"); rate != nullptr && is_object(*rate)) {
    if (optional_at(rate->at("config"), "name").is_null()) rate->find("config")->take("name");
  }
  // Nadam's `decay` is that of its momentum, which Keras 3 has built in.
  const Config decay = arguments.take("decay");
  if (class_name != "Nadam" && !decay.is_null() && decay != 0) {
    const Config schedule = Config::map({{"initial_learning_rate", optional_at(arguments, "learning_rate")},
                                         {"decay_steps", 1},
                                         {"decay_rate", decay}});
    arguments.set("learning_rate", envelope("keras.optimizers.schedules", "InverseTimeDecay", schedule));
  }
  return envelope("keras.optimizers", class_name, std::move(arguments));
}

Config upgraded_loss(const Config& loss) {
  Config arguments = loss.at("config");
  if (optional_at(arguments, "reduction") == "auto") arguments.set("reduction", "sum_over_batch_size");
  if (optional_at(arguments, "name").is_null()) arguments.take("name");
  if (class_of(loss) != "LossFunctionWrapper") arguments.take("fn");
  return envelope("keras.losses", class_of(loss), std::move(arguments));
}

Config upgraded_metric(const Config& metric, const std::vector<std::string>& outputs) {
  std::string class_name = class_of(metric);
  Config arguments = metric.at("config");
  const Config& function = optional_at(arguments, "fn");
  const Config function_name = is_envelope(function) ? function.at("config") : function;
  if (class_name == "MeanMetricWrapper" && function_name.is_text()) {
    const std::string& name = function_name.as_text();
    class_name = name == "kl_divergence" ? "KLDivergence" : camel_case(name);
    arguments.take("fn");
  }
  // Keras 2 saves the name in the logs, to which the output's name is added again.
  if (outputs.size() > 1 && optional_at(arguments, "name").is_text()) {
    const std::string name = arguments.at("name").as_text();
    size_t longest = 0;
    for (const std::string& output : outputs) {
      if (name.starts_with(output + "_")) longest = std::max(longest, output.size() + 1);
    }
    arguments.set("name", name.substr(longest));
  }
  return envelope("keras.metrics", class_name, std::move(arguments));
}

/// Applies `upgrade` to the objects in lists and maps.
template <class Upgrade>
Config for_each_object(const Config& json, const Upgrade& upgrade) {
  if (is_envelope(json)) return is_object(json) && !class_of(json).starts_with("__") ? upgrade(json) : json;
  return with_each(json, [&](const Config& part) { return for_each_object(part, upgrade); });
}

Config upgraded_metrics(const Config& metrics, const std::vector<std::string>& outputs) {
  if (metrics.is_null()) return metrics;
  Config result = for_each_object(metrics, [&](const Config& metric) { return upgraded_metric(metric, outputs); });
  if (!result.is_list()) return result;
  if (result.items().empty()) return {};
  const bool is_flat = std::none_of(result.items().begin(), result.items().end(), std::mem_fn(&Config::is_list));
  // A flat list was for each of the outputs.
  if (outputs.size() > 1) return is_flat ? Config::list(std::vector(outputs.size(), result)) : result;
  Config all = Config::list();
  for (const Config& item : result.items()) {
    for (const Config& metric : item.one_or_more()) {
      if (!metric.is_null()) all.push_back(metric);
    }
  }
  return all;
}

}  // namespace

Config upgraded_compile(const Config& settings, const std::vector<std::string>& outputs) {
  if (!settings.is_map()) return {};
  Config result = settings;
  if (result.find("optimizer_config") != nullptr) result.set("optimizer", result.take("optimizer_config"));
  result.set("optimizer", upgraded_optimizer(optional_at(result, "optimizer")));
  result.set("loss", for_each_object(optional_at(result, "loss"), upgraded_loss));
  for (const char* key : {"metrics", "weighted_metrics"})
    result.set(key, upgraded_metrics(optional_at(result, key), outputs));
  // The shape of the sample weights says as much.
  result.take("sample_weight_mode");
  return result;
}

}  // namespace lamina::io
