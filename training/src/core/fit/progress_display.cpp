#include "core/fit/progress_display.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cmath>

namespace lamina::detail {
namespace {

using namespace std::chrono_literals;

constexpr auto bar_interval = 100ms;
constexpr auto line_interval = 30s;
constexpr int64_t bar_width = 20;

std::string duration_text(double seconds) {
  const int64_t whole = std::llround(seconds);
  if (seconds < 9.95) return fmt::format("{:.1f}s", seconds);
  if (whole < 60) return fmt::format("{}s", whole);
  if (whole < 3600) return fmt::format("{}m{:02}s", whole / 60, whole % 60);
  return fmt::format("{}h{:02}m", whole / 3600, whole / 60 % 60);
}

std::string rate_text(double seconds_a_step) {
  if (seconds_a_step < 1e-3) return fmt::format("{:.0f}us/step", seconds_a_step * 1e6);
  if (seconds_a_step < 1) return fmt::format("{:.1f}ms/step", seconds_a_step * 1e3);
  return fmt::format("{:.1f}s/step", seconds_a_step);
}

std::string logs_text(const Logs& logs) {
  std::string text;
  for (const auto& [name, value] : logs) {
    const bool is_plain = value == 0 || (std::abs(value) >= 1e-3 && std::abs(value) < 1e6);
    text += is_plain ? fmt::format("  {} {:.4f}", name, value) : fmt::format("  {} {:.3e}", name, value);
  }
  return text;
}

std::string place_text(const Progress& progress) {
  return fmt::format("Epoch {}/{}  {}/{}", progress.epoch + 1, progress.epochs, progress.step, progress.steps);
}

}  // namespace

ProgressDisplay::ProgressDisplay(std::FILE* stream, bool has_rounds)
    : stream_(stream), has_rounds_(has_rounds), is_terminal_(isatty(fileno(stream)) != 0) {}

ProgressDisplay::~ProgressDisplay() {
  if (line_is_open_) std::fputc('\n', stream_);
}

void ProgressDisplay::on_epoch_begin(Progress& progress) {
  first_step_ = progress.step;
  epoch_start_ = Clock::now();
  last_shown_ = epoch_start_ - bar_interval;
}

void ProgressDisplay::on_train_batch_end(Progress& progress) {
  const Clock::time_point now = Clock::now();
  if (has_rounds_ || now - last_shown_ < (is_terminal_ ? bar_interval : line_interval)) return;
  last_shown_ = now;
  const double pace =
      std::chrono::duration<double>(now - epoch_start_).count() / static_cast<double>(progress.step - first_step_);
  const int64_t filled = bar_width * progress.step / progress.steps;
  const std::string bar = is_terminal_ ? fmt::format(" [{:=<{}}{:{}}]", "", filled, "", bar_width - filled) : "";
  show(fmt::format("{}{}  {}  {} left{}", place_text(progress), bar, rate_text(pace),
                   duration_text(pace * static_cast<double>(progress.steps - progress.step)),
                   logs_text(progress.logs())),
       false);
}

void ProgressDisplay::on_epoch_end(Progress& progress) {
  const std::string place = has_rounds_ ? fmt::format("Round {}/{}", progress.epoch + 1, progress.epochs)
                                        : fmt::format("{}  {}", place_text(progress),
                                                      rate_text(progress.seconds / static_cast<double>(progress.step)));
  show(fmt::format("{}  {}{}", place, duration_text(progress.seconds), logs_text(progress.logs())), true);
}

void ProgressDisplay::on_caching(int64_t rows_done, int64_t rows, uint64_t bytes) {
  const Clock::time_point now = Clock::now();
  if (rows_done == 0) epoch_start_ = last_shown_ = now;
  if (rows_done < rows && now - last_shown_ < (is_terminal_ ? bar_interval : line_interval)) return;
  last_shown_ = now;
  show(fmt::format("Caching what the frozen layers give  {}/{} rows  {:.1f} MiB  {}", rows_done, rows,
                   static_cast<double>(bytes) / (1 << 20),
                   duration_text(std::chrono::duration<double>(now - epoch_start_).count())),
       rows_done == rows);
}

void ProgressDisplay::show(const std::string& text, bool is_final) {
  line_is_open_ = is_terminal_ && !is_final;
  std::string line = text;
  // A line that wraps cannot be drawn over.
  winsize size{};
  if (line_is_open_ && ioctl(fileno(stream_), TIOCGWINSZ, &size) == 0 && size.ws_col > 0)
    line.resize(std::min<size_t>(line.size(), size.ws_col - 1));
  if (is_terminal_) line = "\r" + line + "\x1b[K";
  if (!line_is_open_) line += '\n';
  std::fputs(line.c_str(), stream_);
  std::fflush(stream_);
}

}  // namespace lamina::detail
