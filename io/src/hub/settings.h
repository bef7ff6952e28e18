#pragma once

#include <filesystem>
#include <string>

namespace lamina::io {

/// What the environment says, by the variables of the hub's Python client. docs/reference/downloads.md lists them.
struct HubSettings {
  static HubSettings from_environment();

  std::filesystem::path cache;
  /// Without a final slash.
  std::string endpoint;
  std::string token;
  /// Empty for libcurl's own.
  std::string ca_file, ca_folder;
  long answer_seconds = 0, stall_seconds = 0;
  bool is_offline = false, hides_progress = false;

  bool operator==(const HubSettings&) const = default;
};

}  // namespace lamina::io
