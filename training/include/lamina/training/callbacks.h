#pragma once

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

/// Where `fit` stands.
struct Progress {
  /// Counted from 0.
  int epoch = 0;
  int epochs = 0;
  /// Steps that this epoch has made, and will make.
  int64_t step = 0, steps = 0;
  /// At an epoch's end: the time of its training steps, with their data loading.
  double seconds = 0;
  /// The epoch's logs so far; at its end, with those of validation.
  std::function<Logs()> logs;
  /// Set it to end `fit` after this step.
  bool stop_training = false;
};

/// Override what you need. `fit` calls callbacks in the order in which they are listed.
class Callback {
 public:
  virtual ~Callback() = default;
  virtual void on_train_begin(Progress& /*progress*/) {}
  virtual void on_epoch_begin(Progress& /*progress*/) {}
  virtual void on_train_batch_end(Progress& /*progress*/) {}
  virtual void on_epoch_end(Progress& /*progress*/) {}
  virtual void on_train_end(Progress& /*progress*/) {}
};
using Callbacks = std::vector<std::shared_ptr<Callback>>;

}  // namespace lamina
