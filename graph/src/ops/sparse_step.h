#pragma once

#include "function/body_op.h"
#include "host_kernel.h"

namespace lamina::detail {

struct SparseStepSettings {
  LAMINA_OPTIONS((bool, skips_untouched, false))
};

/// (rows, indices, state…, others…) -> state. Its bodies take (gradient, state…, others…) for a block of rows; the
/// second one is for the last block.
class SparseStep final : public BodyOpOf<SparseStep, SparseStepSettings>, public HostKernel {
 public:
  using BodyOpOf::BodyOpOf;

  std::string_view name() const override { return "sparse_step"; }
  Specs infer(const Specs& inputs) const override;
  Kernel plan(const KernelRequest& request) const override;
};

}  // namespace lamina::detail
