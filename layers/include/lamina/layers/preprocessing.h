#pragma once

#include <lamina/layers/given_values.h>
#include <lamina/layers/layer.h>

namespace lamina {

struct RescalingOptions {
  LAMINA_LAYER_OPTIONS((GivenValues, scale, {}, required), (GivenValues, offset, 0.0))
};
/// x * scale + offset. Each is one number, one for each channel, or nested lists that broadcast.
struct Rescaling : Layer {
  explicit Rescaling(RescalingOptions options);
};

}  // namespace lamina
