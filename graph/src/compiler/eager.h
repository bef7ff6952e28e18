#pragma once

#include <lamina/graph/op.h>

namespace lamina::detail {

/// A second base for an op that keeps plans of its own.
class HasPlans {
 public:
  /// Runs the op on concrete inputs; nothing if it is not worth a plan.
  virtual std::optional<Tensors> run_planned(const Tensors& inputs) const = 0;

 protected:
  ~HasPlans() = default;
};

/// Runs an op on concrete tensors, on the current device, or on the cpu in place of an accelerator that holds none of
/// them. Each output is a new handle.
Tensors run_now(const Op& op, const Tensors& inputs, const Specs& outputs);

}  // namespace lamina::detail
