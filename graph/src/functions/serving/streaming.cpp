#include "functions/serving/streaming.h"

#include <lamina/graph/device.h>
#include <lamina/graph/ops.h>

#include <algorithm>
#include <functional>

#include "compiler/accelerator.h"
#include "functions/control/loop.h"
#include "functions/serving/last_step.h"
#include "functions/serving/looking_back.h"
#include "functions/serving/own_state.h"
#include "functions/serving/step_by_step.h"
#include "functions/serving/stream_recorder.h"
#include "functions/serving/streamed_attention.h"
#include "ir/state_ops.h"
#include "ops/along_last.h"
#include "ops/arrange.h"
#include "ops/elementwise.h"

namespace lamina::detail {
namespace {

constexpr std::string_view reads_later_steps = "gives each step a value that depends on later ones";
constexpr std::string_view changes_steps = "changes the number of steps";

/// Records a graph again, op by op, and finds the rule for each.
class Streamer {
 public:
  Streamer(StreamRecorder& stream, OwnState own) : stream_(stream), own_(std::move(own)) {}

  Tensors run(const Graph& graph, const Tensors& inputs) {
    Replay replay;
    replay.bind(graph.inputs, inputs);
    for (const Node& node : graph.nodes) {
      const OriginScope origin(node.origin != nullptr ? node.origin : current_origin());
      replay.bind(node.outputs, run_op(replay.dims.resolve(node.op), replay.values(node.inputs)));
    }
    return replay.values(graph.outputs);
  }

  /// Set if the graph was traced for the model's own number of steps, and runs have another.
  bool has_other_steps = false;

 private:
  template <class Test>
  bool any(const Tensors& values, Test test) const {
    return std::ranges::any_of(values,
                               [&](const Tensor& value) { return bool{std::invoke(test, stream_.facts(value))}; });
  }

  Tensors run_op(const OpPtr& op, Tensors inputs) {
    if (const ReadVariable* read = as_read(*op)) return {value_of(read->variable)};
    if (!own_.surrounds()) {
      for (Tensor& input : inputs) input = OwnState::handed_over(stream_, input);
    }
    const bool is_own = own_.is_current() || any(inputs, &StreamFacts::is_own);
    if (is_own && has_other_steps)
      StreamRecorder::refuse_op(
          *op, "carries state in a model that reads its number of steps from a shape, in place of ops::size");
    // A call may hold several layers, each of which has a rule of its own.
    if (as_body_op(*op) != nullptr && dynamic_cast<const Loop*>(op.get()) == nullptr) {
      if (std::optional<Tensors> outputs = decomposed(*op, inputs)) return *outputs;
    }
    std::string_view cause = "is not known to compute each step from that step and the earlier ones alone";
    if (std::optional<Tensors> outputs = by_rule(op, inputs, is_own, cause))
      return with_mask_facts(*op, inputs, *outputs);
    if (is_own) return with_mask_facts(*op, inputs, own_.as_it_is(stream_, op, inputs));
    StreamRecorder::refuse_op(*op, cause);
  }

  bool is_mask(const Tensor& value) const {
    const StreamFacts& facts = stream_.facts(value);
    return facts.is_mask || (value.dtype() == DType::boolean && facts.time && !facts.differs_where_masked);
  }

  /// Whether the op leaves the masked steps out: a recurrence, a `where` or a product that takes a mask.
  bool applies_mask(const Op& op, const Tensors& inputs) const {
    return std::ranges::any_of(inputs, [&](const Tensor& input) {
      return is_mask(input) && (input.dtype() == DType::boolean || op.as<prim::Multiply>() != nullptr);
    });
  }

  Tensors with_mask_facts(const Op& op, const Tensors& inputs, Tensors outputs) {
    const bool differs = any(inputs, &StreamFacts::differs_where_masked) && !applies_mask(op, inputs);
    const bool gives_mask = is_op_among<prim::BroadcastTo, prim::Cast, prim::Reshape>(op) && is_mask(inputs[0]);
    for (const Tensor& output : outputs) {
      if (differs && (stream_.facts(output).time || stream_.facts(output).pairs))
        stream_.edit_facts(output).differs_where_masked = true;
      if (gives_mask) stream_.edit_facts(output).is_mask = true;
    }
    return outputs;
  }

  /// The outputs of a rule that carries the op's inputs to later steps, if it fits.
  std::optional<Tensors> carried(const Op& op, const Tensors& inputs, std::optional<Tensors> outputs) const {
    // A slice only renumbers the steps, or picks the last.
    if (outputs && op.as<prim::Slice>() == nullptr && !applies_mask(op, inputs))
      stream_.require_same_where_masked(op, inputs);
    return outputs;
  }

