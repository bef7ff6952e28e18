// The default model of text: a linear model of TF-IDF. docs/performance.md compares it with scikit-learn's.

#include <algorithm>

#include "jobs/defaults/choice.h"

namespace lamina::detail {
namespace {

using Texts = std::vector<std::string>;

/// How a TextVectorization cuts texts up.
struct Tokens {
  /// Its arguments for that.
  std::string arguments;
  /// For the summary.
  std::string name;
  /// No vocabulary can be larger than the number of tokens in the texts.
  int64_t most = 0;
};

/// Runs of characters find a word's stem, outlast typing errors and need no spaces, so they score best. Words are
/// several times fewer, and catch up where there is much text.
Tokens tokens_for(const Texts& texts) {
  constexpr int64_t most_characters = 5'000'000, longest_mean_word = 15, shortest_mean_sentence = 30;
  int64_t bytes = 0, characters = 0, words = 0;
  for (const std::string& text : texts) {
    bytes += std::ssize(text);
    characters += std::ranges::count_if(text, [](unsigned char c) { return (c & 0xC0) != 0x80; });
    words += 1 + std::ranges::count(text, ' ');
  }
  const auto runs = [&](int shortest, int longest) {
    Ints lengths = numbers_below(longest + 1);
    lengths.erase(lengths.begin(), lengths.begin() + shortest);
    return Tokens{format_text("standardize: lower, split: character, ngrams: {}", write_value(lengths)),
                  format_text("runs of {} to {} characters", shortest, longest), characters * std::ssize(lengths)};
  };
  const bool has_words = characters <= longest_mean_word * words;
  if (has_words && characters > most_characters) return {"ngrams: 2", "words and pairs of words", 2 * words};
  // A character of Chinese, Japanese or Korean takes three bytes, and says as much as a syllable.
  if (bytes > 2 * characters) return runs(1, 2);
  return characters < shortest_mean_sentence * std::ssize(texts) ? runs(1, 4) : runs(3, 5);
}

/// Whether the first texts have nearly all runs of three bytes that the second have, so that one vocabulary, which is
/// learned from the first, serves both.
bool covers(const Texts& first, const Texts& second) {
  constexpr uint32_t run_mask = (1U << 24) - 1;
  const auto for_each_run = [](const Texts& texts, const auto& use) {
    for (const std::string& text : texts) {
      uint32_t run = 0;
      for (const unsigned char byte : text) use(run = (run << 8 | byte) & run_mask);
    }
  };
  std::vector<bool> is_known(run_mask + 1);
  for_each_run(first, [&](uint32_t run) { is_known[run] = true; });
  int64_t known = 0, all = 0;
  for_each_run(second, [&](uint32_t run) {
    known += is_known[run] ? 1 : 0;
    ++all;
  });
  return 5 * known >= 4 * all;
}

/// `more` are further arguments.
std::string vectorization(const Tokens& tokens, int64_t most_tokens, const std::string& more) {
  return format_text("TextVectorization: {{{}, max_tokens: {}, pad_to_max_tokens: true, output_mode: tf_idf{}}}",
                     tokens.arguments, std::clamp<int64_t>(tokens.most, 2, most_tokens), more);
}

/// The first slot counts unknown tokens. New texts have far more of those than the training texts.
constexpr auto without_unknown = "ops.GetItem: {key: ['...', {start: 1}]}";

Texts layers_for_several(const std::vector<Texts>& columns, const std::vector<Tokens>& tokens, int64_t most_tokens) {
  const bool is_pair = columns.size() == 2 && covers(columns[0], columns[1]);
  Texts layers;
  Names joined;
  for (size_t i = 0; i < columns.size(); ++i) {
    layers.push_back(is_pair && i == 1 ? "Reuse: {layer: tokens_0, inputs: input_1}"
                                       : vectorization(tokens[i], most_tokens,
                                                       format_text(", inputs: input_{}, name: tokens_{}", i, i)));
    layers.emplace_back(without_unknown);
    joined.push_back(format_text("text_{}", i));
    layers.push_back(format_text("UnitNormalization: {{name: {}}}", joined.back()));
  }
  if (is_pair) {
    // One number must weigh as much as thousands of tokens, though its weight moves no faster than theirs.
    layers.insert(layers.end(), {"Dot: {axes: 1, inputs: [text_0, text_1]}", "Rescaling: {scale: 10, name: likeness}"});
    joined.emplace_back("likeness");
  }
  layers.push_back(format_text("Concatenate: {{inputs: {}}}", joined.config()));
  return layers;
}

void choose_text_training(const Task& task, Choice& choice) {
  const int64_t rows = task.training_rows();
  const int64_t batch_size = task.fit_setting("batch_size", rows > 10'000 ? 64 : 32);
  // A few texts need more passes, to get enough steps.
  constexpr int64_t fewest_steps = 40;
  const int64_t epochs = std::max<int64_t>(rows > 50'000 ? 2 : (rows > 10'000 ? 4 : 6),
                                           std::min(fewest_steps * batch_size / rows, fewest_steps));
  const bool has_numbers = task.has_numbers();
  // With a large epsilon, a token's weight grows with the evidence for it, as under an L2 penalty. With Adam's usual
  // one, a token that occurs once moves as far as any. A loss over several labels is their mean.
  const int64_t labels = task.heads[0].activation == "softmax" ? 1 : task.heads[0].units;
  const double epsilon = 0.032 / static_cast<double>(batch_size * labels);
  choice.compile =
      config_of(format_text("optimizer: {{Adam: {{epsilon: {}, learning_rate: {{CosineDecay: {{initial_learning_rate: "
                            "{}, decay_steps: {}}}}}}}}}",
                            static_cast<float>(epsilon), has_numbers ? 0.02 : 0.4, task.steps(epochs, batch_size)));
  // The vectors are nearly all zeros, and take far less time to make than memory to keep.
  choice.fit = Config::map({{"epochs", epochs}, {"batch_size", batch_size}, {"cache_frozen", false}});
  if (task.rule.fraction != 0) choice.fit.set("validation_split", task.rule.fraction);
  if (has_numbers && task.validates())
    choice.fit.set("callbacks", config_of("[EarlyStopping: {patience: 3, restore_best_weights: true}]"));
}

}  // namespace

Choice text_model(const Task& task, const Names& columns) {
  const Task own = task.with_small_validation();
  Source source = task.source;
  source.text = columns;
  const TrainingSamples samples = own.open(source);
  const std::vector<Texts>& texts = samples.training_examples().texts;
  std::vector<Tokens> tokens;
  tokens.reserve(texts.size());
  for (const Texts& column : texts) tokens.push_back(tokens_for(column));

  // A step takes time for each weight, however short its texts are.
  constexpr int64_t most_weights = 4'000'000;
  int64_t units = 0;
  for (const Head& head : task.heads) units += head.units;
  const int64_t most_tokens = std::clamp<int64_t>(most_weights / units / 1000 * 1000, 5'000, 50'000);
  const Texts layers = texts.size() == 1
                           ? Texts{vectorization(tokens[0], most_tokens, ""), without_unknown, "UnitNormalization"}
                           : layers_for_several(texts, tokens, most_tokens);

  Choice choice = {.summary = format_text("a linear model of the TF-IDF of {}", tokens[0].name)};
  choice.comment = format_text(
      "A text becomes the TF-IDF of its {}, without the count of unknown ones, scaled to length 1. The last layer "
      "weighs each of them. A pretrained model often does better, above all on few texts.",
      tokens[0].name);
  if (!columns.empty()) choice.train.set("text", columns.config());
  choice.model = config_of(format_text("layers: [{}]", layers));
  add_heads(choice.model, task.heads);
  choose_text_training(own, choice);
  return choice;
}

}  // namespace lamina::detail
