#include "backends/cuda/attention_graph.h"

#include <array>
#include <bit>
#include <cmath>

namespace lamina::cuda {
namespace {

/// The same memory, with its last two axes swapped.
CudnnTensor flipped(CudnnTensor x) {
  std::swap(x.lengths[2], x.lengths[3]);
  std::swap(x.strides[2], x.strides[3]);
  return x;
}

}  // namespace

AttentionGraph::AttentionGraph(const prim::DotProductAttention& op, const Operands& operands) {
  const CudnnTensor scores = within_band(op, scores_of(operands, scalar(static_cast<float>(op.scale))));
  const Ints& rows = operands.statistics.lengths;
  const CudnnTensor largest = reduce(CUDNN_REDUCE_TENSOR_MAX, scores, inner(rows));
  const CudnnTensor powers = pointwise(CUDNN_POINTWISE_EXP, {pointwise(CUDNN_POINTWISE_SUB, {scores, largest})});
  const CudnnTensor total = reduce(CUDNN_REDUCE_TENSOR_ADD, powers, inner(rows));
  pointwise(CUDNN_POINTWISE_ADD, {largest, pointwise(CUDNN_POINTWISE_LOG, {total})}, operands.statistics);
  const CudnnTensor weights =
      pointwise(CUDNN_POINTWISE_DIV, {powers, total}, inner(scores.lengths, operands.query.type));
  matmul(weights, operands.value, operands.output);
}

AttentionGraph::AttentionGraph(const prim::DotProductAttention& op, const Operands& operands,
                               const Gradients& gradients) {
  const CudnnTensor scale = scalar(static_cast<float>(op.scale));
  CudnnTensor terms = inner(operands.output.lengths);
  terms.strides[2] *= terms.lengths[1];
  pointwise(CUDNN_POINTWISE_MUL, {gradients.output, operands.output}, terms);
  const CudnnTensor row_sums = reduce(CUDNN_REDUCE_TENSOR_ADD, terms, inner(operands.statistics.lengths));
  // The pattern has a factor here, for dropout.
  pointwise(CUDNN_POINTWISE_MUL, {row_sums, scalar(1.0F)}, gradients.row_sums);

  const CudnnTensor logarithms = pointwise(CUDNN_POINTWISE_SUB, {scores_of(operands, scale), operands.statistics});
  const CudnnTensor weights = pointwise(CUDNN_POINTWISE_EXP, {within_band(op, logarithms)});
  sum_over_queries(weights, gradients.output, gradients.value);

  const CudnnTensor dweights = matmul(gradients.output, flipped(operands.value), inner(weights.lengths));
  const CudnnTensor centered = pointwise(CUDNN_POINTWISE_SUB, {dweights, gradients.row_sums});
  const CudnnTensor dscores =
      pointwise(CUDNN_POINTWISE_MUL, {pointwise(CUDNN_POINTWISE_MUL, {centered, weights}), scale});
  sum_over_queries(dscores, operands.query, gradients.key);
  matmul(dscores, transpose(flipped(operands.key), CUDNN_DATA_FLOAT), gradients.query);
}

CudnnTensor AttentionGraph::scores_of(const Operands& operands, const CudnnTensor& scale) {
  Ints lengths = operands.query.lengths;
  lengths[3] = operands.key.lengths[2];
  const CudnnTensor products = matmul(operands.query, flipped(operands.key), inner(lengths));
  const CudnnTensor scaled = pointwise(CUDNN_POINTWISE_MUL, {products, scale});
  return operands.bias ? pointwise(CUDNN_POINTWISE_ADD, {scaled, *operands.bias}) : scaled;
}

CudnnTensor AttentionGraph::within_band(const prim::DotProductAttention& op, CudnnTensor scores) {
  const Ints lengths = scores.lengths;
  // Keeps the scores for which `comparison` holds between the position on `axis`, plus `shift`, and that on the other.
  const auto keep = [&](int64_t axis, const std::optional<CudnnTensor>& shift, cudnnPointwiseMode_t comparison) {
    std::vector<CudnnTensor> positions;
    for (const int64_t each : {2, 3})
      positions.push_back(
          pointwise(CUDNN_POINTWISE_GEN_INDEX, {scores}, inner(lengths, CUDNN_DATA_INT32), CUDNN_DATA_FLOAT, each));
    if (axis == 3) std::swap(positions[0], positions[1]);
    if (shift)
      positions[0] = pointwise(CUDNN_POINTWISE_ADD, {positions[0], *shift}, inner(lengths, shift->type), shift->type);
    const CudnnTensor is_seen =
        pointwise(comparison, positions, inner(lengths, CUDNN_DATA_BOOLEAN), CUDNN_DATA_BOOLEAN);
    scores = pointwise(CUDNN_POINTWISE_BINARY_SELECT, {scores, scalar(-INFINITY), is_seen});
  };
  // A window that reaches all keys hides none.
  const bool has_window = op.window > 0 && op.window < std::max(lengths[2], lengths[3]);
  if (op.is_causal || (has_window && op.window == 1)) {
    keep(2, {}, CUDNN_POINTWISE_CMP_GE);
  } else if (has_window) {
    keep(2, scalar(static_cast<int32_t>(op.window - 1)), CUDNN_POINTWISE_CMP_GE);
  }
  if (has_window) keep(3, scalar(static_cast<float>(op.window)), CUDNN_POINTWISE_CMP_GT);
  return scores;
}

void AttentionGraph::sum_over_queries(const CudnnTensor& a, const CudnnTensor& b, const CudnnTensor& result) {
  Ints of_all_heads = result.lengths;
  of_all_heads[1] = a.lengths[1];
  const bool is_grouped = of_all_heads != result.lengths;
  const CudnnTensor product = matmul(transpose(a, b.type), b, is_grouped ? inner(of_all_heads, b.type) : result);
  if (is_grouped) reduce(CUDNN_REDUCE_TENSOR_ADD, product, result);
}

CudnnTensor AttentionGraph::inner(const Ints& lengths, cudnnDataType_t type) {
  const Ints strides = {lengths[1] * lengths[2] * lengths[3], lengths[2] * lengths[3], lengths[3], 1};
  return {.uid = next_uid_++, .type = type, .lengths = lengths, .strides = strides, .is_virtual = true};
}

template <class Number>
CudnnTensor AttentionGraph::scalar(Number value) {
  scalars.push_back({next_uid_, std::bit_cast<uint32_t>(value)});
  const cudnnDataType_t type = std::is_integral_v<Number> ? CUDNN_DATA_INT32 : CUDNN_DATA_FLOAT;
  return {.uid = next_uid_++, .type = type, .lengths = Ints(4, 1), .strides = Ints(4, 1), .is_by_value = true};
}

CudnnTensor AttentionGraph::matmul(const CudnnTensor& a, const CudnnTensor& b, CudnnTensor result) {
  Descriptor kind(CUDNN_BACKEND_MATMUL_DESCRIPTOR);
  kind.set(CUDNN_ATTR_MATMUL_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT).finalize();
  operations.emplace_back(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR)
      .set(CUDNN_ATTR_OPERATION_MATMUL_ADESC, a.descriptor())
      .set(CUDNN_ATTR_OPERATION_MATMUL_BDESC, b.descriptor())
      .set(CUDNN_ATTR_OPERATION_MATMUL_CDESC, result.descriptor())
      .set(CUDNN_ATTR_OPERATION_MATMUL_DESC, kind);
  return result;
}

CudnnTensor AttentionGraph::reduce(cudnnReduceTensorOp_t how, const CudnnTensor& x, CudnnTensor result) {
  Descriptor kind(CUDNN_BACKEND_REDUCTION_DESCRIPTOR);
  kind.set(CUDNN_ATTR_REDUCTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
      .set(CUDNN_ATTR_REDUCTION_OPERATOR, CUDNN_TYPE_REDUCTION_OPERATOR_TYPE, how)
      .finalize();
  operations.emplace_back(CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR)
      .set(CUDNN_ATTR_OPERATION_REDUCTION_DESC, kind)
      .set(CUDNN_ATTR_OPERATION_REDUCTION_XDESC, x.descriptor())
      .set(CUDNN_ATTR_OPERATION_REDUCTION_YDESC, result.descriptor());
  return result;
}

// To cuDNN a reshape is another view of the same memory.
CudnnTensor AttentionGraph::transpose(const CudnnTensor& x, cudnnDataType_t type) {
  const CudnnTensor view = flipped(x);
  CudnnTensor result = inner(view.lengths, type);
  result.strides = view.strides;
  operations.emplace_back(CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR)
      .set(CUDNN_ATTR_OPERATION_RESHAPE_XDESC, x.descriptor())
      .set(CUDNN_ATTR_OPERATION_RESHAPE_YDESC, result.descriptor());
  return result;
}

CudnnTensor AttentionGraph::pointwise(cudnnPointwiseMode_t mode, const std::vector<CudnnTensor>& inputs,
                                      CudnnTensor result, cudnnDataType_t arithmetic, std::optional<int64_t> axis) {
  Descriptor kind(CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
  kind.set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode)
      .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, arithmetic);
  if (axis) kind.set(CUDNN_ATTR_POINTWISE_AXIS, Ints{*axis});
  Descriptor& operation = operations.emplace_back(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
  operation.set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, kind.finalize())
      .set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, result.descriptor())
      .set(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA1, CUDNN_TYPE_FLOAT, 1.0F)
      .set(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2, CUDNN_TYPE_FLOAT, 1.0F);
  constexpr std::array ports = {CUDNN_ATTR_OPERATION_POINTWISE_XDESC, CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
                                CUDNN_ATTR_OPERATION_POINTWISE_TDESC};
  for (size_t i = 0; i < inputs.size(); ++i) operation.set(ports.at(i), inputs[i].descriptor());
  return result;
}

CudnnTensor AttentionGraph::pointwise(cudnnPointwiseMode_t mode, const std::vector<CudnnTensor>& inputs) {
  return pointwise(mode, inputs, inner(inputs[0].lengths));
}

}  // namespace lamina::cuda
