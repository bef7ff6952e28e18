#pragma once

// Quantized layers in files. A config cannot say that an attention's projections or a user's sublayers are quantized,
// so a model that is made from a file takes that from the file's weights.

#include <lamina/io/internal/keras.h>
#include <lamina/layers/internal/core.h>

namespace lamina::detail {

/// What a file holds for a quantized layer whose `saved` variables have these values, and whose adapter, if it has one,
/// has `a` and `b`. A checkpoint keeps int8 also where Keras could not read it.
Tensors quantized_values_for_file(const Layer& layer, Tensors values, const Tensor& a, const Tensor& b,
                                  bool is_checkpoint);
/// Notes the mode of each layer that the file has in int8.
void write_quantization_modes(const Layer& model, io::ModelFile& file);

/// Quantizes the layers that the file has in int8 at these paths, and leaves their values to it.
void adopt_quantization(const std::vector<LayerVariables>& layers, const std::vector<std::optional<std::string>>& paths,
                        const io::ModelFile& file);
/// A file's values in the form that the layer has, be that int8 or floats.
Tensors values_in_form_of(const Layer& layer, const Tensors& values);

}  // namespace lamina::detail
