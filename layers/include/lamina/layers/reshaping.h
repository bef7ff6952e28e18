#pragma once

#include <lamina/layers/layer.h>

namespace lamina {

struct FlattenOptions {
  LAMINA_LAYER_OPTIONS()
  static Config unsupported();
};
/// Keeps the batch axis, and joins the others.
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

}  // namespace lamina
