#include "step_function.h"

#include <lamina/graph/device.h>

#include <algorithm>

namespace lamina::detail {

StepFunction compile_step(const char* name, const Tensors& inputs, std::function<void(const Data& batch)> step) {
  const bool has_open_rows = std::ranges::none_of(inputs, [](const Tensor& input) { return input.shape()[0].known(); });
  const auto trace = [has_open_rows, step = std::move(step)](const Tensors& x, const Tensors& y,
                                                             const Tensors& sample_weight) {
    Tensors all = x;
    all.insert(all.end(), y.begin(), y.end());
    all.insert(all.end(), sample_weight.begin(), sample_weight.end());
    record_step(all, has_open_rows, [&](const Tensors& batch) {
      const auto targets = batch.begin() + std::ssize(x), weights = targets + std::ssize(y);
      step({Tensors(batch.begin(), targets), Tensors(targets, weights), Tensors(weights, batch.end())});
    });
  };
  return function(trace, {.name = name});
}

size_t prepare_step(const StepFunction& step, Batches& batches, int64_t index) {
  const Data& batch = batches.get(index);
  const ReplicaScope replica(replication(), batches.share_of(index));
  return step.prepare(batch.x, batch.y, batch.sample_weight);
}

void align_ranks(const StepFunction& step, Batches& batches) {
  if (!is_data_parallel()) return;
  const DatasetState& data = batches.dataset().state();
  Config facts = Config::map({{"the number of rows", batches.rows()},
                              {"batch_size", batches.batch_size()},
{"the device", current_device()},
                              {"the dataset's seed", write_value(data.seed)},
                              {"sync_batch_norm", replication() == Replication::with_batch_norm}});
  // Other sources would have to be read whole.
  facts.set("the data", on_any_replica(data.arrays ? 0 : 1) == 0 ? identity_of(batches.dataset()) : Config());
  require_same_on_all_ranks(facts);

  const Data& batch = batches.get(0);
  const ConcreteFunction trace = [&] {
    const ReplicaScope replica(replication(), batches.share_of(0));
    return step.concrete(batch.x, batch.y, batch.sample_weight);
  }();
  copy_from_first_rank(trace.variables());
}

}  // namespace lamina::detail
