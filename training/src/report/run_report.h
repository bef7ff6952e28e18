#pragma once

#include "fit/loops.h"

namespace lamina::detail {

inline constexpr auto report_file_name = "report.html";

/// A `RunOptions::on_end` that writes report.html into the options' `output`. Make it before the run, which changes
/// the learning rate. `config` is the job's, after its overrides; C++ callers have none.
decltype(RunOptions::on_end) report_writer(const Model& model, const FitData& data, const FitOptions& options,
                                           const Config& config = {});

}  // namespace lamina::detail
