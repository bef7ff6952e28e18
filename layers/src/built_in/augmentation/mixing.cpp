// The layers that mix a picture with another of its batch, or with changed copies of itself.

#include <lamina/graph/control_flow.h>
#include <lamina/layers/color_augmentation.h>
#include <lamina/layers/distortion.h>
#include <lamina/layers/mixing.h>

#include <span>

#include "built_in/augmentation/augmenter.h"

namespace lamina {
namespace detail {
namespace {

/// The logarithms of a vector of draws from Gamma(alpha), which themselves underflow where alpha is small. Marsaglia
/// and Tsang's method draws from Gamma(alpha + 1), and a factor of u ^ (1 / alpha) brings that to Gamma(alpha).
Tensor draw_log_gamma(Dim count, const Operand& alpha, const Draws& draws) {
  // More than 95% of tries are accepted, so all of these fail once in 10^10 draws.
  constexpr int tries = 8;
  const Tensor z = draws.normal({count, tries}), d = ops::zeros({}, z.dtype()) + alpha + 2.0 / 3;
  const Tensor log_v = 3 * ops::log(ops::maximum(1 + z / ops::sqrt(9 * d), 1e-30));
  const Tensor is_accepted = ops::log(1 - draws.uniform(z.shape())) < z * z / 2 + d * (1 - ops::exp(log_v) + log_v);
  const Tensor is_first = ops::one_hot(ops::argmax(ops::cast(is_accepted, z.dtype())), tries, z.dtype());
  return ops::log(d) + ops::sum(is_first * log_v, {.axis = -1}) +
         ops::log(1 - draws.uniform({count})) / ops::maximum(alpha, 1e-6);
}

/// A vector of draws from Beta(alpha, alpha).
Tensor draw_beta(Dim count, const Operand& alpha, const Draws& draws) {
  const Tensor first = draw_log_gamma(count, alpha, draws);
  return ops::sigmoid(first - draw_log_gamma(count, alpha, draws));
}

/// Blends each row with that of its partner.
Tensor blended(const Tensor& rows, const Tensor& partners, const Tensor& partner_share) {
  require(is_floating(rows.dtype()),
          "it blends targets, so it needs floats such as one-hot rows, and no class numbers; got {}.", rows.spec());
  return ops::cast(rows + by_row(partner_share, rows) * (ops::gather(rows, partners) - rows), rows.dtype());
}

Tensor draw_partners(const PictureBatch& batch, const Draws& draws) {
  return random::shuffle(ops::arange(batch.images.shape()[0]), draws.seed());
}

struct MixUpBody : RandomBody<MixUpOptions> {
  static constexpr auto class_name = "MixUp";
  static constexpr bool mixes_rows = true;

  PictureBatch augmented(const PictureBatch& batch, const Draws& draws) const override {
    const Tensor partners = draw_partners(batch, draws), share = draw_beta(partners.shape()[0], options.alpha, draws);
    PictureBatch mixed = batch;
    mixed.images = blended(batch.images, partners, share);
    for (Tensor& mask : mixed.segmentation_masks) mask = blended(mask, partners, share);
    for (Tensor& labels : mixed.labels) labels = blended(labels, partners, share);
    return mixed;
  }
};

struct CutMixBody : RandomBody<CutMixOptions> {
  static constexpr auto class_name = "CutMix";
  static constexpr bool mixes_rows = true;

