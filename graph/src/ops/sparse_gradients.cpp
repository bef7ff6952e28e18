#include "ops/sparse_gradients.h"

#include <algorithm>

#include "ir/tensor_state.h"
#include "ops/arrange.h"
#include "ops/checks.h"

namespace lamina {
namespace {

bool is_sparse(const Tensor& tensor) { return tensor.defined() && tensor.identity()->sparse != nullptr; }

/// A sparse tensor's rows and indices, with the indices flattened to one axis.
SparseRows flattened(const Tensor& sparse) {
  const detail::SparseOrigin& origin = *sparse.identity()->sparse;
  const Tensor indices = origin.indices.rank() == 1 ? origin.indices : ops::reshape(origin.indices, {-1});
  Shape shape = sparse.shape();
  shape[0] = indices.shape()[0];
  return {ops::reshape(origin.rows, shape), indices};
}

}  // namespace

std::optional<SparseRows> sparse_rows(const Tensor& gradient) {
  return is_sparse(gradient) ? std::optional(flattened(gradient)) : std::nullopt;
}

Spec prim::SetRows::infer(const Specs& inputs) {
  require_count(inputs, 3, name);
  const Spec& table = inputs[0];
  require(is_floating(table.dtype) && inputs[2].dtype == table.dtype &&
              compatible(Gather::infer({table, inputs[1]}).shape, inputs[2].shape),
          "set_rows needs a table of floats, indices, and a row for each index, got {}.", inputs);
  return table;
}

void prim::add_sparse_gradient_ops(Registry<OpPtr>& registry) { register_ops<SetRows>(registry); }

namespace detail {

Tensor from_sparse_rows(const SparseRows& parts, const Shape& shape) {
  return record(prim::ScatterAdd{shape}, {parts.rows, parts.indices});
}

Tensor add_gradients(const Tensor& a, const Tensor& b) {
  if (!a.defined() || !b.defined()) return a.defined() ? a : b;
  if (!is_sparse(a) || !is_sparse(b)) return ops::cast(a + b, a.dtype());  // A sum widens a storage type.
  const SparseRows first = flattened(a), second = flattened(b);
  return from_sparse_rows(
      {ops::concatenate({first.rows, second.rows}), ops::concatenate({first.indices, second.indices})}, a.shape());
}

SparseLayout::SparseLayout(const Tensors& tensors) {
  const auto can_cross = [](const Tensor& tensor) { return is_sparse(tensor) && tensor.shape().known(); };
  if (std::none_of(tensors.begin(), tensors.end(), can_cross)) return;
  for (const Tensor& tensor : tensors)
    shapes_.push_back(can_cross(tensor) ? std::optional(tensor.shape()) : std::nullopt);
}

Tensors SparseLayout::split(const Tensors& tensors) const {
  Tensors parts;
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (empty() || !shapes_[i]) {
      parts.push_back(tensors[i]);
    } else {
      const SparseRows sparse = flattened(tensors[i]);
      parts.insert(parts.end(), {sparse.rows, sparse.indices});
    }
  }
  return parts;
}

Tensors SparseLayout::join(Tensors parts) const {
  if (empty()) return parts;
  Tensors tensors;
  auto next = parts.begin();
  for (const std::optional<Shape>& shape : shapes_) {
    tensors.push_back(shape ? from_sparse_rows({next[0], next[1]}, *shape) : next[0]);
    next += shape ? 2 : 1;
  }
  return tensors;
}

}  // namespace detail
}  // namespace lamina
