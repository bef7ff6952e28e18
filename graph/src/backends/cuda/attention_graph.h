#pragma once

#include "backends/cuda/cudnn_plan.h"
#include "ops/attention.h"

namespace lamina::cuda {

/// A graph of small operations in which cuDNN recognizes attention. It matches them by pattern, so their order, types
/// and strides are those that NVIDIA's cudnn-frontend sends, even where others would mean the same.
class AttentionGraph {
 public:
  /// Tensors in the GPU's memory, with their axes listed as (batch, heads, positions, depth).
  struct Operands {
    CudnnTensor query, key, value, output, statistics;
    std::optional<CudnnTensor> bias;
  };
  struct Gradients {
    CudnnTensor query, key, value, output;
    /// Memory for each query's sum of output times gradient, in the layout of the statistics.
    CudnnTensor row_sums;
  };
  /// A number that is passed by value.
  struct Scalar {
    int64_t uid;
    uint32_t bits;
  };
  /// The caller's tensors have ids below this.
  static constexpr int64_t first_own_uid = 100;

  /// The forward pass, which writes the output and the statistics.
  AttentionGraph(const prim::DotProductAttention& op, const Operands& operands);
  /// The backward pass, in the form that keeps the scores' gradient in the workspace. The other form adds up the
  /// query's gradient in no fixed order, and no note on its engines says so.
  AttentionGraph(const prim::DotProductAttention& op, const Operands& operands, const Gradients& gradients);

  /// They are not finalized.
  std::vector<Descriptor> operations;
  std::vector<Scalar> scalars;

 private:
  CudnnTensor inner(const Ints& lengths, cudnnDataType_t type = CUDNN_DATA_FLOAT);
  template <class Number>
  CudnnTensor scalar(Number value);

  CudnnTensor matmul(const CudnnTensor& a, const CudnnTensor& b, CudnnTensor result);
  CudnnTensor reduce(cudnnReduceTensorOp_t how, const CudnnTensor& x, CudnnTensor result);
  CudnnTensor transpose(const CudnnTensor& x, cudnnDataType_t type);
  CudnnTensor pointwise(cudnnPointwiseMode_t mode, const std::vector<CudnnTensor>& inputs, CudnnTensor result,
                        cudnnDataType_t arithmetic = CUDNN_DATA_FLOAT, std::optional<int64_t> axis = {});
  /// Gives floats in the shape of the first input.
  CudnnTensor pointwise(cudnnPointwiseMode_t mode, const std::vector<CudnnTensor>& inputs);

  CudnnTensor scores_of(const Operands& operands, const CudnnTensor& scale);
  CudnnTensor within_band(const prim::DotProductAttention& op, CudnnTensor scores);
  /// Writes transpose(a) times b, summed over the heads that share one of the result's.
  void sum_over_queries(const CudnnTensor& a, const CudnnTensor& b, const CudnnTensor& result);

  int64_t next_uid_ = first_own_uid;
};

}  // namespace lamina::cuda
