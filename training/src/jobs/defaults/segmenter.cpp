// The default model for masks: a small U-Net.

#include <algorithm>
#include <cmath>

#include "jobs/defaults/choice.h"

namespace lamina::detail {
namespace {

/// A step's cost grows with the pixels, and on a processor more than these make a run last hours.
constexpr double most_segmented_pixels = 128 * 128;
constexpr int first_filters = 16, most_filters = 128, most_poolings = 4, least_pooled_side = 8;

/// The pictures' own shape, as far as it is small. Sides that 8 divides can be halved and doubled without a rest.
std::vector<int> segmented_size(const Problem& problem) {
  if (!problem.source.size.empty()) return {problem.source.size.front(), problem.source.size.back()};
  const PictureLook& look = problem.pictures;
  const double scale = std::min(1.0, std::sqrt(most_segmented_pixels / look.height / look.width));
  const auto side = [&](int own) {
    return scale == 1 ? own : 8 * std::max(1, static_cast<int>(std::lround(own * scale / 8)));
  };
  return {side(look.height), side(look.width)};
}

std::string two_convolutions(int level, const std::string& name) {
  const std::string convolution = format_text(
      "Conv2D: {{filters: {}, kernel_size: 3, padding: same, use_bias: false}}, BatchNormalization: {{momentum: 0.9}}",
      std::min(first_filters << level, most_filters));
  return format_text("{}, ReLU, {}, ReLU: {{name: {}}}, ", convolution, convolution, name);
}

/// The way down from `level` and up again, with the skip connection beside it.
std::string unet_from(int level, int height, int width) {
  const std::string down = format_text("down_{}", level), up = format_text("up_{}", level);
  std::string layers = two_convolutions(level, down);
  if (level == most_poolings || std::min(height, width) < 2 * least_pooled_side) return layers;
  const std::string enlarge = height % 2 == 0 && width % 2 == 0
                                  ? format_text("UpSampling2D: {{name: {}}}", up)
                                  : format_text("Resizing: {{height: {}, width: {}, name: {}}}", height, width, up);
  return format_text("{}MaxPooling2D, {}{}, Concatenate: {{inputs: [{}, {}]}}, {}", layers,
                     unet_from(level + 1, height / 2, width / 2), enlarge, up, down,
                     two_convolutions(level, format_text("joined_{}", level)));
}

}  // namespace

Choice segmenter(const Problem& problem) {
  const std::vector<int> size = segmented_size(problem);
  Source source = problem.source;
  source.size = size;
  const size_t classes = problem.open(source).encoding().class_names().size();

  Choice choice;
  choice.summary = format_text("a U-Net for {} classes", classes);
  choice.comment =
      "A U-Net halves the picture step by step to see whole objects, and doubles it again to draw their edges. Fine "
      "details need a larger `size`, and hard pictures more filters and epochs.";
  // With more classes, one may be the mirror image of another, as the left and the right lung are.
  choice.train = config_of(
      format_text("{{size: [{}, {}], augment: [{}RandomTranslation: {{height_factor: 0.1, width_factor: 0.1}}]}}",
                  size[0], size[1], classes == 2 ? "RandomFlip: {mode: horizontal}, " : ""));
  choice.model = config_of(
      format_text("{{layers: [Normalization, {}Conv2D: {{filters: {}, kernel_size: 1, activation: softmax}}]}}",
                  unet_from(0, size[0], size[1]), classes));

  // A small set needs more epochs for the same number of steps.
  constexpr int64_t batch_size = 8, wanted_steps = 1200;
  const int64_t epochs = std::clamp<int64_t>(wanted_steps * batch_size / problem.training_rows(), 10, 100);
  const int64_t steps = problem.steps(epochs, batch_size), warmup = steps / 20;
  // The cross-entropy counts pixels, so small classes hardly matter to it. Dice gives each class the same weight.
  choice.compile = config_of(format_text(
      "{{optimizer: {{Adam: {{learning_rate: {{CosineDecay: {{initial_learning_rate: 0.0003, warmup_target: 0.003, "
      "warmup_steps: {}, decay_steps: {}}}}}}}}}, loss: [categorical_crossentropy, Dice: {{axis: [0, 1, 2]}}], "
      "metrics: [accuracy, OneHotMeanIoU: {{num_classes: {}, name: iou}}]}}",
      warmup, std::max<int64_t>(steps - warmup, 1), classes));
  choice.fit = Config::map({{"epochs", epochs}, {"batch_size", batch_size}});
  if (problem.validates()) {
    choice.fit.set("callbacks",
                   config_of(format_text("[EarlyStopping: {{patience: {}, restore_best_weights: true}}]",
                                         std::max<int64_t>(problem.fit_setting("epochs", epochs) / 2, 5))));
  }
  return choice;
}

}  // namespace lamina::detail
