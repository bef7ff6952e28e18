#include "backends/cpu/bands.h"

#include <algorithm>
#include <numeric>

namespace lamina::cpu {
namespace {

int64_t extent(const Reach& reach, int64_t points) { return (points - 1) * reach.step + reach.last - reach.first + 1; }
bool leaves_source(const Reach& reach) { return reach.first < 0 || extent(reach, reach.points) > reach.length; }

}  // namespace

Bands::Bands(int64_t batch, int64_t channels, Reach y, Reach x, int64_t target_points)
    : batch_(batch), channels_(channels), y_(y), x_(x) {
  y_.first = std::min<int64_t>(y.first, 0);
  x_.first = std::min<int64_t>(x.first, 0);
  images_ = even_piece(batch, target_points / (y.points * x.points));
  rows_ = even_piece(y.points, target_points / x.points);
  per_image_ = divide_up(y.points, rows_);
  padded_ = leaves_source(y_) || leaves_source(x_);
  height_ = padded_ ? extent(y_, rows_) : y.length;
  width_ = padded_ ? std::max(extent(x_, x.points), x.length - x_.first) : x.length;
}

Band Bands::operator[](int64_t index) const {
  const int64_t image = index / per_image_ * images_;
  const int64_t row = index % per_image_ * rows_;
  return {image, std::min(images_, batch_ - image), row, std::min(rows_, y_.points - row)};
}

const float* Bands::fetch(const float* source, const Band& band, float* buffer) const {
  const int64_t source_row = x_.length * channels_;
  const int64_t top = band.row * y_.step + y_.first;
  if (!padded_) return source + (band.image * y_.length + top) * source_row;

  const int64_t buffer_row = width_ * channels_;
  const int64_t height = extent(y_, band.rows);
  const int64_t begin = std::clamp<int64_t>(-top, 0, height);
  const int64_t end = std::clamp(y_.length - top, begin, height);
  // Rows without padding between them, as in a sequence, are copied as one.
  const int64_t rows_per_copy = buffer_row == source_row ? end - begin : 1;
  for (int64_t image = 0; image < band.images; ++image) {
    float* const picture = buffer + image * height_ * buffer_row;
    float* written = picture;
    for (int64_t row = begin; row < end; row += rows_per_copy) {
      float* to = picture + row * buffer_row - x_.first * channels_;
      std::fill(written, to, 0.0F);
      written = std::copy_n(source + ((band.image + image) * y_.length + top + row) * source_row,
                            rows_per_copy * source_row, to);
    }
    std::fill(written, picture + height * buffer_row, 0.0F);
  }
  return buffer;
}

std::vector<int64_t> Bands::point_offsets(const Band& band, int64_t rows, int64_t columns) const {
  std::vector<int64_t> offsets;
  for (int64_t image = 0; image < band.images; ++image) {
    for (int64_t row = 0; row < std::min(band.rows, rows); ++row) {
      for (int64_t column = 0; column < columns; ++column) {
        offsets.push_back(((image * height_ + row * y_.step) * width_ + column * x_.step) * channels_);
      }
    }
  }
  return offsets;
}

Runs::Runs(const std::vector<int64_t>& offsets)
    : length(std::ssize(offsets)), step(offsets.size() > 1 ? offsets[1] - offsets[0] : 1) {
  for (int64_t i = 1; i < std::ssize(offsets); ++i) {
    if (offsets[i] - offsets[i - 1] != step) length = std::gcd(length, i);
  }
  for (int64_t i = 0; i < std::ssize(offsets); i += length) starts.push_back(offsets[i]);
}

ChannelGroups::ChannelGroups(const Gemm& gemm, int64_t groups, int64_t source_channels, int64_t result_channels)
    : depthwise(groups > 1 && groups == source_channels && groups == result_channels),
      count(depthwise ? 1 : groups),
      depth(source_channels / groups),
      panels(result_channels / count, gemm.lanes, depthwise ? gemm.lanes : gemm.panel_width),
      multiply(depthwise ? gemm.multiply_lanewise : gemm.multiply) {}

}  // namespace lamina::cpu
