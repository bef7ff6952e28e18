#pragma once

#include <lamina/layers/given_values.h>
#include <lamina/layers/layer.h>

namespace lamina {

struct RescalingOptions {
  LAMINA_LAYER_OPTIONS(  //
      (GivenValues, scale, {}, required, "The factor: one number, one for each channel, or lists that broadcast."),
      (GivenValues, offset, 0.0, "What is added after scaling, in the same forms as scale."))
};
/// Computes x * scale + offset. It keeps the shape.
struct Rescaling : Layer {
  explicit Rescaling(RescalingOptions options);
};

}  // namespace lamina
