#include "functions/serving/streaming.h"

#include <lamina/graph/ops.h>

#include <algorithm>
#include <unordered_set>

#include "functions/control/loop.h"
#include "functions/serving/time_axis.h"
#include "ir/replay.h"
#include "ir/trace.h"
#include "ops/arrange.h"
#include "ops/conv.h"
#include "ops/recurrence.h"

namespace lamina::detail {
namespace {

/// Records a graph again, op by op. A value is one of three kinds: it has a time axis; it is a summary, such as a last
/// state, which stands for all steps so far; or it does not depend on the sequence.
class Streamer {
 public:
  /// `steps` is the number of steps in a run.
  explicit Streamer(Dim steps) : steps_(steps) {}

  void set_time(const Tensor& value, TimeAxis time) {
    times_[value.identity()] = time;
    held_.push_back(value);
    if (const Dim length = value.shape().at(time.axis); !length.known()) lengths_[length.code()] = time;
  }

  Tensors run(const Graph& graph, const Tensors& inputs) {
    Replay replay;
    replay.bind(graph.inputs, inputs);
    for (const Node& node : graph.nodes) {
      const OriginScope origin(node.origin != nullptr ? node.origin : current_origin());
      replay.bind(node.outputs, run_op(replay.dims.resolve(node.op), replay.values(node.inputs)));
    }
    return replay.values(graph.outputs);
  }

 private:
  [[noreturn]] static void refuse_op(const Op& op, std::string_view cause) {
    refuse("{} cannot be streamed: its op '{}' {}. Without `stateful`, give the predictor whole sequences.",
           current_origin() != nullptr ? to_text(*current_origin()) : "the model", op.name(), cause);
  }

  TimeAxes times_of(const Tensors& values) const {
    TimeAxes times;
    for (const Tensor& value : values) {
      const auto found = times_.find(value.identity());
      times.push_back(found != times_.end() ? std::optional(found->second) : std::nullopt);
    }
    return times;
  }

  void set_summary(const Tensor& value) {
    summaries_.insert(value.identity());
    held_.push_back(value);
  }

  Tensors run_op(const OpPtr& op, const Tensors& inputs) {
    const TimeAxes times = times_of(inputs);
    const bool reads_summary =
        std::ranges::any_of(inputs, [&](const Tensor& input) { return summaries_.contains(input.identity()); });
    if (times == TimeAxes(times.size())) return without_steps(op, inputs, reads_summary);
    // A call may hold several layers, each of which reads one kind.
    const bool is_call = as_body_op(*op) != nullptr && dynamic_cast<const Loop*>(op.get()) == nullptr;
    if (reads_summary && !is_call) refuse_op(*op, "gives each step a value that depends on later ones");
    const auto* size = op->as<prim::Size>();
    if (const std::optional<TimeAxis> time = times[0]; size != nullptr && time) {
      if (std::ranges::count(size->axes, time->axis) > 0) refuse_op(*op, "counts the steps");
      return record_op(op, inputs);
    }
    if (std::optional<Tensors> outputs = step_by_step(op, inputs, times)) return *outputs;
    if (std::optional<Tensors> outputs = along_time(op, inputs, times)) return *outputs;
    if (std::optional<Tensors> outputs = decomposed(*op, inputs)) return *outputs;
    refuse_op(*op, "is not known to compute each step from that step and the earlier ones alone");
  }

  Tensors without_steps(const OpPtr& op, const Tensors& inputs, bool reads_summary) {
    Tensors outputs = record_op(op, inputs);
    for (const Tensor& output : outputs) {
      if (reads_summary) set_summary(output);
      for (int axis = 0; axis < output.rank(); ++axis) {
        const auto length = lengths_.find(output.shape()[axis].code());
        if (length == lengths_.end()) continue;
        if (reads_summary) refuse_op(*op, "gives each step a value that depends on later ones");
        if (op->as<prim::BroadcastTo>() == nullptr || times_.contains(output.identity()))
          refuse_op(*op, "depends on the positions of the steps");
        set_time(output, length->second.at(axis));
      }
    }
    return outputs;
  }

