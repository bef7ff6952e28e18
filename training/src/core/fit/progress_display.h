#pragma once

#include <lamina/training/callbacks.h>

#include <chrono>
#include <cstdio>

namespace lamina::detail {

/// On a terminal, a bar with the rate and the time left. Elsewhere plain lines: one an epoch, more in a long one.
class ProgressDisplay : public Callback {
 public:
  /// A round is an epoch of one step, and gets only its last line.
  explicit ProgressDisplay(std::FILE* stream, bool has_rounds = false);
  /// Leaves the cursor on a new line, for the message of an error that ends `fit`.
  ~ProgressDisplay() override;

  /// A resumed run may begin within an epoch.
  void on_train_begin(Progress& progress) override { on_epoch_begin(progress); }
  void on_epoch_begin(Progress& progress) override;
  void on_train_batch_end(Progress& progress) override;
  void on_epoch_end(Progress& progress) override;
  /// Shows how far a FrozenCache of this size is filled. The first call has no rows done, and the last has all.
  void on_caching(int64_t rows_done, int64_t rows, uint64_t bytes);

 private:
  using Clock = std::chrono::steady_clock;

  void show(const std::string& text, bool is_final);

  std::FILE* stream_;
  bool has_rounds_, is_terminal_, line_is_open_ = false;
  int64_t first_step_ = 0;
  Clock::time_point epoch_start_, last_shown_;
};

}  // namespace lamina::detail
