#include "ops/promote.h"

#include <cmath>

#include "ops/composites.h"

namespace lamina::prim {
namespace {

DType least_type_for(double number) {
  if (number != std::trunc(number) || std::abs(number) >= 0x1p63) return DType::float32;
  return std::abs(number) < 0x1p31 ? DType::int32 : DType::int64;
}

}  // namespace

DType promoted(DType a, DType b) {
  for (const DType widest : {DType::float64, DType::float32, DType::int64, DType::int32}) {
    if (arithmetic_type(a) == widest || arithmetic_type(b) == widest) return widest;
  }
  return DType::boolean;
}

Tensors promote(const std::vector<Operand>& operands, DType least) {
  DType dtype = least;
  bool has_tensor = false;
  for (const Operand& operand : operands) {
    dtype = promoted(dtype, operand.is_number() ? least_type_for(operand.number()) : operand.tensor().dtype());
    has_tensor |= !operand.is_number();
  }
  if (!has_tensor) dtype = promoted(dtype, DType::float32);
  Tensors tensors;
  for (const Operand& operand : operands) {
    tensors.push_back(operand.is_number() ? tensor(operand.number(), dtype) : ops::cast(operand.tensor(), dtype));
  }
  return tensors;
}

Tensor as_indices(const Tensor& x) {
  if (x.dtype() == DType::int32) return x;
  const Tensor indices = ops::cast(x, DType::int32);
  return ops::where(ops::equal(ops::cast(indices, arithmetic_type(x.dtype())), x), indices,
                    detail::unconvertible_index);
}

}  // namespace lamina::prim