  std::optional<Tensors> step_by_step(const OpPtr& op, const Tensors& inputs, const TimeAxes& times) {
    const Specs specs = specs_of(inputs), results = op->infer(specs);
    const std::optional<TimeAxis> time =
        results.empty() ? std::nullopt : time_axis_after(*op, specs, times, results[0]);
    if (!time) return {};
    // A layer may have been made for one number of steps.
    if (const Dim length = results[0].shape[time->axis];
        length.known() && !(steps_.known() && length == time->outer * steps_ * time->inner))
      refuse_op(*op, "is for another number of steps");
    Tensors outputs = record_op(op, inputs);
    for (const Tensor& output : outputs) set_time(output, *time);
    return outputs;
  }

  /// Handles the ops that look back, and so keep state, and those that take the last step.
  std::optional<Tensors> along_time(const OpPtr& op, const Tensors& inputs, const TimeAxes& times) {
    if (const auto* loop = dynamic_cast<const Loop*>(op.get())) return scanned(op, *loop, inputs, times);
    const std::optional<TimeAxis> time = times[0];
    if (!time || time->outer != 1) return {};
    if (const auto* pass = op->as<prim::Recurrence>(); pass != nullptr && time->axis == 1) {
      TimeAxes expected(inputs.size());
      expected[0] = time;
      if (inputs.size() > prim::Recurrence::mask) expected.back() = time;
      if (times != expected) return {};
      if (pass->reverse) refuse_op(*op, "goes backwards in time");
      return going_on(op, inputs, *time, pass->is_lstm() ? 2 : 1, prim::Recurrence::first_state,
                      prim::Recurrence::last_state);
    }
    if (const auto* conv = op->as<prim::Conv>(); conv != nullptr && !times[1]) return convolved(*conv, inputs, *time);
    const auto* slice = op->as<prim::Slice>();
    if (slice == nullptr || slice->range.start != -1 || slice->range.stop < INT32_MAX) return {};
    const Tensor last = record_op(op, inputs);
    set_summary(last);
    return Tensors{last};
  }

  /// Runs an op whose `count` inputs from `first_input` on are states, and come out again from `first_output` on.
  Tensors going_on(const OpPtr& op, Tensors inputs, TimeAxis time, size_t count, size_t first_input,
                   size_t first_output) {
    Variables states;
    for (size_t i = first_input; i < first_input + count; ++i) {
      const Tensor start = Trace::constant_value(inputs[i]);
      const Variable& state = states.emplace_back(new_state(inputs[i].spec(), start));
      if (start.defined()) {
        inputs[i] = state.read();
        continue;
      }
      const Variable has_begun = new_state({{}, DType::boolean}, {});
      inputs[i] = ops::where(has_begun.read(), state.read(), inputs[i]);
      has_begun.assign(tensor(1, DType::boolean));
    }
    Tensors outputs = record_op(op, inputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (i >= first_output && i < first_output + count) {
        states[i - first_output].assign(outputs[i]);
        set_summary(outputs[i]);
      } else {
        set_time(outputs[i], time);
      }
    }
    return outputs;
  }

  std::optional<Tensors> scanned(const OpPtr& op, const Loop& loop, const Tensors& inputs, const TimeAxes& times) {
    const size_t carries = loop.options.carries;
    if (loop.options.sequences == 0) return {};
    const std::optional<TimeAxis> time = times[carries];
    if (!time || time->axis != 0) return scanned_within_steps(op, loop, inputs, times);
    TimeAxes expected(inputs.size());
    std::fill_n(expected.begin() + loop.options.carries, loop.options.sequences, time);
    if (times != expected || (time->outer != 1 && carries > 0)) return {};
    if (loop.options.reverse && carries > 0) refuse_op(*op, "goes backwards in time");
    return going_on(op, inputs, *time, carries, 0, 0);
  }

