#pragma once

// From places on several axes to positions in the flattened axes, so that one gather or scatter serves any indexing.

#include <lamina/graph/ops.h>

namespace lamina::prim {

/// A length as an int64 scalar. It may be open.
Tensor length_as_tensor(Dim length);

/// Counts negative indices from the front. Those out of range stay as they are, for the error that names them.
Tensor from_front(const Tensor& indices, Dim length);
/// As `from_front`, and refuses an index out of range when it is run.
Tensor checked_places(const Tensor& indices, Dim length);

/// `places` has a tensor for each of the first axes of `shape`, and they broadcast.
Tensor flat_positions(const Shape& shape, const Tensors& places);
/// The positions of the values that `places` picks along `axis`, in each row of a tensor of this shape.
Tensor positions_along(const Shape& shape, const Tensor& places, int axis);

/// `vector` with axes of length 1 around it, so that it lies along `axis` of `rank`.
Tensor lying_along(const Tensor& vector, int axis, int rank);
Tensor flattened(const Tensor& x);

}  // namespace lamina::prim
