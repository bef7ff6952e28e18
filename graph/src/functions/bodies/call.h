#pragma once

#include "compiler/eager.h"
#include "functions/bodies/body_op.h"

namespace lamina::detail {

struct CallSettings {
  LAMINA_OPTIONS((bool, recompute, false))
};

/// Runs its one body. It needs no kernel: the compiler puts the body in its place, so fusion does not end at a call.
class Call final : public BodyOpOf<Call, CallSettings>, public HasPlans {
 public:
  using BodyOpOf::BodyOpOf;

  std::string_view name() const override { return options.recompute ? "remat" : "call"; }
  Specs infer(const Specs& inputs) const override { return bodies.at(0)->infer(inputs); }
  std::optional<Tensors> decompose(const Tensors& inputs) const override;
  std::optional<Tensors> vjp(const Backward& backward) const override;
  std::optional<Tensors> jvp(const Forward& forward) const override;

  std::optional<Tensors> run_planned(const Tensors& inputs) const override;
};

inline const Call* as_call(const Op& op) { return dynamic_cast<const Call*>(&op); }

/// Records a call with all the inputs of the body's graph, and gives all its outputs.
Tensors call_on_values(const BodyPtr& body, const Tensors& inputs);
/// Records a call with its reads and writes, and gives the results.
Tensors call_body(const BodyPtr& body, const Tensors& arguments, const CallSettings& settings = {});
/// Does what `call_body` does, but by the fastest way where nothing needs to see the call.
Tensors call_function(const BodyPtr& body, const Tensors& arguments);

}  // namespace lamina::detail
