#pragma once

#include <vector>

#include "backends/cpu/conv/bands.h"

namespace lamina::cpu {

/// Whether the convolution has no groups, at most two space axes, and no tap that reads only padding.
bool is_plain_picture_conv(const Volume& volume, const Shape& kernel);

/// One phase of a convolution of pictures as the left operand of a matrix product, for products that pack it. A row is
/// a point of the grid, counted through the batch, and its columns are the channels under each tap.
class Patches {
 public:
  Patches(const Reach& y, const Reach& x, const AxisPhase& y_phase, const AxisPhase& x_phase, int64_t channels);

  int64_t depth() const { return std::ssize(taps_) * channels_; }
  /// Whether the source is this matrix already.
  bool is_source() const;
  /// Copies some columns of some rows, with zeros for the padding, into a dense matrix.
  void copy(const float* source, int64_t row, int64_t rows, int64_t column, int64_t columns, float* to) const;

 private:
  struct Tap {
    int64_t y, x;
  };

  Reach y_, x_;
  int64_t channels_;
  std::vector<Tap> taps_;
};

}  // namespace lamina::cpu
