// `augment`, and what the augmentation layers draw. tests/files/augmentation.py compares their arithmetic with Keras's.

#include <lamina/graph/function.h>
#include <lamina/io/yaml.h>
#include <lamina/layers/augmentation.h>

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
      "RandomZoom: {height_factor: 0.5, interpolation: nearest}", "RandomShear: {x_factor: 1, interpolation: nearest}");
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

TEST_CASE("augment refuses what it cannot apply", "[augment]") {
  const Tensor pictures = ops::zeros({2, 3, 4, 1});
  CHECK_THROWS_WITH(augmented_by("Dropout: {rate: 0.1}", {pictures}), Says("needs an augmentation layer"));
  CHECK_THROWS_WITH(augmented_by("RandomFlip", {ops::zeros({3, 4, 1})}), Says("4 axes"));
  CHECK_THROWS_WITH(augmented_by("RandomFlip", {pictures, {ops::zeros({2, 4, 3})}}),
                    Says("height and width of its pictures"));
  CHECK_THROWS_WITH(augmented_by("RandomFlip", {pictures, {}, {ops::zeros({3})}}),
                    Says("a row for each of the 2 pictures"));
}

}  // namespace
}  // namespace lamina::test
