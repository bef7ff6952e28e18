#include "ops/projected_cross_entropy.h"

#include <lamina/graph/ops.h>

#include "base/storage_types.h"
#include "ops/checks.h"
#include "ops/matmul.h"
#include "ops/recurrence.h"
#include "ops/softmax.h"

namespace lamina::prim {

Specs ProjectedCrossEntropy::infer(const Specs& inputs) const {
  require_count(inputs, bias_input() + (has_bias ? 1 : 0) + (gives_dx ? 1 : 0), name);
  const Spec &rows = inputs[x], &matrix = inputs[table];
  const DType dtype = rows.dtype;
  const bool is_matrix = matrix.rank() == 2 && matrix.shape.known() && matrix.shape.elements() > 0 &&
                         (matrix.dtype == dtype || matrix.dtype == DType::int8 || matrix.dtype == DType::bfloat16 ||
                          matrix.dtype == DType::float16);
  require(is_matrix && is_floating(dtype) && !detail::is_storage_type(dtype) && rows.rank() > 0 &&
              compatible(rows.shape.back(), matrix.shape[transposed ? 1 : 0]),
          "{} needs floats (…, k) and a table {}, got {} and {}.", name, transposed ? "(n, k)" : "(k, n)", rows,
          matrix);
  require((gives_dx || !gives_dtable) && (!gives_dbias || (gives_dx && has_bias)),
          "{} gives other gradients only beside that of its input.", name);
  const Shape places = without_last(rows.shape), classes = {matrix.shape[transposed ? 0 : 1]};
  const auto expect = [&](size_t input, const Spec& spec) {
    require(inputs[input].dtype == spec.dtype && compatible(inputs[input].shape, spec.shape), "{} needs {}, got {}.",
            name, spec, inputs[input]);
  };
  expect(counts, {places, DType::boolean});
  expect(labels, {places, DType::int32});
  if (has_scales) expect(table + 1, {classes, dtype});
  if (has_bias) expect(bias_input(), {classes, dtype});
  Specs outputs = {{places, dtype}, {places, DType::int32}};
  if (!gives_dx) return outputs;
  expect(inputs.size() - 1, {places, dtype});
  outputs.push_back(rows);
  if (gives_dtable) outputs.push_back({matrix.shape, dtype});
  if (gives_dbias) outputs.push_back({classes, dtype});
  return outputs;
}

std::optional<Tensors> ProjectedCrossEntropy::vjp(const Backward& backward) const {
  if (gives_dx || (has_scales && backward.needs[table + 1])) return {};
  Tensors gradients(backward.inputs.size());
  if (!backward.dy().defined()) return gradients;
  ProjectedCrossEntropy whole = *this;
  whole.gives_dx = true;
  whole.gives_dtable = backward.needs[table] && is_floating(backward.x(table).dtype());
  whole.gives_dbias = has_bias && backward.needs[bias_input()];
  Tensors inputs = backward.inputs;
  inputs.push_back(backward.dy());
  const Tensors outputs = record(whole, inputs);
  gradients[x] = outputs[dx];
  if (whole.gives_dtable) gradients[table] = outputs[dtable];
  if (whole.gives_dbias) gradients[bias_input()] = outputs.back();
  return gradients;
}

Tensors ProjectedCrossEntropy::decompose(const Tensors& inputs) const {
  const Shape places = without_last(inputs[x].shape());
  const auto counted = [&](const Tensor& values) {
    return where_leading(inputs[counts], values, ops::zeros({}, values.dtype()));
  };
  const auto flat = [&](const Tensor& values) { return ops::reshape(counted(values), {places.elements()}); };
  const Tensor rows = ops::reshape(counted(inputs[x]), {places.elements(), inputs[x].shape().back()});
  const Tensor matrix = ops::cast(inputs[table], rows.dtype()), classes = flat(inputs[labels]);
  Tensor logits = record(MatMul{.transpose_b = transposed}, {rows, matrix});
  if (has_scales) logits = logits * inputs[table + 1];
  if (has_bias) logits = logits + inputs[bias_input()];
  const Tensors scores = record(SparseSoftmaxCrossEntropy{}, {logits, classes});
  Tensors outputs = {counted(ops::reshape(scores[0], places)), counted(ops::reshape(ops::argmax(logits), places))};
  if (!gives_dx) return outputs;

  const Tensor dlogits = record(SparseSoftmaxCrossEntropyGrad{}, {scores[1], classes, flat(inputs.back())});
  const Tensor dproduct = has_scales ? dlogits * inputs[table + 1] : dlogits;
  outputs.push_back(ops::reshape(record(MatMul{.transpose_b = !transposed}, {dproduct, matrix}), inputs[x].shape()));
  if (gives_dtable)
    outputs.push_back(
        record(MatMul{.transpose_a = true}, {transposed ? dproduct : rows, transposed ? rows : dproduct}));
  if (gives_dbias) outputs.push_back(ops::sum(dlogits, {.axis = 0}));
  return outputs;
}

}  // namespace lamina::prim
