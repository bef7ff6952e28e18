// Which pixels a resized or warped pixel is made of.

#include <numbers>

#include "ops/picture.h"

namespace lamina::prim {
namespace {

/// The part of an axis that is resized. Padding makes it reach past both ends.
struct Span {
  int64_t start, length;
};

Span span_of(const Resampling& how, const Shape& input, int axis) {
  const int64_t length = input[1 + axis], other_length = input[2 - axis];
  const int64_t target = how.size[axis], other_target = how.size[1 - axis];
  if (how.fit == "stretch" || how.fit == "multiply") return {0, length};
  if (how.fit == "center" && length >= target && other_length >= other_target) return {(length - target) / 2, target};
  const int64_t in_ratio = other_length * target / other_target;
  if (how.fit == "pad") {
    const int64_t margin = std::max<int64_t>(in_ratio - length, 0) / 2;
    return {-margin, length + 2 * margin};
  }
  const int64_t kept = std::clamp<int64_t>(in_ratio, 1, length);
  return {(length - kept) / 2, kept};
}

/// An interpolation's weight by distance, which is 0 from `radius` on.
struct Filter {
  double radius;
  double (*weight)(double distance, double radius);
};

double triangle(double distance, double /*radius*/) { return 1 - distance; }

/// Keys's cubic with a = -1/2.
double cubic(double distance, double /*radius*/) {
  const double d = distance;
  return d < 1 ? 1 + d * d * (1.5 * d - 2.5) : -0.5 * (d - 1) * (d - 2) * (d - 2);
}

double lanczos(double distance, double radius) {
  const auto sinc = [](double x) { return x == 0 ? 1 : std::sin(std::numbers::pi * x) / (std::numbers::pi * x); };
  return sinc(distance) * sinc(distance / radius);
}

Filter filter_named(const std::string& name) {
  if (name == "bilinear") return {1, triangle};
  if (name == "bicubic") return {2, cubic};
  return {name == "lanczos3" ? 3.0 : 5.0, lanczos};
}

/// The shares for one position of an axis that goes from `from` pixels to `to`. The weights do not yet add up to 1.
std::vector<Share> raw_shares(const Resampling& how, int64_t from, int64_t to, int64_t position) {
  if (from == to) return {{position, 1}};
  if (how.interpolation == "nearest") {
    // In float32, whose rounding decides for Keras where a center falls on the edge between two pixels.
    const float center = (static_cast<float>(position) + 0.5F) * (static_cast<float>(from) / static_cast<float>(to));
    return {{std::min(static_cast<int64_t>(center), from - 1), 1}};
  }
  std::vector<Share> shares;
  if (how.interpolation == "area") {
    // In units of 1 / `to` of a source pixel.
    const int64_t begin = position * from, end = begin + from;
    for (int64_t source = begin / to; source * to < end; ++source)
      shares.push_back({source, static_cast<double>(std::min(end, (source + 1) * to) - std::max(begin, source * to))});
    return shares;
  }
  const Filter filter = filter_named(how.interpolation);
  const double step = static_cast<double>(from) / static_cast<double>(to);
  const double center = (static_cast<double>(position) + 0.5) * step - 0.5;
  const double widening = how.antialias ? std::max(step, 1.0) : 1;
  const double reach = filter.radius * widening;
  const int64_t last = std::min(static_cast<int64_t>(center + reach), from - 1);
  for (auto source = static_cast<int64_t>(std::max(center - reach, 0.0)); source <= last; ++source) {
    const double distance = std::abs(static_cast<double>(source) - center) / widening;
    if (distance < filter.radius) shares.push_back({source, filter.weight(distance, filter.radius)});
  }
  return shares;
}

Shares axis_shares(const Resampling& how, const Shape& input, int axis) {
  const int64_t length = input[1 + axis];
  const Span span = span_of(how, input, axis);
  Shares all(how.size[axis] * (how.fit == "multiply" ? length : 1));
  for (int64_t position = 0; position < std::ssize(all); ++position) {
    const std::vector<Share> raw = raw_shares(how, span.length, std::ssize(all), position);
    double total = 0;
    for (const Share& share : raw) total += share.weight;
    for (const Share& share : raw) {
      const int64_t source = span.start + share.source;
      if (source >= 0 && source < length) all[position].push_back({source, share.weight / total});
    }
  }
  return all;
}

Shares transposed(const Shares& shares, int64_t sources) {
  Shares result(sources);
  for (int64_t position = 0; position < std::ssize(shares); ++position) {
    for (const Share& share : shares[position]) result[share.source].push_back({position, share.weight});
  }
  return result;
}

}  // namespace

PictureShares shares_of(const Resize& op, const Shape& input) {
  return {axis_shares(op.how, input, 0), axis_shares(op.how, input, 1)};
}

PictureShares shares_of(const ResizeGrad& op, const Shape& /*dy*/) {
  const PictureShares forward = shares_of(Resize{op.how}, op.input_shape);
  return {transposed(forward.rows, op.input_shape[1]), transposed(forward.columns, op.input_shape[2])};
}

Sampler::Sampler(const Sampling& how, const Shape& pictures)
    : height_(pictures[1]), width_(pictures[2]), is_nearest_(how.interpolation == "nearest") {
  if (how.fill_mode == "reflect") fill_ = Fill::reflect;
  if (how.fill_mode == "wrap") fill_ = Fill::wrap;
  if (how.fill_mode == "nearest") fill_ = Fill::nearest;
}

int64_t Sampler::fold_outside(int64_t index, int64_t length) const {
  if (fill_ == Fill::constant) return outside;
  if (fill_ == Fill::nearest) return index < 0 ? 0 : length - 1;
  const int64_t period = fill_ == Fill::wrap ? length : 2 * length;
  const int64_t phase = (index % period + period) % period;
  return phase < length ? phase : period - 1 - phase;
}

}  // namespace lamina::prim
