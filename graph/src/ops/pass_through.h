#pragma once

// Ops that pass their input on unchanged, and so need no kernel.

#include "ops/arrange.h"

namespace lamina::prim {

/// (assigned, first) -> assigned. A read after a write: its gradient goes to the variable, not into the value.
struct Snapshot {
  static constexpr auto name = "snapshot";
  static constexpr auto effect = Effect::pure;
  static constexpr bool takes_storage_types = true;
  static Spec infer(const Specs& inputs) { return inputs.at(0); }
  static Tensors vjp(const Backward& backward) { return {{}, backward.dy()}; }
  static Tensors decompose(const Tensors& inputs) { return {inputs[0]}; }
};

/// Refuses another shape once that is known. `holder` is for the error.
struct EnsureShape {
  static constexpr auto name = "ensure_shape";
  static constexpr auto effect = Effect::pure;
  static constexpr bool takes_storage_types = true;
  LAMINA_OPTIONS((Shape, shape, {}), (std::string, holder, {}))
  Spec infer(const Specs& inputs) const {
    require(compatible(inputs.at(0).shape, shape), "{} has shape {}, and cannot take {}.", holder, shape,
            inputs[0].shape);
    return {shape, inputs[0].dtype};
  }
  static Tensors vjp(const Backward& backward) { return {backward.dy()}; }
  static Tensors decompose(const Tensors& inputs) { return {inputs[0]}; }
};

/// Hides from the compiler that its output is its input, so that what is computed from it again is not merged with
/// the first computation.
struct Barrier {
  static constexpr auto name = "barrier";
  static constexpr auto effect = Effect::pure;
  static constexpr bool takes_storage_types = true;
  static Spec infer(const Specs& inputs) { return inputs.at(0); }
  static Tensors vjp(const Backward& backward) { return {backward.dy()}; }
};

/// Whether the op's output is its input's memory.
inline bool is_alias(const Op& op) { return op.as<Reshape>() != nullptr || op.as<Barrier>() != nullptr; }

inline Tensor ensure_shape(const Tensor& x, const Shape& shape, std::string holder) {
  return x.shape() == shape ? x : Tensor(record(EnsureShape{shape, std::move(holder)}, {x}));
}

}  // namespace lamina::prim
