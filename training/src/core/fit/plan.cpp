#include "core/fit/plan.h"

#include <lamina/layers/internal/core.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

namespace lamina {
namespace {

namespace fs = std::filesystem;

/// By the last of its words that tells: a name ends with its kind, and may begin with an output's name.
std::optional<bool> higher_is_better(const std::string& name) {
  const std::string words = "_" + detail::snake_case(name) + "_";
  std::optional<bool> answer;
  size_t last = 0;
  const auto look_for = [&](bool is_good, std::initializer_list<const char*> known) {
    for (const char* word : known) {
      const size_t place = words.rfind(format_text("_{}_", word));
      if (place == std::string::npos || place < last) continue;
      last = place;
      answer = is_good;
    }
  };
  look_for(true, {"acc", "accuracy", "auc", "correlation", "f1_score", "f_beta_score", "fbeta_score", "io_u", "iou",
                  "precision", "r2_score", "recall", "sensitivity", "similarity", "specificity"});
  look_for(false, {"bce", "crossentropy", "divergence", "error", "hinge", "huber", "kld", "log_cosh", "logcosh", "loss",
                   "mae", "mape", "mse", "msle", "perplexity", "poisson", "rmse"});
  return answer;
}

/// A log is named after its metric, with the output's name before it or a number after it where that is needed.
bool is_log_of(std::string log, const Metric& metric) {
  const auto matches = [&] { return log == metric.name() || log.ends_with("_" + metric.name()); };
  if (matches()) return true;
  log.erase(log.find_last_not_of("0123456789") + 1);
  if (!log.ends_with('_')) return false;
  log.pop_back();
  return matches();
}

std::optional<bool> direction_of(const std::string& name, const std::vector<Metric>& metrics) {
  // An item of a vector is logged as "name[0]".
  const std::string log = name.substr(0, name.find('['));
  const Metric* own = nullptr;
  for (const Metric& metric : metrics) {
    if (is_log_of(log, metric) && (own == nullptr || metric.name().size() > own->name().size())) own = &metric;
  }
  if (own == nullptr) return higher_is_better(log);
  const std::optional<bool> by_class =
      own->config().is_null() ? std::nullopt : higher_is_better(own->config().class_name());
  return by_class ? by_class : higher_is_better(own->name());
}

fs::path resolved(const std::string& path) {
  std::error_code error;
  const fs::path whole = fs::absolute(path), canonical = fs::weakly_canonical(whole, error);
  return error ? whole.lexically_normal() : canonical;
}

}  // namespace

const FitPlan::Log* FitPlan::find_log(const std::string& name) const {
  const auto found = std::ranges::find(logs, name, &Log::name);
  return found != logs.end() ? &*found : nullptr;
}

void FitPlan::add_file(const std::string& path) {
  const fs::path file = resolved(path);
  const auto is_in = [](const fs::path& inner, const fs::path& outer) {
    return std::ranges::mismatch(inner, outer).in2 == outer.end();
  };
  for (const std::string& other : files) {
    require(!is_in(file, resolved(other)) && !is_in(resolved(other), file),
            "{} cannot be written, because the run or another callback writes {}. Give it another name.", path, other);
  }
  std::error_code ignored;
  require(file.has_filename() && !fs::is_directory(file, ignored), "{} is a folder. Name a file in it.", path);
  fs::path nearest = file.parent_path();
  while (!fs::exists(nearest, ignored) && nearest.has_relative_path()) nearest = nearest.parent_path();
  require(fs::is_directory(nearest, ignored), "{} cannot be written, because {} is a file.", path, nearest.string());
  require(access(nearest.c_str(), W_OK | X_OK) == 0, "{} cannot be written, because {} is not writable.", path,
          nearest.string());
  // A file is replaced as a whole, which must not happen to a device or to one that cannot be read back.
  require(!fs::exists(file, ignored) || (fs::is_regular_file(file, ignored) && access(file.c_str(), R_OK | W_OK) == 0),
          "{} is no plain file that can be read and written.", path);
  files.push_back(path);
}

FitPlan detail::plan_of(const Steps& steps, bool validates) {
  FitPlan plan{{}, {}, &steps.trainee()};
  const std::vector<Metric> metrics = steps.metrics();
  for (const auto& entry : steps.logs(Phase::train))
    plan.logs.push_back({entry.first, direction_of(entry.first, metrics), true});
  for (const auto& entry : validates ? steps.logs(Phase::test) : Logs())
    plan.logs.push_back({"val_" + entry.first, direction_of(entry.first, metrics)});
  return plan;
}

}  // namespace lamina
