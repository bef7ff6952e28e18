#pragma once

#include <lamina/layers/activations.h>

namespace lamina {

struct ConvOptions {
  LAMINA_LAYER_OPTIONS((int, filters, {}, required, positive), (IntList, kernel_size, {}, required, positive),
                       (IntList, strides, 1, positive), (std::string, padding, "valid", one_of("valid", "same")),
                       (IntList, dilation_rate, 1, positive), (int, groups, 1, positive),
                       (ActivationFunction, activation, "linear"), (bool, use_bias, true),
                       (Initializer, kernel_initializer, "glorot_uniform"), (Initializer, bias_initializer, "zeros"))
  static Config unsupported();
};

/// activation(conv(x, kernel) + bias) over (batch, height, width, channels).
struct Conv2D : Layer {
  explicit Conv2D(ConvOptions options);
};

}  // namespace lamina
