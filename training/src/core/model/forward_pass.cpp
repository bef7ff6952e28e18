#include "core/model/forward_pass.h"

#include <lamina/graph/internal/ops.h>

namespace lamina::detail {

ForwardPass::ForwardPass(const Network& network, const Specs& inputs, bool training) {
  const EagerScope apart;
  Trace trace;
  Tensors flat;
  for (const Tensor& prediction : network(trace.add_inputs(inputs), {.training = training}, {})) {
    Marks& marks = marks_.emplace_back(Marks{.has_mask = prediction.mask().defined()});
    flat.push_back(prediction);
    for (const char* activation : {"softmax", "sigmoid"}) {
      if (!logits_of(prediction, activation).defined()) continue;
      marks.activation = activation;
      flat.push_back(logits_of(prediction, activation));
    }
    if (marks.has_mask) flat.push_back(prediction.mask());
  }
  for (const Tensor& loss : network.losses()) flat.push_back(loss);
  guards_ = trace.guards();
  graph_ = trace.finish(flat);
}

CallResults ForwardPass::unflattened(const Tensors& outputs) const {
  CallResults results;
  auto next = outputs.begin();
  for (const Marks& marks : marks_) {
    Tensor prediction = *next++;
    if (marks.activation != nullptr) prediction = with_logits(prediction, *next++, marks.activation);
    results.predictions.push_back(marks.has_mask ? prediction.with_mask(*next++) : prediction);
  }
  results.layer_losses.assign(next, outputs.end());
  return results;
}

}  // namespace lamina::detail
