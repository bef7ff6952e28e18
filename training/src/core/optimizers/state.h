#pragma once

#include <lamina/training/optimizers.h>

#include <atomic>
#include <unordered_map>

#include "core/optimizers/name_patterns.h"

namespace lamina::detail {

/// A variable that an optimizer keeps for a weight.
struct Slot {
  std::string name;
  /// Keras's files list one group for all weights, and then the next.
  int group = 0;
  double first_value = 0;
  /// Default: the weight's.
  std::optional<Spec> spec = {};
};

/// Which rows of the gradient a row of the new weight depends on. It decides what a sparse gradient costs.
enum class Reach : uint8_t {
  all_rows,
  own_row,
  /// And a row whose gradient is zero stays as it is, with its slots.
  own_row_if_touched,
};

/// How one weight is trained.
struct Method {
  std::vector<Slot> slots;
  Optimizer::Rule rule;
  Reach reach = Reach::all_rows;
  /// Takes the place of the optimizer's.
  std::optional<double> weight_decay = {};
};

/// What tells one class of optimizers from another.
struct Algorithm {
  std::function<Method(const Variable& weight)> method_for;
  /// Variables that belong to no weight, and what updates them before the rules run.
  Variables shared = {};
  std::function<void(const Tensor& number)> begin_update = {};
};

/// The algorithm that trains all weights alike.
inline Algorithm for_all_weights(Method method) {
  return {[method = std::move(method)](const Variable&) { return method; }};
}

Variable state_variable(const Tensor& value, std::string name);

struct OptimizerSettings {
  LAMINA_OPTIONS((std::optional<double>, weight_decay, {}, non_negative), LAMINA_OPTIMIZER_ROWS)
};

class OptimizerState {
 public:
  struct WeightState {
    /// Keeps the key's address from being used again.
    Variable weight;
    Method method;
    Variables slots;
    /// Undefined unless the settings ask for them.
    Variable average = {}, accumulator = {};

    Variables variables() const;
    /// As before the weight's first step.
    void reset() const;
  };

  OptimizerState(Config description, const LearningRate& rate, Algorithm algorithm);

  /// Makes it if need be.
  const WeightState& of(const Variable& weight);
  const WeightState* find(const Variable& weight);

  /// `fill` gives the slots their values, and runs before any of them is first used.
  void defer(std::function<void()> fill);

  /// The count of steps and the learning rate, unless that is a schedule.
  Variables counters() const;
  /// All of its variables for these weights, in Keras's order.
  Variables variables(const Variables& weights);

  /// Puts all slots and shared variables back to what they were before the first step.
  void reset_slots();
  const Tensors& first_shared_values() const { return first_shared_values_; }

  void exclude(const Variables& weights, const std::vector<std::string>& names);
  bool is_excluded(const Variable& weight);
  /// The patterns, and the names and shapes of single weights, for a resumed run to compare. Null if there are none.
  Config exclusions();

  /// Without the exclusions, which Keras does not take as an argument.
  Config description;
  OptimizerSettings settings;
  Algorithm algorithm;
  Variable iterations;
  /// One of the two is there.
  Variable learning_rate;
  std::optional<LearningRateSchedule> schedule;
  std::atomic<bool> was_applied = false;

 private:
  Tensors first_shared_values_;
  std::mutex mutex_;
  std::function<void()> fill_slots_;
  std::unordered_map<const VariableState*, WeightState> weights_;
  Variables excluded_weights_;
  std::vector<NameFilter> excluded_names_;
  std::vector<std::string> exclusion_texts_;
};

}  // namespace lamina::detail
