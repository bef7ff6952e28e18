#pragma once

// What a model's frozen layers give for each row, computed once for a whole `fit`. docs/guides/fine-tuning.md has the
// rules.

#include <lamina/graph/internal/ir.h>

#include <memory>

#include "core/fit/steps.h"
#include "core/model/step_function.h"

namespace lamina::detail {

/// All ranks make the same calls, and get the same answers from all but `is_current`.
class FrozenCache {
 public:
  /// The result is null where nothing is safe and worth keeping. `validation` may be null.
  static std::unique_ptr<FrozenCache> plan(const Model& model, Batches& train, Batches* validation,
                                           std::optional<int> steps_per_epoch);
  ~FrozenCache();

  /// The number of rows that `fill` computes, and the memory that they take.
  int64_t rows() const;
  uint64_t bytes() const;
  /// Goes through the rows in fixed groups, so that no value depends on where a run starts.
  void fill(const std::function<void(int64_t rows_done)>& before_batch);
  /// False once a variable of the frozen part is written, or the model is frozen or compiled in another way.
  bool is_current() const;
  /// Makes the phase's step on a batch from the kept values. Returns false if the phase has none.
  bool run(Phase phase, const Batches& batches, int64_t index);

 private:
  struct Part;
  explicit FrozenCache(const Model& model);

  Model model_;
  /// It stands for the model's compile settings.
  StepFunction test_step_;
  std::vector<std::unique_ptr<Part>> parts_;
  std::vector<Guard> guards_;
  std::vector<std::pair<Variable, uint64_t>> write_counts_;
};

}  // namespace lamina::detail
