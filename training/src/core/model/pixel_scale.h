#pragma once

// A pretrained picture model scales its pixels itself, so the layers in front of it must leave them from 0 to 255.

#include <lamina/layers/network.h>

namespace lamina::detail {

/// The name of that model's first layer.
inline constexpr auto pixel_scaling_name = "pixel_values";

enum class PixelSource : uint8_t {
  /// Their range may be smaller, so a layer in front may widen it.
  arrays,
  pictures,
};

/// Refuses a model that scales pixels twice.
void require_unscaled_pixels(const Network& model, PixelSource source = PixelSource::arrays);

}  // namespace lamina::detail
