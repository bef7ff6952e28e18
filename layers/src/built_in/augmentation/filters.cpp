// The layers that blur, sharpen or cover a picture.

#include <lamina/graph/internal/ir.h>
#include <lamina/layers/distortion.h>

#include "built_in/augmentation/augmenter.h"

namespace lamina {
namespace detail {
namespace {

/// Convolves each channel with a kernel of shape (height, width), which sees zeros outside the picture.
Tensor filtered(const Tensor& pictures, const Tensor& kernel) {
  const Dim height = kernel.shape()[0], width = kernel.shape()[1];
  const Tensor for_channels =
      ops::broadcast_to(ops::reshape(kernel, {height, width, 1, 1}), {height, width, 1, pictures.shape().back()});
  return ops::conv(pictures, for_channels, {.padding = ops::Padding::same});
}

struct RandomSharpnessBody : RecoloringBody<RandomSharpnessOptions> {
  static constexpr auto class_name = "RandomSharpness";

  void set_up() override { range = value_range_of(options.value_range, class_name); }
  Tensor recolored(const Tensor& pictures, const Draws& draws) const override {
    const Tensor smooth = filtered(pictures, tensor({{1, 1, 1}, {1, 5, 1}, {1, 1, 1}}, pictures.dtype()) / 13);
    const Tensor share = by_row(1 - 2 * draws.for_each(from_zero(options.factor)), pictures);
    return clipped(pictures + share * (smooth - pictures), range);
  }
};

struct RandomGaussianBlurBody : RecoloringBody<RandomGaussianBlurOptions> {
  static constexpr auto class_name = "RandomGaussianBlur";

  void set_up() override {
    spell_out(options.kernel_size, 2, class_name, "kernel_size");
    for (const int64_t size : options.kernel_size)
      require(size % 2 == 1, "RandomGaussianBlur's 'kernel_size' must be odd, got {}.", size);
    spell_out_past_one(options.sigma, class_name, "sigma");
    range = value_range_of(options.value_range, class_name);
  }
  Tensor recolored(const Tensor& pictures, const Draws& draws) const override {
    const Tensor is_blurred = by_row(draws.picks(options.factor), pictures);
    const auto kernel_of = [&](int64_t size) {
      const Tensor distances = ops::arange(size, pictures.dtype()) - (size - 1) / 2.0;
      const Tensor weights = gaussian(distances, draws.uniform({}, from_zero(options.sigma)));
      return weights / ops::sum(weights);
    };
    const Tensor across = filtered(pictures, ops::expand_dims(kernel_of(options.kernel_size[0]), 0));
    const Tensor blurred = filtered(across, ops::expand_dims(kernel_of(options.kernel_size[1]), 1));
    return clipped(ops::where(is_blurred, blurred, pictures), range);
  }
};

struct RandomErasingBody : RecoloringBody<RandomErasingOptions> {
  static constexpr auto class_name = "RandomErasing";

  void set_up() override {
    const Tensor& fill = options.fill_value.values;
    require(!fill.defined() || fill.rank() == 0 || fill.shape() == Shape{3},
            "RandomErasing's 'fill_value' needs one number or three, got {}.", options.fill_value.config());
    range = value_range_of(options.value_range, class_name);
  }
  Tensor recolored(const Tensor& pictures, const Draws& draws) const override {
    const Tensor& given = options.fill_value.values;
    require(!given.defined() || given.rank() == 0 || pictures.shape().back() == 3,
            "its 'fill_value' has three numbers, but the pictures have {} channels.", pictures.shape().back());
    const Tensor is_erased = by_row(draws.picks(options.factor), pictures);
    const Tensor tall = ops::sqrt(draws.for_each(from_zero(options.scale)));
    const Tensor wide = ops::sqrt(draws.for_each(from_zero(options.scale)));
    const Tensor is_covered = ops::logical_and(is_erased, draw_rectangles(pictures, tall, wide, draws));
    const Tensor fill =
        given.defined() ? converted(given, pictures.dtype()) : draws.normal(pictures.shape()) * range.high;
    return ops::where(is_covered, clipped(fill, range), pictures);
  }
};

}  // namespace

void add_filter_layers(Registry<Layer>& registry) {
  add_layers<RandomSharpnessBody, RandomGaussianBlurBody, RandomErasingBody>(registry);
}

}  // namespace detail

LAMINA_DEFINE_AUGMENTATION(RandomSharpness)
LAMINA_DEFINE_AUGMENTATION(RandomGaussianBlur)
LAMINA_DEFINE_AUGMENTATION(RandomErasing)

}  // namespace lamina
