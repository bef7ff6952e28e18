#include <lamina/layers/augmentation.h>

#include <cmath>
#include <numbers>

#include "built_in/picture.h"

namespace lamina {
namespace {

struct Bounds {
  double low, high;
};

Bounds bounds_of(const Interval& interval) {
  const double first = interval.ends.front(), last = interval.ends.back();
  if (interval.ends.size() == 1) return {-std::abs(first), std::abs(first)};
  return {std::min(first, last), std::max(first, last)};
}

/// Keras holds a single factor to this range, and a pair only to touching it.
void check_factor(const Interval& factor, double lowest, const char* class_name) {
  require(factor.ends.front() <= 1 && factor.ends.back() >= lowest &&
              std::isfinite(factor.ends.front() - factor.ends.back()),
          "{}'s 'factor' must be at least {} and at most 1, got {}.", class_name, lowest, factor.config());
}

Tensor height_of(const Tensor& pictures) { return ops::size(pictures, 1, pictures.dtype()); }
Tensor width_of(const Tensor& pictures) { return ops::size(pictures, 2, pictures.dtype()); }

/// Where each pixel is read from: a matrix and a shift, with one number in all or one for each picture.
struct Motion {
  Operand xx = 1, xy = 0, yx = 0, yy = 1, shift_x = 0, shift_y = 0;

  /// The matrix acts around the center of the picture.
  Tensor transforms(const Tensor& pictures) const {
    const Tensor zeros = ops::zeros({pictures.shape()[0]}, pictures.dtype());
    const Tensor x = (width_of(pictures) - 1) / 2, y = (height_of(pictures) - 1) / 2;
    return ops::stack({zeros + xx, zeros + xy, zeros + (x - x * xx - y * xy + shift_x),  //
                       zeros + yx, zeros + yy, zeros + (y - x * yx - y * yy + shift_y)},
                      1);
  }
};

Tensor warp(const Tensor& pictures, const Motion& motion, const prim::Sampling& how, double fill_value = 0) {
  const Shape size = {pictures.shape()[1], pictures.shape()[2]};
  return record(prim::Warp{how, size, fill_value}, {pictures, motion.transforms(pictures)});
}

template <class LayerOptions>
struct RandomBody : detail::PictureBody<LayerOptions> {
  std::optional<SeedGenerator> seed;

  void build(const Shape& /*input*/) override { seed = this->add_seed_generator(this->options.seed); }
  bool is_idle(bool training) const override { return !training; }

  Tensor draw(const Shape& shape, Bounds bounds) const {
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access): a layer is built before it is called.
    return ops::cast(random::uniform(shape, *seed, bounds.low, bounds.high), this->options.dtype);
  }
  Tensor draw_for_each(const Tensor& pictures, Bounds bounds) const { return draw({pictures.shape()[0]}, bounds); }
};

struct RandomFlipBody : RandomBody<RandomFlipOptions> {
  static constexpr auto class_name = "RandomFlip";

  Tensor transform(const Tensor& pictures, bool /*training*/) const override {
    const Tensor sign = 1 - 2 * ops::cast(draw_for_each(pictures, {0, 1}) < 0.5, pictures.dtype());
    Motion motion;
    if (options.mode != "vertical") motion.xx = sign;
    if (options.mode != "horizontal") motion.yy = sign;
    return warp(pictures, motion, {"nearest", "nearest"});
  }
};

template <class LayerOptions>
struct MovingBody : RandomBody<LayerOptions> {
  using RandomBody<LayerOptions>::options;

  virtual Motion draw_motion(const Tensor& pictures) const = 0;
  Tensor transform(const Tensor& pictures, bool /*training*/) const final {
    return warp(pictures, draw_motion(pictures), {options.interpolation, options.fill_mode}, options.fill_value);
  }
};

struct RandomRotationBody : MovingBody<RandomRotationOptions> {
  static constexpr auto class_name = "RandomRotation";

  void set_up() override { check_factor(options.factor, -1, class_name); }
  Motion draw_motion(const Tensor& pictures) const override {
    const Tensor angle = draw_for_each(pictures, bounds_of(options.factor)) * (2 * std::numbers::pi);
    const Tensor cos = ops::cos(angle), sin = ops::sin(angle);
    return {.xx = cos, .xy = -sin, .yx = sin, .yy = cos};
  }
};

struct RandomTranslationBody : MovingBody<RandomTranslationOptions> {
  static constexpr auto class_name = "RandomTranslation";

  Motion draw_motion(const Tensor& pictures) const override {
    const Tensor down = draw_for_each(pictures, bounds_of(options.height_factor)) * height_of(pictures);
    const Tensor right = draw_for_each(pictures, bounds_of(options.width_factor)) * width_of(pictures);
    return {.shift_x = -right, .shift_y = -down};
  }
};

struct RandomZoomBody : MovingBody<RandomZoomOptions> {
  static constexpr auto class_name = "RandomZoom";

  void set_up() override {
    const Rule leaves_something{.low = -1, .high = 1, .excludes_low = true};
    detail::check_option(options.height_factor, class_name, "height_factor", leaves_something);
    detail::check_option(options.width_factor, class_name, "width_factor", leaves_something);
  }
  Motion draw_motion(const Tensor& pictures) const override {
    const Tensor tall = 1 + draw_for_each(pictures, bounds_of(options.height_factor));
    const Tensor wide = options.width_factor ? 1 + draw_for_each(pictures, bounds_of(*options.width_factor)) : tall;
    return {.xx = wide, .yy = tall};
  }
};

struct RandomCropBody : RandomBody<RandomCropOptions> {
  static constexpr auto class_name = "RandomCrop";

