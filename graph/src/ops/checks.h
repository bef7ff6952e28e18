#pragma once

#include <lamina/graph/op.h>

namespace lamina::prim {

inline void require_count(const Specs& inputs, size_t count, std::string_view op) {
  require(inputs.size() == count, "{} takes {} tensors, got {}.", op, count, inputs.size());
}

/// Requires `count` tensors of one floating-point type.
inline DType common_float(const Specs& inputs, size_t count, std::string_view op) {
  require_count(inputs, count, op);
  for (const Spec& input : inputs) {
    require(is_floating(input.dtype) && input.dtype == inputs[0].dtype, "{} needs floats of one type, got {}.", op,
            inputs);
  }
  return inputs[0].dtype;
}

/// Of two compatible lengths, the one that says more.
inline Dim merged(Dim a, Dim b) { return b.known() ? b : a; }

inline Shape without_last(const Shape& shape) { return {shape.begin(), shape.end() - 1}; }

}  // namespace lamina::prim
