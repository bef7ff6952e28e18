#include "core/model/step_function.h"

#include <lamina/graph/device.h>

#include <algorithm>

namespace lamina::detail {

namespace {

/// A fingerprint of arrays in memory, or of some rows of files. A user's reader may have only its own rank's rows.
Config fingerprint_of(const Dataset& dataset) {
  constexpr int64_t most_rows = 64;
  const DatasetState& data = dataset.state();
  // A file that one rank loads, another may stream.
  if (on_any_replica(data.arrays ? 0 : 1) == 0) return identity_of(dataset);
  if (!data.arrays && !data.names) return {};
  Ints rows(std::min(most_rows, data.rows));
  for (int64_t i = 0; i < std::ssize(rows); ++i) rows[i] = (i + 1) * data.rows / std::ssize(rows) - 1;
  DataDigest digest;
  digest.add(dataset.read(rows));
  return digest.config();
}

}  // namespace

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
  const ReplicaScope replica(batches.replication_of(index), batches.share_of(index));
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
  facts.set("the data", fingerprint_of(batches.dataset()));
  require_same_on_all_ranks(facts);

  const Data& batch = batches.get(0);
  const ConcreteFunction trace = [&] {
    const ReplicaScope replica(batches.replication_of(0), batches.share_of(0));
    return step.concrete(batch.x, batch.y, batch.sample_weight);
  }();
  copy_from_first_rank(trace.variables());
}

}  // namespace lamina::detail
