// The layers that map the values of each channel to others.

#include <lamina/layers/color_augmentation.h>

#include "built_in/augmentation/augmenter.h"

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

}  // namespace

void add_tone_layers(Registry<Layer>& registry) {
  add_layers<RandomContrastBody, RandomBrightnessBody, RandomInvertBody, RandomPosterizationBody, SolarizationBody,
             AutoContrastBody>(registry);
}

}  // namespace detail

LAMINA_DEFINE_AUGMENTATION(RandomContrast)
LAMINA_DEFINE_AUGMENTATION(RandomBrightness)
LAMINA_DEFINE_AUGMENTATION(RandomInvert)
LAMINA_DEFINE_AUGMENTATION(RandomPosterization)
LAMINA_DEFINE_AUGMENTATION(Solarization)
LAMINA_DEFINE_AUGMENTATION(AutoContrast)

}  // namespace lamina
