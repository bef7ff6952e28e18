#pragma once

// How convolutions read pictures: a band of rows at a time, through tables of offsets.

#include <cstdint>
#include <vector>

#include "backends/cpu/runtime/panels.h"
#include "backends/cpu/runtime/volume.h"

namespace lamina::cpu {

/// More lines than these, prefetched at once, stall the processor until some have arrived.
inline constexpr int64_t max_burst_lines = 24;

/// Along one axis, the taps from `first` up to `end`. Those outside read nothing but padding, which may be vast.
struct LiveTaps {
  explicit LiveTaps(const prim::WindowAxis& axis);

  int64_t first, end;
};

/// Along one axis, each of `points` grid points reads the source from `point * step + first` to `point * step + last`.
/// Outside its `length` the source is 0.
struct Reach {
  int64_t length, points, step, first, last;

  /// The reach of the axis's live taps.
  static Reach of(const prim::WindowAxis& axis);
};

/// Along one axis, the results at `origin + point * result_step` and the taps that reach them.
struct AxisPhase {
  struct Tap {
    int64_t index, offset;
  };
  int64_t origin, points;
  std::vector<Tap> taps;
};

/// With strides, the gradient of a convolution's input falls into phases, one for each position within a stride. Each
/// is a plain convolution with some of the taps. Forward there is one phase.
struct PhasedAxis {
  PhasedAxis(Direction direction, const prim::WindowAxis& window);

  int64_t result_length, result_step;
  std::vector<AxisPhase> phases;
  Reach reach;
};

/// Some rows of the grid in one layer, or some whole layers of one image, or several whole images.
struct Band {
  int64_t image, images, layer, layers, row, rows;
};

/// Cuts a batch into bands by its shape alone. A band that reaches past the source is copied, with zeros around it,
/// into a buffer that stays in the cache. So no product has edges to treat.
class Bands {
 public:
  Bands(int64_t batch, int64_t channels, Reach z, Reach y, Reach x, int64_t target_points);

  int64_t count() const { return divide_up(batch_, images_) * per_image_; }
  /// The first band is the largest. The others are as large as that or as the last.
  Band operator[](int64_t index) const;
  int64_t buffer_floats() const { return padded_ ? images_ * depth_ * height_ * width_ * channels_ : 0; }
  /// A band's points are consecutive, counted through the batch.
  int64_t first_point(const Band& band) const {
    return ((band.image * z_.points + band.layer) * y_.points + band.row) * x_.points;
  }
  int64_t point_count(const Band& band) const { return band.images * band.layers * band.rows * x_.points; }

  /// The place that offsets count from: in `source` or, after a copy, in `buffer`.
  const float* fetch(const float* source, const Band& band, float* buffer) const;
  /// Lists the source's floats that `fetch` and the offsets reach, or about those.
  void announce(const float* source, const Band& band, Prefetcher& upcoming) const;
  /// The offsets of a band's points, in row-major order, if the grid is cut to this many layers, rows and columns.
  std::vector<int64_t> point_offsets(const Band& band, int64_t layers, int64_t rows, int64_t columns) const;
  int64_t tap_offset(int64_t z, int64_t y, int64_t x) const {
    return (((z - z_.first) * height_ + y - y_.first) * width_ + x - x_.first) * channels_;
  }

 private:
  void copy_rows(const float* layer, const Band& band, float* buffer) const;

  int64_t batch_, channels_;
  Reach z_, y_, x_;
  int64_t images_, layers_, rows_, per_layer_, per_image_;
  bool padded_;
  /// The size of one image where `fetch` finds it.
  int64_t depth_, height_, width_;
};

/// Offsets as equally long runs with a fixed step: the segments of a GemmBlock.
struct Runs {
  explicit Runs(const std::vector<int64_t>& offsets);

  std::vector<int64_t> starts;
  int64_t length, step;
};

/// How a convolution's channels pair up. Depthwise convolution, whose groups are too narrow for a matrix product,
/// counts as one group in which each column reads its own channel.
struct ChannelGroups {
  ChannelGroups(const Gemm& gemm, int64_t groups, int64_t source_channels, int64_t result_channels);

  int64_t panel_count() const { return count * panels.count; }
  /// These take a panel's number among those of all groups.
  int64_t columns_of(int64_t panel) const { return panels.columns_of(panel % panels.count); }
  int64_t result_channel(int64_t panel) const {
    return panel / panels.count * panels.columns + panel % panels.count * panels.width;
  }
  int64_t source_channel(int64_t panel) const {
    return depthwise ? result_channel(panel) : panel / panels.count * depth;
  }

  bool depthwise;
  /// The number of groups, and of the source channels that a result channel reads.
  int64_t count, depth;
  Panels panels;
  void (*multiply)(const GemmBlock& block);
};

}  // namespace lamina::cpu
