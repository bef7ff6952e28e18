// The default model of text without a target: a small GPT that reads bytes.

#include <algorithm>

#include "jobs/defaults/choice.h"

namespace lamina::detail {
namespace {

struct TextSize {
  int64_t bytes = 0, windows = 0;
};

TextSize size_of_texts(const Examples& examples, int64_t length) {
  TextSize size;
  for (int64_t row = 0; row < examples.rows; ++row) {
    int64_t steps = 1;
    for (const std::vector<std::string>& texts : examples.texts) steps += std::ssize(texts[row]);
    size.bytes += steps;
    size.windows += (steps + length - 1) / length;
  }
  return size;
}

/// It gives the problem a `validation_split` if its text has enough that is new to validate on.
TrainingSamples open_with_validation(Problem& problem) {
  const Config* given = problem.fit.find("validation_split");
  if (problem.has_own_validation) return problem.open(problem.source);
  problem.rule.fraction = given != nullptr ? given->as_real() : 0.05;
  try {
    return problem.open(problem.source);
  } catch (const InputError&) {
    // Any other fault shows again below.
    if (given != nullptr) throw;
  }
  problem.rule.fraction = 0;
  return problem.open(problem.source);
}

}  // namespace

Choice small_gpt(Problem& problem) {
  Choice choice;
  Source& source = problem.source;
  if (!source.csv.empty() && problem.train.find("split") == nullptr) source.split = "random";
  const TrainingSamples samples = open_with_validation(problem);
  // Other columns suggest that a target has been forgotten.
  require(samples.encoding().left_out.empty() || !source.prompt.empty() || source.length,
          "it needs a 'target': the column that is to be predicted. For a language model of the texts alone, give a "
          "'length', such as 256.");

  // A prompt and its text must fit into one window.
  const int64_t length = source.length.value_or(source.prompt.empty() ? 128 : 1024);
  const TextSize size = size_of_texts(samples.training_examples(), length);
  const int width = size.bytes < 200'000 ? 64 : (size.bytes < 20'000'000 ? 128 : 256), blocks = width == 64 ? 2 : 4;
  // Two cores train on about this much in a few minutes.
  constexpr int64_t enough_bytes = 5'000'000;
  const int64_t epochs = problem.fit_setting("epochs", std::clamp<int64_t>(enough_bytes / size.bytes, 1, 30));
  const int64_t batch_size = problem.fit_setting("batch_size", 16), pass = (size.windows + batch_size - 1) / batch_size;
  const int64_t steps = epochs * problem.fit_setting("steps_per_epoch", pass), warmup = steps / 20;

  std::vector<std::string> layers = {
      format_text("ReversibleEmbedding: {{input_dim: 256, output_dim: {}, name: bytes}}", width)};
  layers.insert(
      layers.end(), blocks,
      format_text("TransformerDecoder: {{intermediate_dim: {}, num_heads: 4, rotary: true, normalize_first: true}}",
                  4 * width));
  layers.insert(layers.end(), {"LayerNormalization", "Reuse: {layer: bytes, call: {reverse: true}}"});
  choice.summary = format_text("a GPT of {} blocks that reads bytes", blocks);
  choice.comment =
      "The model predicts each byte from those before it, and `lamina generate` continues a text with it. More blocks, "
      "wider ones and more epochs all help if there is enough text. A pretrained model writes far better.";
  choice.train.set("length", length);
  choice.model = config_of(format_text("layers: [{}]", layers));
  choice.compile = config_of(format_text(
      "optimizer: {{AdamW: {{weight_decay: 0.1, beta_2: 0.99, global_clipnorm: 1, learning_rate: {{CosineDecay: "
      "{{initial_learning_rate: 0, warmup_target: {}, warmup_steps: {}, decay_steps: {}, alpha: 0.05}}}}}}}}",
      width > 128 ? 0.002 : 0.004, warmup, steps - warmup));
  choice.fit = Config::map({{"epochs", epochs}, {"batch_size", batch_size}});
  if (problem.validates() && epochs > 2)
    choice.fit.set("callbacks", config_of("[EarlyStopping: {patience: 3, restore_best_weights: true}]"));
  return choice;
}

}  // namespace lamina::detail
