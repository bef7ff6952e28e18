#pragma once

// Layers that mix pictures with each other, or chain other augmentation layers. At inference they do nothing.

#include <lamina/layers/augmentation.h>

namespace lamina {

struct MixUpOptions {
  LAMINA_LAYER_OPTIONS(  //
      (double, alpha, 0.2, positive, "The shares follow Beta(alpha, alpha), so a larger value mixes more evenly."),
      LAMINA_DATA_FORMAT_OPTION,  //
      LAMINA_SEED_OPTION)
  static Config unsupported();
};
/// Blends each picture and its targets with another of the batch. A model cannot change its targets, so use it through
/// `augment`. It keeps the shape.
struct MixUp : Layer {
  explicit MixUp(MixUpOptions options = {});
};

struct CutMixOptions {
  LAMINA_LAYER_OPTIONS(  //
      (Interval, factor, 1.0, non_negative, "The range of a, where the areas follow Beta(a, a); f means 0 to f."),
      LAMINA_SEED_OPTION,  //
      LAMINA_DATA_FORMAT_OPTION)
  static Config unsupported();
};
/// Pastes a rectangle from another picture of the batch into each, and mixes their labels by area. A model cannot
/// change its targets, so use it through `augment`. It keeps the shape.
struct CutMix : Layer {
  explicit CutMix(CutMixOptions options = {});
};

struct RandAugmentOptions {
  LAMINA_LAYER_OPTIONS(           //
      LAMINA_VALUE_RANGE_OPTION,  //
      (int, num_ops, 2, between(0, 32), "How many operations are applied, one after the other."),
      (Interval, factor, 0.5, between(0, 1), "The range of each operation's own factor; f means 0 to f."),
      LAMINA_INTERPOLATION_OPTION,  //
      LAMINA_SEED_OPTION,           //
      LAMINA_DATA_FORMAT_OPTION)
  static Config unsupported();
};
/// Applies operations that it picks anew for each batch: shear, translation, rotation, posterization, solarization,
/// auto contrast, equalization, brightness, color degeneration, contrast and sharpness. It keeps the shape.
struct RandAugment : Layer {
  explicit RandAugment(RandAugmentOptions options = {});
};

struct AugMixOptions {
  LAMINA_LAYER_OPTIONS(           //
      LAMINA_VALUE_RANGE_OPTION,  //
      (int, num_chains, 3, between(1, 8), "How many changed copies are blended."),
      (int, chain_depth, 3, between(0, 8), "The most operations in a chain."),
      (Interval, factor, 0.3, between(0, 1), "The range of each operation's own factor; f means 0 to f."),
      (double, alpha, 1.0, positive, "The shares follow Dirichlet and Beta distributions of this concentration."),
      (bool, all_ops, true, "Also picks brightness, color degeneration, contrast and sharpness."),
      LAMINA_INTERPOLATION_OPTION,  //
      LAMINA_SEED_OPTION,           //
      LAMINA_DATA_FORMAT_OPTION)
  static Config unsupported();
};
/// Blends each picture with copies of it that went through chains of RandAugment's operations. It keeps the shape.
struct AugMix : Layer {
  explicit AugMix(AugMixOptions options = {});
};

}  // namespace lamina
