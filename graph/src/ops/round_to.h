#pragma once

#include <lamina/graph/detail/precision.h>
#include <lamina/graph/op.h>

namespace lamina::prim {

/// Rounds float32 values to a 16-bit format, for detail::rounded. It decomposes into two casts, so a backend that
/// multiplies 16-bit values finds them in the graph.
struct RoundTo {
  static constexpr auto name = "round_to";
  static constexpr auto effect = Effect::pure;
  LAMINA_OPTIONS((std::string, format, "float16", one_of("float16", "bfloat16")))

  static Spec infer(const Specs& inputs);
  Tensors vjp(const Backward& backward) const;
  Tensors decompose(const Tensors& inputs) const;
};

/// Whether a PrecisionScope makes this op round its operands and its result.
bool takes_low_precision(const Op& op, const Tensors& inputs);

}  // namespace lamina::prim
