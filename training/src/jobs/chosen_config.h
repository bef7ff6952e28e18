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
  /// Warnings about a resumed run.
  std::vector<std::string> advice = {};
};

/// Whether the config has `data.train`, but no model.
bool needs_choice(const Config& config);

/// Null unless the config needs a choice. `folder` is that of a run to resume, or else empty.
/// Ranks that read together must all call it.
std::shared_ptr<const ChosenConfig> choose_config(const Config& given, const Fold* fold, const std::string& folder);

}  // namespace lamina::detail
