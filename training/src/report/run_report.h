#pragma once

#include "core/fit/fit_data.h"
#include "core/fit/position.h"

namespace lamina::detail {

inline constexpr auto report_file_name = "report.html";

struct ReportWriter {
  /// Scores the final model, and gives the Outcome. A run that has diverged does not call it.
  std::function<Config(const EpochRecords& history)> conclude;
  /// `failure` is empty unless the run has diverged.
  std::function<void(const EpochRecords& history, const std::string& failure)> write;
};

/// It writes report.html into the options' `output`. Make it before the run, which changes the learning
/// rate. `config` is the job's, after its overrides; C++ callers have none.
ReportWriter report_writer(const Model& model, const FitData& data, const FitOptions& options,
                           const Config& config = {});

}  // namespace lamina::detail
