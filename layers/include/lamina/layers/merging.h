#pragma once

#include <lamina/layers/layer.h>

namespace lamina {

struct MergeOptions {
  LAMINA_LAYER_OPTIONS()
};
/// The sum of its inputs, which broadcast.
struct Add : Layer {
  explicit Add(MergeOptions options = {});
};

struct ConcatenateOptions {
  LAMINA_LAYER_OPTIONS((int, axis, -1))
};
struct Concatenate : Layer {
  explicit Concatenate(ConcatenateOptions options = {});
};

}  // namespace lamina
