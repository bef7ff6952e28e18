#pragma once

#include "functions/bodies/body_op.h"

namespace lamina::detail {

struct SparseStepSettings {
  LAMINA_OPTIONS((bool, skips_untouched, false))
};

/// (rows, indices, state…, others…) -> state. Its bodies take (gradient, state…, others…) for a block of rows; the
/// second one is for the last block.
class SparseStep final : public BodyOpOf<SparseStep, SparseStepSettings> {
 public:
  using BodyOpOf::BodyOpOf;

  std::string_view name() const override { return "sparse_step"; }
  Specs infer(const Specs& inputs) const override;

  enum Input : uint8_t { rows_input, indices_input, first_state_input };
  static const Spec& gradient_of(const Body& body) { return body.graph().inputs.at(0).spec(); }
  static int64_t rows_of(const Body& body) { return gradient_of(body).shape.at(0); }
  /// What a body takes, given what the op does.
  static Specs block_inputs(const Body& body, const Specs& inputs);
};

}  // namespace lamina::detail
