#pragma once

#include <lamina/layers/layer.h>

namespace lamina {

struct DropoutOptions {
  /// `noise_shape` is that of the mask, which broadcasts; `unknown` in it stands for the input's length.
  LAMINA_LAYER_OPTIONS((std::optional<double>, rate, {}, required, fraction),
                       (std::optional<Shape>, noise_shape, {}, positive), (std::optional<int64_t>, seed, {}))
};

/// In training, zeroes each value with probability `rate` and scales up the rest.
struct Dropout : Layer {
  explicit Dropout(DropoutOptions options);
};

}  // namespace lamina
