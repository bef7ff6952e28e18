// The default model of pictures: a small convnet, which is trained from scratch.

#include <algorithm>
#include <cmath>

#include "jobs/defaults/choice.h"

namespace lamina::detail {
namespace {

/// Small pictures keep their size. Large ones keep their proportions, and get the area of this square.
std::vector<int> reading_size(const PictureLook& look) {
  constexpr double side = 64;
  const double scale = std::min(1.0, side / std::sqrt(static_cast<double>(look.height) * look.width));
  const auto scaled = [&](int length) {
    // A multiple of 8 can be halved three times, with no padding.
    const int unit = scale < 1 && length * scale >= side / 2 ? 8 : 1;
    return std::clamp(unit * static_cast<int>(std::lround(length * scale / unit)), 1, 4096);
  };
  return {scaled(look.height), scaled(look.width)};
}

/// Adds convolutions until the feature map is about 4 by 4, and gives their number.
int add_convolutions(std::vector<std::string>& layers, const std::vector<int>& size, int64_t steps) {
  // The moving statistics must have forgotten their first values by the end of a short run.
  const double momentum = steps < 100 ? 0.5 : 0.9;
  int count = 0;
  const auto add = [&](int filters, const char* more) {
    layers.push_back(
        format_text("Conv2D: {{filters: {}, kernel_size: 3, {}padding: same, use_bias: false}}", filters, more));
    layers.push_back(format_text("BatchNormalization: {{momentum: {}}}", momentum));
    layers.emplace_back("ReLU");
    ++count;
  };
  double side = std::sqrt(static_cast<double>(size.front()) * size.back());
  // A stride makes the largest maps cheap.
  while (side > 48) {
    add(count == 0 ? 16 : 32, "strides: 2, ");
    side /= 2;
  }
  add(32, "");
  for (int stage = 1; stage < 3 || side > 6; ++stage) {
    if (side > 6) {
      layers.emplace_back("MaxPooling2D: {padding: same}");
      side /= 2;
    }
    add(stage == 1 ? 64 : 128, "");
  }
  return count;
}

}  // namespace

Choice picture_model(const Problem& problem) {
  const Problem own = problem.with_small_validation();
  const int64_t rows = own.training_rows(), batch_size = rows < 300 ? 16 : (rows > 20'000 ? 64 : 32);
  // Few pictures need many passes, so the time grows only with the root of their number at first.
  const int64_t epochs = std::clamp<int64_t>(std::llround(1000 / std::sqrt(rows)), 8, 60);
  const int64_t steps = own.steps(epochs, batch_size);
  const std::vector<int> size = problem.source.size.empty() ? reading_size(problem.pictures) : problem.source.size;
  // A number may well be a place in the picture, which a shift would falsify.
  const bool shifts = !problem.has_numbers() && problem.train.find("augment") == nullptr;
  const bool has_columns = !problem.source.features.empty();

  std::vector<std::string> layers = {
      format_text("Normalization: {{axis: null{}}}", has_columns ? ", inputs: input_0" : "")};
  if (shifts) {
    layers.emplace_back(
        "RandomTranslation: {height_factor: 0.06, width_factor: 0.06, fill_mode: nearest, interpolation: nearest}");
  }
  const int convolutions = add_convolutions(layers, size, steps);
  layers.emplace_back("GlobalAveragePooling2D");
  layers.push_back(format_text("Dropout: {{rate: 0.2{}}}", has_columns ? ", name: picture" : ""));
  if (has_columns) {
    // A layer of their own makes the columns as many numbers as the picture is, which would else drown them.
    layers.insert(layers.end(), {"Dense: {units: 128, activation: relu, inputs: input_1, name: columns}",
                                 "Concatenate: {inputs: [picture, columns]}", "Dense: {units: 128, activation: relu}"});
  }

  Choice choice;
  choice.summary =
      format_text("a convnet of {} convolutions, for pictures of {} by {}", convolutions, size.front(), size.back());
  choice.comment = format_text(
      "A small convnet, trained from scratch.{} Add RandomFlip if a mirror image has the same target, and raise `size` "
      "if fine details matter. On photos, a pretrained base does far better.",
      shifts ? " Training shifts each picture a little." : "");
  choice.train.set("size", write_value(size));
  choice.model = config_of(format_text("layers: [{}]", layers));
  add_heads(choice.model, problem.heads);
  choice.compile = config_of(
      format_text("optimizer: {{AdamW: {{weight_decay: 0.05, learning_rate: {{CosineDecay: {{initial_learning_rate: 0, "
                  "warmup_target: 0.005, warmup_steps: {}, decay_steps: {}}}}}}}}}",
                  steps / 10, steps - steps / 10));
  const bool mixes_rows =
      std::ranges::any_of(problem.source.augment, [](const Layer& layer) { return layer.traits().mixes_rows; });
  if (mixes_rows && problem.heads.size() == 1 && problem.heads[0].activation == "softmax")
    choice.compile.set("loss", "categorical_crossentropy");
  choice.fit = Config::map({{"epochs", epochs}, {"batch_size", batch_size}});
  if (own.rule.fraction != 0) choice.fit.set("validation_split", own.rule.fraction);
  return choice;
}

}  // namespace lamina::detail
