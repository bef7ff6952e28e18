#include "ops/keras_call.h"

#include "ir/symbolic_graph.h"
#include "ir/trace.h"

namespace lamina::prim {

Specs KerasCall::infer(const Specs& inputs) const {
  const detail::EagerScope apart;
  detail::Trace trial;
  return specs_of(apply(trial.add_inputs(inputs)));
}

TensorList keras_call(const char* function, const char* keras_class, const std::vector<Config::Entry>& arguments,
                      const Tensors& inputs, KerasCall::Apply apply) {
  // A function that has nothing to change hands back its input, but no op passes a mask on.
  auto without_masks = [apply = std::move(apply)](const Tensors& values) {
    TensorList outputs = apply(values);
    for (Tensor& output : outputs) output = output.with_mask({});
    return outputs;
  };
  if (!detail::any_in_symbolic_graph(inputs)) return without_masks(inputs);
  return record_op(std::make_shared<KerasCall>(function, keras_class, Config::map(arguments), std::move(without_masks)),
                   inputs);
}

}  // namespace lamina::prim