  bool is_idle(bool /*training*/) const override { return false; }
  Tensor transform(const Tensor& pictures, bool training) const override {
    const Dim height = pictures.shape()[1], width = pictures.shape()[2];
    if (!training || (height.known() && height < options.height) || (width.known() && width < options.width))
      return resized(pictures);
    const Tensor spare_y = height_of(pictures) - options.height, spare_x = width_of(pictures) - options.width;
    const Motion motion{.shift_x = up_to(spare_x), .shift_y = up_to(spare_y)};
    Tensor cropped = record(prim::Warp{{"nearest", "nearest"}, {options.height, options.width}},
                            {pictures, motion.transforms(pictures)});
    if (height.known() && width.known()) return cropped;
    return ops::where(ops::minimum(spare_y, spare_x) >= 0, cropped, resized(pictures));
  }

  Tensor resized(const Tensor& pictures) const {
    return record(prim::Resize{{{options.height, options.width}, "crop"}}, {pictures});
  }
  Tensor up_to(const Tensor& last) const { return ops::minimum(ops::floor(draw({}, {0, 1}) * (last + 1)), last); }
};

template <class LayerOptions>
struct ToneBody : RandomBody<LayerOptions> {
  Bounds range = {};

  void set_up_range(const char* class_name) {
    const Interval& given = this->options.value_range;
    require(given.ends.size() == 2, "{}'s 'value_range' needs two numbers, got {}.", class_name, given.config());
    range = bounds_of(given);
  }
  Tensor draw_tone(const Tensor& pictures, Bounds bounds) const {
    return this->draw({pictures.shape()[0], 1, 1, 1}, bounds);
  }
};

struct RandomContrastBody : ToneBody<RandomContrastOptions> {
  static constexpr auto class_name = "RandomContrast";

  void set_up() override {
    check_factor(options.factor, 0, class_name);
    set_up_range(class_name);
  }
  Tensor transform(const Tensor& pictures, bool /*training*/) const override {
    const Bounds factor = bounds_of(options.factor);
    const double less = options.factor.ends.size() == 1 ? 0 : factor.low;
    const Tensor mean = ops::mean(pictures, {.axis = {1, 2}, .keepdims = true});
    return ops::clip((pictures - mean) * draw_tone(pictures, {1 - less, 1 + factor.high}) + mean, range.low,
                     range.high);
  }
};

struct RandomBrightnessBody : ToneBody<RandomBrightnessOptions> {
  static constexpr auto class_name = "RandomBrightness";

  void set_up() override {
    check_factor(options.factor, -1, class_name);
    set_up_range(class_name);
  }
  Tensor transform(const Tensor& pictures, bool /*training*/) const override {
    const Tensor change = draw_tone(pictures, bounds_of(options.factor)) * (range.high - range.low);
    return ops::clip(pictures + change, range.low, range.high);
  }
};

}  // namespace

Interval Interval::from_config(const Config& config) {
  Interval interval;
  read_value(config, interval.ends);
  require(!config.is_list() || interval.ends.size() == 2, "expected one number or two, got {}.", config);
  return interval;
}

Config Interval::config() const { return ends.size() == 1 ? Config(ends[0]) : write_value(ends); }

Config RandomFlipOptions::unsupported() { return detail::without_bounding_boxes(); }
Config RandomRotationOptions::unsupported() { return detail::without_bounding_boxes(); }
Config RandomTranslationOptions::unsupported() { return detail::without_bounding_boxes(); }
Config RandomZoomOptions::unsupported() { return detail::without_bounding_boxes(); }
Config RandomCropOptions::unsupported() { return detail::without_bounding_boxes(); }
Config RandomContrastOptions::unsupported() { return detail::without_bounding_boxes(); }
Config RandomBrightnessOptions::unsupported() { return detail::without_bounding_boxes(); }

RandomFlip::RandomFlip(RandomFlipOptions options) : Layer(detail::make_built_in<RandomFlipBody>(std::move(options))) {}
RandomRotation::RandomRotation(RandomRotationOptions options)
    : Layer(detail::make_built_in<RandomRotationBody>(std::move(options))) {}
RandomTranslation::RandomTranslation(RandomTranslationOptions options)
    : Layer(detail::make_built_in<RandomTranslationBody>(std::move(options))) {}
RandomZoom::RandomZoom(RandomZoomOptions options) : Layer(detail::make_built_in<RandomZoomBody>(std::move(options))) {}
RandomCrop::RandomCrop(RandomCropOptions options) : Layer(detail::make_built_in<RandomCropBody>(std::move(options))) {}
RandomContrast::RandomContrast(RandomContrastOptions options)
    : Layer(detail::make_built_in<RandomContrastBody>(std::move(options))) {}
RandomBrightness::RandomBrightness(RandomBrightnessOptions options)
    : Layer(detail::make_built_in<RandomBrightnessBody>(std::move(options))) {}

void detail::add_augmentation_layers(Registry<Layer>& registry) {
  add_layers<RandomFlipBody, RandomRotationBody, RandomTranslationBody, RandomZoomBody, RandomCropBody,
             RandomContrastBody, RandomBrightnessBody>(registry);
}

}  // namespace lamina