  /// A weight counts as a constant, so that a rule can read a mask or a factor that is kept in one.
  Tensor value_of(const Variable& variable) {
    if (!own_.is_written(variable)) {
      const EagerScope now;
      return variable.read();
    }
    Tensor value = variable.read();
    if (own_.surrounds()) stream_.edit_facts(value).is_own = true;
    return value;
  }

  /// Where no rule fits, it may leave a better `cause`.
  std::optional<Tensors> by_rule(const OpPtr& op, const Tensors& inputs, bool is_own, std::string_view& cause) {
    const auto fails = [&](std::string_view why) {
      cause = why;
      return std::nullopt;
    };
    const auto is_irregular = [&](const Tensor& x) { return stream_.facts(x).is_own && !x.shape().known(); };
    const auto is_square = [](const Tensor& x) {
      return x.rank() > 1 && x.shape().back() != 1 && x.shape().back() == x.shape().end()[-2];
    };
    if (std::ranges::any_of(inputs, is_irregular)) return {};
    for (const Tensor& input : inputs) {
      if (stream_.facts(input).dropped == 0) continue;
      if (std::optional<Tensors> outputs =
              op->as<prim::Concatenate>() ? looking_back(stream_, op, inputs) : std::nullopt)
        return carried(*op, inputs, outputs);
      stream_.refuse_value(input, changes_steps);
    }
    const bool has_pairs = any(inputs, &StreamFacts::pairs);
    if (!has_pairs && !any(inputs, &StreamFacts::time)) return without_steps(op, inputs, is_own, cause);
    if (any(inputs, &StreamFacts::is_summary)) return fails(reads_later_steps);
    if (const auto* attention = op->as<prim::DotProductAttention>()) {
      if (std::optional<Tensors> outputs = attending(stream_, *attention, inputs)) return outputs;
    }
    if (has_pairs) return on_pairs_of_steps(stream_, op, inputs);
    // A constant triangle that meets a mask of the keys is no table of positions.
    if (op->as<prim::Minimum>() != nullptr && std::ranges::any_of(inputs, is_square)) {
      if (std::optional<Tensors> outputs = on_pairs_of_steps(stream_, op, inputs)) return outputs;
    }
    const auto* size = op->as<prim::Size>();
    if (const std::optional<TimeAxis> time = stream_.facts(inputs[0]).time; size != nullptr && time) {
      if (std::ranges::count(size->axes, time->axis) > 0) return fails("counts the steps");
      return record_op(op, inputs);
    }
    if (std::optional<Tensors> outputs = step_by_step(stream_, op, inputs, !is_own)) return outputs;
    if (std::optional<Tensors> outputs = looking_back(stream_, op, inputs)) return carried(*op, inputs, outputs);
    if (std::optional<Tensors> outputs = scanned_within_steps(op, inputs)) return outputs;
    if (std::optional<Tensors> outputs = on_pairs_of_steps(stream_, op, inputs)) return outputs;
    if (is_own) return {};
    if (std::optional<Tensors> outputs = summed_or_shifted(stream_, op, inputs)) return carried(*op, inputs, outputs);
    return decomposed(*op, inputs);
  }

  /// An op whose inputs have no steps, though its shape may name their number.
  std::optional<Tensors> without_steps(const OpPtr& op, const Tensors& inputs, bool is_own, std::string_view& cause) {
    const bool reads_summary = any(inputs, &StreamFacts::is_summary);
    std::vector<TimeAxis> times;
    for (const Spec& output : op->infer(specs_of(inputs))) {
      for (int axis = 0; axis < output.rank(); ++axis) {
        if (const std::optional<TimeAxis> time = stream_.time_in(output.shape[axis])) times.push_back(time->at(axis));
      }
    }
    if (times.empty()) {
      Tensors outputs = record_op(op, inputs);
      if (stream_.settings.own_steps == 1 && !is_own && is_op_among<prim::Arange, prim::CumulativeSum>(*op) &&
          outputs[0].shape().back() == 1)
        StreamRecorder::refuse_op(*op, "may count the steps, which a model of one step does not show");
      for (const Tensor& output : outputs)
        stream_.edit_facts(output) = {.is_summary = reads_summary, .is_own = any(inputs, &StreamFacts::is_own)};
      return outputs;
    }
    cause = reads_summary ? reads_later_steps : "depends on the positions of the steps";
    if (reads_summary) return {};
    if (times.size() > 1) return on_pairs_of_steps(stream_, op, inputs);
    if (op->as<prim::Arange>() != nullptr && times[0].is_plain() && !is_own) return Tensors{stream_.positions()};
    return op->as<prim::BroadcastTo>() != nullptr ? spread_over_steps(stream_, op, inputs[0], times[0], !is_own)
                                                  : std::nullopt;
  }

