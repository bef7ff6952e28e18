#pragma once

#include <lamina/layers/data_format.h>
#include <lamina/layers/layer.h>

namespace lamina {

struct PoolingOptions {
  LAMINA_LAYER_OPTIONS(  //
      (IntList, pool_size, 2, positive, "The window's length: one for all space axes, or one for each."),
      (std::optional<IntList>, strides, {}, positive, "How far the window moves; null moves it by pool_size."),
      (std::string, padding, "valid", one_of("valid", "same"),
       "valid adds no padding; same pads so that a stride of 1 keeps the length."),
      (DataFormat, data_format, {}, "Whether the channels are the last axis or the one after the batch axis."))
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
/// The average pools leave padding out of the average.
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
  LAMINA_LAYER_OPTIONS(  //
      (DataFormat, data_format, {}, "Whether the channels are the last axis or the one after the batch axis."),
      (bool, keepdims, false, "Keeps the pooled axes, with length 1."))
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
/// Averages over the steps that are not masked.
struct GlobalAveragePooling1D : Layer {
  explicit GlobalAveragePooling1D(GlobalPoolingOptions options = {});
};
struct GlobalAveragePooling2D : Layer {
  explicit GlobalAveragePooling2D(GlobalPoolingOptions options = {});
};
struct GlobalAveragePooling3D : Layer {
  explicit GlobalAveragePooling3D(GlobalPoolingOptions options = {});
};

struct AdaptivePoolingOptions {
  LAMINA_LAYER_OPTIONS(  //
      (IntList, output_size, {}, required, positive, "The output's length: one for all space axes, or one for each."),
      (DataFormat, data_format, {}, "Whether the channels are the last axis or the one after the batch axis."))
};
/// Takes the largest value of each of `output_size` windows that cover a sequence.
struct AdaptiveMaxPooling1D : Layer {
  explicit AdaptiveMaxPooling1D(AdaptivePoolingOptions options);
};
/// Takes the largest value of each of `output_size` windows that cover a picture.
struct AdaptiveMaxPooling2D : Layer {
  explicit AdaptiveMaxPooling2D(AdaptivePoolingOptions options);
};
/// Takes the largest value of each of `output_size` windows that cover a volume.
struct AdaptiveMaxPooling3D : Layer {
  explicit AdaptiveMaxPooling3D(AdaptivePoolingOptions options);
};
/// Averages each of `output_size` windows that cover a sequence.
struct AdaptiveAveragePooling1D : Layer {
  explicit AdaptiveAveragePooling1D(AdaptivePoolingOptions options);
};
/// Averages each of `output_size` windows that cover a picture.
struct AdaptiveAveragePooling2D : Layer {
  explicit AdaptiveAveragePooling2D(AdaptivePoolingOptions options);
};
/// Averages each of `output_size` windows that cover a volume.
struct AdaptiveAveragePooling3D : Layer {
  explicit AdaptiveAveragePooling3D(AdaptivePoolingOptions options);
};

}  // namespace lamina
