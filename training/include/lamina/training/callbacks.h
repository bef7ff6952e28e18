#pragma once

#include <lamina/training/optimizers.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace lamina {

/// Losses and metrics under Keras's names: "loss", "val_accuracy", …
class Logs : public std::vector<std::pair<std::string, double>> {
 public:
  using vector::vector;
  /// Refuses a name that is not there, listing those that are.
  double operator[](const std::string& name) const;
};

/// A Model or a Trainer, as a callback sees it.
class Trainee {
 public:
  virtual ~Trainee() = default;
  /// The weights and statistics of its layers, each once.
  virtual Variables weights() const = 0;
  virtual std::vector<Optimizer> optimizers() const = 0;
  /// The path holds the whole old file or the whole new one at any moment.
  virtual void save_checkpoint(const std::string& path) const = 0;
};

/// Where `fit`, `evaluate` or `predict` stands.
struct Progress {
  /// Counted from 0. Both are 0 outside `fit`.
  int epoch = 0;
  int epochs = 0;
  /// Steps that this pass over the data has made, and will make.
  int64_t step = 0, steps = 0;
  /// At an epoch's end: the time of its training steps, with their data loading.
  double seconds = 0;
  /// The pass's logs so far; at an epoch's end, with those of validation.
  std::function<Logs()> logs;
  /// Set it to end `fit` after this step.
  bool stop_training = false;
  const Trainee* trainee = nullptr;
};

/// Override what you need. Callbacks are called in the order in which they are listed.
class Callback {
 public:
  virtual ~Callback() = default;

  virtual void on_train_begin(Progress& /*progress*/) {}
  virtual void on_epoch_begin(Progress& /*progress*/) {}
  virtual void on_train_batch_begin(Progress& /*progress*/) {}
  virtual void on_train_batch_end(Progress& /*progress*/) {}
  virtual void on_epoch_end(Progress& /*progress*/) {}
  virtual void on_train_end(Progress& /*progress*/) {}

  // For `evaluate`, and for the validation in `fit`.
  virtual void on_test_begin(Progress& /*progress*/) {}
  virtual void on_test_batch_begin(Progress& /*progress*/) {}
  virtual void on_test_batch_end(Progress& /*progress*/) {}
  virtual void on_test_end(Progress& /*progress*/) {}

  virtual void on_predict_begin(Progress& /*progress*/) {}
  virtual void on_predict_batch_begin(Progress& /*progress*/) {}
  virtual void on_predict_batch_end(Progress& /*progress*/) {}
  virtual void on_predict_end(Progress& /*progress*/) {}
};
using Callbacks = std::vector<std::shared_ptr<Callback>>;

}  // namespace lamina
