#pragma once

#include "core/fit/fit_data.h"
#include "core/fit/position.h"

namespace lamina::detail {

inline constexpr auto report_file_name = "report.html";

/// `failure` is empty unless the run has diverged.
using ReportWriter = std::function<void(const EpochRecords& history, const std::string& failure)>;

/// The function that writes report.html into the options' `output`. Make it before the run, which changes the learning
/// rate. `config` is the job's, after its overrides; C++ callers have none.
ReportWriter report_writer(const Model& model, const FitData& data, const FitOptions& options,
                           const Config& config = {});

}  // namespace lamina::detail
