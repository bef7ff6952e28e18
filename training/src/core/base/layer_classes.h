#pragma once

#include <lamina/io/internal/keras.h>

namespace lamina::detail {

/// The io::LayerClasses with which all model files are read and written: the traits in the registry of layers.
io::LayerClass registered_layer_class(const std::string& class_name);

}  // namespace lamina::detail
