#pragma once

// What the built-in callbacks share.

#include <lamina/training/built_in_callbacks.h>

namespace lamina::detail {

/// Follows one log, and knows its best value so far.
class Monitor {
 public:
  Monitor(const char* owner, std::string name, std::string mode, double min_delta = 0)
      : owner_(owner), name_(std::move(name)), mode_(std::move(mode)), min_delta_(min_delta) {}

  /// Refuses a log that the plan lacks, or of which nobody says whether it should rise or fall.
  void prepare(const FitPlan& plan, bool at_each_step = false);

  double value_in(const Progress& progress) const { return progress.logs()[name_]; }
  /// By more than `min_delta`. NaN beats nothing, and any other value beats none.
  bool beats(double value, std::optional<double> other) const;
  /// Takes `value` as the best one if it beats that.
  bool improves(double value);

  std::optional<double> best;

 private:
  const char* owner_;
  std::string name_, mode_;
  double min_delta_;
  bool higher_is_better_ = false;
};

/// Refuses a name that the logs will lack, listing those that they will have. `user` is the argument to blame.
const FitPlan::Log& require_log(const FitPlan& plan, const std::string& name, bool at_each_step,
                                const std::string& user);

/// A callback that starts each `fit` afresh, unless its state was set since the last one began.
class Resumable : public Callback {
 public:
  void set_state(const CallbackState& state) final {
    load(state);
    resumes_ = true;
  }
  void on_train_begin(Progress& /*progress*/) final {
    if (!std::exchange(resumes_, false)) start();
  }

 private:
  virtual void start() = 0;
  virtual void load(const CallbackState& state) = 0;

  bool resumes_ = false;
};

/// With a `verbose` above 0, writes "Epoch N: text" to standard error.
void report(int verbose, const Progress& progress, const std::string& text);

/// Makes the folders that the file is to be in.
void make_folders_for(const std::string& path);

}  // namespace lamina::detail
