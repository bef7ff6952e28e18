#pragma once

#include "functions/bodies/body_op.h"
#include "ir/host_kernel.h"

namespace lamina::detail {

struct WhileGradientSettings {
  /// `carried` and `summed` are places among the while's inputs: carries and invariants that get a gradient.
  LAMINA_OPTIONS((int, carries, 1, positive), (Ints, carried, {}), (Ints, summed, {}))
};

/// (the while's inputs…, the gradients of its `carried` outputs…) -> the gradients of `carried` and `summed` inputs.
/// It runs the while again with its first body, and keeps each round's carries on a stack that grows. Its second body
/// takes the gradients so far and a round's inputs, and gives the gradients before that round.
class WhileGradient final : public BodyOpOf<WhileGradient, WhileGradientSettings>, public HostKernel {
 public:
  using BodyOpOf::BodyOpOf;

  std::string_view name() const override { return "while_gradient"; }
  Specs infer(const Specs& inputs) const override;
  std::optional<Tensors> vjp(const Backward& backward) const override;
  Kernel plan(const KernelRequest& request) const override;
  bool only_steers() const override { return true; }

 private:
  size_t loop_input_count() const { return bodies.at(0)->graph().inputs.size(); }
};

}  // namespace lamina::detail
