#include <lamina/io/pictures.h>
#include <lamina/layers/augmentation.h>
#include <lamina/layers/convolution.h>
#include <lamina/layers/core.h>
#include <lamina/training/sources.h>

#include <cmath>
#include <filesystem>
#include <map>

#include "../support/catch.h"
#include "../support/scratch.h"
#include "../support/tensors.h"

namespace lamina::test {
namespace {

/// Pictures whose left half is white, with themselves as masks.
Source half_white_pictures(const Scratch& folder) {
  for (const std::string part : {"images", "masks"}) {
    std::filesystem::create_directory(folder / part);
    for (int i = 0; i < 16; ++i) save_png(folder / format_text("{}/{}.png", part, i), tensor({{255, 0}, {255, 0}}));
  }
  return {.images = folder / "images", .size = {2, 2}, .color = "gray", .masks = folder / "masks"};
}

/// It gives 0.5 for each pixel.
Model undecided_segmenter() {
  return Sequential({Input({.shape = {2, 2, 1}}),
                     Conv2D({.filters = 1, .kernel_size = 1, .activation = "sigmoid", .kernel_initializer = "zeros"})});
}

}  // namespace

TEST_CASE("a list of losses for one output is their weighted sum, also after loading", "[sources]") {
  const Scratch folder;
  const Source source = half_white_pictures(folder);
  const Model model = undecided_segmenter();
  model.compile({.loss = {"binary_crossentropy", Dice()}, .loss_weights = {2, 3}});
  TrainingSource(source).prepare(model);
  model.save(folder / "model.keras");
  for (const Model& each : {model, load_model(folder / "model.keras")}) {
    const Logs scores = each.evaluate(load_examples(each, source));
    const std::map<std::string, double> logs(scores.begin(), scores.end());
    CHECK(std::abs(logs.at("loss") - (2 * std::log(2) + 3 * 0.5)) < 1e-5);
    CHECK(std::abs(logs.at("dice_loss") - 0.5) < 1e-5);
  }
}

TEST_CASE("a source's augmentation reaches your own loop, but no reading or scoring of its rows", "[sources]") {
  const Scratch folder;
  Source source = half_white_pictures(folder);
  source.augment = {RandomFlip({.mode = "horizontal"})};
  const Model model = undecided_segmenter();
  model.compile({.loss = "binary_crossentropy"});
  const Dataset data = TrainingSource(source).prepare(model).train;
  const auto flipped_in = [](const Tensor& pictures) {
    const std::vector<float> values = pictures.to_vector<float>();
    int count = 0;
    for (size_t i = 0; i < values.size(); i += 4) count += values[i] == 0 ? 1 : 0;
    return count;
  };
  int flipped = 0;
  data.batch(4).for_each_batch([&](const Data& batch) {
    CHECK(mismatch(batch.x[0] / 255, batch.y[0]) == "");
    flipped += flipped_in(batch.x[0]);
  });
  CHECK(flipped > 0);
  CHECK(flipped < 16);
  CHECK(flipped_in(data.read(Ints{0, 1, 2, 3, 4, 5, 6, 7}).x[0]) == 0);
  const Sequential identity({Input({.shape = {2, 2, 1}}), Identity()});
  CHECK(flipped_in(Tensors(identity.predict(data)).at(0)) == 0);
}

}  // namespace lamina::test
