#pragma once

#include <lamina/training/model.h>

namespace lamina {

namespace detail {
struct TrackedState;
}

/// Training with your own step. Derive from it, `track` the state, and override `train_step`. Steps are compiled, so
/// their C++ code runs only when they are traced.
class Trainer : public Trainee {
 public:
  Trainer();
  ~Trainer() override;
  Trainer(const Trainer&) = delete;
  Trainer& operator=(const Trainer&) = delete;

  /// Trains as a Model does, but the steps get the arrays' rows in their own types. A metric named "loss" or "…_loss"
  /// that is no longer finite ends `fit` with an Error.
  History fit(const TensorList& x, const TensorList& y = {}, const FitOptions& options = {});
  History fit(const TensorList& x, const FitOptions& options) { return fit(x, {}, options); }
  Logs evaluate(const TensorList& x, const TensorList& y = {}, const EvaluateOptions& options = {});
  Logs evaluate(const TensorList& x, const EvaluateOptions& options) { return evaluate(x, {}, options); }
  History fit(const Dataset& data, const FitOptions& options = {});
  Logs evaluate(const Dataset& data, const EvaluateOptions& options = {});

  Variables weights() const final;
  std::vector<Optimizer> optimizers() const final;
  /// Writes all that is tracked.
  void save_checkpoint(const std::string& path) const final;
  /// Loads a checkpoint of a trainer that tracks the same. If anything does not fit, nothing changes.
  void load_checkpoint(const std::string& path);

 protected:
  /// Trains on one batch. A step that writes a variable which is not tracked is refused.
  virtual void train_step(const Data& batch) = 0;
  /// Scores one batch. Only `evaluate` and validation need it.
  virtual void test_step(const Data& batch);

  /// Makes a layer, model, optimizer, variable or seed generator part of checkpoints, and returns it.
  template <class Handle>
  Handle track(const std::string& name, Handle handle) {
    add(name, handle);
    return handle;
  }
  /// Tracks a metric, which is also reset for each pass over the data, and is in the logs of the steps that update it.
  template <std::derived_from<Metric> Handle>
  Handle track(Handle metric) {
    add(metric);
    return metric;
  }

 private:
  class OwnSteps;

  void add(const std::string& name, const Layer& layer);
  void add(const std::string& name, const Optimizer& optimizer);
  void add(const std::string& name, const Variable& variable);
  void add(const std::string& name, const SeedGenerator& generator) { add(name, generator.state()); }
  void add(const Metric& metric);

  std::unique_ptr<detail::TrackedState> tracked_;
  std::unique_ptr<OwnSteps> steps_;
};

}  // namespace lamina
