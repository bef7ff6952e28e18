#pragma once

#include "core/fit/position.h"

namespace lamina::detail {

/// What keeps a run, so that it can be stopped and resumed. All ranks make the same calls.
class RunRecorder {
 public:
  virtual ~RunRecorder() = default;

  /// A run as it was recorded.
  struct Resumed {
    Position position;
    EpochRecords history;
  };
  /// Loads the checkpoint, if there is one, into the trainee and the callbacks. `sources` are the data's files, for a
  /// refusal. A finished run stays so unless it has epochs left.
  virtual std::optional<Resumed> resume(const std::vector<std::string>& sources) = 0;
  /// Whether the run keeps the defaults of lamina 0.1.0. After `resume`, the checkpoint decides.
  virtual bool has_first_defaults() const = 0;
  /// Comes after `on_train_begin`, and takes back what that has done to resumed variables.
  virtual void begin(const Position& position, const FitPlan& plan) = 0;

  /// Saves a checkpoint in the background.
  virtual void save(const Position& position) = 0;
  /// Adds the epoch to the history. With `saves`, a checkpoint is written before the history is.
  virtual void end_epoch(const EpochRecord& epoch, const Position& position, bool saves) = 0;

  /// Whether a signal has come to any rank. Throws the error of a write that has failed. Cheap enough for every step.
  virtual bool is_interrupted() = 0;
  /// Saves, and throws an InterruptedError.
  virtual void interrupt(const Position& position) = 0;
  /// A function that looks for a signal, and then interrupts the run in the state that it has now.
  virtual std::function<void()> interruption_point(const Position& position) = 0;

  /// Calls `end_training`, and writes the results. More epochs go on from before that averages or restores weights.
  virtual void finish(const Position& position, const std::function<void()>& end_training) = 0;
  virtual void fail(const Error& divergence) = 0;
};

}  // namespace lamina::detail
