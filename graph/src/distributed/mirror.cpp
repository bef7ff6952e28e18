#include "distributed/mirror.h"

#include <cmath>

#include "distributed/combine.h"
#include "functions/bodies/call.h"
#include "functions/control/cond.h"
#include "functions/control/loop.h"
#include "ir/dependence.h"
#include "ir/replay.h"
#include "ir/state_ops.h"

namespace lamina::detail {
namespace {

/// Whether `holds` for the op, or for one that its bodies run.
bool reaches(const Op& op, bool (*holds)(const Op&)) {
  if (holds(op)) return true;
  const BodyOp* outer = as_body_op(op);
  for (size_t i = 0; outer != nullptr && i < outer->running_body_count(); ++i) {
    for (const Node& node : outer->bodies[i]->graph().nodes) {
      if (reaches(*node.op, holds)) return true;
    }
  }
  return false;
}

bool combines(const Op& op) {
  return reaches(op, [](const Op& each) { return each.as<prim::Combine>() != nullptr; });
}
bool decides_on_combining(const Op& op) { return (op.name() == "cond" || op.name() == "while") && combines(op); }

/// Records a graph again, and combines each write to which the tracker gives a source.
class Mirror {
 public:
  Mirror(const Trace& trace, const Tensors& batch, const Variable& share)
      : trace_(trace), dependence_(batch), share_(share.read()) {}

  Tensors emit_all(const Graph& graph, const Tensors& inputs) {
    Replay replay;
    replay.bind(graph.inputs, inputs);
    OriginMover origins(nullptr, current_origin());
    for (const Node& node : graph.nodes) {
      const OriginScope origin(origins(node.origin));
      replay.bind(node.outputs, emit(replay.dims.resolve(node.op), replay.values(node.inputs)));
    }
    return replay.values(graph.outputs);
  }

 private:
  /// Whether ranks may have different values. The tracker first catches up with the nodes recorded so far.
  bool differs(const Tensor& value) {
    for (; tracked_nodes_ < trace_.nodes().size(); ++tracked_nodes_) {
      const Node& node = trace_.nodes()[tracked_nodes_];
      dependence_.visit(node);
      if (node.op->as<prim::Combine>() != nullptr) dependence_.clear(node.outputs[0]);
    }
    return dependence_.of(value).any();
  }

  Tensors emit(const OpPtr& op, Tensors inputs) {
    if (const Call* call = as_call(*op)) return emit_all(call->bodies[0]->graph(), inputs);
    if (op->as<prim::Combine>() != nullptr) return differs(inputs[0]) ? record_op(op, inputs) : TensorList(inputs[0]);
    if (const AssignVariables* assign = as_assign(*op)) {
      for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = agreed(assign->variables[i], inputs[i]);
      return record_op(op, inputs);
    }
    require_same_transfers(*op, inputs);
    return record_op(op, inputs);
  }

  Tensor agreed(const Variable& variable, const Tensor& value) {
    // Random and carried state stay with their rank.
    if (sources_of(variable).any()) return value;
    // A metric counts the rows of its own rank even where their number is a constant.
    if (!differs(value) && variable.role() != Role::metric) return value;
    const Aggregation aggregation = variable.aggregation();
    const bool is_exact = is_floating(value.dtype()) || aggregation != Aggregation::mean;
    const DType dtype = is_floating(value.dtype()) ? value.dtype() : is_exact ? DType::int64 : DType::float64;
    const auto combined = [&](const Tensor& x) -> Tensor {
      return record(prim::Combine{aggregation}, {ops::reshape(x, variable.shape()), share_});
    };
    const Tensor next = ops::cast(value, dtype);
    if (aggregation == Aggregation::first_replica) return ops::cast(combined(next), value.dtype());
    // By its change, so that the old value counts once in a sum, and stays as it is in a mean.
    Tensor old = ops::cast(variable, dtype);
    if (is_floating(value.dtype())) old = ops::where(ops::abs(old) < HUGE_VAL, old, 0);
    const Tensor result = old + combined(next - old);
    return ops::cast(is_exact ? result : ops::floor(result + 0.5), value.dtype());
  }

  void require_same_transfers(const Op& op, const Tensors& inputs) {
    if (!combines(op)) return;
    bool is_certain = op.name() != "while";
    if (op.name() == "cond") is_certain = !differs(inputs[0]);
    if (const auto* loop = dynamic_cast<const Loop*>(&op); loop != nullptr && loop->options.sequences > 0)
      is_certain = inputs[loop->options.carries].shape()[0].known();
    for (const BodyPtr& body : as_body_op(op)->bodies) {
      for (const Node& node : body->graph().nodes) is_certain &= !reaches(*node.op, decides_on_combining);
    }
    if (is_certain) return;
    InputError error(
        "it holds an optimizer's step, a BatchNormalization or a replica_mean, but the ranks may take different ways "
        "through it, and would wait for each other. Move that out, or use a scan, or a cond on a value that all ranks "
        "share.");
    add_node_context(error, op, current_origin());
    throw InputError(error);
  }

  const Trace& trace_;
  Dependence dependence_;
  size_t tracked_nodes_ = 0;
  Tensor share_;
};

}  // namespace

Graph mirrored(const Graph& graph, size_t batch_inputs, const Variable& share) {
  const EagerScope apart;
  Trace trace(Trace::Kind::compiler);
  const Tensors inputs = trace.add_inputs(specs_of(graph.inputs));
  Mirror mirror(trace, part(inputs, 0, batch_inputs), share);
  Graph result = trace.finish(mirror.emit_all(graph, inputs));
  prune(result);
  return result;
}

}  // namespace lamina::detail
