#pragma once

#include <lamina/graph/gradient.h>
#include <lamina/graph/op.h>

namespace lamina::prim {

/// (table, int32 indices, rows) -> the table with these rows at the indices. Equal indices must have equal rows, so a
/// kernel may write them in any order.
struct SetRows {
  static constexpr auto name = "set_rows";
  static constexpr auto effect = Effect::pure;
  static Spec infer(const Specs& inputs);
};

void add_sparse_gradient_ops(Registry<OpPtr>& registry);

}  // namespace lamina::prim

namespace lamina::detail {

/// The tensor of this shape that is zero but for `parts`.
Tensor from_sparse_rows(const SparseRows& parts, const Shape& shape);
/// a + b, where either may be undefined for zero. Two sparse ones stay sparse.
Tensor add_gradients(const Tensor& a, const Tensor& b);

/// Lets sparse tensors cross a function's boundary, as their rows and their indices.
class SparseLayout {
 public:
  SparseLayout() = default;
  /// The layout is empty if none of `tensors` is sparse.
  explicit SparseLayout(const Tensors& tensors);

  bool empty() const { return shapes_.empty(); }
  Tensors split(const Tensors& tensors) const;
  Tensors join(Tensors parts) const;
  bool operator==(const SparseLayout&) const = default;

 private:
  std::vector<std::optional<Shape>> shapes_;
};

}  // namespace lamina::detail