  /// A scan along another axis, as that of a TimeDistributed recurrent layer, is fine if its body keeps the steps
  /// apart.
  std::optional<Tensors> scanned_within_steps(const OpPtr& op, const Loop& loop, const Tensors& inputs,
                                              TimeAxes times) {
    const int carries = loop.options.carries;
    for (int i = carries; i < carries + loop.options.sequences; ++i) {
      if (std::optional<TimeAxis>& time = times[i]; time && --time->axis < 0) return {};
    }
    TimeAxes after;
    {
      Trace scratch(Trace::Kind::compiler);
      Streamer body(steps_);
      const Tensors arguments = scratch.add_inputs(loop.round_inputs(specs_of(inputs)));
      for (size_t i = 0; i < arguments.size(); ++i) {
        if (const std::optional<TimeAxis>& time = times[i]) body.set_time(arguments[i], *time);
      }
      after = body.times_of(body.run(loop.bodies[0]->graph(), arguments));
      if (body.has_state_ || !body.summaries_.empty()) return {};
    }
    if (!std::equal(after.begin(), after.begin() + carries, times.begin())) return {};
    Tensors outputs = record_op(op, inputs);
    for (int i = 0; i < std::ssize(outputs); ++i) {
      if (const std::optional<TimeAxis>& time = after[i]) set_time(outputs[i], time->at(time->axis + (i >= carries)));
    }
    return outputs;
  }

  /// A causal convolution reads the last steps of the run before in the place of its padding.
  std::optional<Tensors> convolved(prim::Conv conv, const Tensors& inputs, TimeAxis time) {
    prim::Window& window = conv.window;
    const size_t along = time.axis - 1;
    if (along >= window.sizes.size() || window.padding.empty() || window.strides[along] != 1) return {};
    const int64_t reach = window.extent(along) - 1;
    if (window.padding[2 * along] != reach || window.padding[2 * along + 1] != 0) return {};
    window.padding[2 * along] = 0;
    Spec spec = inputs[0].spec();
    spec.shape[time.axis] = reach;
    const Variable earlier = new_state(spec, {});
    const Tensor steps = ops::concatenate({earlier.read(), inputs[0]}, time.axis);
    earlier.assign(ops::reshape(ops::slice(steps, {.axis = time.axis, .start = -reach}), spec.shape));
    const Tensor output = record(conv, {steps, inputs[1]});
    set_time(output, time);
    return Tensors{output};
  }

  std::optional<Tensors> decomposed(const Op& op, const Tensors& inputs) {
    Graph graph;
    {
      Trace trace(Trace::Kind::compiler);
      std::optional<Tensors> outputs;
      try {
        outputs = op.decompose(trace.add_inputs(specs_of(inputs)));
      } catch (const InputError&) {
        refuse_op(op, "needs to know the number of steps");
      }
      if (!outputs) return {};
      graph = trace.finish(*outputs);
    }
    prune(graph);
    return run(graph, inputs);
  }

  /// A state variable that begins as `start`, or as zeros if `start` is undefined.
  Variable new_state(const Spec& spec, const Tensor& start) {
    has_state_ = true;
    const EagerScope outside;
    return Variable(start.defined() ? start : ops::zeros(spec.shape, spec.dtype),
                    {.trainable = false, .name = "stream_state", .role = Role::carried_state});
  }

  Dim steps_;
  bool has_state_ = false;
  std::unordered_map<const TensorState*, TimeAxis> times_;
  std::unordered_set<const TensorState*> summaries_;
  /// Keeps the addresses of the values in the two tables above from being used again.
  Tensors held_;
  /// The time axis, by the symbol of each length that holds the time.
  std::unordered_map<int64_t, TimeAxis> lengths_;
};

}  // namespace

Graph streamed(Graph whole, const Specs& inputs) {
  prune(whole);
  const auto is_sequence = [](const Tensor& input) { return input.rank() > 1 && !input.shape()[1].known(); };
  const size_t first = std::ranges::find_if(whole.inputs, is_sequence) - whole.inputs.begin();
  Graph graph;
  {
    Trace trace(Trace::Kind::compiler);
    Streamer streamer(inputs.at(first).shape[1]);
    const Tensors arguments = trace.add_inputs(specs_of(whole.inputs));
    for (const Tensor& argument : arguments) {
      if (is_sequence(argument)) streamer.set_time(argument, {.axis = 1});
    }
    graph = trace.finish(streamer.run(whole, arguments));
  }
  Trace trace(Trace::Kind::compiler);
  return trace.finish(replay(graph, trace.add_inputs(inputs)));
}

}  // namespace lamina::detail
