#include <fmt/format.h>
#include <lamina/graph/container.h>
#include <lamina/graph/internal/base.h>
#include <lamina/io/internal/configs.h>
#include <lamina/io/internal/containers.h>
#include <lamina/io/yaml.h>
#include <lamina/training/sweep.h>

#include <algorithm>
#include <atomic>
#include <cmath>

#include "core/datasets/folds.h"
#include "core/fit/divergence.h"
#include "core/parallel/strategy.h"
#include "jobs/job_config.h"
#include "jobs/sweep/sweep_grid.h"
#include "jobs/sweep/sweep_ranking.h"
#include "jobs/sweep/sweep_report.h"
#include "run/folder/run_folder.h"

namespace lamina {
namespace {

namespace fs = std::filesystem;
using detail::Fold;

/// Runs `action` with a new container as the current one, and frees that afterwards.
void in_own_container(const std::function<void()>& action) {
  static std::atomic<uint64_t> count = 0;
  const std::string name = format_text("sweep/{}", ++count);
  try {
    const ContainerScope scope(name);
    action();
  } catch (...) {
    reset(local_target, {name});
    throw;
  }
  reset(local_target, {name});
}

/// "a.b=1, c=2"
std::string settings_text(const Trial& trial) {
  std::vector<std::string> parts;
  parts.reserve(trial.settings.size());
  for (const auto& [key, value] : trial.settings) parts.push_back(format_text("{}={}", key, value));
  return to_text(parts);
}

Logs logs_over_folds(const History& folds) {
  const auto count = static_cast<double>(folds.size());
  Logs logs;
  for (const auto& entry : folds[0]) {
    double sum = 0;
    for (const Logs& fold : folds) sum += fold[entry.first];
    logs.emplace_back(entry.first, sum / count);
  }
  double squares = 0;
  for (const Logs& fold : folds) squares += std::pow(fold["val_loss"] - logs["val_loss"], 2);
  logs.emplace_back("val_loss_std", std::sqrt(squares / (count - 1)));
  return logs;
}

}  // namespace

struct Sweep::Plan {
  detail::SweepGrid grid;
  /// With the overrides, and without any trial's settings.
  Config config;
  std::string output;
  std::optional<int> folds;
  bool verbose, resumes;
  detail::Ranking ranking;
  std::function<bool(const Progress&)> on_progress;
  bool has_first_defaults = false;

  fs::path folder_of(const Trial& trial, int fold) const {
    const fs::path folder = fs::path(output) / trial.name;
    return folds ? folder / fmt::format("fold-{:0{}}", fold + 1, to_text(*folds).size()) : folder;
  }

  Job job_of(const Trial& trial, int fold) const {
    Config own = config;
    for (const auto& [key, value] : trial.settings)
      io::apply_override(own, format_text("{}={}", key, value), "--sweep");
    detail::check_sections(own);
    // All trials of a sweep that lamina 0.1.0 began have its defaults, or they could not be compared.
    const detail::FirstDefaults first(has_first_defaults);
    const Fold part = {fold, folds.value_or(1)};
    return {own,
            folder_of(trial, fold),
            {.verbose = verbose, .resume = resumes, .on_progress = on_progress},
            folds ? &part : nullptr};
  }

  void check_trials() {
    std::vector<std::string> advice;
    for (size_t index = 0; index < grid.size(); ++index) {
      const Trial trial = grid.trial(index);
      try {
        for (int fold = 0; fold < folds.value_or(1); ++fold) check_fold(trial, fold, advice);
      } catch (InputError& error) {
        if (!trial.settings.empty() && !error.where().file.starts_with("--"))
          error.add_context(format_text("with {}: ", settings_text(trial)));
        throw;
      }
    }
    if (std::string note = ranking.settle(); !note.empty()) advice.push_back(std::move(note));
    for (const std::string& message : advice) warn(message);
  }

