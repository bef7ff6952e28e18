#pragma once

#include <unordered_map>

#include "graph.h"

namespace lamina::detail {

/// What the symbolic dimensions of an old graph stand for, while it is recorded or run again.
class DimBindings {
 public:
  void bind(const Shape& old_shape, const Shape& new_shape);
  Dim resolve(Dim dim) const;
  OpPtr resolve(const OpPtr& op) const;

 private:
  std::unordered_map<int64_t, Dim> dims_;
};

/// Moves chains of origins from inside `from` to inside `to`.
class OriginMover {
 public:
  OriginMover(OriginPtr from, OriginPtr to) : from_(std::move(from)), to_(std::move(to)) {}
  OriginPtr operator()(const OriginPtr& origin);

 private:
  OriginPtr from_, to_;
  std::unordered_map<OriginPtr, OriginPtr> moved_;
};

/// What the values of an old graph stand for, while it is recorded or run again.
class Replay {
 public:
  Replay();

  void bind(const Tensors& old_values, const Tensors& new_values);
  /// A value that was not bound stands for itself.
  Tensor value(const Tensor& old_value) const;
  Tensors values(const Tensors& old_values) const;
  DimBindings dims;

  /// Records the node again, or runs it, and binds its outputs. Its origin goes inside the one that was current when
  /// the replay was made.
  void run(const Node& node);

 private:
  std::unordered_map<const TensorState*, Tensor> values_;
  OriginMover origins_;
};

/// Records the graph again on other inputs, or runs it.
Tensors replay(const Graph& graph, const Tensors& inputs);

}  // namespace lamina::detail
