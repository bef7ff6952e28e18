#pragma once

#include "functions/bodies/body_op.h"
#include "ir/host_kernel.h"

namespace lamina::detail {

struct LoopSettings {
  LAMINA_OPTIONS((int, carries, 1, non_negative), (int, sequences, 0, non_negative), (bool, reverse, false))
};

/// (carries…, sequences…, invariants…) -> (carries…, stacked outputs…). Its one body has a slice where it has a
/// sequence. A scan makes a round for each slice. Without sequences it is a while, and goes on as long as its first
/// carry is true. The variables that the body writes are among the carries.
class Loop final : public BodyOpOf<Loop, LoopSettings>, public HostKernel {
 public:
  using BodyOpOf::BodyOpOf;

  std::string_view name() const override { return options.sequences == 0 ? "while" : "scan"; }
  Specs infer(const Specs& inputs) const override;
  std::optional<Tensors> vjp(const Backward& backward) const override;
  std::optional<Tensors> jvp(const Forward& forward) const override;
  Kernel plan(const KernelRequest& request) const override;
  bool only_steers() const override { return true; }

  /// What its body takes, if it takes `inputs`.
  Specs round_inputs(Specs inputs) const;
};

/// Runs or records a loop as `Loop` has it, except that `round` uses the invariants and variables directly.
Tensors flat_loop(const FlatBody& round, const Tensors& carries, const Tensors& sequences, bool reverse);

}  // namespace lamina::detail
