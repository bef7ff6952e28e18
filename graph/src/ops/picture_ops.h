#pragma once

// Ops that resample pictures of shape (batch, height, width, channels).

#include <lamina/graph/op.h>

namespace lamina::prim {

/// Pixels are squares with their values at the centers, and weights that fall outside the picture go to the rest.
/// `fit` says how the input meets `size`:
///  - stretch: all of it is resized;
///  - multiply: the same, and `size` holds factors;
///  - crop, pad: it is first cut, or padded with zeros, to the output's aspect ratio;
///  - center: its middle is taken unscaled, if it is large enough, and else as for crop.
struct Resampling {
  LAMINA_OPTIONS((Ints, size, {}, positive),
                 (std::string, fit, "stretch", one_of("stretch", "multiply", "crop", "pad", "center")),
                 (std::string, interpolation, "bilinear", interpolations()), (bool, antialias, false))
  static Rule interpolations() { return one_of("nearest", "bilinear", "bicubic", "lanczos3", "lanczos5", "area"); }
};

struct Resize {
  static constexpr auto name = "resize";
  static constexpr auto effect = Effect::pure;
  LAMINA_OPTIONS((Resampling, how, {}))
  Spec infer(const Specs& inputs) const;
  Tensors vjp(const Backward& backward) const;
};

/// `fill_mode` says what lies outside the picture a b c:
/// reflect c b a | a b c, wrap a b c | a b c, nearest a a a | a b c, or a constant.
struct Sampling {
  LAMINA_OPTIONS((std::string, interpolation, "bilinear", one_of("nearest", "bilinear")),
                 (std::string, fill_mode, "constant", one_of("reflect", "wrap", "nearest", "constant")))
};

/// (pictures, transforms) -> pictures of `size`. With a row t of the (batch, 6) transforms, the pixel at (x, y) is read
/// from (t0 x + t1 y + t2, t3 x + t4 y + t5). The transforms get no gradient.
struct Warp {
  static constexpr auto name = "warp";
  static constexpr auto effect = Effect::pure;
  LAMINA_OPTIONS((Sampling, how, {}), (Shape, size, {}), (double, fill_value, 0))
  Spec infer(const Specs& inputs) const;
  Tensors vjp(const Backward& backward) const;
};

}  // namespace lamina::prim
