#pragma once

// What is refused only when training starts: a model and a loss that cannot learn.

#include <lamina/training/model.h>

namespace lamina::detail {

/// Refuses an output that does not suit its loss, and losses that reach no trainable weight. `sample` has checked rows.
/// The compile settings of a model's file train as they do in Keras, and get only a warning.
void require_learnable(const Model& model, const Data& sample);

}  // namespace lamina::detail
