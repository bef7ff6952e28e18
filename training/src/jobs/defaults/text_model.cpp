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

/// Adds `reader`, and the layers that make a vector of length 1 of its result. Their names end in `suffix`.
void add_text_vector(Texts& layers, const std::string& reader, const std::string& suffix) {
  layers.push_back(reader);
  // The first slot counts unknown tokens. New texts have far more of those than the training texts.
  layers.push_back(format_text("ops.GetItem: {{key: ['...', {{start: 1}}], name: known{}}}", suffix));
  // Keras's IDF gives a common token so little weight that rare ones drown it, even where it alone tells the class.
  layers.push_back(format_text("ops.Sign: {{name: present{}}}", suffix));
  layers.push_back(format_text("Add: {{inputs: [known{0}, present{0}]}}", suffix));
  layers.push_back(suffix.empty() ? "UnitNormalization" : format_text("UnitNormalization: {{name: text{}}}", suffix));
}

Texts text_layers(const std::vector<Texts>& columns, int64_t most_tokens, bool is_pair) {
  const bool has_several = columns.size() > 1;
  Texts layers;
  Names joined;
  for (size_t i = 0; i < columns.size(); ++i) {
    const Tokens tokens = tokens_for(columns[i]);
    const std::string suffix = has_several ? format_text("_{}", i) : "";
    const std::string reader =
        format_text("TextVectorization: {{{}, max_tokens: {}, pad_to_max_tokens: true, output_mode: tf_idf{}}}",
                    tokens.arguments, std::clamp<int64_t>(tokens.most, 2, most_tokens),
                    has_several ? format_text(", inputs: input{0}, name: tokens{0}", suffix) : "");
    add_text_vector(layers, is_pair && i == 1 ? "Reuse: {layer: tokens_0, inputs: input_1}" : reader, suffix);
    joined.push_back("text" + suffix);
  }
  if (is_pair) {
    // One number must be able to weigh as much as thousands of tokens. The axis counts from the end, because
    // Keras takes these vectors to have one more axis while it builds the model.
    layers.insert(layers.end(),
                  {"Dot: {axes: -1, inputs: [text_0, text_1]}", "Rescaling: {scale: 10, name: likeness}"});
    joined.emplace_back("likeness");
  }
  if (has_several) layers.push_back(format_text("Concatenate: {{inputs: {}}}", joined.config()));
  return layers;
}

/// The rates are those that scored best on the sets of tools/bench/texts.py that are marked as tuned on.
void choose_text_training(const Problem& problem, bool is_pair, Choice& choice) {
  const int64_t rows = problem.training_rows();
  const int64_t batch_size = problem.fit_setting("batch_size", rows > 10'000 ? 64 : 32);
  // A few texts need more passes, to get enough steps.
  constexpr int64_t fewest_steps = 80;
  int64_t epochs = std::max<int64_t>(rows > 50'000 ? 2 : (rows > 10'000 ? 4 : 6),
                                     std::min(fewest_steps * batch_size / rows, fewest_steps / 4));
  // A squared error goes on fitting noise, where a cross-entropy slows down. So it takes small steps until it stops.
  const bool stops_early = problem.has_numbers() && problem.validates();
  if (stops_early) epochs *= 5;
  const double rate = problem.has_numbers() ? 0.1 : (is_pair ? 1 : 3);
  // With a large epsilon, a token's weight grows with the evidence for it, as under an L2 penalty. With Adam's usual
  // one, a token that occurs once moves as far as any. The loss is a mean over the rows, and over several labels.
  const int64_t labels = problem.heads[0].activation == "softmax" ? 1 : problem.heads[0].units;
  const auto epsilon = static_cast<float>(0.32 / static_cast<double>(batch_size * labels));
  const std::string schedule = format_text("CosineDecay: {{initial_learning_rate: {}, decay_steps: {}}}", rate,
                                           problem.steps(epochs, batch_size));
  choice.compile =
      config_of(format_text("optimizer: {{Adam: {{epsilon: {}, learning_rate: {{{}}}}}}}", epsilon, schedule));
  // The vectors are nearly all zeros, so they are quick to make and wasteful to keep.
  choice.fit = Config::map({{"epochs", epochs}, {"batch_size", batch_size}, {"cache_frozen", false}});
  if (problem.rule.fraction != 0) choice.fit.set("validation_split", problem.rule.fraction);
  if (stops_early) choice.fit.set("callbacks", config_of("[EarlyStopping: {patience: 3, restore_best_weights: true}]"));
}

}  // namespace

Choice text_model(const Problem& problem, const Names& columns) {
  const Problem own = problem.with_small_validation();
  Source source = problem.source;
  source.text = columns;
  source.features.clear();
  const TrainingSamples samples = own.open(source);
  const std::vector<Texts>& texts = samples.training_examples().texts;
  const bool is_pair = texts.size() == 2 && covers(texts[0], texts[1]);

  // A step takes time for each weight, however short its texts are.
  constexpr int64_t most_weights = 4'000'000;
  int64_t units = 0;
  for (const TargetHead& head : problem.heads) units += head.units;
  const int64_t most_tokens = std::clamp<int64_t>(most_weights / units, 5'000, 50'000) / std::ssize(texts);

  Choice choice;
  const std::string tokens = tokens_for(texts[0]).name;
  choice.summary = format_text("a linear model of the TF-IDF of {}", tokens);
  choice.comment = format_text(
      "A text becomes the TF-IDF of its known {}, plus 1 for each that is present, scaled to length 1.{} The last "
      "layer "
      "weighs these numbers. A pretrained model often does better, above all on few texts.",
      tokens, is_pair ? " One more number says how alike the two texts are." : "");
  if (!columns.empty()) choice.train.set("text", columns.config());
  choice.model = config_of(format_text("layers: [{}]", text_layers(texts, most_tokens, is_pair)));
  add_heads(choice.model, problem.heads);
  choose_text_training(own, is_pair, choice);
  return choice;
}

}  // namespace lamina::detail
