#pragma once

#include <lamina/layers/layer.h>

namespace lamina {

struct PoolingOptions {
  /// Without `strides`, windows do not overlap.
  LAMINA_LAYER_OPTIONS((IntList, pool_size, 2, positive), (std::optional<IntList>, strides, {}, positive),
                       (std::string, padding, "valid", one_of("valid", "same")))
  static Config unsupported();
};
struct MaxPooling2D : Layer {
  explicit MaxPooling2D(PoolingOptions options = {});
};
/// Padding is left out of the average.
struct AveragePooling2D : Layer {
  explicit AveragePooling2D(PoolingOptions options = {});
};

struct GlobalPoolingOptions {
  LAMINA_LAYER_OPTIONS((bool, keepdims, false))
  static Config unsupported();
};
struct GlobalAveragePooling2D : Layer {
  explicit GlobalAveragePooling2D(GlobalPoolingOptions options = {});
};

}  // namespace lamina
