#pragma once

// What the augmentation layers share: their draws, and a base through which `augment` and other layers apply them.

#include <lamina/layers/augmentation.h>

#include "built_in/picture.h"

namespace lamina::detail {

struct Bounds {
  double low = 0, high = 1;

  double width() const { return high - low; }
};

/// One number f stands for -f to f.
Bounds around_zero(const Interval& interval);
/// One number f stands for 0 to f.
Bounds from_zero(const Interval& interval);
Bounds value_range_of(const Interval& value_range, const char* class_name);
/// Keras holds a single factor to the range from `lowest` to 1, and a pair only to touching it.
void check_factor(const Interval& factor, double lowest, const char* class_name);
/// Writes a range from 0 on that goes past 1 as a pair that starts at 1 at most, the only form that Keras opens.
void spell_out_past_one(Interval& range, const char* class_name, const char* argument);

inline Tensor height_of(const Tensor& pictures) { return ops::size(pictures, 1, pictures.dtype()); }
inline Tensor width_of(const Tensor& pictures) { return ops::size(pictures, 2, pictures.dtype()); }
/// The numbers of the rows, as (1, height, 1, 1), and of the columns, as (1, 1, width, 1).
Tensor rows_of(const Tensor& pictures);
Tensor columns_of(const Tensor& pictures);
inline Tensor clipped(const Tensor& pictures, Bounds range) { return ops::clip(pictures, range.low, range.high); }
/// Gives a vector of one number for each picture the rank of `like`, so that it broadcasts.
Tensor by_row(const Tensor& numbers, const Tensor& like);
void require_gray_or_rgb(const Tensor& pictures);
/// The weights of a Gaussian kernel, which are 1 at its center.
Tensor gaussian(const Tensor& distances, const Tensor& sigma);

/// The random numbers for one batch of pictures, in its type.
class Draws {
 public:
  Draws(const Tensor& pictures, SeedGenerator seed)
      : rows_(pictures.shape()[0]), dtype_(pictures.dtype()), seed_(std::move(seed)) {}

  const SeedGenerator& seed() const { return seed_; }
  Tensor uniform(const Shape& shape, Bounds bounds = {}) const;
  Tensor normal(const Shape& shape) const { return ops::cast(random::normal(shape, seed_), dtype_); }

  // These give one value for each picture: (batch).
  Tensor for_each(Bounds bounds = {}) const;
  Tensor signs() const { return 1 - 2 * ops::cast(for_each() < 0.5, dtype_); }
  /// Whether to change the picture, with a chance that is drawn too.
  Tensor picks(const Interval& chance) const;

  /// A copy whose next `count` calls of `for_each` are drawn already. A branch that is taken at random must not advance
  /// the generator, whose state would then differ between ranks.
  Draws drawn_ahead(int count) const;

 private:
  Tensor scaled(const Tensor& unit, Bounds bounds) const;

  Dim rows_;
  DType dtype_;
  SeedGenerator seed_;
  mutable Tensors ahead_;
};

/// Marks a rectangle at a random place in each picture: (batch, height, width, 1). `tall` and `wide` are its sides, as
/// shares of the picture's.
Tensor draw_rectangles(const Tensor& pictures, const Tensor& tall, const Tensor& wide, const Draws& draws);

/// An augmentation layer's body has this as a second base.
class Augmenter {
 public:
  static constexpr bool is_augmentation = true;

  virtual ~Augmenter() = default;
  /// The pictures have the layer's type. They and the masks are (batch, height, width, channels).
  virtual PictureBatch augmented(const PictureBatch& batch, const Draws& draws) const = 0;
  virtual DataFormat data_format() const = 0;
};

inline const Augmenter& augmenter_of(const Layer& layer) { return dynamic_cast<const Augmenter&>(layer.body()); }

template <class LayerOptions>
struct RandomBody : PictureBody<LayerOptions>, Augmenter {
  std::optional<SeedGenerator> seed;

  void build(const Shape& /*input*/) override { seed = this->add_seed_generator(this->options.seed); }
  bool is_idle(bool training) const override { return !training; }
  DataFormat data_format() const final { return this->options.data_format; }
  Tensor transform(const Tensor& pictures, bool /*training*/) const override {
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access): a layer is built before it is called.
    return augmented({pictures}, Draws(pictures, *seed)).images;
  }
};

/// A layer that changes the pixels' values, and leaves the targets alone.
template <class LayerOptions>
struct RecoloringBody : RandomBody<LayerOptions> {
  Bounds range;

  virtual Tensor recolored(const Tensor& pictures, const Draws& draws) const = 0;
  PictureBatch augmented(const PictureBatch& batch, const Draws& draws) const final {
    return {recolored(batch.images, draws), batch.segmentation_masks, batch.labels};
  }
};

void add_bending_layers(Registry<Layer>& registry);
void add_color_layers(Registry<Layer>& registry);
void add_filter_layers(Registry<Layer>& registry);
void add_mixing_layers(Registry<Layer>& registry);
void add_motion_layers(Registry<Layer>& registry);
void add_tone_layers(Registry<Layer>& registry);

}  // namespace lamina::detail

/// Defines what a public header declares for the class `Name`, whose body is `detail::NameBody`.
#define LAMINA_DEFINE_AUGMENTATION(Name)                                           \
  Config Name##Options::unsupported() { return detail::without_bounding_boxes(); } \
  Name::Name(Name##Options options) : Layer(detail::make_built_in<detail::Name##Body>(std::move(options))) {}
