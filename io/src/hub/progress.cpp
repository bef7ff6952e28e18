#include "hub/progress.h"

#include <fmt/format.h>
#include <lamina/graph/internal/base.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <utility>

#include "hub/published_files.h"

namespace lamina::io {
namespace {

std::atomic<bool> shows_downloads = true;

std::string amount_text(uint64_t done, std::optional<uint64_t> size) {
  const bool is_large = size.value_or(done) >= 1 << 20;
  const auto in_units = [&](uint64_t bytes) { return static_cast<double>(bytes) / (is_large ? 1 << 20 : 1 << 10); };
  const char* unit = is_large ? "MiB" : "KiB";
  if (!size) return fmt::format("{:.1f} {}", in_units(done), unit);
  return fmt::format("{:.1f} of {:.1f} {}", in_units(done), in_units(*size), unit);
}

}  // namespace

void show_download_progress(bool shows) { shows_downloads = shows; }

DownloadProgress::DownloadProgress(std::string file, const HubSettings& settings)
    : file_(std::move(file)),
      is_shown_(shows_downloads && !settings.hides_progress && !detail::is_follower()),
      is_terminal_(::isatty(STDERR_FILENO) != 0) {}

DownloadProgress::~DownloadProgress() { end_line(); }

void DownloadProgress::end_line() {
  if (std::exchange(is_line_open_, false)) std::fputc('\n', stderr);
}

void DownloadProgress::show(uint64_t done, std::optional<uint64_t> size) {
  using namespace std::chrono_literals;
  const auto now = std::chrono::steady_clock::now();
  const bool is_due = !last_shown_ || now - *last_shown_ >= (is_terminal_ ? 100ms : 10s);
  if (!is_shown_ || !(is_due || (is_terminal_ && done == size))) return;
  // A log's first line is often its only one, and gives just the size.
  const bool is_announcement = !last_shown_ && !is_terminal_ && size;
  last_shown_ = now;
  const std::string amount = is_announcement ? amount_text(*size, std::nullopt) : amount_text(done, size);
  const std::string line = fmt::format("Downloading {}: {}", file_, amount);
  // A line that wraps could not be drawn again, so wrapping is off while it is written.
  std::fputs((is_terminal_ ? "\r\x1b[K\x1b[?7l" + line + "\x1b[?7h" : line + "\n").c_str(), stderr);
  is_line_open_ = is_terminal_;
}

void DownloadProgress::note(const std::string& text) {
  end_line();
  if (is_shown_) std::fputs(fmt::format("{}: {}\n", file_, text).c_str(), stderr);
}

}  // namespace lamina::io