  void check_fold(const Trial& trial, int fold, std::vector<std::string>& advice) {
    in_own_container([&] {
      const Job job = job_of(trial, fold);
      if (job.chosen_) job.check_output();
      ranking.admit(job.model_, job.fit_.validation_data.has_value(), job.config_);
      for (const std::string& message : job.advice_) {
        if (std::find(advice.begin(), advice.end(), message) == advice.end()) advice.push_back(message);
      }
    });
  }

  void check_output() const {
    // A sweep that has begun has a folder for its first trial.
    std::error_code ignored;
    if (!resumes || !fs::is_directory(folder_of(grid.trial(0), 0), ignored)) detail::RunFolder::check(output, false);
  }

  void check_folders() const {
    check_output();
    for (size_t index = 0; index < grid.size(); ++index) {
      for (int fold = 0; fold < folds.value_or(1); ++fold)
        detail::RunFolder::check(folder_of(grid.trial(index), fold), resumes);
    }
  }

  Trial train(size_t index) const {
    Trial trial = grid.trial(index);
    History fold_logs;
    double total_score = 0;
    for (int fold = 0; fold < folds.value_or(1); ++fold) {
      const std::string fold_text = folds ? format_text("fold {}/{}", fold + 1, *folds) : "";
      if (verbose) {
        const std::string line = format_text("Trial {}/{}{}{}{}{}\n", index + 1, grid.size(), folds ? ", " : "",
                                             fold_text, trial.settings.empty() ? "" : ": ", settings_text(trial));
        std::fputs(line.c_str(), stderr);
      }
      try {
        in_own_container([&] {
          const Job job = job_of(trial, fold);
          const History history = job.train();
          const detail::TrialResult result =
              ranking.result_of(job.model_, {job.data_, job.fit_.validation_data}, job.fit_.batch_size, history);
          fold_logs.push_back(result.logs);
          total_score += result.score;
        });
      } catch (const detail::DivergenceError& error) {
        trial.failure = folds ? format_text("{}: {}", fold_text, error.cause()) : error.cause();
        warn(format_text("{} has diverged: {}", trial.name, trial.failure));
        return trial;
      }
    }
    trial.logs = folds ? logs_over_folds(fold_logs) : fold_logs[0];
    trial.score = total_score / folds.value_or(1);
    return trial;
  }
};

Sweep::Sweep(const std::string& config_path, const SweepOptions& options) {
  if (detail::is_data_parallel())
    refuse_at({options.axes.empty() ? "--folds" : "--sweep"}, "a sweep runs in one process. Start it without mpirun.");
  if (options.folds && *options.folds < 2)
    refuse_at({"--folds"}, "cross-validation needs at least 2 folds, got {}.", *options.folds);
  detail::SweepGrid grid(options.axes, options.job.overrides);
  const Config config = detail::read_config(config_path, options.job.overrides);
  Plan plan = {std::move(grid),
               config,
               detail::output_of(config, config_path, options.job),
               options.folds,
               options.job.verbose,
               options.job.resume,
               detail::Ranking(options.rank_by),
               options.job.on_progress};
  plan.has_first_defaults = detail::RunFolder::defaults_of(plan.folder_of(plan.grid.trial(0), 0), plan.resumes) == 1;
  if (plan.has_first_defaults) plan.config = detail::with_first_defaults(config, config_path, options.job);
  // Checking the trials takes a while, and bounds the number of folds.
  plan.check_output();
  plan.check_trials();
  plan.check_folders();
  plan_ = std::make_shared<const Plan>(std::move(plan));
}

std::vector<Trial> Sweep::train() const {
  plan_->check_folders();
  io::remove_unfinished_files(output());
  std::vector<Trial> trials;
  for (size_t index = 0; index < trial_count(); ++index) {
    trials.push_back(plan_->train(index));
    // After each trial, so that an interrupted sweep keeps its results.
    io::write_file(fs::path(output()) / detail::sweep_file_name, detail::sweep_csv(plan_->ranking.ranked(trials)));
  }
  return plan_->ranking.ranked(std::move(trials));
}

size_t Sweep::trial_count() const { return plan_->grid.size(); }
const std::string& Sweep::output() const { return plan_->output; }

}  // namespace lamina
