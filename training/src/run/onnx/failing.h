#pragma once

#include <lamina/graph/internal/ir.h>
#include <lamina/graph/ops.h>

namespace lamina::detail {

/// `x`, in a graph that fails if any of `is_bad` holds. ONNX has no other way to fail than by an index out of range. A
/// runtime's error names the node, whose name is `cause`.
inline Tensor failing_where(const Tensor& is_bad, const std::string& cause, const Tensor& x) {
  const Tensor count = ops::sum(ops::cast(is_bad, DType::int32));
  const OriginScope origin(Origin::Kind::function, cause);
  return x + ops::gather(tensor({0.0}, x.dtype()), count);
}

}  // namespace lamina::detail
