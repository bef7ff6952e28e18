// The layers that map the values of each channel to others.

#include <lamina/graph/array_ops.h>
#include <lamina/graph/math_ops.h>
#include <lamina/graph/network_ops.h>
#include <lamina/layers/color_augmentation.h>

#include "built_in/augmentation/augmenter.h"
#include "built_in/lookup/numbers.h"

namespace lamina {
namespace detail {
namespace {

/// Keras posterizes and equalizes on the scale of bytes.
Tensor to_bytes(const Tensor& pictures, Bounds range) {
  return range.low == 0 && range.high == 255 ? pictures : (pictures - range.low) / range.width() * 255;
}
Tensor from_bytes(const Tensor& bytes, Bounds range) { return bytes * (range.width() / 255) + range.low; }
Tensor inverted(const Tensor& pictures, Bounds range) { return range.low + range.high - pictures; }

struct RandomContrastBody : RecoloringBody<RandomContrastOptions> {
  static constexpr auto class_name = "RandomContrast";

  void set_up() override {
    check_factor(options.factor, 0, class_name);
    range = value_range_of(options.value_range, class_name);
  }
  Tensor recolored(const Tensor& pictures, const Draws& draws) const override {
    const Bounds factor = from_zero(options.factor);
    const Tensor mean = ops::mean(pictures, {.axis = {1, 2}, .keepdims = true});
    const Tensor gain = by_row(draws.for_each({1 - factor.low, 1 + factor.high}), pictures);
    return clipped((pictures - mean) * gain + mean, range);
  }
};

struct RandomBrightnessBody : RecoloringBody<RandomBrightnessOptions> {
  static constexpr auto class_name = "RandomBrightness";

  void set_up() override {
    check_factor(options.factor, -1, class_name);
    range = value_range_of(options.value_range, class_name);
  }
  Tensor recolored(const Tensor& pictures, const Draws& draws) const override {
    return clipped(pictures + by_row(draws.for_each(around_zero(options.factor)), pictures) * range.width(), range);
  }
};

struct RandomInvertBody : RecoloringBody<RandomInvertOptions> {
  static constexpr auto class_name = "RandomInvert";

  void set_up() override { range = value_range_of(options.value_range, class_name); }
  Tensor recolored(const Tensor& pictures, const Draws& draws) const override {
    return ops::where(by_row(draws.picks(options.factor), pictures), inverted(pictures, range), pictures);
  }
};

struct RandomPosterizationBody : RecoloringBody<RandomPosterizationOptions> {
  static constexpr auto class_name = "RandomPosterization";

  void set_up() override {
    require(options.factor.size() == 1 || options.factor.size() == 2,
            "RandomPosterization's 'factor' needs one number or two, got {}.", options.factor.size());
    if (options.factor.size() == 1) options.factor = {1, options.factor[0]};
    std::ranges::sort(options.factor);
    range = value_range_of(options.value_range, class_name);
  }
  Tensor recolored(const Tensor& pictures, const Draws& draws) const override {
    const auto fewest = static_cast<double>(options.factor[0]);
    const Tensor bits = ops::floor(draws.for_each({0, options.factor[1] - fewest})) + fewest;
    const Tensor steps = tensor({256, 128, 64, 32, 16, 8, 4, 2, 1}, pictures.dtype());
    const Tensor step = by_row(ops::gather(steps, ops::cast(bits, DType::int32)), pictures);
    return from_bytes(ops::floor(ops::clip(to_bytes(pictures, range), 0, 255) / step) * step, range);
  }
};

struct SolarizationBody : RecoloringBody<SolarizationOptions> {
  static constexpr auto class_name = "Solarization";

