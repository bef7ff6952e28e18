#pragma once

#include <lamina/graph/kernel.h>

namespace lamina::cpu {

void add_arrange_kernels(KernelTable& table);
void add_attention_kernels(KernelTable& table);
void add_batch_norm_kernels(KernelTable& table);
void add_chain_kernels(KernelTable& table);
void add_conv_kernels(KernelTable& table);
void add_conv_kernel_grad_kernels(KernelTable& table);
void add_elementwise_kernels(KernelTable& table);
void add_gathered_matmul_kernels(KernelTable& table);
void add_layer_norm_kernels(KernelTable& table);
void add_matmul_kernels(KernelTable& table);
void add_optimizer_kernels(KernelTable& table);
void add_picture_kernels(KernelTable& table);
void add_pool_kernels(KernelTable& table);
void add_random_kernels(KernelTable& table);
void add_recurrence_kernels(KernelTable& table);
void add_reduce_kernels(KernelTable& table);
void add_softmax_kernels(KernelTable& table);
void add_sparse_step_kernels(KernelTable& table);
void add_zero_skipping_kernels(KernelTable& table);

/// The product of the lengths of the axes from `first` up to `end`.
inline int64_t elements_between(const Shape& shape, int first, int end) {
  int64_t product = 1;
  for (int axis = first; axis < end; ++axis) product *= shape[axis];
  return product;
}
inline int64_t elements(const Spec& spec) { return spec.shape.elements(); }
/// The product of all lengths but the last.
inline int64_t rows_of(const Spec& spec) { return elements_between(spec.shape, 0, spec.rank() - 1); }

}  // namespace lamina::cpu
