#include "core/fit/frozen_cache.h"

#include <lamina/graph/internal/distributed.h>
#include <lamina/graph/internal/functions.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <set>

#include "core/datasets/splits.h"
#include "core/model/forward_pass.h"
#include "core/model/model_state.h"

namespace lamina::detail {
namespace {

constexpr uint64_t most_cached_bytes = uint64_t{4} << 30;
/// A core does about this much arithmetic in the time that it takes to copy a byte into the cache and out again.
constexpr double least_operations_a_byte = 16;
/// Less takes a millisecond or two, which would not pay for planning two more functions.
constexpr double least_operations_a_pass = 1e8;
/// With `steps_per_epoch`, a run may end before it has seen most rows.
constexpr int64_t most_epochs_a_pass = 4;

using VariableSet = std::set<const VariableState*>;

/// The batches' inputs with one symbol for the rows, and one for each length that may differ between batches.
Specs open_specs(const Model& model, const DatasetState& data, Specs specs) {
  Shape rows = {unknown};
  name_unknown_dims(rows);
  for (size_t i = 0; i < specs.size(); ++i) {
    if (!data.arrays && !data.names) specs[i].shape = without_symbols(model.inputs()[i].spec()).shape;
    specs[i].shape[0] = rows[0];
  }
  return specs;
}

Tensors arrays_in(const Data& batch) {
  Tensors all = batch.x;
  all.insert(all.end(), batch.y.begin(), batch.y.end());
  all.insert(all.end(), batch.sample_weight.begin(), batch.sample_weight.end());
  return all;
}

uint64_t row_bytes_of(Spec spec) {
  spec.shape[0] = 1;
  return spec.bytes();
}

/// Copies the rows of `values` to the first of these places in `arrays`, and returns their number.
int64_t store_rows(const Tensors& values, std::span<const int64_t> places, const Tensors& arrays) {
  const int64_t rows = values.empty() ? 0 : int64_t{values[0].shape()[0]};
  for (size_t i = 0; i < values.size(); ++i) {
    const uint64_t row_bytes = row_bytes_of(arrays[i].spec());
    require(row_bytes_of(values[i].spec()) == row_bytes,
            "the rows' targets differ in shape, so they cannot be kept. Set 'cache_frozen' to false.");
    const std::byte* from = bytes_of(values[i]);
    for (int64_t row = 0; row < rows; ++row)
      std::memcpy(bytes_of(arrays[i]) + places[row] * row_bytes, from + row * row_bytes, row_bytes);
  }
  return rows;
}

void add_written(const Graph& graph, VariableSet& written) {
  for (const Node& node : graph.nodes) {
    const AssignVariables* assign = as_assign(*node.op);
    for (const Variable& variable : assign != nullptr ? assign->variables : Variables())
      written.insert(variable.identity());
  }
}

/// Whether two traces of one model have made the same cut.
bool is_same_cut(const Graph& one, const Graph& other) {
  const auto is_same_node = [](const Node& a, const Node& b) { return a.op->name() == b.op->name(); };
  const auto maker_of = [](const Graph& graph, const Tensor& value) {
    return std::ranges::find_if(graph.nodes,
                                [&](const Node& node) {
                                  return std::ranges::count(node.outputs, value.identity(), &Tensor::identity) > 0;
                                }) -
           graph.nodes.begin();
  };
  return std::ranges::equal(one.nodes, other.nodes, is_same_node) &&
         std::ranges::equal(one.outputs, other.outputs, [&](const Tensor& a, const Tensor& b) {
           return without_symbols(a.spec()) == without_symbols(b.spec()) && maker_of(one, a) == maker_of(other, b);
         });
}

}  // namespace

/// The cache of one phase.
struct FrozenCache::Part {
  /// The last batch may be of another replication than the others, and so have another head.
  struct Variant {
    ForwardPass forward;
    FrozenSplit split = {};
  };