  void set_up() override { range = value_range_of(options.value_range, class_name); }
  Tensor recolored(const Tensor& pictures, const Draws& draws) const override {
    const auto share = [&](const Interval& factor) {
      return by_row(draws.for_each(from_zero(factor)), pictures) * range.width();
    };
    const Tensor brighter = clipped(pictures + share(options.addition_factor), range);
    return ops::where(brighter < range.low + share(options.threshold_factor), brighter, inverted(brighter, range));
  }
};

/// A layer that `augment` can apply, though it draws nothing.
template <class LayerOptions>
struct UndrawnBody : PictureBody<LayerOptions>, Augmenter {
  Bounds range;

  DataFormat data_format() const final { return this->options.data_format; }
  PictureBatch augmented(const PictureBatch& batch, const Draws& /*draws*/) const final {
    return {this->transform(batch.images, true), batch.segmentation_masks, batch.labels};
  }
};

struct AutoContrastBody : UndrawnBody<AutoContrastOptions> {
  static constexpr auto class_name = "AutoContrast";

  void set_up() override {
    require(!options.data_format.channels_first(),
            "AutoContrast's 'data_format' must be channels_last, since Keras stretches the wrong axes otherwise.");
    range = value_range_of(options.value_range, class_name);
  }
  Tensor transform(const Tensor& pictures, bool /*training*/) const override {
    const ops::ReduceOptions over_pixels{.axis = {1, 2}, .keepdims = true};
    const Tensor darkest = ops::min(pictures, over_pixels), spread = ops::max(pictures, over_pixels) - darkest;
    const Tensor is_flat = spread <= 0;
    const Tensor stretched = (pictures - darkest) / ops::where(is_flat, 1, spread) * range.width() + range.low;
    return ops::where(is_flat, pictures, stretched);
  }
};

struct EqualizationBody : UndrawnBody<EqualizationOptions> {
  static constexpr auto class_name = "Equalization";

  void set_up() override { range = value_range_of(options.value_range, class_name); }
  bool is_idle(bool training) const override { return !training; }
  Tensor transform(const Tensor& pictures, bool /*training*/) const override {
    const Tensor planes = ops::moveaxis(pictures, -1, 1), last_bin = tensor(options.bins - 1, pictures.dtype());
    // A row for each channel of each picture. NaN goes into the first bin.
    const Tensor scaled = merge_axes(merge_axes(to_bytes(planes, range), 2, 4), 0, 2) * ((options.bins - 1) / 255.0);
    const Tensor bins = ops::cast(ops::where(scaled > 0, ops::minimum(scaled, last_bin), 0), DType::int32);
    const Tensor counted = ops::cumsum(ops::cast(count_numbers(bins, options.bins), pictures.dtype()), 1);
    const ops::ReduceOptions over_bins{.axis = 1, .keepdims = true};
    const Tensor all = ops::max(counted, over_bins),
                 darkest = ops::min(ops::where(counted > 0, counted, all), over_bins);
    const Tensor table = from_bytes(ops::round((counted - darkest) * 255 / ops::maximum(all - darkest, 1)), range);
    const Tensor equalized = ops::reshape(ops::take_along_axis(table, bins, 1), planes.shape());
    const Tensor is_flat = ops::reshape(all <= darkest, {planes.shape()[0], planes.shape()[1], 1, 1});
    return ops::moveaxis(ops::where(is_flat, planes, equalized), 1, -1);
  }
};

}  // namespace

void add_tone_layers(Registry<Layer>& registry) {
  add_layers<RandomContrastBody, RandomBrightnessBody, RandomInvertBody, RandomPosterizationBody, SolarizationBody,
             AutoContrastBody, EqualizationBody>(registry);
}

}  // namespace detail

LAMINA_DEFINE_AUGMENTATION(RandomContrast)
LAMINA_DEFINE_AUGMENTATION(RandomBrightness)
LAMINA_DEFINE_AUGMENTATION(RandomInvert)
LAMINA_DEFINE_AUGMENTATION(RandomPosterization)
LAMINA_DEFINE_AUGMENTATION(Solarization)
LAMINA_DEFINE_AUGMENTATION(AutoContrast)
LAMINA_DEFINE_AUGMENTATION(Equalization)

}  // namespace lamina
