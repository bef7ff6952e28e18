#pragma once

#include <lamina/io/detail/model_file.h>
#include <lamina/layers/layer.h>

namespace lamina::detail {

/// Keras 3 lacks Keras 2's hard sigmoid, but its own gives the same for 1.2 times the input. Makes that change in the
/// architecture and the weights of `file`, which holds `model`, or refuses a layer in which no weight can make it.
void replace_old_hard_sigmoid(const Layer& model, io::ModelFile& file);

}  // namespace lamina::detail
