#pragma once

#include <lamina/graph/internal/ops.h>

#include "built_in/spatial.h"

namespace lamina::detail {

/// A layer that takes a batch of pictures or a single one, in any type and either data format.
template <class LayerOptions>
struct PictureBody : LayerBody<LayerOptions> {
  /// On (batch, height, width, channels) in the layer's type.
  virtual Tensor transform(const Tensor& pictures, bool training) const = 0;
  virtual bool is_idle(bool /*training*/) const { return false; }

  Tensor call(const Tensor& x, const CallArgs& args) override {
    require(x.rank() == 3 || x.rank() == 4, "it needs a picture of 3 axes or a batch of them, got shape {}.",
            x.shape());
    const Tensor floats = ops::cast(x, this->options.dtype);
    if (is_idle(args.training)) return floats.with_mask({});
    const DataFormat format = this->options.data_format;
    const Tensor batch = to_channels_last(x.rank() == 3 ? ops::expand_dims(floats, 0) : floats, format);
    const Tensor y = from_channels_last(transform(batch, args.training), format);
    return x.rank() == 3 ? ops::squeeze(y, 0) : y;
  }
};

inline Config without_bounding_boxes() { return Config::map({{"bounding_box_format", nullptr}}); }

}  // namespace lamina::detail
