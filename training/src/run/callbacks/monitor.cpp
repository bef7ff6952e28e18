#include "run/callbacks/monitor.h"

#include <lamina/graph/internal/distributed.h>
#include <unistd.h>

#include <cmath>
#include <cstdio>
#include <filesystem>

namespace lamina::detail {

const FitPlan::Log& require_log(const FitPlan& plan, const std::string& name, bool at_each_step,
                                const std::string& user) {
  const FitPlan::Log* found = plan.find_log(name);
  if (found != nullptr && (found->at_each_step || !at_each_step)) return *found;
  std::vector<std::string> names;
  for (const FitPlan::Log& log : plan.logs) {
    if (log.at_each_step || !at_each_step) names.push_back(log.name);
  }
  const bool lacks_validation =
      found == nullptr && name.starts_with("val_") && plan.find_log(name.substr(4)) != nullptr;
  refuse("{} names '{}', which the logs{} lack{}. There are: {}.", user, name, at_each_step ? " of a step" : "",
         lacks_validation ? " without validation data" : "", names);
}

void Monitor::prepare(const FitPlan& plan, bool at_each_step) {
  const FitPlan::Log& log = require_log(plan, name_, at_each_step, format_text("{}'s 'monitor'", owner_));
  require(mode_ != "auto" || log.higher_is_better.has_value(),
          "{} cannot tell whether '{}' should rise or fall. Give it the 'mode' max or min.", owner_, name_);
  higher_is_better_ = mode_ == "auto" ? log.higher_is_better.value_or(false) : mode_ == "max";
}

bool Monitor::beats(double value, std::optional<double> other) const {
  if (!other) return !std::isnan(value);
  return higher_is_better_ ? value - std::abs(min_delta_) > *other : value + std::abs(min_delta_) < *other;
}

bool Monitor::improves(double value) {
  if (!beats(value, best)) return false;
  best = value;
  return true;
}

void report(int verbose, const Progress& progress, const std::string& text) {
  if (verbose <= 0 || is_follower()) return;
  // A terminal's line may hold the progress bar.
  const char* clear = isatty(STDERR_FILENO) != 0 ? "\r\x1b[K" : "";
  std::fputs(format_text("{}Epoch {}: {}\n", clear, progress.epoch + 1, text).c_str(), stderr);
}

void make_folders_for(const std::string& path) {
  std::error_code error;
  std::filesystem::create_directories(std::filesystem::absolute(path).parent_path(), error);
  if (error) throw Error(format_text("its folder cannot be made: {}.", error.message()), {path});
}

}  // namespace lamina::detail
