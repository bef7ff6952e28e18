#pragma once

#include <lamina/layers/layer.h>

namespace lamina {

struct MergeOptions {
  /// With `keras2_masks`, a step is masked if it is in any input, and no masked value is left out.
  LAMINA_LAYER_OPTIONS((bool, keras2_masks, false))
};

// These work element by element, and their inputs broadcast. A step of the result is masked if it is in all inputs.
struct Add : Layer {
  explicit Add(MergeOptions options = {});
};
struct Subtract : Layer {
  explicit Subtract(MergeOptions options = {});
};
struct Average : Layer {
  explicit Average(MergeOptions options = {});
};
/// This, Maximum and Minimum leave masked values out.
struct Multiply : Layer {
  explicit Multiply(MergeOptions options = {});
};
struct Maximum : Layer {
  explicit Maximum(MergeOptions options = {});
};
struct Minimum : Layer {
  explicit Minimum(MergeOptions options = {});
};

struct ConcatenateOptions {
  LAMINA_LAYER_OPTIONS((int, axis, -1), (bool, keras2_masks, false))
};
struct Concatenate : Layer {
  explicit Concatenate(ConcatenateOptions options = {});
};

struct DotOptions {
  /// `axes` is one axis for both inputs, or one for each. With `normalize` the result is a cosine.
  LAMINA_LAYER_OPTIONS((IntList, axes, {}, required), (bool, normalize, false))
};
/// The product of two inputs along `axes`, sample by sample.
struct Dot : Layer {
  explicit Dot(DotOptions options);
};

}  // namespace lamina
