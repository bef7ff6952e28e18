#pragma once

#include <lamina/layers/layer.h>

namespace lamina {

/// One number, or one for each channel. In a config, nested lists reach further axes.
struct PerChannel {
  PerChannel(double value) : values{value} {}
  PerChannel(std::initializer_list<double> values = {})
      : values(values), shape(values.size() == 1 ? Shape{} : Shape{values.size()}) {}
  static PerChannel from_config(const Config& config);
  Config config() const;

  std::vector<double> values;
  Shape shape = {};
};

struct RescalingOptions {
  LAMINA_LAYER_OPTIONS((PerChannel, scale, {}, required), (PerChannel, offset, 0.0))
};
/// x * scale + offset
struct Rescaling : Layer {
  explicit Rescaling(RescalingOptions options);
};

}  // namespace lamina
