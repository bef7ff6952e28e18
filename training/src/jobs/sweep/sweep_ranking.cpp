#include "jobs/sweep/sweep_ranking.h"

#include <algorithm>
#include <cmath>

#include "core/fit/plan.h"
#include "core/model/model_state.h"
#include "jobs/job_data.h"
#include "run/callbacks/monitor.h"
#include "run/fit.h"
#include "run/model_steps.h"

namespace lamina::detail {
namespace {

constexpr std::string_view validation_prefix = "val_";

/// Gives the model's logs on these rows, and as the score its loss without penalties.
TrialResult evaluated(const Model& model, const Dataset& rows, int batch_size) {
  const Logs logs = evaluate_checked(*steps_for(model), rows, {.batch_size = batch_size});
  const Objective& objective = steps_of(model).objective;
  double loss = objective.loss_of_outputs();
  // The layers' own losses are all that such a model has. Outside a call, only the weights' penalties are listed.
  for (const Tensor& penalty : objective.has_loss() ? Tensors() : model.losses()) loss -= penalty.item<double>();
  return {logs, loss};
}

void replace_log(Logs& logs, const std::string& name, double value) {
  for (auto& entry : logs) {
    if (entry.first == name) entry.second = value;
  }
}

bool has_log(const Logs& logs, const std::string& name) {
  return std::ranges::any_of(logs, [&](const auto& entry) { return entry.first == name; });
}

/// Null if there is none.
Config entry_or_null(const Config& section, const char* key) {
  const Config* value = section.is_map() ? section.find(key) : nullptr;
  return value != nullptr ? *value : Config();
}

/// The settings that weigh the rows in the loss by which a trial is ranked.
Config weights_of_rows(const Config& config, bool validates) {
  const Config data = entry_or_null(config, "data"), train = entry_or_null(data, "train"),
               validation = entry_or_null(data, "validation");
  // A source hands its options on to the validation file, which arrays do not.
  const bool has_training_weights = validation.is_null() || (train.is_map() && is_source(train));
  Config weights = Config::list();
  for (const Config& section : {has_training_weights ? train : Config(), validation}) {
    weights.push_back(entry_or_null(section, "sample_weight"));
    weights.push_back(entry_or_null(section, "weigh_groups") == Config(true));
  }
  // Class weights count only in the training loss.
  if (!validates) weights.push_back(entry_or_null(entry_or_null(config, "fit"), "class_weight"));
  return weights;
}

}  // namespace

Ranking::Ranking(const std::string& rank_by) : log_(rank_by) {
  if (rank_by.empty()) higher_is_better_ = false;
  if (!rank_by.starts_with("max:") && !rank_by.starts_with("min:")) return;
  higher_is_better_ = rank_by.starts_with("max:");
  log_ = rank_by.substr(rank_by.find(':') + 1);
}

void Ranking::admit(const Model& model, bool validates, const Config& config) {
  are_validated_ &= validates;
  Config losses = Config::list();
  for (const Objective::Output& output : steps_of(model).objective.outputs()) {
    losses.push_back(Config::list({output.loss ? output.loss->config() : Config(), output.loss_weight}));
    for (const Objective::Term& term : output.terms) losses.push_back(Config::list({term.loss.config(), term.weight}));
  }
  losses.push_back(weights_of_rows(config, validates));
  if (!losses_) losses_ = losses;
  losses_differ_ |= losses != *losses_;

  const std::unique_ptr<Steps> steps = steps_for(model);
  const FitPlan plan = plan_of(*steps, validates);
  if (!metrics_) metrics_ = plan.logs;
  std::erase_if(*metrics_, [&](const FitPlan::Log& log) {
    return !log.higher_is_better || log.name.ends_with("loss") || plan.find_log(log.name) == nullptr;
  });
  if (log_.empty()) return;

  const FitPlan::Log& log = *located({"--rank-by"}, [&] { return &require_log(plan, log_, false, "it"); });
  if (!higher_is_better_) higher_is_better_ = log.higher_is_better;
  if (!higher_is_better_)
    refuse_at({"--rank-by"}, "should '{}' be high or low? Write max:{} or min:{}.", log_, log_, log_);
}

std::string Ranking::settle() {
  if (!losses_differ_ || !log_.empty() || !metrics_) return "";
  for (const FitPlan::Log& metric : *metrics_) {
    if (metric.name.starts_with(validation_prefix) != are_validated_) continue;
    log_ = metric.name;
    higher_is_better_ = metric.higher_is_better;
    return format_text("the trials have different losses, so they are ranked by {}. --rank-by names another log.",
                       log_);
  }
  refuse_at({"--sweep"},
            "the trials have different losses, whose values cannot be compared. Give all of them a metric in "
            "'compile.metrics', or name a log with --rank-by.");
}

TrialResult Ranking::result_of(const Model& model, const FitData& data, int batch_size, const History& history) const {
  const bool ranks_by_validation = log_.empty() ? are_validated_ : log_.starts_with(validation_prefix);
  TrialResult result = {history.back(), history.back()["loss"]};
  if (!ranks_by_validation && data.train.rows() > 0) {
    const TrialResult trained = evaluated(model, data.train, batch_size);
    result.score = has_log(trained.logs, log_) ? trained.logs[log_] : trained.score;
  } else if (!log_.empty()) {
    result.score = result.logs[log_];
  }
  if (!data.validation) return result;

  const TrialResult validated = evaluated(model, *data.validation, batch_size);
  // The training logs are those of the epoch whose weights were saved, if they are any epoch's.
  for (const Logs& epoch : history) {
    if (epoch["val_loss"] == validated.logs["loss"]) result.logs = epoch;
  }
  for (const auto& [name, value] : validated.logs)
    replace_log(result.logs, std::string(validation_prefix) + name, value);
  if (ranks_by_validation) result.score = log_.empty() ? validated.score : result.logs[log_];
  return result;
}

std::vector<Trial> Ranking::ranked(std::vector<Trial> trials) const {
  const auto place = [&](const Trial& trial) {
    const double score = trial.score.value_or(NAN);
    return std::pair(!trial.failure.empty(), std::isnan(score) ? HUGE_VAL : higher_is_better_ == true ? -score : score);
  };
  std::stable_sort(trials.begin(), trials.end(), [&](const Trial& a, const Trial& b) { return place(a) < place(b); });
  return trials;
}

}  // namespace lamina::detail
