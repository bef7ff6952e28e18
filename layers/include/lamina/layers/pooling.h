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
/// Takes the largest value of each window. It takes (batch, steps, channels), and gives (batch, new steps, channels).
struct MaxPooling1D : Layer {
  explicit MaxPooling1D(PoolingOptions options = {});
};
/// Takes the largest value of each window. It takes (batch, height, width, channels), and gives (batch, new height, new
/// width, channels).
struct MaxPooling2D : Layer {
  explicit MaxPooling2D(PoolingOptions options = {});
};
/// Takes the largest value of each window. It takes (batch, depth, height, width, channels), and gives (batch, new
/// depth, new height, new width, channels).
struct MaxPooling3D : Layer {
  explicit MaxPooling3D(PoolingOptions options = {});
};
/// Takes the mean of each window, without its padding. It takes (batch, steps, channels), and gives (batch, new steps,
/// channels).
struct AveragePooling1D : Layer {
  explicit AveragePooling1D(PoolingOptions options = {});
};
/// Takes the mean of each window, without its padding. It takes (batch, height, width, channels), and gives (batch, new
/// height, new width, channels).
struct AveragePooling2D : Layer {
  explicit AveragePooling2D(PoolingOptions options = {});
};
/// Takes the mean of each window, without its padding. It takes (batch, depth, height, width, channels), and gives
/// (batch, new depth, new height, new width, channels).
struct AveragePooling3D : Layer {
  explicit AveragePooling3D(PoolingOptions options = {});
};

struct GlobalPoolingOptions {
  LAMINA_LAYER_OPTIONS(  //
      (DataFormat, data_format, {}, "Whether the channels are the last axis or the one after the batch axis."),
      (bool, keepdims, false, "Keeps the pooled axes, with length 1."))
};
/// Takes each channel's largest value in (batch, steps, channels), and gives (batch, channels).
struct GlobalMaxPooling1D : Layer {
  explicit GlobalMaxPooling1D(GlobalPoolingOptions options = {});
};
/// Takes each channel's largest value in (batch, height, width, channels), and gives (batch, channels).
struct GlobalMaxPooling2D : Layer {
  explicit GlobalMaxPooling2D(GlobalPoolingOptions options = {});
};
/// Takes each channel's largest value in (batch, depth, height, width, channels), and gives (batch, channels).
struct GlobalMaxPooling3D : Layer {
  explicit GlobalMaxPooling3D(GlobalPoolingOptions options = {});
};
/// Takes each channel's mean in (batch, steps, channels), and gives (batch, channels). It leaves masked steps out.
struct GlobalAveragePooling1D : Layer {
  explicit GlobalAveragePooling1D(GlobalPoolingOptions options = {});
};
/// Takes each channel's mean in (batch, height, width, channels), and gives (batch, channels).
struct GlobalAveragePooling2D : Layer {
  explicit GlobalAveragePooling2D(GlobalPoolingOptions options = {});
};
/// Takes each channel's mean in (batch, depth, height, width, channels), and gives (batch, channels).
struct GlobalAveragePooling3D : Layer {
  explicit GlobalAveragePooling3D(GlobalPoolingOptions options = {});
};

struct AdaptivePoolingOptions {
  LAMINA_LAYER_OPTIONS(  //
      (IntList, output_size, {}, required, positive, "The output's length: one for all space axes, or one for each."),
      (DataFormat, data_format, {}, "Whether the channels are the last axis or the one after the batch axis."))
};
/// Takes the largest value of each of `output_size` windows that cover a sequence. It takes (batch, steps, channels),
/// and gives (batch, new steps, channels).
struct AdaptiveMaxPooling1D : Layer {
  explicit AdaptiveMaxPooling1D(AdaptivePoolingOptions options);
};
/// Takes the largest value of each of `output_size` windows that cover a picture. It takes (batch, height, width,
/// channels), and gives (batch, new height, new width, channels).
struct AdaptiveMaxPooling2D : Layer {
  explicit AdaptiveMaxPooling2D(AdaptivePoolingOptions options);
};
/// Takes the largest value of each of `output_size` windows that cover a volume. It takes (batch, depth, height, width,
/// channels), and gives (batch, new depth, new height, new width, channels).
struct AdaptiveMaxPooling3D : Layer {
  explicit AdaptiveMaxPooling3D(AdaptivePoolingOptions options);
};
/// Averages each of `output_size` windows that cover a sequence. It takes (batch, steps, channels), and gives (batch,
/// new steps, channels).
struct AdaptiveAveragePooling1D : Layer {
  explicit AdaptiveAveragePooling1D(AdaptivePoolingOptions options);
};
/// Averages each of `output_size` windows that cover a picture. It takes (batch, height, width, channels), and gives
/// (batch, new height, new width, channels).
struct AdaptiveAveragePooling2D : Layer {
  explicit AdaptiveAveragePooling2D(AdaptivePoolingOptions options);
};
/// Averages each of `output_size` windows that cover a volume. It takes (batch, depth, height, width, channels), and
/// gives (batch, new depth, new height, new width, channels).
struct AdaptiveAveragePooling3D : Layer {
  explicit AdaptiveAveragePooling3D(AdaptivePoolingOptions options);
};

}  // namespace lamina
