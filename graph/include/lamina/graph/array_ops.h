#pragma once

// Functions that pick, move and order values, with the names and numbers of `keras.ops`.

#include <lamina/graph/ops.h>

#include <string>
#include <utility>

namespace lamina::ops {

// Ranges and triangles

/// Makes `num` evenly spaced float32 values from `start` to `stop`. Without `endpoint`, they end one step earlier.
Tensor linspace(double start, double stop, int64_t num = 50, bool endpoint = true);
/// Makes the identity matrix of shape (n, n).
Tensor eye(Dim n, DType dtype = DType::float32);
/// Keeps the lower, or the upper, triangle of the last two axes, and zeroes the rest. The triangle ends at the diagonal
/// that lies `k` places above the main one.
Tensor tril(const Tensor& x, int64_t k = 0);
Tensor triu(const Tensor& x, int64_t k = 0);

// Splitting, padding and repeating

/// Exchanges two axes.
Tensor swapaxes(const Tensor& x, int axis1, int axis2);
/// Cuts an axis into equal parts: into 3 along axis 1, (2, 6) gives three tensors of shape (2, 2).
Tensors split(const Tensor& x, int64_t sections, int axis = 0);
/// Cuts an axis at these places: {2, 5} gives the parts `:2`, `2:5` and `5:`.
Tensors split(const Tensor& x, const Ints& indices, int axis = 0);
Tensors split(const Tensor& x, std::initializer_list<int64_t> indices, int axis = 0);
/// Undoes `stack`: along axis 0, (5, 2, 3) gives five tensors of shape (2, 3).
Tensors unstack(const Tensor& x, int axis = 0);
struct PadOptions {
  /// "constant" fills with `constant_values`. "reflect" mirrors {1, 2, 3} into {2, 1, 2, 3, 2}, and "symmetric" repeats
  /// the edge too: {1, 1, 2, 3, 3}.
  std::string mode = "constant";
  double constant_values = 0;
};
/// Adds values before and after each axis. `pad_width` has a pair of lengths for each axis, or one pair for all: with
/// {{0, 0}, {1, 2}}, (2, 3) becomes (2, 6).
Tensor pad(const Tensor& x, const std::vector<std::pair<int64_t, int64_t>>& pad_width, const PadOptions& options = {});
/// Lays copies of the whole tensor side by side, this many along each of the last axes: {1, 2} twice is {1, 2, 1, 2}.
Tensor tile(const Tensor& x, const IntList& repeats);
/// Repeats each value along an axis: {1, 2} twice is {1, 1, 2, 2}. `repeats` is one count, or one for each value.
/// Without an axis, `x` is flattened first.
Tensor repeat(const Tensor& x, const IntList& repeats, std::optional<int> axis = {});
/// Reverses the order along these axes, or along all.
Tensor flip(const Tensor& x, const IntList& axis = {});
/// Moves the values along each axis by its `shift`, and those that leave one end enter the other: {1, 2, 3} by 1 is
/// {3, 1, 2}. Without an axis, it moves the flattened values and keeps the shape.
Tensor roll(const Tensor& x, const IntList& shift, const IntList& axis = {});

// Reading and writing at indices

/// Gives `x[key]`, for a key whose number of items is known only at run time.
Tensor get_item(const Tensor& x, const std::vector<Subscript>& key);
/// Picks the same `indices` along an axis from every row: (2, 5) at 3 indices along axis 1 gives (2, 3). Without an
/// axis, `x` is flattened first. In this whole group a negative index counts from the end, and one out of range is an
/// error.
Tensor take(const Tensor& x, const Tensor& indices, std::optional<int> axis = {});
/// Picks other indices from each row, such as those of `argsort`: (2, 5) at indices (2, 3) along axis 1 gives (2, 3).
/// `indices` has the rank of `x`, and their other axes broadcast.
Tensor take_along_axis(const Tensor& x, const Tensor& indices, std::optional<int> axis = {});
/// Makes zeros of this shape, and adds `values` at `indices`. Each row of `indices` (…, k) names a place on the first k
/// axes, and `values` is (…) followed by the remaining axes. Values for the same place are summed.
Tensor scatter(const Tensor& indices, const Tensor& values, const Shape& shape);
/// Gives `x` with `updates` in place of its values at `indices`, which are as in `scatter`. Of several updates for the
/// same place, the last counts.
Tensor scatter_update(const Tensor& x, const Tensor& indices, const Tensor& updates);
/// Gives `x` with the block `updates` written into it. `start_indices` has the block's first place on each axis, as
/// numbers or as a vector that is computed at run time. The block must fit.
Tensor slice_update(const Tensor& x, const Tensor& start_indices, const Tensor& updates);
Tensor slice_update(const Tensor& x, const Ints& start_indices, const Tensor& updates);
Tensor slice_update(const Tensor& x, std::initializer_list<int64_t> start_indices, const Tensor& updates);

// Sorting

/// Sorts along an axis, from the smallest value up. NaN comes last. On a GPU, the functions of this group have the host
/// sort an axis of more than 256 values.
Tensor sort(const Tensor& x, int axis = -1);
/// Gives the int32 indices that would sort `x` along an axis. Equal values keep their order.
Tensor argsort(const Tensor& x, int axis = -1);
struct TopK {
  Tensor values, indices;
};
/// Gives the `k` largest values of the last axis, the largest first, and their int32 indices: (…, n) gives two tensors
/// of shape (…, k). Equal values keep their order, and NaN counts as the largest.
TopK top_k(const Tensor& x, int64_t k);

}  // namespace lamina::ops
