// The layers that move a picture as a whole, by an affine map.

#include <lamina/layers/distortion.h>

#include <numbers>

#include "built_in/augmentation/augmenter.h"

namespace lamina {
namespace detail {
namespace {

/// Where each pixel is read from: a matrix and a shift, with one number in all or one for each picture.
struct Motion {
  Operand xx = 1, xy = 0, yx = 0, yy = 1, shift_x = 0, shift_y = 0;
  /// Whether the matrix acts around the center of the picture, or around its top left corner.
  bool is_centered = true;

  Tensor transforms(const Tensor& pictures) const {
    const Tensor zeros = ops::zeros({pictures.shape()[0]}, pictures.dtype());
    const Tensor x = is_centered ? (width_of(pictures) - 1) / 2 : zeros;
    const Tensor y = is_centered ? (height_of(pictures) - 1) / 2 : zeros;
    return ops::stack({zeros + xx, zeros + xy, zeros + (x - x * xx - y * xy + shift_x),  //
                       zeros + yx, zeros + yy, zeros + (y - x * yx - y * yy + shift_y)},
                      1);
  }
};

/// The ops that resample take only floats. `augment` gives a mask its own type back.
Tensor as_floats(const Tensor& mask) { return mask.dtype() == DType::float64 ? mask : ops::cast(mask, DType::float32); }

/// Masks take the nearest pixel, and 0 as their fill value.
PictureBatch warped(PictureBatch batch, const Motion& motion, const prim::Warp& warp) {
  const Tensor transforms = motion.transforms(batch.images);
  batch.images = record(warp, {batch.images, transforms});
  for (Tensor& mask : batch.segmentation_masks) {
    const Tensor floats = as_floats(mask);
    mask =
        record(prim::Warp{{"nearest", warp.how.fill_mode}, warp.size}, {floats, ops::cast(transforms, floats.dtype())});
  }
  return batch;
}

Shape size_of_pictures(const PictureBatch& batch) { return {batch.images.shape()[1], batch.images.shape()[2]}; }

struct RandomFlipBody : RandomBody<RandomFlipOptions> {
  static constexpr auto class_name = "RandomFlip";
  static constexpr bool moves_pixels = true;

  PictureBatch augmented(const PictureBatch& batch, const Draws& draws) const override {
    const Tensor sign = draws.signs();
    Motion motion;
    if (options.mode != "vertical") motion.xx = sign;
    if (options.mode != "horizontal") motion.yy = sign;
    return warped(batch, motion, {{"nearest", "nearest"}, size_of_pictures(batch)});
  }
};

template <class LayerOptions>
struct MovingBody : RandomBody<LayerOptions> {
  static constexpr bool moves_pixels = true;
  using RandomBody<LayerOptions>::options;

  virtual Motion draw_motion(const Tensor& pictures, const Draws& draws) const = 0;
  PictureBatch augmented(const PictureBatch& batch, const Draws& draws) const final {
    return warped(batch, draw_motion(batch.images, draws),
                  {{options.interpolation, options.fill_mode}, size_of_pictures(batch), options.fill_value});
  }
};

struct RandomRotationBody : MovingBody<RandomRotationOptions> {
  static constexpr auto class_name = "RandomRotation";

  void set_up() override { check_factor(options.factor, -1, class_name); }
  Motion draw_motion(const Tensor& /*pictures*/, const Draws& draws) const override {
    const Tensor angle = draws.for_each(around_zero(options.factor)) * (2 * std::numbers::pi);
    const Tensor cos = ops::cos(angle), sin = ops::sin(angle);
    return {.xx = cos, .xy = -sin, .yx = sin, .yy = cos};
  }
};

struct RandomTranslationBody : MovingBody<RandomTranslationOptions> {
  static constexpr auto class_name = "RandomTranslation";

  Motion draw_motion(const Tensor& pictures, const Draws& draws) const override {
    const Tensor down = draws.for_each(around_zero(options.height_factor)) * height_of(pictures);
    const Tensor right = draws.for_each(around_zero(options.width_factor)) * width_of(pictures);
    return {.shift_x = -right, .shift_y = -down};
  }
};

struct RandomZoomBody : MovingBody<RandomZoomOptions> {
  static constexpr auto class_name = "RandomZoom";

