#pragma once

#include <lamina/layers/data_format.h>
#include <lamina/layers/layer.h>

namespace lamina {

struct PoolingOptions {
  /// Without `strides`, windows do not overlap.
  LAMINA_LAYER_OPTIONS((IntList, pool_size, 2, positive), (std::optional<IntList>, strides, {}, positive),
                       (std::string, padding, "valid", one_of("valid", "same")), (DataFormat, data_format, {}))
};
struct MaxPooling1D : Layer {
  explicit MaxPooling1D(PoolingOptions options = {});
};
struct MaxPooling2D : Layer {
  explicit MaxPooling2D(PoolingOptions options = {});
};
struct MaxPooling3D : Layer {
  explicit MaxPooling3D(PoolingOptions options = {});
};
/// Padding is left out of the average.
struct AveragePooling1D : Layer {
  explicit AveragePooling1D(PoolingOptions options = {});
};
struct AveragePooling2D : Layer {
  explicit AveragePooling2D(PoolingOptions options = {});
};
struct AveragePooling3D : Layer {
  explicit AveragePooling3D(PoolingOptions options = {});
};

struct GlobalPoolingOptions {
  LAMINA_LAYER_OPTIONS((DataFormat, data_format, {}), (bool, keepdims, false))
};
struct GlobalMaxPooling1D : Layer {
  explicit GlobalMaxPooling1D(GlobalPoolingOptions options = {});
};
struct GlobalMaxPooling2D : Layer {
  explicit GlobalMaxPooling2D(GlobalPoolingOptions options = {});
};
struct GlobalMaxPooling3D : Layer {
  explicit GlobalMaxPooling3D(GlobalPoolingOptions options = {});
};
/// Masked steps are left out of the average.
struct GlobalAveragePooling1D : Layer {
  explicit GlobalAveragePooling1D(GlobalPoolingOptions options = {});
};
struct GlobalAveragePooling2D : Layer {
  explicit GlobalAveragePooling2D(GlobalPoolingOptions options = {});
};
struct GlobalAveragePooling3D : Layer {
  explicit GlobalAveragePooling3D(GlobalPoolingOptions options = {});
};

}  // namespace lamina
