// Every op enters here. Outside a trace it runs at once, which needs the compiler and the ops. So the lower folders
// declare and call `record_op`, and this one defines it.

#include <lamina/graph/device.h>
#include <lamina/graph/ops.h>

#include "autodiff/gradient_registry.h"
#include "compiler/eager.h"
#include "functions/bodies/call.h"
#include "ir/context.h"
#include "ir/derivation.h"
#include "ir/device_tensor.h"
#include "ir/symbolic_graph.h"
#include "ir/tensor_state.h"
#include "ir/trace.h"
#include "ops/arrange.h"
#include "ops/elementwise.h"
#include "ops/round_to.h"

namespace lamina {
namespace {

detail::Buffer dense_values(const Tensor& sparse) {
  const detail::SparseOrigin& origin = *sparse.identity()->sparse;
  const detail::DeviceValues* on_device = detail::device_values(origin.rows);
  const DeviceScope where_it_is(on_device != nullptr ? on_device->device.name() : current_device());
  const OpOf scatter(prim::ScatterAdd{sparse.shape()});
  return detail::buffer_of(detail::run_now(scatter, {origin.rows, origin.indices}, {sparse.spec()})[0]);
}

Tensors marked_sparse(Tensors outputs, const Tensors& parts) {
  outputs[0].identity()->sparse.reset(new detail::SparseOrigin{parts[0], parts[1], dense_values});
  return outputs;
}

Tensors without_values(const Spec& spec) {
  return {Tensor(std::make_shared<detail::TensorState>(detail::TensorState{.spec = spec}))};
}

Tensor in_low_precision(const OpPtr& product, Tensors inputs) {
  const detail::Precision precision = detail::current_precision();
  const detail::PrecisionScope plain(detail::Precision::full);
  for (Tensor& input : inputs) input = detail::rounded(input, precision);
  return detail::rounded(record_op(product, std::move(inputs)), precision);
}

}  // namespace

TensorList record_op(const OpPtr& op, Tensors inputs) {
  if (!op->takes_storage_types()) {
    for (Tensor& input : inputs) {
      if (detail::is_storage_type(input.dtype())) input = ops::cast(input, arithmetic_type(input.dtype()));
    }
  }
  if (detail::current_precision() != detail::Precision::full && prim::takes_low_precision(*op, inputs))
    return in_low_precision(op, std::move(inputs));
  Specs specs = op->infer(specs_of(inputs));
  if (detail::any_in_symbolic_graph(inputs)) {
    require(op->effect() == Effect::pure,
            "{} has an effect, so it can take a tensor that comes from an Input only inside a layer.", op->name());
    return detail::add_symbolic_graph_node(op, detail::with_derivation_nodes(std::move(inputs)), std::move(specs));
  }
  const detail::Frame& frame = detail::Frame::current();
  if (const detail::Call* call = frame.is_recorded() ? detail::as_call(*op) : nullptr) {
    // A backward pass may not repeat an effect, so a tape needs the values inside such a call.
    if (call->effect() != Effect::pure && !call->options.recompute) return call->decompose(inputs).value_or(Tensors());
  }
  const bool is_sparse = op->as<prim::ScatterAdd>() != nullptr;
  if (detail::Trace* trace = frame.trace()) {
    return is_sparse ? marked_sparse(trace->append(op, inputs, std::move(specs)), inputs)
                     : trace->append(op, std::move(inputs), std::move(specs));
  }

  for (const Tensor& input : inputs) {
    require(input.concrete(),
            "{} got a tensor of {} without values. If it comes from a trace, return it from the function; if from a "
            "tape, list it among those that the gradient uses.",
            op->name(), input.spec());
  }
  Tensors outputs = is_sparse ? marked_sparse(without_values(specs[0]), inputs) : detail::run_now(*op, inputs, specs);
  if (detail::any_derived(inputs) && detail::keeps_derivations() && op->effect() == Effect::pure &&
      op->as<prim::StopGradient>() == nullptr)
    return detail::with_derivation(
        std::move(outputs), inputs, [&](const Tensors& /*operands*/) { return op; }, "");
  if (frame.is_recorded())
    frame.notify_recordings(detail::kept_for_gradient({op, std::move(inputs), outputs, detail::current_origin()}));
  return outputs;
}

}  // namespace lamina
