#pragma once

// A config without a `model`, completed by what defaults/ chooses for its data.

#include "core/datasets/folds.h"
#include "jobs/job_config.h"

namespace lamina::detail {

struct ChosenConfig {
  /// An ordinary config: the user's own keys, and the chosen ones beside them.
  Config config;
  /// The choice alone, which the checkpoint keeps. So a run resumes with it, whatever a later release would choose.
  Config parts;
  bool is_fold = false;
};

/// Whether the config has `data.train`, but no model.
bool needs_choice(const Config& config);

/// A schedule that lamina chose for the run in this folder reaches 0 at its last epoch. If the config has more epochs
/// and still that schedule, as the run's config.yaml does, the schedule is stretched to end with them.
Config with_stretched_schedule(Config config, const std::string& folder);

/// Null unless the config needs a choice. `folder` is that of a run to resume, or else empty.
/// Ranks that read together must all call it.
std::shared_ptr<const ChosenConfig> choose_config(const Config& given, const Fold* fold, const std::string& folder);

}  // namespace lamina::detail