  /// A scan along another axis, as that of a TimeDistributed recurrent layer, is fine if its body keeps the steps
  /// apart.
  std::optional<Tensors> scanned_within_steps(const OpPtr& op, const Tensors& inputs) {
    const auto* loop = dynamic_cast<const Loop*>(op.get());
    if (loop == nullptr || loop->options.sequences == 0) return {};
    TimeAxes times = stream_.times_of(inputs);
    const int carries = loop->options.carries;
    for (int i = carries; i < carries + loop->options.sequences; ++i) {
      if (std::optional<TimeAxis>& time = times[i]; time && --time->axis < 0) return {};
    }
    TimeAxes after;
    {
      StreamSettings settings = stream_.settings;
      // The body is not recorded again, so it must suit any number of steps.
      settings.own_steps = unknown;
      StreamRecorder body(settings);
      Tensors arguments;
      for (const Spec& spec : loop->round_inputs(specs_of(inputs))) arguments.push_back(body.add_input(spec, false));
      for (size_t i = 0; i < arguments.size(); ++i) {
        if (const std::optional<TimeAxis>& time = times[i]) body.set_time(arguments[i], *time);
      }
      const Tensors results = Streamer(body, {}).run(loop->bodies[0]->graph(), arguments);
      const auto looks_along = [&](const Tensor& result) {
        const StreamFacts& facts = body.facts(result);
        return facts.is_summary || facts.pairs != nullptr || facts.dropped > 0;
      };
      if (body.has_state() || std::ranges::any_of(results, looks_along)) return {};
      after = body.times_of(results);
    }
    if (!std::equal(after.begin(), after.begin() + carries, times.begin())) return {};
    Tensors outputs = record_op(op, inputs);
    for (int i = 0; i < std::ssize(outputs); ++i) {
      if (const std::optional<TimeAxis>& time = after[i])
        stream_.set_time(outputs[i], time->at(time->axis + (i >= carries ? 1 : 0)));
    }
    return outputs;
  }

  std::optional<Tensors> decomposed(const Op& op, const Tensors& inputs) {
    Graph graph;
    {
      Trace trace(Trace::Kind::compiler);
      std::optional<Tensors> outputs;
      try {
        outputs = op.decompose(trace.add_inputs(specs_of(inputs)));
      } catch (const InputError&) {
        StreamRecorder::refuse_op(op, "needs to know the number of steps");
      }
      if (!outputs) return {};
      graph = trace.finish(*outputs);
    }
    prune(graph);
    return run(graph, inputs);
  }

  StreamRecorder& stream_;
  OwnState own_;
};

/// Refuses an output that only a later op could have made into steps.
Tensor as_stream_output(StreamRecorder& stream, const Tensor& value) {
  const StreamFacts& facts = stream.facts(value);
  if (facts.pairs != nullptr) stream.refuse_value(value, "gives a value for each pair of steps");
  if (facts.dropped > 0 || (facts.time && facts.time->lead > 0)) stream.refuse_value(value, changes_steps);
  return OwnState::handed_over(stream, value);
}

}  // namespace

StreamedGraph streamed(Graph whole, const Specs& inputs, const StreamSettings& settings) {
  const DeviceScope host(accelerator_of(current_device()) != nullptr ? "cpu" : current_device());
  prune(whole);
  StreamedGraph result;
  {
    StreamRecorder stream(settings);
    Streamer streamer(stream, OwnState(whole));
    Tensors arguments;
    for (size_t i = 0; i < whole.inputs.size(); ++i) {
      const Spec& spec = whole.inputs[i].spec();
      arguments.push_back(stream.add_input(spec, settings.sequences[i]));
      streamer.has_other_steps |= settings.sequences[i] && spec.shape[1].known() && spec.shape[1] != settings.run_steps;
    }
    Tensors outputs = streamer.run(whole, arguments);
    for (Tensor& output : outputs) output = as_stream_output(stream, output);
    result = {stream.finish(outputs), stream.limit()};
    if (settings.last_step_only) result.graph = with_last_step_only(result.graph, stream);
  }
  Trace trace(Trace::Kind::compiler);
  result.graph = trace.finish(replay(result.graph, trace.add_inputs(inputs)));
  return result;
}

}  // namespace lamina::detail
