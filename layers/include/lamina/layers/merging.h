#pragma once

#include <lamina/layers/layer.h>

namespace lamina {

struct MergeOptions {
  LAMINA_LAYER_OPTIONS((bool, keras2_masks, false,
                        "Masks a step that any input masks, and leaves no masked value out, as Keras 2 does."))
};

// These layers work element by element, and their inputs broadcast. A step of the result is masked if it is masked in
// all inputs.
/// Adds its inputs, whose shapes broadcast.
struct Add : Layer {
  explicit Add(MergeOptions options = {});
};
/// Subtracts the second input from the first. Their shapes broadcast.
struct Subtract : Layer {
  explicit Subtract(MergeOptions options = {});
};
/// Takes the mean of its inputs, whose shapes broadcast.
struct Average : Layer {
  explicit Average(MergeOptions options = {});
};
/// Multiplies its inputs, whose shapes broadcast. It leaves masked values out.
struct Multiply : Layer {
  explicit Multiply(MergeOptions options = {});
};
/// Takes the elementwise maximum of its inputs, whose shapes broadcast. It leaves masked values out.
struct Maximum : Layer {
  explicit Maximum(MergeOptions options = {});
};
/// Takes the elementwise minimum of its inputs, whose shapes broadcast. It leaves masked values out.
struct Minimum : Layer {
  explicit Minimum(MergeOptions options = {});
};

struct ConcatenateOptions {
  LAMINA_LAYER_OPTIONS(  //
      (int, axis, -1, "The axis along which the inputs are joined."),
      (bool, keras2_masks, false, "Masks a step that any input masks, as Keras 2 does."))
};
/// Joins its inputs along `axis`. Their shapes must agree on all other axes.
struct Concatenate : Layer {
  explicit Concatenate(ConcatenateOptions options = {});
};

struct DotOptions {
  LAMINA_LAYER_OPTIONS(  //
      (IntList, axes, {}, required, "The axis to sum over: one for both inputs, or one for each."),
      (bool, normalize, false, "Scales both inputs to length 1 first, so that the result is a cosine."))
};
/// Takes the dot product of two inputs along `axes`, sample by sample. Two of (batch, features) give (batch, 1).
struct Dot : Layer {
  explicit Dot(DotOptions options);
};

}  // namespace lamina
