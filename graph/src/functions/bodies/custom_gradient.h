#pragma once

#include "functions/bodies/body_op.h"

namespace lamina::detail {

struct CustomGradientSettings {
  /// `given` has the places among the arguments for which the second body gives a gradient.
  LAMINA_OPTIONS((int, arguments, 0, non_negative), (int, results, 0, non_negative), (Ints, given, {}))
};

/// A call of its first body. The second takes that call's arguments, results and the results' gradients, and gives the
/// arguments' gradients. Its captures, and reads of the variables that it does not write, are this op's last inputs, so
/// that it sees them as they were in the forward pass.
class CustomGradient final : public BodyOpOf<CustomGradient, CustomGradientSettings> {
 public:
  using BodyOpOf::BodyOpOf;

  std::string_view name() const override { return "custom_gradient"; }
  size_t running_body_count() const override { return 1; }
  Specs infer(const Specs& inputs) const override;
  std::optional<Tensors> decompose(const Tensors& inputs) const override;
  std::optional<Tensors> vjp(const Backward& backward) const override;

 private:
  size_t call_input_count() const { return bodies.at(0)->graph().inputs.size(); }
  Tensors argument_gradients(const Backward& backward) const;
};

}  // namespace lamina::detail
