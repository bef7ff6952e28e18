#pragma once

// Inputs are (batch, space…, channels), unless `data_format` is "channels_first".

#include <lamina/layers/activations.h>
#include <lamina/layers/data_format.h>

namespace lamina {

struct ConvOptions {
  LAMINA_LAYER_OPTIONS(  //
      (int, filters, {}, required, positive, "The number of output channels."),
      (IntList, kernel_size, {}, required, positive, "The window's length: one for all space axes, or one for each."),
      (IntList, strides, 1, positive, "How far the window moves at each step."),
      (std::string, padding, "valid", one_of("valid", "same", "causal"),
       "valid adds none; same keeps the length at stride 1; causal (Conv1D) does so by padding only the start."),
      (DataFormat, data_format, {}, "Whether the channels are the last axis or the one after the batch axis."),
      (IntList, dilation_rate, 1, positive, "The spacing of the input positions that the kernel reads."),
      (int, groups, 1, positive, "Splits the channels into this many groups, each convolved by itself."),
      (ActivationFunction, activation, "linear", "The function applied to the output."),
      (bool, use_bias, true, "Adds a learned bias before the activation."),
      (Initializer, kernel_initializer, "glorot_uniform", "Makes the kernel's first values."),
      (Initializer, bias_initializer, "zeros", "Makes the bias's first values."),
      (Regularizer, kernel_regularizer, {}, "Adds a penalty on the kernel to the loss."),
      (Regularizer, bias_regularizer, {}, "Adds a penalty on the bias to the loss."),
      (Regularizer, activity_regularizer, {}, "Adds a penalty on the layer's output to the loss."),
      (Constraint, kernel_constraint, {}, "Restricts the kernel after each optimizer step."),
      (Constraint, bias_constraint, {}, "Restricts the bias after each optimizer step."),
      (std::optional<int>, lora_rank, {}, positive,
       "Freezes the kernel, and trains a LoRA adapter of this rank instead."),
      (std::optional<double>, lora_alpha, {}, positive,
       "Scales the adapter by lora_alpha / lora_rank; null is the rank."))
};
/// Convolves a sequence: activation(conv(x, kernel) + bias). It takes (batch, steps, channels), and gives (batch, new
/// steps, `filters`).
struct Conv1D : Layer {
  explicit Conv1D(ConvOptions options);
};
/// Convolves a picture: activation(conv(x, kernel) + bias). It takes (batch, height, width, channels), and gives
/// (batch, new height, new width, `filters`).
struct Conv2D : Layer {
  explicit Conv2D(ConvOptions options);
};
/// Convolves a volume: activation(conv(x, kernel) + bias). It takes (batch, depth, height, width, channels), and gives
/// (batch, new depth, new height, new width, `filters`).
struct Conv3D : Layer {
  explicit Conv3D(ConvOptions options);
};

struct ConvTransposeOptions {
  LAMINA_LAYER_OPTIONS(  //
      (int, filters, {}, required, positive, "The number of output channels."),
      (IntList, kernel_size, {}, required, positive, "The window's length: one for all space axes, or one for each."),
      (IntList, strides, 1, positive, "The factor by which each space axis grows."),
      (std::string, padding, "valid", one_of("valid", "same"),
       "valid keeps the whole result; same trims it to the input's length times strides."),
      (std::optional<IntList>, output_padding, {}, non_negative,
       "Extra length at the end of each space axis, less than the stride; null infers it from padding."),
      (DataFormat, data_format, {}, "Whether the channels are the last axis or the one after the batch axis."),
      (IntList, dilation_rate, 1, positive, "The spacing of the output positions that the kernel writes."),
      (ActivationFunction, activation, "linear", "The function applied to the output."),
      (bool, use_bias, true, "Adds a learned bias before the activation."),
      (Initializer, kernel_initializer, "glorot_uniform", "Makes the kernel's first values."),
      (Initializer, bias_initializer, "zeros", "Makes the bias's first values."),
      (Regularizer, kernel_regularizer, {}, "Adds a penalty on the kernel to the loss."),
      (Regularizer, bias_regularizer, {}, "Adds a penalty on the bias to the loss."),
      (Regularizer, activity_regularizer, {}, "Adds a penalty on the layer's output to the loss."),
      (Constraint, kernel_constraint, {}, "Restricts the kernel after each optimizer step."),
      (Constraint, bias_constraint, {}, "Restricts the bias after each optimizer step."))
  static Config unsupported();
};
/// A transposed convolution, whose strides enlarge a sequence. It takes (batch, steps, channels), and gives (batch, new
/// steps, `filters`).
struct Conv1DTranspose : Layer {
  explicit Conv1DTranspose(ConvTransposeOptions options);
};
/// A transposed convolution, whose strides enlarge a picture. It takes (batch, height, width, channels), and gives
/// (batch, new height, new width, `filters`).
struct Conv2DTranspose : Layer {
  explicit Conv2DTranspose(ConvTransposeOptions options);
};
/// A transposed convolution, whose strides enlarge a volume. It takes (batch, depth, height, width, channels), and
/// gives (batch, new depth, new height, new width, `filters`).
struct Conv3DTranspose : Layer {
  explicit Conv3DTranspose(ConvTransposeOptions options);
};

struct DepthwiseConvOptions {
  LAMINA_LAYER_OPTIONS(  //
      (IntList, kernel_size, {}, required, positive, "The window's length: one for all space axes, or one for each."),
      (IntList, strides, 1, positive, "How far the window moves at each step."),
      (std::string, padding, "valid", one_of("valid", "same"),
       "valid adds no padding; same pads so that a stride of 1 keeps the length."),
      (int, depth_multiplier, 1, positive, "The number of channels made from each input channel."),
      (DataFormat, data_format, {}, "Whether the channels are the last axis or the one after the batch axis."),
      (IntList, dilation_rate, 1, positive, "The spacing of the input positions that the kernel reads."),
      (ActivationFunction, activation, "linear", "The function applied to the output."),
      (bool, use_bias, true, "Adds a learned bias before the activation."),
      (Initializer, depthwise_initializer, "glorot_uniform", "Makes the depthwise kernel's first values."),
      (Initializer, bias_initializer, "zeros", "Makes the bias's first values."),
      (Regularizer, depthwise_regularizer, {}, "Adds a penalty on the depthwise kernel to the loss."),
      (Regularizer, bias_regularizer, {}, "Adds a penalty on the bias to the loss."),
      (Regularizer, activity_regularizer, {}, "Adds a penalty on the layer's output to the loss."),
      (Constraint, depthwise_constraint, {}, "Restricts the depthwise kernel after each optimizer step."),
      (Constraint, bias_constraint, {}, "Restricts the bias after each optimizer step."))
};
/// Convolves each channel by itself. It takes (batch, steps, channels), and gives (batch, new steps, channels *
/// `depth_multiplier`).
struct DepthwiseConv1D : Layer {
  explicit DepthwiseConv1D(DepthwiseConvOptions options);
};
/// Convolves each channel by itself. It takes (batch, height, width, channels), and gives (batch, new height, new
/// width, channels * `depth_multiplier`).
struct DepthwiseConv2D : Layer {
  explicit DepthwiseConv2D(DepthwiseConvOptions options);
};

struct SeparableConvOptions {
  LAMINA_LAYER_OPTIONS(  //
      (int, filters, {}, required, positive, "The number of output channels."),
      (IntList, kernel_size, {}, required, positive, "The window's length: one for all space axes, or one for each."),
      (IntList, strides, 1, positive, "How far the window moves at each step."),
      (std::string, padding, "valid", one_of("valid", "same"),
       "valid adds no padding; same pads so that a stride of 1 keeps the length."),
      (DataFormat, data_format, {}, "Whether the channels are the last axis or the one after the batch axis."),
      (IntList, dilation_rate, 1, positive, "The spacing of the input positions that the kernel reads."),
      (int, depth_multiplier, 1, positive, "The number of channels made from each input channel."),
      (ActivationFunction, activation, "linear", "The function applied to the output."),
      (bool, use_bias, true, "Adds a learned bias before the activation."),
      (Initializer, depthwise_initializer, "glorot_uniform", "Makes the depthwise kernel's first values."),
      (Initializer, pointwise_initializer, "glorot_uniform", "Makes the pointwise kernel's first values."),
      (Initializer, bias_initializer, "zeros", "Makes the bias's first values."),
      (Regularizer, depthwise_regularizer, {}, "Adds a penalty on the depthwise kernel to the loss."),
      (Regularizer, pointwise_regularizer, {}, "Adds a penalty on the pointwise kernel to the loss."),
      (Regularizer, bias_regularizer, {}, "Adds a penalty on the bias to the loss."),
      (Regularizer, activity_regularizer, {}, "Adds a penalty on the layer's output to the loss."),
      (Constraint, depthwise_constraint, {}, "Restricts the depthwise kernel after each optimizer step."),
      (Constraint, pointwise_constraint, {}, "Restricts the pointwise kernel after each optimizer step."),
      (Constraint, bias_constraint, {}, "Restricts the bias after each optimizer step."))
};
/// A depthwise convolution, then one of size 1 that mixes the channels. It takes (batch, steps, channels), and gives
/// (batch, new steps, `filters`).
struct SeparableConv1D : Layer {
  explicit SeparableConv1D(SeparableConvOptions options);
};
/// A depthwise convolution, then one of size 1 that mixes the channels. It takes (batch, height, width, channels), and
/// gives (batch, new height, new width, `filters`).
struct SeparableConv2D : Layer {
  explicit SeparableConv2D(SeparableConvOptions options);
};

}  // namespace lamina
