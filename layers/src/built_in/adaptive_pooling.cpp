#include <lamina/layers/pooling.h>

#include <limits>

#include "built_in/spatial.h"

namespace lamina {
namespace {

enum class Pooled : uint8_t { largest, mean };

constexpr int most_windows = 1 << 20;

/// Divides int64 and rounds down. Not every device is fast in float64, so a second step mends what float32 rounds off.
Tensor quotient(const Tensor& numbers, double divisor) {
  const auto roughly = [&](const Tensor& x) { return ops::cast(ops::floor(x / divisor), DType::int64); };
  const Tensor guess = roughly(numbers);
  return guess + roughly(numbers - guess * divisor);
}

/// Window i of `count` covers the first axis from floor(i n / count) up to ceil((i + 1) n / count). The length n may be
/// open, so the windows are computed by ops, which become constants in a plan.
Tensor pool_first_axis(const Tensor& x, int64_t count, Pooled how) {
  require(x.shape()[0] != 0, "it cannot pool an axis of length 0.");
  Shape by_window(x.rank() + 1, 1);
  by_window[0] = count;
  const auto parts = static_cast<double>(count);
  const Tensor length = ops::size(x, 0), scaled = ops::reshape(ops::arange(count, DType::int64), {-1, 1}) * length;
  const Tensor first = quotient(scaled, parts), end = quotient(scaled + length + (parts - 1), parts);
  // No window has more than ceil(n / count) + 1 places.
  const Dim steps = ops::slice(ops::arange(x.shape()[0]), {.step = count}).shape()[0];
  const Tensor places = first + ops::concatenate({tensor({0}, DType::int32), ops::arange(steps) + 1});
  const Tensor windows = ops::gather(x, ops::cast(ops::minimum(places, end - 1), DType::int32));

  by_window[1] = places.shape()[1];
  const Tensor is_inside = ops::reshape(places < end, by_window);
  if (how == Pooled::largest)
    return ops::max(ops::where(is_inside, windows, -std::numeric_limits<double>::infinity()), {.axis = 1});
  return ops::sum(ops::where(is_inside, windows, 0), {.axis = 1}) /
         ops::sum(ops::cast(is_inside, x.dtype()), {.axis = 1});
}

template <Pooled How>
struct AdaptivePoolingBody : detail::SpatialBody<AdaptivePoolingOptions> {
  void set_up() override {
    spell_out(options.output_size, "output_size");
    detail::check_option(options.output_size, own_class, "output_size", between(1, most_windows));
  }

  Tensor call(const Tensor& x, const CallArgs& /*args*/) override {
    detail::require_space_axes(x.shape(), rank);
    Tensor y = detail::to_channels_last(ops::cast(x.with_mask({}), options.dtype), options.data_format);
    // Where the windows divide an axis evenly, an ordinary pool does the work.
    IntList even(Ints(rank, 1));
    for (int index = 0; index < rank; ++index) {
      const Dim length = y.shape()[index + 1];
      const int64_t count = options.output_size[index];
      if (length.known() && length != 0 && length % count == 0) {
        even[index] = length / count;
      } else {
        y = ops::moveaxis(pool_first_axis(ops::moveaxis(y, index + 1, 0), count, How), 0, index + 1);
      }
    }
    if (even != Ints(rank, 1)) y = How == Pooled::largest ? ops::max_pool(y, {even}) : ops::average_pool(y, {even});
    return detail::from_channels_last(y, options.data_format);
  }
};

using AdaptiveMax1DBody = detail::OfRank<AdaptivePoolingBody<Pooled::largest>, "AdaptiveMaxPooling1D", 1>;
using AdaptiveMax2DBody = detail::OfRank<AdaptivePoolingBody<Pooled::largest>, "AdaptiveMaxPooling2D", 2>;
using AdaptiveMax3DBody = detail::OfRank<AdaptivePoolingBody<Pooled::largest>, "AdaptiveMaxPooling3D", 3>;
using AdaptiveAverage1DBody = detail::OfRank<AdaptivePoolingBody<Pooled::mean>, "AdaptiveAveragePooling1D", 1>;
using AdaptiveAverage2DBody = detail::OfRank<AdaptivePoolingBody<Pooled::mean>, "AdaptiveAveragePooling2D", 2>;
using AdaptiveAverage3DBody = detail::OfRank<AdaptivePoolingBody<Pooled::mean>, "AdaptiveAveragePooling3D", 3>;

}  // namespace

AdaptiveMaxPooling1D::AdaptiveMaxPooling1D(AdaptivePoolingOptions options)
    : Layer(detail::make_built_in<AdaptiveMax1DBody>(std::move(options))) {}
AdaptiveMaxPooling2D::AdaptiveMaxPooling2D(AdaptivePoolingOptions options)
    : Layer(detail::make_built_in<AdaptiveMax2DBody>(std::move(options))) {}
AdaptiveMaxPooling3D::AdaptiveMaxPooling3D(AdaptivePoolingOptions options)
    : Layer(detail::make_built_in<AdaptiveMax3DBody>(std::move(options))) {}
AdaptiveAveragePooling1D::AdaptiveAveragePooling1D(AdaptivePoolingOptions options)
    : Layer(detail::make_built_in<AdaptiveAverage1DBody>(std::move(options))) {}
AdaptiveAveragePooling2D::AdaptiveAveragePooling2D(AdaptivePoolingOptions options)
    : Layer(detail::make_built_in<AdaptiveAverage2DBody>(std::move(options))) {}
AdaptiveAveragePooling3D::AdaptiveAveragePooling3D(AdaptivePoolingOptions options)
    : Layer(detail::make_built_in<AdaptiveAverage3DBody>(std::move(options))) {}

void detail::add_adaptive_pooling_layers(Registry<Layer>& registry) {
  add_layers<AdaptiveMax1DBody, AdaptiveMax2DBody, AdaptiveMax3DBody, AdaptiveAverage1DBody, AdaptiveAverage2DBody,
             AdaptiveAverage3DBody>(registry);
}

}  // namespace lamina
