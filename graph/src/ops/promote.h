#pragma once

#include <lamina/graph/ops.h>

namespace lamina::prim {

/// The wider of two arithmetic types, where bool < int32 < int64 < float32 < float64.
DType promoted(DType a, DType b);
/// The operands as tensors of one type, which is at least `least`.
Tensors promote(const std::vector<Operand>& operands, DType least = DType::boolean);
inline Tensors promote_to_float(const std::vector<Operand>& operands) { return promote(operands, DType::float32); }

/// Converts indices to int32. What that cannot hold, a fraction or a huge number, becomes `unconvertible_index`, so
/// that it is refused later.
Tensor as_indices(const Tensor& x);

}  // namespace lamina::prim
