// `augment`, and the layers that change targets. tests/files/augmentation.py has more of their draws.

#include <lamina/graph/function.h>
#include <lamina/io/yaml.h>
#include <lamina/layers/augmentation.h>

#include <cmath>
#include <set>

#include "../support/catch.h"
#include "../support/tensors.h"

namespace lamina::test {
namespace {

PictureBatch augmented_by(const std::string& yaml, const PictureBatch& batch, int seed = 1) {
  return augment(layer_registry().make(parse_yaml(yaml)), batch, SeedGenerator(seed));
}

/// (rows, height, width), with a number of its own in each pixel, from 1 on.
Tensor numbered_pixels(int rows, int height, int width) {
  return ops::reshape(ops::arange(rows * height * width) + 1, {rows, height, width});
}

TEST_CASE("augment moves masks exactly as it moves their pictures", "[augment]") {
  const std::string yaml = GENERATE(
      "RandomFlip", "RandomCrop: {height: 4, width: 5}",
      "RandomRotation: {factor: 0.4, interpolation: nearest, fill_mode: constant}",
      "RandomTranslation: {height_factor: 0.4, width_factor: 0.4, interpolation: nearest, fill_mode: wrap}",
      "RandomZoom: {height_factor: 0.5, interpolation: nearest}", "RandomShear: {x_factor: 1, interpolation: nearest}",
      "RandomPerspective: {factor: [1, 1], interpolation: nearest}",
      "RandomElasticTransform: {factor: [1, 1], scale: [1, 4], interpolation: nearest}");
  CAPTURE(yaml);
  const Tensor mask = numbered_pixels(4, 6, 7), pictures = ops::expand_dims(ops::cast(mask, DType::uint8), -1);
  const Tensor labels = ops::arange(4);
  const PictureBatch moved = augmented_by(yaml, {pictures, {mask, pictures}, {labels}});
  CHECK(moved.images.to_vector<float>() != pictures.to_vector<float>());
  CHECK(moved.images.dtype() == DType::float32);
  CHECK(mismatch(moved.segmentation_masks[0], ops::cast(ops::squeeze(moved.images, -1), DType::int32)) == "");
  CHECK(mismatch(moved.segmentation_masks[1], ops::cast(moved.images, DType::uint8)) == "");
  CHECK(mismatch(moved.labels[0], labels) == "");
}

TEST_CASE("augment neither blends a mask's classes nor gives it the pictures' fill value", "[augment]") {
  const Tensor mask = ops::where(numbered_pixels(3, 8, 8) > 30, 9, ops::ones({3, 8, 8}, DType::int32));
  const std::string yaml = GENERATE("RandomRotation: {factor: [0.1, 0.15], fill_mode: constant, fill_value: 5}",
                                    "RandomCrop: {height: 11, width: 13}");
  CAPTURE(yaml);
  const std::vector<int> found =
      augmented_by(yaml, {ops::expand_dims(mask, -1), {mask}}).segmentation_masks[0].to_vector<int>();
  CHECK(std::set(found.begin(), found.end()) == (yaml.starts_with("RandomCrop") ? std::set{1, 9} : std::set{0, 1, 9}));
}

TEST_CASE("RandAugment moves masks as it moves pictures, eagerly and compiled", "[augment]") {
  const Layer layer = layer_registry().make(parse_yaml("RandAugment: {num_ops: 1, interpolation: nearest}"));
  const Tensor mask = numbered_pixels(2, 6, 7), pictures = ops::expand_dims(mask, -1);
  const SeedGenerator eager_seed(3), compiled_seed(3);
  const auto compiled = function([&](const Tensor& x, const Tensor& y) {
    const PictureBatch batch = augment(layer, {x, {y}}, compiled_seed);
    return Tensors{batch.images, batch.segmentation_masks[0]};
  });
  int moves = 0;
  for (int i = 0; i < 110; ++i) {
    const PictureBatch batch = augment(layer, {pictures, {mask}}, eager_seed);
    const Tensor& found = batch.segmentation_masks[0];
    CHECK(mismatch(compiled(pictures, mask), {batch.images, found}, 1e-4) == "");
    if (mismatch(found, mask).empty()) continue;
    ++moves;
    CHECK(found.to_vector<float>() == batch.images.to_vector<float>());
  }
  // Three of the 11 operations move pixels.
  CHECK(std::abs(moves - 30) < 14);
}

TEST_CASE("MixUp and CutMix give each label the share that its picture has", "[augment]") {
  const std::string yaml = GENERATE("MixUp: {alpha: 1}", "CutMix: {factor: [1, 1]}");
  CAPTURE(yaml);
  // Each picture fills the channel of its own class.
  const Tensor labels = ops::one_hot(ops::arange(8), 8);
  const Tensor pictures = ops::broadcast_to(ops::reshape(labels, {8, 1, 1, 8}), {8, 5, 7, 8});
  const PictureBatch mixed = augmented_by(yaml, {pictures, {pictures}, {labels}});
  CHECK(ops::sum(mixed.labels[0] * labels).item<float>() < 7);
  CHECK(mismatch(ops::sum(mixed.labels[0], {.axis = 1}), ops::ones({8}), 1e-6) == "");
  CHECK(mismatch(ops::mean(mixed.images, {.axis = {1, 2}}), mixed.labels[0], 1e-6) == "");
  CHECK(mismatch(mixed.segmentation_masks[0], mixed.images) == "");
  CHECK_THROWS_WITH(augmented_by(yaml, {pictures, {}, {ops::arange(8)}}), Says("needs floats such as one-hot rows"));
}

TEST_CASE("the shares of MixUp and CutMix follow Beta(alpha, alpha)", "[augment]") {
  const double alpha = GENERATE(0.01, 0.2, 1.0, 8.0);
  const bool pastes = alpha <= 1 && GENERATE(false, true);
  CAPTURE(alpha, pastes);
  constexpr int rows = 2000;
  // A label that is 0 in half of the rows and 1 in the others shows the share wherever the partner's differs.
  const Tensor labels = ops::cast(ops::arange(rows) < 0.5 * rows, DType::float32);
  const std::string yaml =
      pastes ? format_text("CutMix: {{factor: [{0}, {0}]}}", alpha) : format_text("MixUp: {{alpha: {}}}", alpha);
  const Tensor share = ops::abs(augmented_by(yaml, {ops::zeros({rows, 24, 24, 1}), {}, {labels}}).labels[0] - labels);
  const double variance = 1 / (4 * (2 * alpha + 1));
  CHECK(2 * ops::mean(share).item<double>() == Approx(0.5).margin(0.06));
  CHECK(ops::sum(share * (1 - share)).item<double>() * 2 / rows == Approx(0.25 - variance).epsilon(0.1).margin(0.003));
}

TEST_CASE("augment refuses what it cannot apply", "[augment]") {
  const Tensor pictures = ops::zeros({2, 3, 4, 1});
  CHECK_THROWS_WITH(augmented_by("Dropout: {rate: 0.1}", {pictures}), Says("needs an augmentation layer"));
  CHECK_THROWS_WITH(augmented_by("AugMix", {pictures, {pictures}}), Says("no mask can follow"));
  CHECK_THROWS_WITH(augmented_by("RandomFlip", {ops::zeros({3, 4, 1})}), Says("4 axes"));
  CHECK_THROWS_WITH(augmented_by("RandomFlip", {pictures, {ops::zeros({2, 4, 3})}}),
                    Says("height and width of its pictures"));
  CHECK_THROWS_WITH(augmented_by("RandomFlip", {pictures, {}, {ops::zeros({3})}}),
                    Says("a row for each of the 2 pictures"));
}

}  // namespace
}  // namespace lamina::test
