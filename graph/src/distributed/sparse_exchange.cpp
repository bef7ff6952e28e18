#include "distributed/sparse_exchange.h"

#include <lamina/graph/ops.h>
#include <lamina/graph/processes.h>

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "distributed/combine.h"
#include "distributed/session.h"
#include "ir/replay.h"
#include "ir/trace.h"
#include "ops/arrange.h"
#include "ops/sparse_gradients.h"

namespace lamina::detail {
namespace {

// With a smaller table, slots would save less time than the ranks take to agree on them.
constexpr size_t least_sparse_table_bytes = 256 << 10;
// Up to here float32 holds each index, which lets the indices share a transfer with the rows.
constexpr int64_t most_float_indices = 1 << 24;

thread_local SparseExchange* active_exchange = nullptr;

/// (rows, share) -> `total` rows of zeros, with the input from `first` on. The share is an input only so that the
/// tracker knows that the ranks have different results, even from equal rows.
struct IntoSlot {
  static constexpr auto name = "into_slot_of_rank";
  static constexpr auto effect = Effect::pure;
  int64_t first = 0, total = 0;

  Spec infer(const Specs& inputs) const {
    Spec result = inputs.at(0);
    result.shape.at(0) = total;
    return result;
  }
  Tensors vjp(const Backward& backward) const {
    const Tensor places = record(prim::Arange{{backward.x().shape()[0]}}, {});
    return {ops::gather(backward.dy(), places + tensor(first, DType::int32)), Tensor()};
  }
  Tensors decompose(const Tensors& inputs) const {
    const prim::Range own = {0, first, first + int64_t{inputs[0].shape()[0]}, 1};
    return record(prim::Unslice{own, infer(specs_of(inputs)).shape}, {inputs[0]});
  }
};

/// `sent_whole` unless the slots of all ranks are smaller than the table.
int64_t slot_for(Dim indices, const Shape& table) {
  if (!indices.known()) return sent_whole;
  const int64_t elements = table.elements(), with_index = elements / int64_t{table[0]} + 1;
  const int64_t slot = std::max<int64_t>(indices, 1);
  return process_count() * slot * with_index < elements ? slot : sent_whole;
}

void add_symbols(const Specs& specs, std::unordered_set<int64_t>& symbols) {
  for (const Spec& spec : specs) {
    for (const Dim length : spec.shape) {
      if (!length.known()) symbols.insert(length.code());
    }
  }
}

}  // namespace

Ints SlotRule::slots_for(const Tensors& batch) const {
  DimBindings lengths;
  for (size_t i = 0; i < inputs_.size(); ++i) lengths.bind(inputs_[i].shape, batch.at(i).shape());
  try {
    for (Maker maker : makers_) {
      for (Spec& input : maker.inputs) {
        for (Dim& length : input.shape) length = lengths.resolve(length);
      }
      const Specs outputs = lengths.resolve(maker.op)->infer(maker.inputs);
      for (size_t i = 0; i < outputs.size(); ++i) lengths.bind(maker.outputs[i].shape, outputs[i].shape);
    }
  } catch (const InputError&) {
    // Planning meets the same error, and names its place.
  }
  Ints slots;
  for (const Gradient& gradient : gradients_)
    slots.push_back(slot_for(lengths.resolve(gradient.indices), gradient.table));
  return slots;
}

Ints largest_slots(const Ints& own) {
  const auto all = std::make_shared<Ints>(own.size() * process_count());
  const auto count = static_cast<int>(own.size());
  std::ranges::copy(own, all->begin() + int64_t{count} * process_rank());
  if (process_count() > 1) {
    run_collective(all, [&](mpi::Comm comm, mpi::Request* call) {
      mpi::api().iallgather(mpi::in_place, count, mpi::api().int64, all->data(), count, mpi::api().int64, comm, call);
    });
  }
  Ints largest = own;
  for (size_t i = 0; i < all->size(); ++i) largest[i % count] = std::max(largest[i % count], (*all)[i]);
  return largest;
}

SparseExchange::SparseExchange(Ints slots)
    : trace_(Trace::active()), outer_(std::exchange(active_exchange, this)), slots_(std::move(slots)) {}

SparseExchange::~SparseExchange() { active_exchange = outer_; }

SlotRule SparseExchange::rule(const Tensors& inputs) const {
  SlotRule rule;
  if (gradients_.empty()) return rule;
  rule.inputs_ = specs_of(inputs);
  rule.gradients_ = gradients_;

  // The rule runs before each step, so it keeps only the few ops that it needs.
  std::unordered_set<int64_t> seen, needed;
  std::vector<std::pair<const Node*, Ints>> new_symbols;
  add_symbols(rule.inputs_, seen);
  for (const Node& node : trace_->nodes()) {
    Ints& made = new_symbols.emplace_back(&node, Ints()).second;
    for (const Tensor& output : node.outputs) {
      for (const Dim length : output.shape()) {
        if (!length.known() && seen.insert(length.code()).second) made.push_back(length.code());
      }
    }
  }
  for (const SlotRule::Gradient& gradient : gradients_) needed.insert(gradient.indices.code());
  for (auto each = new_symbols.rbegin(); each != new_symbols.rend(); ++each) {
    if (std::ranges::none_of(each->second, [&](int64_t symbol) { return needed.contains(symbol); })) continue;
    const Node& node = *each->first;
    rule.makers_.insert(rule.makers_.begin(), {node.op, specs_of(node.inputs), specs_of(node.outputs)});
    add_symbols(specs_of(node.inputs), needed);
    for (const Dim symbol : symbols_named_by(*node.op)) needed.insert(symbol.code());
  }
  return rule;
}

std::optional<Tensor> SparseExchange::mean(const Tensor& x, const Tensor& share) {
  SparseExchange* const exchange = active_exchange;
  // The trace of an inner function may serve other steps, with other slots.
  if (exchange == nullptr || exchange->trace_ != Trace::active()) return {};
  if (!x.shape().known() || x.spec().bytes() < least_sparse_table_bytes) return {};
  const std::optional<SparseRows> sparse = sparse_rows(x);
  if (!sparse) return {};
  exchange->gradients_.push_back({x.shape(), sparse->indices.shape()[0]});
  if (exchange->slots_.empty()) return {};
  require(exchange->gradients_.size() <= exchange->slots_.size(),
          "the step has more sparse gradients than when it was last traced. It must record the same ops each time.");
  const int64_t slot = exchange->slots_[exchange->gradients_.size() - 1];
  if (slot == sent_whole) return {};

  const auto of_all_ranks = [&](const Tensor& own, Aggregation aggregation) -> Tensor {
    const Tensor slots = record(IntoSlot{process_rank() * slot, process_count() * slot}, {own, share});
    return record(prim::Combine{aggregation}, {slots, share});
  };
  // What a rank leaves of its slot adds zeros to row 0.
  const DType carrier = int64_t{x.shape()[0]} <= most_float_indices ? x.dtype() : DType::int32;
  const Tensor indices = ops::cast(of_all_ranks(ops::cast(sparse->indices, carrier), Aggregation::sum), DType::int32);
  return from_sparse_rows({of_all_ranks(sparse->rows, Aggregation::mean), indices}, x.shape());
}

}  // namespace lamina::detail
