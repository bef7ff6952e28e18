#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

#include "hub/settings.h"

namespace lamina::io {

/// Tells of one file's download on standard error: a terminal gets a line that changes, and a log a line now and then.
class DownloadProgress {
 public:
  DownloadProgress(std::string file, const HubSettings& settings);
  DownloadProgress(const DownloadProgress&) = delete;
  DownloadProgress& operator=(const DownloadProgress&) = delete;
  ~DownloadProgress();

  void show(uint64_t done, std::optional<uint64_t> size);
  /// A line of its own, about a wait.
  void note(const std::string& text);

 private:
  void end_line();

  std::string file_;
  bool is_shown_, is_terminal_, is_line_open_ = false;
  std::optional<std::chrono::steady_clock::time_point> last_shown_;
};

}  // namespace lamina::io