  void set_up() override { spell_out_past_one(options.factor, class_name, "factor"); }
  PictureBatch augmented(const PictureBatch& batch, const Draws& draws) const override {
    const Tensor partners = draw_partners(batch, draws), alpha = draws.uniform({}, from_zero(options.factor));
    const Tensor side = ops::sqrt(draw_beta(partners.shape()[0], alpha, draws));
    const Tensor is_pasted = draw_rectangles(batch.images, side, side, draws);
    const auto pasted = [&](const Tensor& rows) { return ops::where(is_pasted, ops::gather(rows, partners), rows); };
    // The labels go by the whole pixels that were pasted.
    const Tensor share = ops::mean(ops::cast(is_pasted, batch.images.dtype()), {.axis = {1, 2, 3}});
    PictureBatch mixed = batch;
    mixed.images = pasted(batch.images);
    for (Tensor& mask : mixed.segmentation_masks) mask = ops::cast(pasted(mask), mask.dtype());
    for (Tensor& labels : mixed.labels) labels = blended(labels, partners, share);
    return mixed;
  }
};

/// The layers that RandAugment and AugMix pick from, with the factors that Keras gives them.
template <class LayerOptions>
std::vector<Layer> operations_for(const LayerOptions& options, bool has_all) {
  const Bounds bounds = from_zero(options.factor);
  const Interval factor(bounds.low, bounds.high), &range = options.value_range;
  const std::string &interpolation = options.interpolation, name = "part";
  std::vector<Layer> layers = {
      RandomShear({.x_factor = factor, .y_factor = factor, .interpolation = interpolation, .name = name}),
      RandomTranslation(
          {.height_factor = factor, .width_factor = factor, .interpolation = interpolation, .name = name}),
      RandomRotation({.factor = factor, .interpolation = interpolation, .name = name}),
      RandomPosterization(
          {.factor = std::max(1, static_cast<int>(8 * bounds.high)), .value_range = range, .name = name}),
      Solarization({.addition_factor = factor, .threshold_factor = factor, .value_range = range, .name = name}),
      AutoContrast({.value_range = range, .name = name}),
      Equalization({.value_range = range, .name = name})};
  if (!has_all) return layers;
  layers.insert(layers.end(), {RandomBrightness({.factor = factor, .value_range = range, .name = name}),
                               RandomColorDegeneration({.factor = factor, .value_range = range, .name = name}),
                               RandomContrast({.factor = factor, .value_range = range, .name = name}),
                               RandomSharpness({.factor = factor, .value_range = range, .name = name})});
  return layers;
}

/// Runs only the operation at `index`, on the pictures and then their masks. An empty Layer changes nothing.
Tensors run_operation(std::span<const Layer> operations, const Tensor& index, const Tensors& values,
                      const Draws& draws) {
  if (operations.size() > 1) {
    const size_t half = operations.size() / 2;
    const auto middle = static_cast<double>(half);
    return cond(
        index < middle, [&] { return run_operation(operations.first(half), index, values, draws); },
        [&] { return run_operation(operations.subspan(half), index - middle, values, draws); });
  }
  if (operations[0] == Layer()) return values;
  const PictureBatch changed =
      augmenter_of(operations[0]).augmented({values[0], {values.begin() + 1, values.end()}}, Draws(draws));
  Tensors results = {changed.images};
  for (const Tensor& mask : changed.segmentation_masks)
    results.push_back(ops::cast(mask, values[results.size()].dtype()));
  return results;
}

/// Applies `count` operations, each picked for the whole batch.
Tensors run_chain(const std::vector<Layer>& operations, int count, Tensors values, const Draws& draws) {
  // RandomShear draws the most.
  constexpr int most_draws = 3;
  for (int i = 0; i < count; ++i) {
    const Tensor index = draws.uniform({}, {0, static_cast<double>(operations.size())});
    values = run_operation(operations, index, values, draws.drawn_ahead(most_draws));
  }
  return values;
}

struct RandAugmentBody : RandomBody<RandAugmentOptions> {
  static constexpr auto class_name = "RandAugment";
  static constexpr bool moves_pixels = true;
  std::vector<Layer> operations;

  void set_up() override {
    value_range_of(options.value_range, class_name);
    operations = operations_for(options, true);
  }
  PictureBatch augmented(const PictureBatch& batch, const Draws& draws) const override {
    require_gray_or_rgb(batch.images);
    Tensors values = batch.segmentation_masks;
    values.insert(values.begin(), batch.images);
    values = run_chain(operations, options.num_ops, values, draws);
    return {values[0], {values.begin() + 1, values.end()}, batch.labels};
  }
};

struct AugMixBody : RandomBody<AugMixOptions> {
  static constexpr auto class_name = "AugMix";
  static constexpr bool moves_pixels = true;
  std::vector<Layer> operations;
  Bounds range;

  void set_up() override {
    range = value_range_of(options.value_range, class_name);
    operations = operations_for(options, options.all_ops);
    // As in Keras, a link of a chain may also be left out.
    operations.emplace_back();
  }
  PictureBatch augmented(const PictureBatch& batch, const Draws& draws) const override {
    require(batch.segmentation_masks.empty(),
            "it blends copies that have moved in different ways, which no mask can follow. Use RandAugment.");
    if (options.all_ops) require_gray_or_rgb(batch.images);
    // Draws from Gamma, divided by their sum, follow Dirichlet's distribution.
    const Tensor shares = ops::softmax(draw_log_gamma(options.num_chains, options.alpha, draws));
    const Tensor changed_share = draw_beta(1, options.alpha, draws);
    Tensor blend = (1 - changed_share) * batch.images;
    for (int i = 0; i < options.num_chains; ++i) {
      const Tensor copy = run_chain(operations, options.chain_depth, {batch.images}, draws)[0];
      blend += changed_share * ops::slice(shares, {.start = i, .stop = i + 1}) * copy;
    }
    return {clipped(blend, range), {}, batch.labels};
  }
};

}  // namespace

void add_mixing_layers(Registry<Layer>& registry) {
  add_layers<MixUpBody, CutMixBody, RandAugmentBody, AugMixBody>(registry);
}

}  // namespace detail

LAMINA_DEFINE_AUGMENTATION(MixUp)
LAMINA_DEFINE_AUGMENTATION(CutMix)
LAMINA_DEFINE_AUGMENTATION(RandAugment)
LAMINA_DEFINE_AUGMENTATION(AugMix)

}  // namespace lamina
