#pragma once

#include <lamina/graph/function.h>

#include "core/datasets/batches.h"

namespace lamina::detail {

/// A compiled step, with the methods of a Function. As a replica, it also chooses the slots in which the ranks exchange
/// sparse gradients.
class StepFunction {
 public:
  struct State;
  explicit StepFunction(std::shared_ptr<State> state) : state_(std::move(state)) {}

  void operator()(const Tensors& x, const Tensors& y, const Tensors& sample_weight) const;
  /// Waits for no other rank, so it plans for the slots that this one needs.
  size_t prepare(const Tensors& x, const Tensors& y, const Tensors& sample_weight) const;
  ConcreteFunction concrete(const Tensors& x, const Tensors& y, const Tensors& sample_weight) const;
  bool operator==(const StepFunction&) const = default;

 private:
  std::shared_ptr<State> state_;
};

/// Compiles a step, which is a replica wherever it is called in a ReplicaScope. `inputs` are a model's, which may have
/// fixed the batch's size.
StepFunction compile_step(const char* name, const Tensors& inputs, std::function<void(const Data& batch)> step);

/// Traces and plans the step for one of the batches, and gives its working memory.
size_t prepare_step(const StepFunction& step, Batches& batches, int64_t index);
/// Refuses ranks whose batches or variables do not match, and starts all from the first one's values.
void align_ranks(const StepFunction& step, Batches& batches);

}  // namespace lamina::detail
