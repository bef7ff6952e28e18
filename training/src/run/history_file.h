#pragma once

#include <lamina/training/callbacks.h>

#include <filesystem>

namespace lamina::detail {

struct EpochRecord {
  int epoch = 0;
  Logs logs = {};
  /// Unknown only where history.csv was lost after the run had finished.
  std::optional<double> seconds = {};
};
using EpochRecords = std::vector<EpochRecord>;

std::string history_csv(const EpochRecords& history);
/// Fills in the seconds that `history` lacks from such a file.
void read_seconds(const std::filesystem::path& path, EpochRecords& history);

}  // namespace lamina::detail
