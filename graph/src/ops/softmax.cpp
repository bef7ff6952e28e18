#include "ops/softmax.h"

#include "ops/checks.h"
#include "ops/composites.h"
#include "ops/promote.h"
#include "ops/sparse_gradients.h"

namespace lamina {
namespace prim {
namespace {

const ops::ReduceOptions& last_axis_kept() {
  static const ops::ReduceOptions options{.axis = -1, .keepdims = true};
  return options;
}

void require_classes(const Spec& logits, std::string_view op) {
  require(is_floating(logits.dtype) && logits.rank() > 0 && logits.shape.back() != 0,
          "{} needs floats with an axis of classes, got {}.", op, logits);
}

Tensor below_max(const Tensor& x, int axis) {
  return x - ops::stop_gradient(ops::max(x, {.axis = axis, .keepdims = true}));
}

/// The gradient of a softmax's input, from its output `y`; undefined if `dy` is.
Tensor softmax_gradient(const Tensor& y, const Tensor& dy) {
  return dy.defined() ? y * (dy - ops::sum(dy * y, last_axis_kept())) : Tensor();
}

}  // namespace

Spec Softmax::infer(const Specs& inputs) {
  require_classes(inputs.at(0), name);
  return inputs[0];
}
Tensors Softmax::vjp(const Backward& backward) { return {softmax_gradient(backward.y(), backward.dy())}; }
Tensors Softmax::decompose(const Tensors& inputs) {
  const Tensor powers = ops::exp(below_max(inputs[0], -1));
  return {powers / ops::sum(powers, last_axis_kept())};
}

Specs SoftmaxCrossEntropy::infer(const Specs& inputs) {
  const DType dtype = common_float(inputs, 2, name);
  require_classes(inputs[0], name);
  require(compatible(inputs[0].shape, inputs[1].shape), "{} needs labels of shape {}, got {}.", name, inputs[0].shape,
          inputs[1].shape);
  return {{without_last(inputs[0].shape), dtype}, inputs[0]};
}
Tensors SoftmaxCrossEntropy::vjp(const Backward& backward) {
  const Tensor &labels = backward.x(1), &softmax = backward.outputs[1];
  Tensors gradients = {softmax_gradient(softmax, backward.gradients[1]), {}};
  if (!backward.dy().defined()) return gradients;
  const Tensor dloss = ops::expand_dims(backward.dy(), -1);
  gradients[0] = detail::add_gradients(gradients[0], (softmax * ops::sum(labels, last_axis_kept()) - labels) * dloss);
  if (backward.needs[1]) gradients[1] = -dloss * ops::log_softmax(backward.x(0));
  return gradients;
}
Tensors SoftmaxCrossEntropy::decompose(const Tensors& inputs) {
  const Tensor logs = ops::log_softmax(inputs[0]);
  const Tensor terms = ops::where(ops::equal(inputs[1], 0), 0, inputs[1] * logs);
  return {-ops::sum(terms, {.axis = -1}), ops::softmax(inputs[0])};
}

Specs SparseSoftmaxCrossEntropy::infer(const Specs& inputs) {
  require_count(inputs, 2, name);
  require_classes(inputs[0], name);
  const Shape rows = without_last(inputs[0].shape);
  require(inputs[1].dtype == DType::int32 && compatible(rows, inputs[1].shape),
          "{} needs integer labels of shape {}, got {}.", name, rows, inputs[1]);
  return {{rows, inputs[0].dtype}, inputs[0]};
}
Tensors SparseSoftmaxCrossEntropy::vjp(const Backward& backward) {
  const Tensor& softmax = backward.outputs[1];
  Tensor of_loss;
  if (backward.dy().defined())
    of_loss = record(SparseSoftmaxCrossEntropyGrad{}, {softmax, backward.x(1), backward.dy()});
  return {detail::add_gradients(of_loss, softmax_gradient(softmax, backward.gradients[1]))};
}

Spec SparseSoftmaxCrossEntropyGrad::infer(const Specs& inputs) {
  require_count(inputs, 3, name);
  const Spec loss = SparseSoftmaxCrossEntropy::infer({inputs[0], inputs[1]})[0];
  require(loss.dtype == inputs[2].dtype && compatible(loss.shape, inputs[2].shape), "{} needs {}, got {}.", name, loss,
          inputs[2]);
  return inputs[0];
}
Tensors SparseSoftmaxCrossEntropyGrad::decompose(const Tensors& inputs) {
  const Tensor& softmax = inputs[0];
  return {(softmax - ops::one_hot(inputs[1], softmax.shape().back(), softmax.dtype())) *
          ops::expand_dims(inputs[2], -1)};
}

void add_softmax_ops(Registry<OpPtr>& registry) {
  register_ops<Softmax, SoftmaxCrossEntropy, SparseSoftmaxCrossEntropy, SparseSoftmaxCrossEntropyGrad>(registry);
}

}  // namespace prim

Tensor ops::softmax(const Tensor& x, int axis) {
  const Tensor logits = moveaxis(prim::promote_to_float({x})[0], axis, -1);
  return moveaxis(detail::with_logits(record(prim::Softmax{}, {logits}), logits, prim::Softmax::name), -1, axis);
}

Tensor ops::log_softmax(const Tensor& x, int axis) {
  const Tensor shifted = prim::below_max(x, axis);
  return shifted - log(sum(exp(shifted), {.axis = axis, .keepdims = true}));
}

Tensor ops::softmax_cross_entropy(const Tensor& logits, const Tensor& labels) {
  return record(prim::SoftmaxCrossEntropy{}, prim::promote_to_float({logits, labels}))[0];
}

Tensor ops::sparse_softmax_cross_entropy(const Tensor& logits, const Tensor& labels) {
  return record(prim::SparseSoftmaxCrossEntropy{}, {logits, prim::as_indices(labels)})[0];
}

}  // namespace lamina
