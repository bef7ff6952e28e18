#pragma once

// Ops that move values of any type without changing them. Axes are counted from the front.

#include <lamina/graph/op.h>

#include "ops/composites.h"

namespace lamina::prim {

/// Needs no kernel: the output shares the input's memory. One length may be -1.
struct Reshape {
  static constexpr auto name = "reshape";
  static constexpr auto effect = Effect::pure;
  static constexpr bool takes_storage_types = true;
  LAMINA_OPTIONS((Shape, shape, {}))
  Spec infer(const Specs& inputs) const;
  static Tensors vjp(const Backward& backward);
};

/// Output axis i is input axis `axes[i]`.
struct Transpose {
  static constexpr auto name = "transpose";
  static constexpr auto effect = Effect::pure;
  static constexpr bool takes_storage_types = true;
  LAMINA_OPTIONS((Ints, axes, {}))
  Spec infer(const Specs& inputs) const;
  Tensors vjp(const Backward& backward) const;
};

struct BroadcastTo {
  static constexpr auto name = "broadcast_to";
  static constexpr auto effect = Effect::pure;
  static constexpr bool takes_storage_types = true;
  LAMINA_OPTIONS((Shape, shape, {}))
  Spec infer(const Specs& inputs) const;
  static Tensors vjp(const Backward& backward);
};

struct Concatenate {
  static constexpr auto name = "concatenate";
  static constexpr auto effect = Effect::pure;
  static constexpr bool takes_storage_types = true;
  LAMINA_OPTIONS((int, axis, 0))
  Spec infer(const Specs& inputs) const;
  Tensors vjp(const Backward& backward) const;
};

/// Undoes Concatenate. Needs no kernel.
struct Split {
  static constexpr auto name = "split";
  static constexpr auto effect = Effect::pure;
  static constexpr bool takes_storage_types = true;
  LAMINA_OPTIONS((int, axis, 0), (Shape, lengths, {}))
  Specs infer(const Specs& inputs) const;
  Tensors vjp(const Backward& backward) const;
  Tensors decompose(const Tensors& inputs) const;
};

/// Python's start:stop:step along one axis, for a positive step.
struct Range {
  LAMINA_OPTIONS((int, axis, 0), (int64_t, start, 0), (int64_t, stop, 0), (int64_t, step, 1, positive))
  /// The first index taken from an axis of this length, and how many are.
  int64_t first(int64_t length) const;
  int64_t count(int64_t length) const;
};

struct Slice {
  static constexpr auto name = "slice";
  static constexpr auto effect = Effect::pure;
  static constexpr bool takes_storage_types = true;
  LAMINA_OPTIONS((Range, range, {}))
  Spec infer(const Specs& inputs) const;
  Tensors vjp(const Backward& backward) const;
};

/// Zeros of `shape`, with the input at `range`.
struct Unslice {
  static constexpr auto name = "unslice";
  static constexpr auto effect = Effect::pure;
  static constexpr bool takes_storage_types = true;
  LAMINA_OPTIONS((Range, range, {}), (Shape, shape, {}))
  Spec infer(const Specs& inputs) const;
  Tensors vjp(const Backward& backward) const;
};

/// (x, int32 indices) -> rows of x. A kernel checks each index with `check_row`.
struct Gather {
  static constexpr auto name = "gather";
  static constexpr auto effect = Effect::pure;
  static constexpr bool takes_storage_types = true;
  static Spec infer(const Specs& inputs);
  static Tensors vjp(const Backward& backward);
};

/// (float rows, int32 indices) -> zeros of `shape`, with each row added at its index, in order.
struct ScatterAdd {
  static constexpr auto name = "scatter_add";
  static constexpr auto effect = Effect::pure;
  LAMINA_OPTIONS((Shape, shape, {}))
  Spec infer(const Specs& inputs) const;
  static Tensors vjp(const Backward& backward);
};

inline void check_row(int64_t index, int64_t rows) {
  if (index >= 0 && index < rows) return;
  require(index != detail::not_found_index, "a value is not in the vocabulary, and 'num_oov_indices' is 0.");
  require(index != detail::unconvertible_index, "an index is not a whole number, or is far out of range.");
  refuse("index {} is out of range for {} rows.", index, rows);
}

/// 0, 1, … as int32; `shape` has one axis. It becomes a constant once that is known, so it needs no kernel.
struct Arange {
  static constexpr auto name = "arange";
  static constexpr auto effect = Effect::pure;
  LAMINA_OPTIONS((Shape, shape, {}))
  Spec infer(const Specs& inputs) const;
  Tensors decompose(const Tensors& inputs) const;
};

/// The product of the input's lengths along `axes`, as int64. Needs no kernel.
struct Size {
  static constexpr auto name = "size";
  static constexpr auto effect = Effect::pure;
  static constexpr bool takes_storage_types = true;
  LAMINA_OPTIONS((Ints, axes, {}))
  Spec infer(const Specs& inputs) const;
  Tensors decompose(const Tensors& inputs) const;
};

void add_arrange_ops(Registry<OpPtr>& registry);

}  // namespace lamina::prim
