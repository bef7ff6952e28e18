#pragma once

// The bodies that are made from a body in order to differentiate it. Each is made at its first need, and kept. They
// work on the values of the body's graph, and repeat none of its effects.

#include "functions/bodies/body.h"
#include "ops/sparse_gradients.h"

namespace lamina::detail {

/// A body's backward pass, or its tangents.
struct Derivative {
  /// Takes the inputs, the outputs if it was made `from_outputs`, and the incoming derivatives that are defined.
  BodyPtr body;
  /// Which derivatives it gives.
  Mask given;
  SparseLayout layout;

  /// `outputs` is empty unless it was made `from_outputs`. Undefined stands for zero.
  Tensors operator()(const Tensors& inputs, const Tensors& outputs, const Tensors& incoming) const;
};

/// The gradients for the inputs that `needs` one, from those of the `seeded` outputs.
Derivative backward_of(const BodyPtr& body, const Mask& seeded, const Mask& needs, bool from_outputs);
/// The outputs' tangents, from those of the `seeded` inputs.
Derivative tangents_of(const BodyPtr& body, const Mask& seeded, bool from_outputs);

/// The body, with the inner values that its backward pass needs as further outputs.
BodyPtr forward_of(const BodyPtr& body);
/// The body's first outputs alone, without its effects. Refuses if they come from one.
BodyPtr repeatable(const BodyPtr& body, size_t output_count);

}  // namespace lamina::detail
