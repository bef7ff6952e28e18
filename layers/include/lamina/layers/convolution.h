#pragma once

// Inputs are (batch, space…, channels), unless `data_format` is "channels_first".

#include <lamina/layers/activations.h>
#include <lamina/layers/data_format.h>

namespace lamina {

struct ConvOptions {
  /// Only Conv1D takes "causal".
  LAMINA_LAYER_OPTIONS((int, filters, {}, required, positive), (IntList, kernel_size, {}, required, positive),
                       (IntList, strides, 1, positive),
                       (std::string, padding, "valid", one_of("valid", "same", "causal")),
                       (DataFormat, data_format, {}), (IntList, dilation_rate, 1, positive), (int, groups, 1, positive),
                       (ActivationFunction, activation, "linear"), (bool, use_bias, true),
                       (Initializer, kernel_initializer, "glorot_uniform"), (Initializer, bias_initializer, "zeros"),
                       (Regularizer, kernel_regularizer, {}), (Regularizer, bias_regularizer, {}),
                       (Regularizer, activity_regularizer, {}), (Constraint, kernel_constraint, {}),
                       (Constraint, bias_constraint, {}))
  static Config unsupported();
};
/// activation(conv(x, kernel) + bias)
struct Conv1D : Layer {
  explicit Conv1D(ConvOptions options);
};
struct Conv2D : Layer {
  explicit Conv2D(ConvOptions options);
};
struct Conv3D : Layer {
  explicit Conv3D(ConvOptions options);
};

struct ConvTransposeOptions {
  LAMINA_LAYER_OPTIONS((int, filters, {}, required, positive), (IntList, kernel_size, {}, required, positive),
                       (IntList, strides, 1, positive), (std::string, padding, "valid", one_of("valid", "same")),
                       (std::optional<IntList>, output_padding, {}, non_negative), (DataFormat, data_format, {}),
                       (IntList, dilation_rate, 1, positive), (ActivationFunction, activation, "linear"),
                       (bool, use_bias, true), (Initializer, kernel_initializer, "glorot_uniform"),
                       (Initializer, bias_initializer, "zeros"), (Regularizer, kernel_regularizer, {}),
                       (Regularizer, bias_regularizer, {}), (Regularizer, activity_regularizer, {}),
                       (Constraint, kernel_constraint, {}), (Constraint, bias_constraint, {}))
  static Config unsupported();
};
/// activation(conv_transpose(x, kernel) + bias)
struct Conv1DTranspose : Layer {
  explicit Conv1DTranspose(ConvTransposeOptions options);
};
struct Conv2DTranspose : Layer {
  explicit Conv2DTranspose(ConvTransposeOptions options);
};
struct Conv3DTranspose : Layer {
  explicit Conv3DTranspose(ConvTransposeOptions options);
};

struct DepthwiseConvOptions {
  LAMINA_LAYER_OPTIONS((IntList, kernel_size, {}, required, positive), (IntList, strides, 1, positive),
                       (std::string, padding, "valid", one_of("valid", "same")), (int, depth_multiplier, 1, positive),
                       (DataFormat, data_format, {}), (IntList, dilation_rate, 1, positive),
                       (ActivationFunction, activation, "linear"), (bool, use_bias, true),
                       (Initializer, depthwise_initializer, "glorot_uniform"), (Initializer, bias_initializer, "zeros"),
                       (Regularizer, depthwise_regularizer, {}), (Regularizer, bias_regularizer, {}),
                       (Regularizer, activity_regularizer, {}), (Constraint, depthwise_constraint, {}),
                       (Constraint, bias_constraint, {}))
};
/// Convolves each channel by itself, into `depth_multiplier` channels.
struct DepthwiseConv1D : Layer {
  explicit DepthwiseConv1D(DepthwiseConvOptions options);
};
struct DepthwiseConv2D : Layer {
  explicit DepthwiseConv2D(DepthwiseConvOptions options);
};

struct SeparableConvOptions {
  LAMINA_LAYER_OPTIONS((int, filters, {}, required, positive), (IntList, kernel_size, {}, required, positive),
                       (IntList, strides, 1, positive), (std::string, padding, "valid", one_of("valid", "same")),
                       (DataFormat, data_format, {}), (IntList, dilation_rate, 1, positive),
                       (int, depth_multiplier, 1, positive), (ActivationFunction, activation, "linear"),
                       (bool, use_bias, true), (Initializer, depthwise_initializer, "glorot_uniform"),
                       (Initializer, pointwise_initializer, "glorot_uniform"), (Initializer, bias_initializer, "zeros"),
                       (Regularizer, depthwise_regularizer, {}), (Regularizer, pointwise_regularizer, {}),
                       (Regularizer, bias_regularizer, {}), (Regularizer, activity_regularizer, {}),
                       (Constraint, depthwise_constraint, {}), (Constraint, pointwise_constraint, {}),
                       (Constraint, bias_constraint, {}))
};
/// A depthwise convolution, then one of size 1 that mixes the channels.
struct SeparableConv1D : Layer {
  explicit SeparableConv1D(SeparableConvOptions options);
};
struct SeparableConv2D : Layer {
  explicit SeparableConv2D(SeparableConvOptions options);
};

}  // namespace lamina