  void set_up() override {
    const Rule leaves_something{.low = -1, .high = 1, .excludes_low = true};
    check_option(options.height_factor, class_name, "height_factor", leaves_something);
    check_option(options.width_factor, class_name, "width_factor", leaves_something);
  }
  Motion draw_motion(const Tensor& /*pictures*/, const Draws& draws) const override {
    const Tensor tall = 1 + draws.for_each(around_zero(options.height_factor));
    const Tensor wide = options.width_factor ? 1 + draws.for_each(around_zero(*options.width_factor)) : tall;
    return {.xx = wide, .yy = tall};
  }
};

struct RandomShearBody : MovingBody<RandomShearOptions> {
  static constexpr auto class_name = "RandomShear";

  void set_up() override {
    without_negatives(options.x_factor, "x_factor");
    without_negatives(options.y_factor, "y_factor");
  }
  Motion draw_motion(const Tensor& /*pictures*/, const Draws& draws) const override {
    const Tensor sign = draws.signs();
    return {.xy = sign * draws.for_each(around_zero(options.x_factor)),
            .yx = sign * draws.for_each(around_zero(options.y_factor)),
            .is_centered = false};
  }

  /// Keras saves a factor f as [-f, f], but opens no file that has a negative one.
  static void without_negatives(Interval& factor, const char* argument) {
    const Bounds bounds = around_zero(factor);
    if (bounds.low >= 0) return;
    require(bounds.low == -bounds.high,
            "RandomShear's '{}' must be one number, or a range from 0 to 1, since its sign is drawn anyway; got {}.",
            argument, factor.config());
    factor = bounds.high;
  }
};

struct RandomCropBody : RandomBody<RandomCropOptions> {
  static constexpr auto class_name = "RandomCrop";
  static constexpr bool moves_pixels = true;

  bool is_idle(bool /*training*/) const override { return false; }
  Tensor transform(const Tensor& pictures, bool training) const override {
    return training ? RandomBody::transform(pictures, training) : resized({pictures}).images;
  }

  PictureBatch augmented(const PictureBatch& batch, const Draws& draws) const override {
    const Dim height = batch.images.shape()[1], width = batch.images.shape()[2];
    if ((height.known() && height < options.height) || (width.known() && width < options.width)) return resized(batch);
    const Tensor spare_y = height_of(batch.images) - options.height, spare_x = width_of(batch.images) - options.width;
    const auto up_to = [&](const Tensor& last) {
      return ops::minimum(ops::floor(draws.uniform({}) * (last + 1)), last);
    };
    PictureBatch cropped = warped(batch, {.shift_x = up_to(spare_x), .shift_y = up_to(spare_y)},
                                  {{"nearest", "nearest"}, {options.height, options.width}});
    if (height.known() && width.known()) return cropped;
    const Tensor fits = ops::minimum(spare_y, spare_x) >= 0;
    const PictureBatch otherwise = resized(batch);
    cropped.images = ops::where(fits, cropped.images, otherwise.images);
    for (size_t i = 0; i < batch.segmentation_masks.size(); ++i)
      cropped.segmentation_masks[i] = ops::where(fits, cropped.segmentation_masks[i], otherwise.segmentation_masks[i]);
    return cropped;
  }

  PictureBatch resized(PictureBatch batch) const {
    const Ints size = {options.height, options.width};
    batch.images = record(prim::Resize{{size, "crop"}}, {batch.images});
    for (Tensor& mask : batch.segmentation_masks)
      mask = record(prim::Resize{{size, "crop", "nearest"}}, {as_floats(mask)});
    return batch;
  }
};

}  // namespace

void add_motion_layers(Registry<Layer>& registry) {
  add_layers<RandomFlipBody, RandomRotationBody, RandomTranslationBody, RandomZoomBody, RandomShearBody,
             RandomCropBody>(registry);
}

}  // namespace detail

LAMINA_DEFINE_AUGMENTATION(RandomFlip)
LAMINA_DEFINE_AUGMENTATION(RandomRotation)
LAMINA_DEFINE_AUGMENTATION(RandomTranslation)
LAMINA_DEFINE_AUGMENTATION(RandomZoom)
LAMINA_DEFINE_AUGMENTATION(RandomShear)
LAMINA_DEFINE_AUGMENTATION(RandomCrop)

}  // namespace lamina
