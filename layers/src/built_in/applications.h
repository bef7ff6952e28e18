#pragma once

#include <lamina/layers/layer.h>

namespace lamina::detail {

/// Nothing for any other class. These are not in the registry, as they are not in `keras.layers`.
std::optional<Layer> make_application_layer(const std::string& class_name, const Config& arguments);

}  // namespace lamina::detail
