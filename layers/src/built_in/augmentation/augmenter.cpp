#include "built_in/augmentation/augmenter.h"

#include <cmath>

#include "core/layer_state.h"

namespace lamina {
namespace detail {
namespace {

Bounds in_order(const Interval& interval) {
  const auto [low, high] = std::minmax(interval.ends.front(), interval.ends.back());
  return {low, high};
}

void check_targets(const PictureBatch& batch, const Shape& pictures) {
  const Shape pixels(pictures.begin(), pictures.end() - 1);
  for (const Tensor& mask : batch.segmentation_masks) {
    require(mask.rank() == 4 && compatible(Shape(mask.shape().begin(), mask.shape().end() - 1), pixels),
            "a mask needs the batch size, height and width of its pictures, {}, and at most one more axis; got {}.",
            pixels, mask.shape());
  }
  for (const Tensor& labels : batch.labels) {
    require(labels.rank() > 0 && compatible(labels.shape()[0], pictures[0]),
            "labels need a row for each of the {} pictures, got shape {}.", pictures[0], labels.shape());
  }
}

PictureBatch augment_in_format(const Augmenter& augmenter, DType dtype, const PictureBatch& given,
                               const SeedGenerator& seed) {
  require(given.images.defined() && given.images.rank() == 4, "augment needs a batch of pictures, which has 4 axes.");
  const DataFormat format = augmenter.data_format();
  PictureBatch batch = given;
  batch.images = to_channels_last(ops::cast(given.images, dtype), format);
  for (Tensor& mask : batch.segmentation_masks) {
    if (mask.rank() == 4) mask = to_channels_last(mask, format);
    if (mask.rank() == 3) mask = ops::expand_dims(mask, -1);
  }
  check_targets(batch, batch.images.shape());

  batch = augmenter.augmented(batch, Draws(batch.images, seed));
  batch.images = from_channels_last(batch.images, format);
  for (size_t i = 0; i < batch.segmentation_masks.size(); ++i) {
    const Tensor& before = given.segmentation_masks[i];
    const Tensor mask = ops::cast(batch.segmentation_masks[i], before.dtype());
    batch.segmentation_masks[i] = before.rank() == 3 ? ops::squeeze(mask, -1) : from_channels_last(mask, format);
  }
  return batch;
}

}  // namespace

Bounds around_zero(const Interval& interval) {
  const double size = std::abs(interval.ends.front());
  return interval.ends.size() == 1 ? Bounds{-size, size} : in_order(interval);
}

Bounds from_zero(const Interval& interval) {
  return interval.ends.size() == 1 ? Bounds{0, interval.ends[0]} : in_order(interval);
}

Bounds value_range_of(const Interval& value_range, const char* class_name) {
  require(value_range.ends.size() == 2 && in_order(value_range).width() > 0,
          "{}'s 'value_range' needs two numbers that differ, got {}.", class_name, value_range.config());
  return in_order(value_range);
}

void check_factor(const Interval& factor, double lowest, const char* class_name) {
  require(factor.ends.front() <= 1 && factor.ends.back() >= lowest &&
              std::isfinite(factor.ends.front() - factor.ends.back()),
          "{}'s 'factor' must be at least {} and at most 1, got {}.", class_name, lowest, factor.config());
}

void spell_out_past_one(Interval& range, const char* class_name, const char* argument) {
  const Bounds bounds = from_zero(range);
  require(bounds.low <= 1 && std::isfinite(bounds.high),
          "{}'s '{}' must be a finite range that starts at 1 or less, as in Keras; got {}.", class_name, argument,
          range.config());
  if (bounds.high > 1) range = {bounds.low, bounds.high};
}

Tensor rows_of(const Tensor& pictures) {
  return ops::reshape(ops::arange(pictures.shape()[1], pictures.dtype()), {1, pictures.shape()[1], 1, 1});
}

Tensor columns_of(const Tensor& pictures) {
  return ops::reshape(ops::arange(pictures.shape()[2], pictures.dtype()), {1, 1, pictures.shape()[2], 1});
}

Tensor by_row(const Tensor& numbers, const Tensor& like) {
  Shape shape(like.rank(), 1);
  shape[0] = numbers.shape()[0];
  return ops::reshape(numbers, shape);
}

void require_gray_or_rgb(const Tensor& pictures) {
  const Dim channels = pictures.shape().back();
  require(channels == 1 || channels == 3, "it needs pictures with 1 or 3 channels, got {}.", channels);
}

Tensor gaussian(const Tensor& distances, const Tensor& sigma) {
  return ops::exp(-0.5 * ops::square(distances / ops::maximum(sigma, 1e-6)));
}

Tensor Draws::scaled(const Tensor& unit, Bounds bounds) const {
  return ops::cast(bounds.low == 0 && bounds.high == 1 ? unit : unit * bounds.width() + bounds.low, dtype_);
}

Tensor Draws::uniform(const Shape& shape, Bounds bounds) const { return scaled(random::uniform(shape, seed_), bounds); }

Tensor Draws::for_each(Bounds bounds) const {
  if (ahead_.empty()) return uniform({rows_}, bounds);
  const Tensor unit = ahead_.back();
  ahead_.pop_back();
  return scaled(unit, bounds);
}

Draws Draws::drawn_ahead(int count) const {
  Draws copy = *this;
  for (int i = 0; i < count; ++i) copy.ahead_.push_back(random::uniform({rows_}, seed_));
  return copy;
}

Tensor Draws::picks(const Interval& chance) const {
  const Tensor drawn_chance = for_each(from_zero(chance));
  return for_each() < drawn_chance;
}

Tensor draw_rectangles(const Tensor& pictures, const Tensor& tall, const Tensor& wide, const Draws& draws) {
  const auto is_within = [&](const Tensor& places, const Tensor& length, const Tensor& share) {
    // A pixel counts if its center is covered, so that the first row and column are as likely as the last.
    const Tensor start = by_row(draws.for_each() * (1 - share) * length - 0.5, pictures);
    return ops::logical_and(places >= start, places < start + by_row(share * length, pictures));
  };
  const Tensor is_in_rows = is_within(rows_of(pictures), height_of(pictures), tall);
  return ops::logical_and(is_in_rows, is_within(columns_of(pictures), width_of(pictures), wide));
}

}  // namespace detail

Interval Interval::from_config(const Config& config) {
  Interval interval;
  read_value(config, interval.ends);
  require(!config.is_list() || interval.ends.size() == 2, "expected one number or two, got {}.", config);
  return interval;
}

Config Interval::config() const { return ends.size() == 1 ? Config(ends[0]) : write_value(ends); }

PictureBatch augment(const Layer& layer, const PictureBatch& batch, const SeedGenerator& seed) {
  require(layer.traits().is_augmentation, "augment needs an augmentation layer, such as RandomFlip; got {} '{}'.",
          layer.class_name(), layer.name());
  try {
    return detail::augment_in_format(detail::augmenter_of(layer), detail::state_of(layer).dtype, batch, seed);
  } catch (Error& error) {
    error.add_context(format_text("{} '{}': ", layer.class_name(), layer.name()));
    throw;
  }
}

void detail::add_augmentation_layers(Registry<Layer>& registry) {
  add_bending_layers(registry);
  add_color_layers(registry);
  add_filter_layers(registry);
  add_mixing_layers(registry);
  add_motion_layers(registry);
  add_tone_layers(registry);
}

}  // namespace lamina
