#include "backends/cpu/kernels.h"

#include "backends/backends.h"

namespace lamina::cpu {

void add_kernels(KernelTable& table) {
  add_arrange_kernels(table);
  add_attention_kernels(table);
  add_batch_norm_kernels(table);
  add_chain_kernels(table);
  add_conv_kernels(table);
  add_conv_kernel_grad_kernels(table);
  add_elementwise_kernels(table);
  add_gathered_matmul_kernels(table);
  add_layer_norm_kernels(table);
  add_matmul_kernels(table);
  add_optimizer_kernels(table);
  add_picture_kernels(table);
  add_pool_kernels(table);
  add_random_kernels(table);
  add_recurrence_kernels(table);
  add_reduce_kernels(table);
  add_softmax_kernels(table);
  add_zero_skipping_kernels(table);
}

}  // namespace lamina::cpu
