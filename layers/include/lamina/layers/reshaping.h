#pragma once

#include <lamina/layers/data_format.h>
#include <lamina/layers/layer.h>

namespace lamina {

struct FlattenOptions {
  LAMINA_LAYER_OPTIONS((DataFormat, data_format, {},
                        "Whether the channels are the last axis or the one after the batch axis."))
};
/// Joins all axes but the batch axis, and gives (batch, values). The channels are moved last before that.
struct Flatten : Layer {
  explicit Flatten(FlattenOptions options = {});
};

struct ReshapeOptions {
  LAMINA_LAYER_OPTIONS((Ints, target_shape, {}, required,
                        "The new shape, without the batch axis; one length may be -1 to infer it."))
};
/// Gives each sample the shape `target_shape`, with the same values in the same order.
struct Reshape : Layer {
  explicit Reshape(ReshapeOptions options);
};

struct PermuteOptions {
  LAMINA_LAYER_OPTIONS((Ints, dims, {}, required, "The new order of the axes after the batch axis, counted from 1."))
};
/// Reorders the axes after the batch axis: `dims` of 2, 1 turn (batch, a, b) into (batch, b, a).
struct Permute : Layer {
  explicit Permute(PermuteOptions options);
};

struct RepeatVectorOptions {
  LAMINA_LAYER_OPTIONS((int, n, {}, required, positive, "The number of copies."))
};
/// Repeats (batch, features) into (batch, n, features).
struct RepeatVector : Layer {
  explicit RepeatVector(RepeatVectorOptions options);
};

}  // namespace lamina
