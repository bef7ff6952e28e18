#pragma once

// Keras says that a layer is quantized in its `dtype` and its `quantization_config`. lamina says it in the name of the
// dtype alone: "int8_from_float32", or "int8_weights_from_float32" if the inputs are not rounded.

#include <lamina/graph/config.h>

#include <optional>
#include <string>

namespace lamina::io {

/// The name of a policy of this class of Keras's, if that is a quantized one or a map. A map gives its default: the
/// weights show which layers it covers.
std::optional<Config> quantized_policy_name(const std::string& class_name, const Config& arguments);

/// Moves the `quantization_config` of `json`, a layer's config in Keras, into the dtype of `arguments`.
void read_quantization(const Config& json, Config& arguments);

/// Turns a layer's `arguments` into Keras's. Those of an attention may list its `int8_projections`.
void write_quantization(Config& arguments);

}  // namespace lamina::io
