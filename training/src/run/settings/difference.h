#pragma once

#include <lamina/graph/config.h>

namespace lamina::detail {

/// The first few differences in each section of two runs' settings, as "fit.batch_size was 32, and is now 64". Layers
/// may have other names, since those that are not given depend on what else the process has made.
/// `free_numbers` are the keys whose numbers may differ.
std::vector<std::string> differences(const Config& before, const Config& now,
                                     std::vector<std::string> free_numbers = {});

/// Refuses settings that differ in that way from those of the first rank.
void require_same_settings_on_all_ranks(const Config& settings);

}  // namespace lamina::detail
