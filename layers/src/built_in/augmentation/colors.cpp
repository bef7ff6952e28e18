// The layers that mix a pixel's red, green and blue.

#include <lamina/layers/color_augmentation.h>

#include "built_in/augmentation/augmenter.h"

namespace lamina {
namespace detail {
namespace {

Tensor channel_of(const Tensor& pictures, int index) {
  return ops::slice(pictures, {.axis = -1, .start = index, .stop = index + 1});
}

/// The result has one channel.
Tensor gray_of(const Tensor& pictures) {
  require_gray_or_rgb(pictures);
  if (pictures.shape().back() == 1) return pictures;
  return 0.2989 * channel_of(pictures, 0) + 0.587 * channel_of(pictures, 1) + 0.114 * channel_of(pictures, 2);
}

/// HSV's value and chroma: the largest channel, and its distance from the smallest.
struct Extremes {
  Tensor value, chroma;

  explicit Extremes(const Tensor& pictures)
      : value(ops::max(pictures, {.axis = -1, .keepdims = true})),
        chroma(value - ops::min(pictures, {.axis = -1, .keepdims = true})) {}
  /// Gray pixels need no result, so they only must not divide by 0.
  Tensor over_chroma(const Tensor& x) const { return x / ops::where(chroma > 0, chroma, 1); }
};

struct RandomHueBody : RecoloringBody<RandomHueOptions> {
  static constexpr auto class_name = "RandomHue";

  void set_up() override { range = value_range_of(options.value_range, class_name); }
  Tensor recolored(const Tensor& given, const Draws& draws) const override {
    require_gray_or_rgb(given);
    Tensor pictures = clipped(given, range);
    if (pictures.shape().back() == 1) return pictures;
    const Tensor sign = draws.signs(), turn = sign * draws.for_each(from_zero(options.factor)) * 3;
    const Tensor red = channel_of(pictures, 0), green = channel_of(pictures, 1), blue = channel_of(pictures, 2);
    const Extremes of(pictures);
    // Hues are counted in sixths of the circle, with red at 0, green at 2 and blue at 4.
    const Tensor hue = ops::where(
        ops::equal(of.value, red), of.over_chroma(green - blue),
        ops::where(ops::equal(of.value, green), 2 + of.over_chroma(blue - red), 4 + of.over_chroma(red - green)));
    const Tensor offset = hue + by_row(turn, pictures) - tensor({0, 2, 4}, pictures.dtype());
    const Tensor distance = ops::abs(offset - 6 * ops::floor(offset / 6 + 0.5));
    // A channel is full within one sixth of its own hue, and at its lowest from two sixths on.
    return of.value - of.chroma * ops::clip(distance - 1, 0, 1);
  }
};

struct RandomSaturationBody : RecoloringBody<RandomSaturationOptions> {
  static constexpr auto class_name = "RandomSaturation";

  void set_up() override { range = value_range_of(options.value_range, class_name); }
  Tensor recolored(const Tensor& given, const Draws& draws) const override {
    require_gray_or_rgb(given);
    const Tensor pictures = clipped(given, range), factor = draws.for_each(around_zero(options.factor));
    const Tensor gain = by_row(ops::maximum(factor, 0) / (1 - factor + 1e-7), pictures);
    const Extremes of(pictures);
    // A color is saturated once its smallest channel reaches the low end of the range.
    return clipped(of.value - (of.value - pictures) * ops::minimum(gain, of.over_chroma(of.value - range.low)), range);
  }
};

struct RandomColorDegenerationBody : RecoloringBody<RandomColorDegenerationOptions> {
  static constexpr auto class_name = "RandomColorDegeneration";

  void set_up() override { range = value_range_of(options.value_range, class_name); }
  Tensor recolored(const Tensor& pictures, const Draws& draws) const override {
    const Tensor share = by_row(draws.for_each(around_zero(options.factor)), pictures);
    return clipped(pictures + share * (gray_of(pictures) - pictures), range);
  }
};

struct RandomGrayscaleBody : RecoloringBody<RandomGrayscaleOptions> {
  static constexpr auto class_name = "RandomGrayscale";

  Tensor recolored(const Tensor& pictures, const Draws& draws) const override {
    return ops::where(by_row(draws.for_each() < options.factor, pictures), gray_of(pictures), pictures);
  }
};

struct RandomColorJitterBody : RecoloringBody<RandomColorJitterOptions> {
  static constexpr auto class_name = "RandomColorJitter";
  std::vector<Layer> parts;

  void set_up() override {
    value_range_of(options.value_range, class_name);
    add_part<RandomBrightness, RandomBrightnessOptions>(options.brightness_factor);
    add_part<RandomContrast, RandomContrastOptions>(options.contrast_factor);
    add_part<RandomSaturation, RandomSaturationOptions>(options.saturation_factor);
    add_part<RandomHue, RandomHueOptions>(options.hue_factor);
  }
  Tensor recolored(const Tensor& pictures, const Draws& draws) const override {
    PictureBatch batch{pictures};
    for (const Layer& part : parts) batch = augmenter_of(part).augmented(batch, draws);
    return batch.images;
  }

  template <class Part, class PartOptions>
  void add_part(const std::optional<Interval>& factor) {
    if (factor)
      parts.push_back(Part(PartOptions{.factor = *factor, .value_range = options.value_range, .name = "part"}));
  }
};

}  // namespace

void add_color_layers(Registry<Layer>& registry) {
  add_layers<RandomHueBody, RandomSaturationBody, RandomColorDegenerationBody, RandomGrayscaleBody,
             RandomColorJitterBody>(registry);
}

}  // namespace detail

LAMINA_DEFINE_AUGMENTATION(RandomHue)
LAMINA_DEFINE_AUGMENTATION(RandomSaturation)
LAMINA_DEFINE_AUGMENTATION(RandomColorDegeneration)
LAMINA_DEFINE_AUGMENTATION(RandomGrayscale)
LAMINA_DEFINE_AUGMENTATION(RandomColorJitter)

}  // namespace lamina
