#include "backends/cpu/conv/bands.h"

#include <algorithm>
#include <numeric>

#include "backends/cpu/simd/interleaved_gemm.h"

namespace lamina::cpu {
namespace {

/// A depthwise panel is wide enough for the prefetcher to follow.
constexpr int64_t depthwise_panel_width = 128;

int64_t extent(const Reach& reach, int64_t points) { return (points - 1) * reach.step + reach.last - reach.first + 1; }
bool leaves_source(const Reach& reach) { return reach.first < 0 || extent(reach, reach.points) > reach.length; }

}  // namespace

LiveTaps::LiveTaps(const prim::WindowAxis& axis)
    : first(divide_up(std::max<int64_t>(axis.pad_before - (axis.output - 1) * axis.stride, 0), axis.dilation)),
      end(std::min(divide_up(axis.pad_before + axis.input, axis.dilation), axis.size)) {}

Reach Reach::of(const prim::WindowAxis& axis) {
  const LiveTaps taps(axis);
  if (taps.first >= taps.end) return {axis.input, axis.output, axis.stride, 0, 0};
  return {axis.input, axis.output, axis.stride, taps.first * axis.dilation - axis.pad_before,
          (taps.end - 1) * axis.dilation - axis.pad_before};
}

PhasedAxis::PhasedAxis(Direction direction, const prim::WindowAxis& window) {
  const LiveTaps live(window);
  if (direction == Direction::forward) {
    result_length = window.output;
    result_step = 1;
    reach = Reach::of(window);
    AxisPhase& phase = phases.emplace_back(AxisPhase{0, window.output, {}});
    for (int64_t tap = live.first; tap < live.end; ++tap)
      phase.taps.push_back({tap, tap * window.dilation - window.pad_before});
    return;
  }
  result_length = window.input;
  result_step = window.stride;
  reach = {.length = window.output, .points = divide_up(window.input, window.stride), .step = 1, .first = 0, .last = 0};
  for (int64_t origin = 0; origin < std::min(window.stride, window.input); ++origin) {
    AxisPhase& phase = phases.emplace_back(AxisPhase{origin, divide_up(window.input - origin, window.stride), {}});
    // Last tap first, so that offsets rise and neighbouring taps join into one run.
    for (int64_t tap = live.end - 1; tap >= live.first; --tap) {
      const int64_t distance = origin + window.pad_before - tap * window.dilation;
      if (distance % window.stride != 0) continue;
      const int64_t offset = distance / window.stride;
      phase.taps.push_back({tap, offset});
      reach.first = std::min(reach.first, offset);
      reach.last = std::max(reach.last, offset);
    }
  }
}

Bands::Bands(int64_t batch, int64_t channels, Reach z, Reach y, Reach x, int64_t target_points)
    : batch_(batch), channels_(channels), z_(z), y_(y), x_(x) {
  for (Reach* reach : {&z_, &y_, &x_}) reach->first = std::min<int64_t>(reach->first, 0);
  images_ = even_piece(batch, target_points / (z.points * y.points * x.points));
  layers_ = even_piece(z.points, target_points / (y.points * x.points));
  rows_ = even_piece(y.points, target_points / x.points);
  per_layer_ = divide_up(y.points, rows_);
  per_image_ = divide_up(z.points, layers_) * per_layer_;
  padded_ = leaves_source(z_) || leaves_source(y_) || leaves_source(x_);
  depth_ = padded_ ? extent(z_, layers_) : z.length;
  height_ = padded_ ? extent(y_, rows_) : y.length;
  width_ = padded_ ? std::max(extent(x_, x.points), x.length - x_.first) : x.length;
}

Band Bands::operator[](int64_t index) const {
  const int64_t image = index / per_image_ * images_;
  const int64_t layer = index % per_image_ / per_layer_ * layers_;
  const int64_t row = index % per_layer_ * rows_;
  return {.image = image,
          .images = std::min(images_, batch_ - image),
          .layer = layer,
          .layers = std::min(layers_, z_.points - layer),
          .row = row,
          .rows = std::min(rows_, y_.points - row)};
}

const float* Bands::fetch(const float* source, const Band& band, float* buffer) const {
  const int64_t source_row = x_.length * channels_;
  const int64_t front = band.layer * z_.step + z_.first;
  if (!padded_) return source + ((band.image * z_.length + front) * y_.length + band.row * y_.step) * source_row;

  const int64_t buffer_layer = height_ * width_ * channels_;
  for (int64_t image = 0; image < band.images; ++image) {
    for (int64_t layer = 0; layer < extent(z_, band.layers); ++layer) {
      float* to = buffer + (image * depth_ + layer) * buffer_layer;
      if (const int64_t z = front + layer; z >= 0 && z < z_.length) {
        copy_rows(source + ((band.image + image) * z_.length + z) * y_.length * source_row, band, to);
      } else {
        std::fill_n(to, buffer_layer, 0.0F);
      }
    }
  }
  return buffer;
}

void Bands::announce(const float* source, const Band& band, Prefetcher& upcoming) const {
  const auto row_of = [&](int64_t image, int64_t layer, int64_t row) {
    return (image * z_.length + std::clamp<int64_t>(layer, 0, z_.length - 1)) * y_.length +
           std::clamp<int64_t>(row, 0, y_.length - 1);
  };
  const int64_t first = row_of(band.image, band.layer * z_.step, band.row * y_.step + y_.first);
  const int64_t last = row_of(band.image + band.images - 1, (band.layer + band.layers - 1) * z_.step,
                              (band.row + band.rows - 1) * y_.step + y_.last);
  const int64_t row_floats = x_.length * channels_;
  upcoming.add(source, first * row_floats, (last + 1 - first) * row_floats);
}

void Bands::copy_rows(const float* layer, const Band& band, float* buffer) const {
  const int64_t source_row = x_.length * channels_;
  const int64_t buffer_row = width_ * channels_;
  const int64_t top = band.row * y_.step + y_.first;
  const int64_t height = extent(y_, band.rows);
  const int64_t begin = std::clamp<int64_t>(-top, 0, height);
  const int64_t end = std::clamp(y_.length - top, begin, height);
  // Rows without padding between them, as in a sequence, are copied as one.
  const int64_t rows_per_copy = buffer_row == source_row ? end - begin : 1;
  float* written = buffer;
  for (int64_t row = begin; row < end; row += rows_per_copy) {
    float* to = buffer + row * buffer_row - x_.first * channels_;
    std::fill(written, to, 0.0F);
    written = std::copy_n(layer + (top + row) * source_row, rows_per_copy * source_row, to);
  }
  std::fill(written, buffer + height * buffer_row, 0.0F);
}

std::vector<int64_t> Bands::point_offsets(const Band& band, int64_t layers, int64_t rows, int64_t columns) const {
  std::vector<int64_t> offsets;
  for (int64_t image = 0; image < band.images; ++image) {
    for (int64_t layer = 0; layer < std::min(band.layers, layers); ++layer) {
      for (int64_t row = 0; row < std::min(band.rows, rows); ++row) {
        const int64_t row_start = ((image * depth_ + layer * z_.step) * height_ + row * y_.step) * width_;
        for (int64_t column = 0; column < columns; ++column)
          offsets.push_back((row_start + column * x_.step) * channels_);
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
      panels(result_channels / count, gemm.lanes, depthwise ? depthwise_panel_width : gemm.panel_width),
      multiply(depthwise ? gemm.multiply_lanewise : gemm.multiply) {
  const InterleavedGemm* interleaved = best_interleaved_gemm();
  if (depthwise || interleaved == nullptr) return;
  multiply = interleaved->multiply;
  // Wider panels avoid a last one of a single vector.
  if (divide_up(panels.columns, gemm.lanes) % 2 == 1)
    panels = Panels(panels.columns, gemm.lanes, interleaved->panel_width);
}

}  // namespace lamina::cpu
