#include <array>

#include "backends/cpu/backend.h"
#include "backends/cpu/runtime/kernels.h"
#include "backends/cuda/backend.h"
#include "backends/reference/backend.h"

namespace lamina::detail {
namespace {

void add_reference_kernels(KernelTable& table) {
  reference::add_kernels(table);
  // This kernel only steers plans of the backend that asks for it, so it has no plainer form.
  cpu::add_sparse_step_kernels(table);
}

}  // namespace

std::span<const Backend> built_in_backends() {
  static const std::array all = {Backend{"reference", add_reference_kernels}, cpu::backend(), cuda::backend()};
  return all;
}

}  // namespace lamina::detail
