#pragma once

// The run folder's config.yaml.

#include "jobs/chosen_config.h"

namespace lamina::detail {

/// Refuses a config.yaml with another content, which may be the user's work, unless it is of the run that is resumed.
void check_chosen_file(const ChosenConfig& chosen, const std::string& folder, bool resumes);
/// It keeps a file that is there.
void write_chosen_file(const ChosenConfig& chosen, const std::string& folder);

}  // namespace lamina::detail
