#pragma once

#include <lamina/graph/internal/ir.h>
#include <lamina/training/callbacks.h>

#include <optional>

namespace lamina::detail {

/// A loss or a weight is no longer finite.
class DivergenceError : public Error {
 public:
  using Error::Error;
};

/// The name of a trainable weight that is not finite, if there is one.
std::optional<std::string> diverged_weight(const Trainee& trainee);

/// Finds the first step whose loss is not finite. On a GPU it looks one step late, so that the host can queue the next
/// step while this one runs.
class LossWatch {
 public:
  struct Divergence {
    std::string loss;
    double value;
    int64_t step;
  };

  /// Call it for each running sum of a loss after a step, and then `end_step`.
  void look_at(std::string_view name, const Variable& sum);
  std::optional<Divergence> end_step(int64_t step);
  /// Waits for what `end_step` has left open.
  std::optional<Divergence> settle();

 private:
  struct Look {
    std::string name;
    LateValue value;
  };
  /// Looks are kept beyond `count`, so that a steady step allocates nothing.
  struct Step {
    std::vector<Look> looks;
    size_t count = 0;
    int64_t number = 0;

    std::optional<Divergence> settle();
  };

  Step current_, earlier_;
};

}  // namespace lamina::detail
