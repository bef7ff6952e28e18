#pragma once

// The gradients of Resize and Warp, and the geometry that all their kernels share.

#include <algorithm>
#include <array>
#include <cmath>

#include "ops/picture_ops.h"

namespace lamina::prim {

/// dy -> dx
struct ResizeGrad {
  static constexpr auto name = "resize_grad";
  static constexpr auto effect = Effect::pure;
  LAMINA_OPTIONS((Resampling, how, {}), (Shape, input_shape, {}))
  Spec infer(const Specs& inputs) const;
  Tensors vjp(const Backward& backward) const;
};

/// (dy, transforms) -> dx
struct WarpGrad {
  static constexpr auto name = "warp_grad";
  static constexpr auto effect = Effect::pure;
  LAMINA_OPTIONS((Sampling, how, {}), (Shape, input_shape, {}))
  Spec infer(const Specs& inputs) const;
  Tensors vjp(const Backward& backward) const;
};

void add_picture_ops(Registry<OpPtr>& registry);

struct Share {
  int64_t source;
  double weight;
};
/// For each position of the result along one axis, the positions that it is a weighted sum of.
using Shares = std::vector<std::vector<Share>>;
struct PictureShares {
  Shares rows, columns;
};
PictureShares shares_of(const Resize& op, const Shape& input);
PictureShares shares_of(const ResizeGrad& op, const Shape& dy);

/// Finds the pixels of one picture that a warped pixel is a weighted sum of.
class Sampler {
 public:
  static constexpr int64_t outside = -1;

  Sampler(const Sampling& how, const Shape& pictures);

  /// Calls `visit(pixel, weight)`. Pixels are counted by rows, and the fill value is `outside`.
  template <class Real, class Visit>
  void for_each_share(const Real* transform, int64_t row, int64_t column, const Visit& visit) const {
    const auto place = [&](const Real* t) { return double{t[0]} * column + double{t[1]} * row + t[2]; };
    const std::array<Share, 2> ys = neighbours(place(transform + 3), height_),
                               xs = neighbours(place(transform), width_);
    for (const Share& y : ys) {
      for (const Share& x : xs) {
        if (y.weight == 0 || x.weight == 0) continue;
        visit(y.source == outside || x.source == outside ? outside : y.source * width_ + x.source, y.weight * x.weight);
      }
    }
  }

 private:
  enum class Fill : uint8_t { reflect, wrap, nearest, constant };

  std::array<Share, 2> neighbours(double place, int64_t length) const {
    // These bounds also turn NaN into a number.
    constexpr double far = 1e15;
    place = place > -far ? std::min(place, far) : -far;
    const double first = is_nearest_ ? std::round(place) : std::floor(place);
    const double rest = is_nearest_ ? 0 : place - first;
    const auto index = static_cast<int64_t>(first);
    return {Share{folded(index, length), 1 - rest}, Share{folded(index + 1, length), rest}};
  }
  int64_t folded(int64_t index, int64_t length) const {
    return index >= 0 && index < length ? index : fold_outside(index, length);
  }
  int64_t fold_outside(int64_t index, int64_t length) const;

  int64_t height_, width_;
  bool is_nearest_;
  Fill fill_ = Fill::constant;
};

}  // namespace lamina::prim
