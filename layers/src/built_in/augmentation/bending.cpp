// The layers that give each pixel a place of its own to be read from.

#include <lamina/graph/network_ops.h>
#include <lamina/layers/distortion.h>

#include "built_in/augmentation/augmenter.h"

namespace lamina {
namespace detail {
namespace {

/// Where each pixel is read from, as two tensors of shape (batch, height, width).
struct Places {
  Tensor x, y;
};

/// The index in the picture whose value lies at a whole `index`, which may be outside it.
Tensor folded(const Tensor& index, const Tensor& length, const std::string& fill_mode) {
  // The half keeps a rounded quotient off the next whole number.
  const auto phase_in = [&](const Tensor& period) { return index - period * ops::floor((index + 0.5) / period); };
  if (fill_mode == "wrap") return phase_in(length);
  if (fill_mode != "reflect" && fill_mode != "mirror") return ops::clip(index, 0, length - 1);
  // A reflection repeats the pixel at the edge, and a mirror does not.
  const Tensor period = fill_mode == "reflect" ? 2 * length : ops::maximum(2 * length - 2, 1), phase = phase_in(period);
  return ops::minimum(phase, period - phase - (fill_mode == "reflect" ? 1 : 0));
}

/// The pixels at whole places.
Tensor pixels_at(const Tensor& pictures, const Places& at, const std::string& fill_mode, double fill_value) {
  const Tensor x = folded(at.x, ops::size(pictures, 2, at.x.dtype()), fill_mode);
  const Tensor y = folded(at.y, ops::size(pictures, 1, at.y.dtype()), fill_mode);
  const Tensor row =
      by_row(ops::arange(pictures.shape()[0]), y) * ops::size(pictures, 1, DType::int32) + ops::cast(y, DType::int32);
  Tensor pixels =
      ops::gather(merge_axes(pictures, 0, 3), row * ops::size(pictures, 2, DType::int32) + ops::cast(x, DType::int32));
  if (fill_mode != "constant") return pixels;
  const Tensor is_inside = ops::logical_and(ops::equal(x, at.x), ops::equal(y, at.y));
  return ops::where(ops::expand_dims(is_inside, -1), pixels, fill_value);
}

/// Masks take the nearest pixel, and 0 as their fill value.
PictureBatch read_at(PictureBatch batch, const Places& given, const std::string& interpolation,
                     const std::string& fill_mode, double fill_value) {
  // Near a perspective's horizon a place is vast, or NaN. Up to this one, float32 holds whole numbers and halves.
  const auto bounded = [](const Tensor& place) { return ops::where(ops::abs(place) < 0x1p21, place, -0x1p21); };
  const Tensor x = bounded(given.x), y = bounded(given.y);
  const Places nearest{ops::floor(x + 0.5), ops::floor(y + 0.5)};
  for (Tensor& mask : batch.segmentation_masks) mask = pixels_at(mask, nearest, fill_mode, 0);
  if (interpolation == "nearest") {
    batch.images = pixels_at(batch.images, nearest, fill_mode, fill_value);
    return batch;
  }
  const Tensor left = ops::floor(x), top = ops::floor(y);
  const auto blend = [](const Tensor& a, const Tensor& b, const Tensor& share) {
    return a + ops::expand_dims(share, -1) * (b - a);
  };
  const auto along = [&](const Tensor& row) {
    return blend(pixels_at(batch.images, {left, row}, fill_mode, fill_value),
                 pixels_at(batch.images, {left + 1, row}, fill_mode, fill_value), x - left);
  };
  batch.images = blend(along(top), along(top + 1), y - top);
  return batch;
}

struct RandomPerspectiveBody : RandomBody<RandomPerspectiveOptions> {
  static constexpr auto class_name = "RandomPerspective";
  static constexpr bool moves_pixels = true;

  PictureBatch augmented(const PictureBatch& batch, const Draws& draws) const override {
    const Tensor x = ops::squeeze(columns_of(batch.images), -1), y = ops::squeeze(rows_of(batch.images), -1);
    const Tensor is_changed = draws.picks(options.factor);
    const auto corner = [&] {
      return by_row(ops::where(is_changed, 1 + draws.for_each({-options.scale / 2, options.scale / 2}), 1), x);
    };
    // In a picture of size 1, the corners (1, 0), (0, 1) and (1, 1) go to (a, 0), (0, b) and (c, d). The homography
    // that takes them back divides by g x + h y + 1.
    const Tensor a = corner(), b = corner(), c = corner(), d = corner();
    const Tensor g = (d / b - 1) / c, h = (c / a - 1) / d;
    const Tensor divisor =
        g * x / ops::maximum(width_of(batch.images) - 1, 1) + h * y / ops::maximum(height_of(batch.images) - 1, 1) + 1;
    return read_at(batch, {(g + 1 / a) * x / divisor, (h + 1 / b) * y / divisor}, options.interpolation, "constant",
                   options.fill_value);
  }
};

/// The symmetric matrix that blurs an axis with a Gaussian that ends at 3 sigma. A convolution would need a kernel
/// whose size is drawn.
Tensor blurring_matrix(Dim length, const Tensor& sigma) {
  const auto weight_at = [&](const Tensor& distance) {
    return ops::where(ops::abs(distance) <= 3 * sigma, gaussian(distance, sigma), 0);
  };
  const Tensor places = ops::arange(length, sigma.dtype());
  return weight_at(ops::expand_dims(places, -1) - places) / (2 * ops::sum(weight_at(places)) - 1);
}

struct RandomElasticTransformBody : RandomBody<RandomElasticTransformOptions> {
  static constexpr auto class_name = "RandomElasticTransform";
  static constexpr bool moves_pixels = true;
  Bounds range;

  void set_up() override {
    spell_out_past_one(options.scale, class_name, "scale");
    range = value_range_of(options.value_range, class_name);
  }
  PictureBatch augmented(const PictureBatch& batch, const Draws& draws) const override {
    const Shape& shape = batch.images.shape();
    const Tensor height = height_of(batch.images), width = width_of(batch.images);
    const Tensor is_changed = draws.picks(options.factor), scale = draws.uniform({}, from_zero(options.scale));
    // These shares of the picture's size are Keras's.
    const Tensor alpha = 0.1 * scale * ops::maximum(height, width), sigma = 0.05 * scale * ops::minimum(height, width);
    const Tensor down = blurring_matrix(shape[1], sigma), across = blurring_matrix(shape[2], sigma);
    const auto shifted = [&](const Tensor& grid) {
      const Tensor by_column = ops::matmul(draws.normal({shape[0], shape[2], shape[1]}), down);
      const Tensor field = ops::matmul(ops::moveaxis(by_column, 1, 2), across);
      return ops::squeeze(grid, -1) + by_row(ops::where(is_changed, alpha * sigma, 0), field) * field;
    };
    PictureBatch bent = read_at(batch, {shifted(columns_of(batch.images)), shifted(rows_of(batch.images))},
                                options.interpolation, options.fill_mode, options.fill_value);
    bent.images = clipped(bent.images, range);
    return bent;
  }
};

}  // namespace

void add_bending_layers(Registry<Layer>& registry) {
  add_layers<RandomPerspectiveBody, RandomElasticTransformBody>(registry);
}

}  // namespace detail

LAMINA_DEFINE_AUGMENTATION(RandomPerspective)
LAMINA_DEFINE_AUGMENTATION(RandomElasticTransform)

}  // namespace lamina
