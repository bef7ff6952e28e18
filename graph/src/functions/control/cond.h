#pragma once

#include "functions/bodies/body_op.h"
#include "ir/host_kernel.h"

namespace lamina::detail {

struct CondSettings {
  LAMINA_OPTIONS()
};

/// (predicate, inputs…) -> the outputs of the first body if it holds, else of the second.
class Cond final : public BodyOpOf<Cond, CondSettings>, public HostKernel {
 public:
  using BodyOpOf::BodyOpOf;

  std::string_view name() const override { return "cond"; }
  Specs infer(const Specs& inputs) const override;
  std::optional<Tensors> vjp(const Backward& backward) const override;
  std::optional<Tensors> jvp(const Forward& forward) const override;
  Kernel plan(const KernelRequest& request) const override;
  bool only_steers() const override { return true; }
};

}  // namespace lamina::detail
