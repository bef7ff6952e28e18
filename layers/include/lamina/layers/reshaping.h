#pragma once

#include <lamina/layers/data_format.h>
#include <lamina/layers/layer.h>

namespace lamina {

struct FlattenOptions {
  LAMINA_LAYER_OPTIONS((DataFormat, data_format, {}))
};
/// Keeps the batch axis, and joins the others, with channels moved last.
struct Flatten : Layer {
  explicit Flatten(FlattenOptions options = {});
};

struct ReshapeOptions {
  /// Without the batch axis. One length may be -1.
  LAMINA_LAYER_OPTIONS((Ints, target_shape, {}, required))
};
struct Reshape : Layer {
  explicit Reshape(ReshapeOptions options);
};

struct PermuteOptions {
  /// The new order of the axes after the batch axis, counted from 1.
  LAMINA_LAYER_OPTIONS((Ints, dims, {}, required))
};
struct Permute : Layer {
  explicit Permute(PermuteOptions options);
};

struct RepeatVectorOptions {
  LAMINA_LAYER_OPTIONS((int, n, {}, required, positive))
};
/// (batch, features) to (batch, n, features).
struct RepeatVector : Layer {
  explicit RepeatVector(RepeatVectorOptions options);
};

}  // namespace lamina
