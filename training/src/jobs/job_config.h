#pragma once

// The parts of a Job that a Sweep needs too.

#include <lamina/training/job.h>

namespace lamina::detail {

Config read_config(const std::string& path, const std::vector<std::string>& overrides);
/// A path in a config is relative to that file; one from a flag, which has no line, to the working folder.
std::string path_in(const Config& value);
/// Refuses a top-level key that a config cannot have.
void check_sections(const Config& config);
std::string output_of(const Config& config, const std::string& config_path, const JobOptions& options);

}  // namespace lamina::detail
