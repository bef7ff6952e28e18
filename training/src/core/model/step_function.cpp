#include "core/model/step_function.h"

#include <lamina/graph/device.h>
#include <lamina/graph/internal/distributed.h>
#include <lamina/graph/internal/ir.h>

#include <algorithm>
#include <map>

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

Tensors all_of_batch(Tensors x, const Tensors& y, const Tensors& sample_weight) {
  x.insert(x.end(), y.begin(), y.end());
  x.insert(x.end(), sample_weight.begin(), sample_weight.end());
  return x;
}

bool runs_as_replica() { return current_replication() != Replication::none; }

/// No slots at all stand for gradients that are all sent whole.
Ints without_unused(Ints slots) {
  if (std::ranges::count(slots, sent_whole) == std::ssize(slots)) slots.clear();
  return slots;
}

}  // namespace

struct StepFunction::State {
  State(const char* name, bool has_open_rows, std::function<void(const Data&)> step)
      : has_open_rows(has_open_rows),
        step(std::move(step)),
        compiled([this](const Tensors& x, const Tensors& y, const Tensors& sample_weight,
                        const Ints& slots) { trace(x, y, sample_weight, slots); },
                 {.name = name}) {}

  void trace(const Tensors& x, const Tensors& y, const Tensors& sample_weight, const Ints& slots) {
    record_step(all_of_batch(x, y, sample_weight), has_open_rows, [&](const Tensors& batch) {
      const SparseExchange exchange(slots);
      const auto targets = batch.begin() + std::ssize(x), weights = targets + std::ssize(y);
      step({Tensors(batch.begin(), targets), Tensors(targets, weights), Tensors(weights, batch.end())});
      if (!runs_as_replica() || !slots.empty()) return;
      latest_rule = exchange.rule(batch);
      note_set_up(*Trace::active());
    });
  }

  /// A first trace that makes variables is recorded twice, and only its first call runs what sets them up.
  void note_set_up(const Trace& trace) {
    const int64_t writes =
        std::ranges::count_if(trace.nodes(), [](const Node& node) { return node.op->effect() == Effect::stateful; });
    if (first_writes) awaits_set_up = *first_writes != writes;
    first_writes = trace.new_variable().empty() ? std::nullopt : std::optional(writes);
  }

  /// The trace without slots. In a replica, `rules` then has its rule.
  ConcreteFunction plain_trace(const Tensors& x, const Tensors& y, const Tensors& sample_weight) {
    ConcreteFunction plain = compiled.concrete(x, y, sample_weight, {});
    if (runs_as_replica()) rules.try_emplace(plain.name(), latest_rule);
    return plain;
  }

  Ints own_slots(const Tensors& x, const Tensors& y, const Tensors& sample_weight) {
    if (!runs_as_replica()) return {};
    const SlotRule& rule = rules.at(plain_trace(x, y, sample_weight).name());
    if (rule.empty()) return {};
    Ints slots = rule.slots_for(all_of_batch(x, y, sample_weight));
    // Only the trace without slots has the set-up.
    if (awaits_set_up) std::ranges::fill(slots, sent_whole);
    return slots;
  }

  bool has_open_rows;
  std::function<void(const Data&)> step;
  Function<void(const Tensors&, const Tensors&, const Tensors&, const Ints& slots)> compiled;

  // Only the one thread that works with the other ranks uses these.
  /// By the name of the trace. A trace that is not here is the latest.
  std::map<std::string, SlotRule> rules;
  SlotRule latest_rule;
  std::optional<int64_t> first_writes;
  bool awaits_set_up = false;
};

void StepFunction::operator()(const Tensors& x, const Tensors& y, const Tensors& sample_weight) const {
  const Ints own = state_->own_slots(x, y, sample_weight);
  state_->compiled(x, y, sample_weight, own.empty() ? own : without_unused(largest_slots(own)));
  if (runs_as_replica()) state_->awaits_set_up = false;
}

size_t StepFunction::prepare(const Tensors& x, const Tensors& y, const Tensors& sample_weight) const {
  return state_->compiled.prepare(x, y, sample_weight, without_unused(state_->own_slots(x, y, sample_weight)));
}

ConcreteFunction StepFunction::concrete(const Tensors& x, const Tensors& y, const Tensors& sample_weight) const {
  return state_->plain_trace(x, y, sample_weight);
}

StepFunction compile_step(const char* name, const Tensors& inputs, std::function<void(const Data& batch)> step) {
  const bool has_open_rows = std::ranges::none_of(inputs, [](const Tensor& input) { return input.shape()[0].known(); });
  return StepFunction(std::make_shared<StepFunction::State>(name, has_open_rows, std::move(step)));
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
