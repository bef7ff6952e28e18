#pragma once

// What the rules that turn a graph into a stream have in common. Each rule is given an op with inputs of the new graph,
// and records its outputs there, or gives nothing if the op is not its case.

#include <lamina/graph/variable.h>

#include <algorithm>
#include <memory>
#include <unordered_map>

#include "functions/serving/streaming.h"
#include "functions/serving/time_axis.h"
#include "ir/replay.h"
#include "ir/trace.h"

namespace lamina::detail {

struct StepPairs;

/// What a value has to do with the sequence. Without any of these it is the same for all steps.
struct StreamFacts {
  std::optional<TimeAxis> time = {};
  /// Each of its steps follows from the same step of its op's inputs.
  bool is_stepwise = false;
  /// It stands for all steps so far, as a last state does.
  bool is_summary = false;
  /// It has no time axis, and a layer has computed it from state of its own.
  bool is_own = false;
  /// At masked steps it comes from attention that saw no key. That is the mean of all values, and a stream has only
  /// those so far.
  bool differs_where_masked = false;
  /// It is a mask of the steps, in any dtype.
  bool is_mask = false;
  /// A slice has cut off this many last steps. The stream's value still has them, for the padding that must follow.
  int64_t dropped = 0;
  /// It has an element for each pair of steps.
  std::shared_ptr<const StepPairs> pairs = {};
};

/// A trace of one run of a stream, with its state and the facts of its values.
class StreamRecorder {
 public:
  explicit StreamRecorder(StreamSettings given) : settings(std::move(given)) {}

  /// Adds an input, which has the run's steps along axis 1 if it is a sequence.
  Tensor add_input(Spec spec, bool is_sequence);
  /// Stores the caches and the count, and gives the graph.
  Graph finish(const Tensors& outputs);

  const StreamFacts& facts(const Tensor& value) const;
  StreamFacts& edit_facts(const Tensor& value);
  TimeAxes times_of(const Tensors& values) const;
  const Tensor& set_time(const Tensor& value, TimeAxis time);
  void note_length(Dim length, TimeAxis time);
  /// The time that a length holds, if it is one of the symbols that do.
  std::optional<TimeAxis> time_in(Dim length) const;
  /// The length of a time axis in the new graph; unknown if it has no symbol of its own.
  Dim length_of(TimeAxis time) const { return time.is_plain() ? steps_ : unknown; }
  /// Binds all symbols that hold the time, for a run of so many steps.
  void bind_lengths(DimBindings& dims, int64_t steps) const;

  /// Makes a state variable that begins as `start`, or as zeros if `start` is undefined.
  Variable new_state(const Spec& spec, const Tensor& start);
  bool has_state() const { return has_state_; }
  /// The number of earlier steps.
  Tensor count();
  /// The positions of the run's steps.
  Tensor positions();
  /// The cache, in the form of `prim::WriteCache`, of the earlier `steps`.
  Tensor cache_of(const Tensor& steps, int64_t slots);
  /// The run's part of a value that has a row along `axis` for each of the model's own steps; undefined for any other.
  Tensor rows_of_table(const Tensor& table, int axis);

  void limit_steps(int64_t steps, std::string cause);
  void limit_to_capacity() { limit_steps(settings.capacity, "the predictor's 'capacity'"); }
  void limit_to_table(int64_t steps);
  const std::optional<StepLimit>& limit() const { return limit_; }
  /// The most steps that attention will have to keep.
  int64_t reach() const { return std::min(settings.capacity, limit_ ? limit_->steps : INT64_MAX); }

  /// The value for the first steps, if it follows from their positions and from constants alone; else undefined.
  Tensor at_first_steps(const Tensor& value, int64_t steps);
  /// The value, if it follows from constants alone; else undefined.
  Tensor constant(const Tensor& value);
  /// Whether a mask is known to be true at the first step, whatever the inputs.
  bool holds_at_first_step(const Tensor& mask);
  /// A constant scalar that all its elements are known to equal; else undefined.
  Tensor uniform(const Tensor& value);

  /// Refuses an op that would carry a value that `differs_where_masked` from its masked steps to others.
  void require_same_where_masked(const Op& op, const Tensors& carried) const;
  /// Names the layer that is being recorded.
  [[noreturn]] static void refuse_op(const Op& op, std::string_view cause);
  /// Names the op and the layer that made the value.
  [[noreturn]] void refuse_value(const Tensor& value, std::string_view cause);

  const StreamSettings settings;

 private:
  struct CacheWrite {
    Variable cache;
    Tensor earlier, steps;
    OriginPtr origin;
  };

  /// The place of the value's node in the trace; nothing for an input or a constant.
  std::optional<size_t> producer(const Tensor& value);
  Tensor evaluated(const Tensor& value, std::optional<int64_t> steps);

  Trace trace_{Trace::Kind::compiler};
  Dim steps_;
  /// Each entry holds its value, so that no other can get that address.
  std::unordered_map<const TensorState*, std::pair<Tensor, StreamFacts>> facts_;
  /// The time axis, by the symbol of each length that holds the time.
  std::unordered_map<int64_t, TimeAxis> lengths_;
  std::unordered_map<const TensorState*, size_t> producers_;
  size_t indexed_nodes_ = 0;
  bool has_state_ = false;
  Variable counter_;
  Tensor count_, positions_;
  std::vector<CacheWrite> cache_writes_;
  std::optional<StepLimit> limit_;
};

}  // namespace lamina::detail
