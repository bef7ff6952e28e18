#pragma once

#include <lamina/training/optimizers.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace lamina {

class Model;

/// Losses and metrics under Keras's names: "loss", "val_accuracy", …
class Logs : public std::vector<std::pair<std::string, double>> {
 public:
  using vector::vector;
  /// Refuses a name that is not there, listing those that are.
  double operator[](const std::string& name) const;
};

/// How often something is saved: "epoch", or a number of steps.
struct SaveFrequency {
  SaveFrequency(int steps) : SaveFrequency(from_config(steps)) {}
  SaveFrequency(const char* word) : SaveFrequency(from_config(word)) {}
  SaveFrequency() = default;
  static SaveFrequency from_config(const Config& config);
  Config config() const { return steps > 0 ? Config(steps) : Config("epoch"); }

  int steps = 0;
};

/// A Model or a Trainer, as a callback sees it.
class Trainee {
 public:
  virtual ~Trainee() = default;
  /// The weights and statistics of its layers, each once.
  virtual Variables weights() const = 0;
  virtual std::vector<Optimizer> optimizers() const = 0;
  /// Writes a checkpoint. The path holds the whole old file or the whole new one at any moment.
  virtual void save_checkpoint(const std::string& path) const = 0;
  /// The model, or null for a Trainer.
  virtual const Model* as_model() const { return nullptr; }
};

/// Where `fit`, `evaluate` or `predict` stands.
struct Progress {
  /// The present epoch, counted from 0, and the number of epochs. Both are 0 outside `fit`.
  int epoch = 0;
  int epochs = 0;
  /// The steps that this pass over the data has made, and will make.
  int64_t step = 0, steps = 0;
  /// The time of an epoch's training steps, with their data loading. It is set at the epoch's end.
  double seconds = 0;
  /// The pass's logs so far; at an epoch's end, with those of validation.
  std::function<Logs()> logs;
  /// A callback sets this to end `fit` after this step.
  bool stop_training = false;
  const Trainee* trainee = nullptr;

  /// Adds a log or replaces it at an epoch's end, for later callbacks and the history.
  void set_log(const std::string& name, double value);
};

/// What a `fit` is going to do. Callbacks check their options against it, and add their own logs and files.
struct FitPlan {
  struct Log {
    std::string name;
    /// Whether the log should rise; unset if that is not known.
    std::optional<bool> higher_is_better = {};
    /// Whether the log is there after each step, and not only at an epoch's end.
    bool at_each_step = false;
  };
  std::vector<Log> logs;
  /// The files that are going to be written.
  std::vector<std::string> files;
  const Trainee* trainee = nullptr;
  /// Whether a loss that is no longer finite makes `fit` throw, or return.
  bool throws_on_divergence = true;
  /// Whether a run needs a checkpoint before its first step, as for a callback whose state comes from a file that it
  /// goes on to change.
  bool saves_at_start = false;

  /// The log of this name, or null if there is none.
  const Log* find_log(const std::string& name) const;
  /// Adds to `files`. Refuses a path that is among them already, or that cannot be written.
  void add_file(const std::string& path);
};

/// What a callback needs to go on where another one stopped.
struct CallbackState {
  Config values = {};
  Tensors arrays = {};
};

/// Hooks into training: override those you need. Callbacks are called in the order in which they are listed.
class Callback {
 public:
  virtual ~Callback() = default;

  /// Runs before `fit` starts, and in `lamina check`. Refuse here what cannot work, and write nothing.
  virtual void prepare(FitPlan& /*plan*/) {}
  virtual CallbackState state() const { return {}; }
  /// Takes what `state` gave. The next `fit` goes on from it, instead of starting afresh.
  virtual void set_state(const CallbackState& /*state*/) {}

  virtual void on_train_begin(Progress& /*progress*/) {}
  virtual void on_epoch_begin(Progress& /*progress*/) {}
  virtual void on_train_batch_begin(Progress& /*progress*/) {}
  virtual void on_train_batch_end(Progress& /*progress*/) {}
  virtual void on_epoch_end(Progress& /*progress*/) {}
  virtual void on_train_end(Progress& /*progress*/) {}

  // These hooks run in `evaluate`, and in the validation of `fit`.
  virtual void on_test_begin(Progress& /*progress*/) {}
  virtual void on_test_batch_begin(Progress& /*progress*/) {}
  virtual void on_test_batch_end(Progress& /*progress*/) {}
  virtual void on_test_end(Progress& /*progress*/) {}

  virtual void on_predict_begin(Progress& /*progress*/) {}
  virtual void on_predict_batch_begin(Progress& /*progress*/) {}
  virtual void on_predict_batch_end(Progress& /*progress*/) {}
  virtual void on_predict_end(Progress& /*progress*/) {}

  /// Sets where its files go. A config's callbacks get the run folder; the default is the working folder.
  void set_folder(std::string folder) { folder_ = std::move(folder); }

 protected:
  /// Gives `path` inside that folder, unless it is absolute.
  std::string in_folder(const std::string& path) const;

 private:
  std::string folder_;
};
using Callbacks = std::vector<std::shared_ptr<Callback>>;

/// Makes the callbacks of a config's `fit.callbacks`.
Registry<std::shared_ptr<Callback>>& callback_registry();

}  // namespace lamina
