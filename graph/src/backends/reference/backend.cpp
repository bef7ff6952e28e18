#include "backends/reference/backend.h"

#include "backends/reference/reference.h"

namespace lamina::reference {

void add_kernels(KernelTable& table) {
  add_arrange_kernels(table);
  add_elementwise_kernels(table);
  add_matmul_kernels(table);
  add_picture_kernels(table);
  add_random_kernels(table);
  add_reduce_kernels(table);
  add_window_kernels(table);
}

}  // namespace lamina::reference