  Part(const Model& model, Phase phase, Batches& batches)
      : phase(phase), dataset(batches.dataset()), batch_size(batches.batch_size()) {
    const Data& first = batches.get(0);
    sample = specs_of(first.x);
    targets = specs_of(first.y);
    weights = specs_of(first.sample_weight);
    if (sample.size() != model.inputs().size()) return;  // The input is sparse.
    for (const int64_t index : {int64_t{0}, batches.count() - 1}) {
      const ReplicaScope replica(batches.replication_of(index), batches.share_of(index));
      if (variants.contains(current_replication())) continue;
      variants.emplace(current_replication(),
                       Variant{{model, open_specs(model, dataset.state(), sample), phase == Phase::train}});
    }
  }

  /// Whether there is a cut that is safe and pays.
  bool cut(const std::function<bool(const Variable&)>& is_constant) {
    if (variants.empty() || dataset.state().runs_users_code) return false;
    for (auto& [replication, variant] : variants) {
      std::optional<FrozenSplit> made = split_frozen(variant.forward.graph(), sample, is_constant);
      if (!made) return false;
      variant.split = std::move(*made);
      if (!is_same_cut(variant.split.base, split().base)) return false;
    }
    double value_bytes = 0;
    for (const Tensor& value : split().base.outputs) value_bytes += static_cast<double>(row_bytes_of(value.spec()));
    const double saved = split().base_operations;
    // A training step costs about three times its head's forward pass, so this saves a seventh of it or more.
    return saved >= split().head_operations / 2 && saved >= least_operations_a_byte * value_bytes &&
           saved * static_cast<double>(dataset.rows()) >= least_operations_a_pass;
  }

  const FrozenSplit& split() const { return variants.begin()->second.split; }

  uint64_t bytes() const {
    uint64_t row = 0;
    for (const Specs& specs : {specs_of(split().base.outputs), targets, weights}) {
      for (const Spec& spec : specs) row += row_bytes_of(spec);
    }
    return row * dataset.rows();
  }

  Tensors allocated(Specs specs) const {
    Tensors arrays;
    for (Spec& spec : specs) {
      spec.shape[0] = dataset.rows();
      arrays.push_back(allocate_tensor(spec));
    }
    return arrays;
  }

  /// Each rank computes its share of each batch, and gets the others'.
  void fill(const Model& model, const std::function<void(int64_t)>& before_batch) {
    DatasetState all_rows = dataset.state();
    all_rows.drops_remainder = false;
    // Texts of like length need the least padding.
    Ints order = rows_by_length(dataset);
    if (order.empty()) order = numbers_below(dataset.rows());
    Batches batches(Dataset(std::move(all_rows)).select(order), static_cast<int>(batch_size), {}, current_ranks());
    const Function<Tensors(const Tensors&)> base([this](const Tensors& x) { return replay(split().base, x); },
                                                 {.name = "frozen_base"});
    const Data all = {allocated(specs_of(split().base.outputs)), allocated(targets), allocated(weights)};
    int64_t done = 0;
    batches.start({});
    for (int64_t index = 0; index < batches.count(); ++index) {
      before_batch(done);
      Tensors own;
      if (batches.share_of(index) > 0) {
        const Data& rows = batches.get(index);
        own = arrays_in({base(rows.x), rows.y, rows.sample_weight});
      }
      if (!is_data_parallel()) {
        done += store_rows(own, std::span(order).subspan(done), arrays_in(all));
        continue;
      }
      for (const std::string& share : from_all_ranks(encoded(own)))
        done += store_rows(decoded_tensors(share), std::span(order).subspan(done), arrays_in(all));
    }
    kept.emplace(all);
    step = step_after(model, phase == Phase::train, [this](const Tensors& x) {
      const Variant& variant = variants.at(current_replication());
      return variant.forward.unflattened(replay(variant.split.head, x));
    });
  }

  Phase phase;
  Dataset dataset;
  int64_t batch_size;
  /// The shapes of the first batch.
  Specs sample, targets, weights;
  std::map<Replication, Variant> variants;

