#include <lamina/graph/detail/sketch.h>
#include <lamina/graph/detail/trace.h>

#include "eager.h"

namespace lamina {

TensorList record_op(const OpPtr& op, Tensors inputs) {
  Specs specs = op->infer(specs_of(inputs));
  if (detail::any_in_sketch(inputs)) {
    require(op->effect() == Effect::pure,
            "{} has an effect, so it can take a tensor that comes from an Input only inside a layer.", op->name());
    return detail::add_sketch_node(op, std::move(inputs), std::move(specs));
  }
  const detail::Frame& frame = detail::Frame::current();
  if (detail::Trace* trace = frame.trace()) return trace->append(op, std::move(inputs), std::move(specs));

  for (const Tensor& input : inputs) {
    require(input.concrete(), "{} got a tensor of {} from a trace, outside that trace. Return it from the function.",
            op->name(), input.spec());
  }
  Tensors outputs = detail::run_now(*op, inputs, specs);
  if (frame.is_recorded()) frame.notify_recordings({op, std::move(inputs), outputs, detail::current_origin()});
  return outputs;
}

}  // namespace lamina
