#include "pictures/resample.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

namespace lamina::io {
namespace {

/// Pillow's fixed point: of an int32, 8 bits hold the level and 2 the overshoot of a filter with negative lobes.
constexpr int fraction_bits = 22;

double radius_of(ResampleFilter filter) {
  return filter == ResampleFilter::bilinear ? 1 : (filter == ResampleFilter::bicubic ? 2 : 3);
}

double filter_at(ResampleFilter filter, double distance) {
  const double x = std::abs(distance);
  if (x >= radius_of(filter)) return 0;
  if (filter == ResampleFilter::bilinear) return 1 - x;
  if (filter == ResampleFilter::bicubic) return keys_cubic(x, -0.5);
  const auto sinc = [](double at) { return at == 0 ? 1 : std::sin(at * std::numbers::pi) / (at * std::numbers::pi); };
  return sinc(x) * sinc(x / 3);
}

/// The kept places of an axis in fixed point. One outside the resized picture has no taps.
struct FixedAxis {
  struct Taps {
    int64_t first = 0;
    std::vector<int32_t> weights;
  };
  std::vector<Taps> places;
  /// The input places that any of them reads.
  int64_t begin, end = 0;

  FixedAxis(ResampleFilter filter, int64_t inputs, const ResampledAxis& axis) : places(axis.count), begin(inputs) {
    for (int64_t i = std::max<int64_t>(0, -axis.first); i < std::min(axis.count, axis.resized - axis.first); ++i) {
      const FilterTaps taps = filter_taps(filter, inputs, axis.resized, axis.first + i);
      places[i].first = taps.first;
      for (const double weight : taps.weights)
        places[i].weights.push_back(static_cast<int32_t>(std::lround(std::ldexp(weight, fraction_bits))));
      begin = std::min(begin, taps.first);
      end = std::max(end, taps.first + std::ssize(taps.weights));
    }
  }
};

/// Bytes by row, column and channel, with any strides for the first two.
struct Levels {
  const uint8_t* origin;
  int64_t row_stride, column_stride;

  const uint8_t* at(int64_t row, int64_t column) const { return origin + row * row_stride + column * column_stride; }
  Levels transposed() const { return {origin, column_stride, row_stride}; }
};

Levels upright_levels(const Picture& picture, const uint8_t* values) {
  Levels levels = {values, picture.width * picture.channels, picture.channels};
  if (picture.flips_rows()) levels = {levels.at(picture.height - 1, 0), -levels.row_stride, levels.column_stride};
  if (picture.flips_columns()) levels = {levels.at(0, picture.width - 1), levels.row_stride, -levels.column_stride};
  return picture.is_transposed() ? levels.transposed() : levels;
}

std::vector<uint8_t> rounded_to_bytes(const Picture& deep) {
  constexpr auto steps = static_cast<int>(steps_per_level);
  const auto* values = reinterpret_cast<const uint16_t*>(deep.values.get());
  std::vector<uint8_t> bytes(deep.bytes() / 2);
  for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = (values[i] + steps / 2) / steps;
  return bytes;
}

/// Filters along each of `rows` rows, whose column 0 is the axis's place `start`. The result is transposed, so that a
/// second call filters the other axis.
template <int Channels>
std::vector<uint8_t> filtered_rows(const Levels& levels, int64_t rows, const FixedAxis& axis, int64_t start) {
  std::vector<uint8_t> result(axis.places.size() * rows * Channels);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t place = 0; place < std::ssize(axis.places); ++place) {
      const FixedAxis::Taps& taps = axis.places[place];
      std::array<int32_t, Channels> sums;
      sums.fill(1 << (fraction_bits - 1));
      for (int64_t tap = 0; tap < std::ssize(taps.weights); ++tap) {
        const uint8_t* pixel = levels.at(row, taps.first - start + tap);
        for (int channel = 0; channel < Channels; ++channel) sums[channel] += pixel[channel] * taps.weights[tap];
      }
      for (int channel = 0; channel < Channels; ++channel)
        result[(place * rows + row) * Channels + channel] = std::clamp(sums[channel] >> fraction_bits, 0, 255);
    }
  }
  return result;
}

/// Filters along the rows of `levels` and then along its columns, rounding to bytes after each.
template <int Channels>
std::vector<uint8_t> filtered(const Levels& levels, const FixedAxis& rows, const FixedAxis& columns) {
  const int64_t used = rows.end - rows.begin;
  const std::vector<uint8_t> half =
      filtered_rows<Channels>({levels.at(rows.begin, 0), levels.row_stride, levels.column_stride}, used, columns, 0);
  return filtered_rows<Channels>({half.data(), used * Channels, Channels}, std::ssize(columns.places), rows,
                                 rows.begin);
}

}  // namespace

double keys_cubic(double distance, double slope) {
  const double x = std::abs(distance);
  if (x < 1) return ((slope + 2) * x - (slope + 3)) * x * x + 1;
  return x < 2 ? (((x - 5) * x + 8) * x - 4) * slope : 0;
}

FilterTaps filter_taps(ResampleFilter filter, int64_t inputs, int64_t outputs, int64_t place) {
  const double step = static_cast<double>(inputs) / static_cast<double>(outputs);
  // A filter that shrinks the picture widens by as much, which is what antialiases.
  const double widening = std::max(step, 1.0), reach = radius_of(filter) * widening;
  const double centre = (static_cast<double>(place) + 0.5) * step;
  FilterTaps taps = {std::max<int64_t>(std::llround(centre - reach), 0), {}};
  const int64_t end = std::min<int64_t>(std::llround(centre + reach), inputs);
  double sum = 0;
  for (int64_t i = taps.first; i < end; ++i)
    sum += taps.weights.emplace_back(filter_at(filter, (static_cast<double>(i) - centre + 0.5) * (1 / widening)));
  for (double& weight : taps.weights) weight /= sum;
  return taps;
}

void resample_picture(const Picture& picture, ResampleFilter filter, const ResampledAxis& rows,
                      const ResampledAxis& columns, float* target) {
  const std::vector<uint8_t> bytes = picture.value_bytes == 1 ? std::vector<uint8_t>() : rounded_to_bytes(picture);
  const Levels levels = upright_levels(picture, bytes.empty() ? picture.values.get() : bytes.data());
  const int64_t height = picture.upright_height(), width = picture.upright_width(), channels = picture.channels;
  const FixedAxis vertical(filter, height, rows), horizontal(filter, width, columns);
  const auto run = channels == 1 ? filtered<1> : filtered<3>;
  // The rounding between the passes makes their order matter. This is Pillow 13's choice.
  const bool is_vertical_first = height - rows.resized > std::max<int64_t>(0, 2 * (width - columns.resized));
  const std::vector<uint8_t> result =
      is_vertical_first ? run(levels.transposed(), horizontal, vertical) : run(levels, vertical, horizontal);
  const Levels kept = is_vertical_first ? Levels{result.data(), channels, rows.count * channels}
                                        : Levels{result.data(), columns.count * channels, channels};
  for (int64_t row = 0; row < rows.count; ++row) {
    for (int64_t column = 0; column < columns.count; ++column)
      target = std::copy_n(kept.at(row, column), channels, target);
  }
}

}  // namespace lamina::io