  /// Its inputs are the values that the head takes. A row's number is its place in `dataset`.
  std::optional<Dataset> kept;
  std::optional<StepFunction> step;
  Ints places;
  Data full_batch, last_batch;
};

FrozenCache::FrozenCache(const Model& model) : model_(model), test_step_(steps_of(model).test_step.value()) {}
FrozenCache::~FrozenCache() = default;

std::unique_ptr<FrozenCache> FrozenCache::plan(const Model& model, Batches& train, Batches* validation,
                                               std::optional<int> steps_per_epoch) {
  const auto is_frozen = [](const Variable& weight) { return weight.role() == Role::weight && !weight.trainable(); };
  const auto has_fixed_rows = [](const Tensor& input) { return input.shape()[0].known(); };
  if (std::ranges::none_of(model.weights(), is_frozen) || std::ranges::any_of(model.inputs(), has_fixed_rows))
    return nullptr;

  std::vector<std::unique_ptr<Part>> parts;
  parts.push_back(std::make_unique<Part>(model, Phase::train, train));
  if (validation != nullptr) parts.push_back(std::make_unique<Part>(model, Phase::test, *validation));
  // Without the training pass, nothing tells which variables a step writes.
  if (parts[0]->variants.empty()) return nullptr;
  std::unique_ptr<FrozenCache> cache(new FrozenCache(model));
  VariableSet written, read;
  for (const std::unique_ptr<Part>& part : parts) {
    for (const auto& [replication, variant] : part->variants) {
      add_written(variant.forward.graph(), written);
      std::ranges::copy(variant.forward.guards(), std::back_inserter(cache->guards_));
    }
  }
  const auto is_constant = [&](const Variable& variable) {
    return (variable.role() == Role::weight || variable.role() == Role::statistic) && !variable.trainable() &&
           !written.contains(variable.identity());
  };

  uint64_t room = std::min(most_cached_bytes, memory_limit() / 4 / ranks_on_machine());
  const bool sees_few_rows = steps_per_epoch && *steps_per_epoch * most_epochs_a_pass < train.count();
  for (std::unique_ptr<Part>& part : parts) {
    const bool is_wanted = !(part->phase == Phase::train && sees_few_rows) && part->cut(is_constant);
    if (on_any_replica(is_wanted && part->bytes() <= room ? 0 : 1) != 0) continue;
    room -= part->bytes();
    for (const Node& node : part->split().base.nodes) {
      const ReadVariable* op = as_read(*node.op);
      if (op != nullptr && read.insert(op->variable.identity()).second)
        cache->write_counts_.emplace_back(op->variable, write_count(op->variable));
    }
    cache->parts_.push_back(std::move(part));
  }
  if (cache->parts_.empty()) return nullptr;
  return cache;
}

int64_t FrozenCache::rows() const {
  int64_t all = 0;
  for (const std::unique_ptr<Part>& part : parts_) all += part->dataset.rows();
  return all;
}

uint64_t FrozenCache::bytes() const {
  uint64_t all = 0;
  for (const std::unique_ptr<Part>& part : parts_) all += part->bytes();
  return all;
}

void FrozenCache::fill(const std::function<void(int64_t)>& before_batch) {
  int64_t earlier = 0;
  for (const std::unique_ptr<Part>& part : parts_) {
    part->fill(model_, [&](int64_t done) { before_batch(earlier + done); });
    earlier += part->dataset.rows();
  }
}

bool FrozenCache::is_current() const {
  const auto is_unchanged = [](const auto& entry) {
    return !entry.first.trainable() && write_count(entry.first) == entry.second;
  };
  return all_hold(guards_) && std::ranges::all_of(write_counts_, is_unchanged) &&
         steps_of(model_).test_step == test_step_;
}

bool FrozenCache::run(Phase phase, const Batches& batches, int64_t index) {
  const auto found = std::ranges::find(parts_, phase, &Part::phase);
  if (found == parts_.end()) return false;
  Part& part = **found;
  Data& batch = index + 1 < batches.count() ? part.full_batch : part.last_batch;
  batches.list_places(index, part.places);
  part.kept.value().state().read({part.places}, batch);
  const ReplicaScope replica(batches.replication_of(index), batches.share_of(index));
  part.step.value()(batch.x, batch.y, batch.sample_weight);
  return true;
}

}  // namespace lamina::detail
