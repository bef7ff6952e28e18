#include "functions/serving/stream_recorder.h"

#include <lamina/graph/ops.h>

#include <set>

#include "ir/placeholders.h"
#include "ops/arrange.h"
#include "ops/attention_cache.h"
#include "ops/elementwise.h"

namespace lamina::detail {
namespace {

std::string current_place() { return current_origin() != nullptr ? to_text(*current_origin()) : "the model"; }

}  // namespace

Tensor StreamRecorder::add_input(Spec spec, bool is_sequence) {
  if (!is_sequence) return trace_.add_input(std::move(spec));
  spec.shape[1] = steps_;
  const Tensor input = trace_.add_input(std::move(spec));
  steps_ = input.shape()[1];
  return set_time(input, {.axis = 1});
}

Graph StreamRecorder::finish(const Tensors& outputs) {
  // These writes come last, so that a run that fails has not yet overwritten a slot.
  for (const auto& [cache, earlier, steps, origin] : cache_writes_) {
    const OriginScope scope(origin);
    cache.assign(Tensor(record(prim::WriteCache{}, {earlier, steps, count_})));
  }
  if (counter_.defined()) counter_.assign(count_ + ops::size(ops::arange(steps_), {}, DType::int32));
  Graph graph = trace_.finish(outputs);
  prune(graph);
  return graph;
}

const StreamFacts& StreamRecorder::facts(const Tensor& value) const {
  static const StreamFacts none;
  const auto found = facts_.find(value.identity());
  return found != facts_.end() ? found->second.second : none;
}

StreamFacts& StreamRecorder::edit_facts(const Tensor& value) {
  return facts_.try_emplace(value.identity(), value, StreamFacts()).first->second.second;
}

TimeAxes StreamRecorder::times_of(const Tensors& values) const {
  TimeAxes times;
  for (const Tensor& value : values) times.push_back(facts(value).time);
  return times;
}

const Tensor& StreamRecorder::set_time(const Tensor& value, TimeAxis time) {
  edit_facts(value).time = time;
  note_length(value.shape().at(time.axis), time);
  return value;
}

void StreamRecorder::note_length(Dim length, TimeAxis time) {
  if (!length.known()) lengths_[length.code()] = time;
}

std::optional<TimeAxis> StreamRecorder::time_in(Dim length) const {
  const auto found = lengths_.find(length.code());
  return found != lengths_.end() ? std::optional(found->second) : std::nullopt;
}

void StreamRecorder::bind_lengths(DimBindings& dims, int64_t steps) const {
  for (const auto& [symbol, time] : lengths_) dims.bind({Dim(symbol)}, {Dim(time.length(steps))});
}

Variable StreamRecorder::new_state(const Spec& spec, const Tensor& start) {
  has_state_ = true;
  const EagerScope outside;
  return Variable(start.defined() ? start : ops::zeros(spec.shape, spec.dtype),
                  {.trainable = false, .name = "stream_state", .role = Role::carried_state});
}

Tensor StreamRecorder::count() {
  if (counter_.defined()) return count_;
  counter_ = new_state({{}, DType::int32}, {});
  limit_steps(INT32_MAX, "the 32 bits in which positions are counted");
  return count_ = counter_.read();
}

Tensor StreamRecorder::positions() {
  if (!positions_.defined()) positions_ = set_time(ops::arange(steps_) + count(), {});
  return positions_;
}

Tensor StreamRecorder::cache_of(const Tensor& steps, int64_t slots) {
  const Shape& shape = steps.shape();
  const Spec spec = {{shape[0], shape[2], slots, shape[3]}, steps.dtype()};
  const Variable cache = new_state(spec, spec.bytes() > 0 ? placeholder(spec) : Tensor());
  return cache_writes_.emplace_back(CacheWrite{cache, cache.read(), steps, current_origin()}).earlier;
}

Tensor StreamRecorder::rows_of_table(const Tensor& table, int axis) {
  const Dim rows = table.shape()[axis];
  if (!rows.known() || rows != settings.own_steps || facts(table).is_own || facts(table).is_summary) return {};
  limit_to_table(rows);
  const Tensor moved = ops::moveaxis(table, axis, 0), known = constant(moved);
  return set_time(ops::moveaxis(ops::gather(known.defined() ? known : moved, positions()), 0, axis), {.axis = axis});
}

void StreamRecorder::limit_steps(int64_t steps, std::string cause) {
  if (!limit_ || steps < limit_->steps) limit_ = {steps, std::move(cause)};
}

void StreamRecorder::limit_to_table(int64_t steps) { limit_steps(steps, "the positions of " + current_place()); }

std::optional<size_t> StreamRecorder::producer(const Tensor& value) {
  for (; indexed_nodes_ < trace_.nodes().size(); ++indexed_nodes_) {
    for (const Tensor& output : trace_.nodes()[indexed_nodes_].outputs) producers_[output.identity()] = indexed_nodes_;
  }
  const auto found = producers_.find(value.identity());
  return found != producers_.end() ? std::optional(found->second) : std::nullopt;
}

Tensor StreamRecorder::evaluated(const Tensor& value, std::optional<int64_t> steps) {
  std::set<size_t> needed;
  for (Tensors open = {value}; !open.empty();) {
    const Tensor next = std::move(open.back());
    open.pop_back();
    if (next.concrete() || (steps && next.identity() == count_.identity())) continue;
    const std::optional<size_t> place = producer(next);
    if (!place || trace_.nodes()[*place].op->effect() != Effect::pure) return {};
    for (const Dim length : next.shape()) {
      if (!length.known() && !(steps && time_in(length))) return {};
    }
    const Tensors& inputs = trace_.nodes()[*place].inputs;
    if (needed.insert(*place).second) open.insert(open.end(), inputs.begin(), inputs.end());
  }
  const EagerScope now;
  Replay replay;
  if (count_.defined()) replay.bind({count_}, {tensor(0, DType::int32)});
  if (steps) bind_lengths(replay.dims, *steps);
  for (const size_t place : needed) replay.run(trace_.nodes()[place]);
  return replay.value(value);
}

Tensor StreamRecorder::at_first_steps(const Tensor& value, int64_t steps) {
  return evaluated(value, std::min(steps, limit_ ? limit_->steps : steps));
}

Tensor StreamRecorder::constant(const Tensor& value) { return evaluated(value, {}); }

bool StreamRecorder::holds_at_first_step(const Tensor& mask) {
  if (mask.dtype() != DType::boolean) return false;
  if (const Tensor first = at_first_steps(mask, 1); first.defined()) {
    const EagerScope now;
    return ops::min(first).item<bool>();
  }
  const std::optional<size_t> place = producer(mask);
  if (!place) return false;
  const Node node = trace_.nodes()[*place];
  const auto holds = [&](const Tensor& input) { return holds_at_first_step(input); };
  if (node.op->as<prim::Maximum>() != nullptr) return std::ranges::any_of(node.inputs, holds);
  return is_op_among<prim::BroadcastTo, prim::Minimum, prim::Reshape, prim::Transpose>(*node.op) &&
         std::ranges::all_of(node.inputs, holds);
}

Tensor StreamRecorder::uniform(const Tensor& value) {
  if (value.shape().elements() == 1) {
    const Tensor known = constant(value);
    const EagerScope now;
    return known.defined() ? ops::reshape(known, {}) : known;
  }
  const std::optional<size_t> place = producer(value);
  if (!place) return {};
  const Node& node = trace_.nodes()[*place];
  if (!is_op_among<prim::BroadcastTo, prim::Cast, prim::Reshape, prim::Transpose>(*node.op)) return {};
  const Tensor scalar = uniform(node.inputs[0]);
  const EagerScope now;
  return scalar.defined() ? ops::cast(scalar, value.dtype()) : scalar;
}

void StreamRecorder::require_same_where_masked(const Op& op, const Tensors& carried) const {
  if (std::ranges::any_of(carried, [&](const Tensor& value) { return facts(value).differs_where_masked; }))
    refuse_op(op, "ignores a mask, and so passes on what attention gives at masked steps, which depends on later ones");
}

void StreamRecorder::refuse_op(const Op& op, std::string_view cause) {
  refuse("{} cannot be streamed: its op '{}' {}. Without `stateful`, give the predictor whole sequences.",
         current_place(), op.name(), cause);
}

void StreamRecorder::refuse_value(const Tensor& value, std::string_view cause) {
  const Node& node = trace_.nodes().at(producer(value).value_or(SIZE_MAX));
  const OriginScope origin(node.origin);
  refuse_op(*node.op, cause);
}

}  // namespace lamina::detail
