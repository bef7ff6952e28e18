#pragma once

#include <filesystem>

#include "core/fit/position.h"

namespace lamina::detail {

std::string history_csv(const EpochRecords& history);
/// Fills in the seconds that `history` lacks from such a file.
void read_seconds(const std::filesystem::path& path, EpochRecords& history);

}  // namespace lamina::detail
