// A Model's steps on one batch, for a loop of the user's own.

#include <lamina/graph/internal/base.h>
#include <lamina/graph/internal/distributed.h>
#include <lamina/training/sources.h>

#include <algorithm>

#include "core/checks/data_check.h"
#include "core/checks/dataset_check.h"
#include "core/checks/learnable.h"
#include "core/checks/run_start.h"
#include "core/checks/value_check.h"
#include "core/fit/class_weights.h"
#include "core/model/model_state.h"
#include "run/model_steps.h"

namespace lamina {

/// Making a DataCheck traces the model, which would take longer than a small step.
struct detail::BatchChecks {
  struct Entry {
    std::vector<Specs> specs;
    DataCheck check;
  };
  static constexpr size_t most_shapes = 64;

  RecentList<Entry> recent{most_shapes};
};

namespace {

using detail::BatchChecks;

int rows_of_batch(const Dataset& batch) { return static_cast<int>(std::min<int64_t>(batch.rows(), INT32_MAX)); }

std::shared_ptr<const BatchChecks::Entry> check_for_batch(const Model& model, const Data& batch,
                                                          const detail::NamedData& arrays) {
  const std::vector<Specs> specs = {specs_of(batch.x), specs_of(batch.y), specs_of(batch.sample_weight)};
  // The first check builds a Sequential without an Input, which has no steps before.
  if (!model.built()) static_cast<void>(detail::DataCheck(model, arrays, true));
  const std::shared_ptr<BatchChecks> checks = [&, &steps = detail::steps_of(model)] {
    const std::lock_guard lock(model.model_state().steps_mutex);
    if (steps.batch_checks == nullptr) steps.batch_checks = std::make_shared<BatchChecks>();
    return steps.batch_checks;
  }();
  // Within `?:`, g++ 12 would destroy a part of the new entry after its scope has ended.
  if (auto known = checks->recent.find([&](const BatchChecks::Entry& entry) { return entry.specs == specs; }))
    return known;
  return checks->recent.add({specs, detail::DataCheck(model, arrays, true)});
}

/// The batch gets the checks that `fit` and `evaluate` give their data.
Dataset checked_batch(const Model& model, detail::Phase phase, const Data& batch) {
  const Dataset given(batch);
  const detail::NamedData arrays = {detail::named(batch.x, "x"), detail::named(batch.y, "y"),
                                    detail::named(batch.sample_weight, "sample_weight")};
  Data checked = check_for_batch(model, batch, arrays)->check(arrays);
  std::optional<detail::RunStart> training;
  if (phase == detail::Phase::train) {
    training.emplace(/*resumes=*/false);
    detail::require_learnable(model, checked);
  }
  detail::ValueCheck(model, given.state())(arrays, checked);
  return detail::with_arrays(given, std::move(checked));
}

Logs step_on_batch(const Model& model, detail::Phase phase, const Data& batch, const ClassWeight& class_weight) {
  Logs logs;
  detail::in_parallel([&] {
    Dataset data = checked_batch(model, phase, batch);
    if (class_weight.balanced || !class_weight.weights.empty() || !class_weight.named.empty()) {
      // One batch may well lack the classes that are named.
      bool finds_class = false;
      data = detail::with_class_weights(data, detail::by_class_number(class_weight, class_names(model)),
                                        detail::losses_of(model), &finds_class);
    }
    const std::unique_ptr<detail::Steps> steps = detail::steps_for(model);
    detail::Batches batches = steps->batches(phase, data, rows_of_batch(data));
    const Data& share = batches.get(0);
    steps->reset_logs();
    {
      const detail::ReplicaScope replica(batches.replication_of(0), batches.share_of(0));
      steps->run(phase, share);
    }
    logs = steps->logs(phase);
  });
  return logs;
}

}  // namespace

Logs Model::train_on_batch(const TensorList& x, const TensorList& y, const TrainOnBatchOptions& options) const {
  return step_on_batch(*this, detail::Phase::train, {x, y, options.sample_weight}, options.class_weight);
}

Logs Model::test_on_batch(const TensorList& x, const TensorList& y, const TestOnBatchOptions& options) const {
  return step_on_batch(*this, detail::Phase::test, {x, y, options.sample_weight}, {});
}

// Unlike `predict`, it joins no batches, so an output need not have a row for each input row.
TensorList Model::predict_on_batch(const TensorList& x) const {
  const Dataset checked = detail::checked_dataset(*this, Dataset(Data{x}), {.has_targets = false});
  detail::Batches batches(checked, rows_of_batch(checked), inputs());
  return state_->predict_step(batches.take(0).x);
}

}  // namespace lamina
