// The default model of a table. tools/bench/tables.py measures it against gradient boosting.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "data/table_layout.h"
#include "jobs/defaults/choice.h"
#include "jobs/defaults/free_text.h"

namespace lamina::detail {
namespace {

/// What follows from the number of training rows.
struct TableRecipe {
  int64_t units, batch_size, epochs, patience;
};

TableRecipe table_recipe(int64_t rows) {
  if (rows < 1'000) return {128, 32, 200, 25};
  if (rows < 4'000) return {128, 64, 150, 20};
  if (rows < 50'000) return {256, 128, 100, 12};
  return {256, 256, 30, 4};
}

/// A few sums of each text's words join the encoded columns. The L1 penalty silences the words that tell nothing, by
/// which the model could learn its rows by heart. It falls with the root of the rows, as a chance correlation does.
std::string text_branches(const std::vector<std::vector<std::string>>& texts) {
  std::string layers, joined;
  for (size_t i = 0; i < texts.size(); ++i) {
    Config vectorization = vectorization_for(texts[i]);
    vectorization.set("inputs", format_text("input_{}", i));
    layers += fmt::format(
        "TextVectorization: {}, Dropout: {{rate: 0.2}}, Dense: {{units: 8, use_bias: false, kernel_initializer: "
        "{{RandomNormal: {{stddev: 0.01}}}}, kernel_regularizer: {{L1: {{l1: {:.2g}}}}}, name: words_{}}}, ",
        to_text(vectorization), 0.05 / std::sqrt(texts[i].size()), i);
    joined += format_text("words_{}, ", i);
  }
  return texts.empty() ? "" : format_text("{}Concatenate: {{inputs: [{}input_{}]}}, ", layers, joined, texts.size());
}

/// Each epoch ends on the moving average of its weights. That gains much of what an ensemble would, at no cost, and
/// needs no schedule, so training may stop at any epoch.
Config averaging_optimizer(int64_t epoch_steps) {
  const auto averaged_steps = static_cast<double>(std::clamp<int64_t>(epoch_steps, 2, 500));
  return config_of(
      fmt::format("{{optimizer: {{AdamW: {{learning_rate: 0.01, weight_decay: 0.1, global_clipnorm: 1, use_ema: true, "
                  "ema_momentum: {:.3f}, ema_overwrite_frequency: {}}}}}}}",
                  1 - 1 / averaged_steps, epoch_steps));
}

}  // namespace

Choice table_model(const Problem& given) {
  const InputColumns inputs = input_columns(given.source);
  if (!inputs.has_others) return text_model(given, inputs.texts);

  const Problem problem = given.with_small_validation();
  Choice choice;
  Source source = problem.source;
  if (!inputs.texts.empty() && source.text.empty()) {
    source.drop.insert(source.drop.end(), inputs.texts.begin(), inputs.texts.end());
    Names features;
    for (const TrainingSamples others = problem.open(source); const ColumnEncoding& column : others.encoding().features)
      features.push_back(column.name);
    source = problem.source;
    source.text = inputs.texts;
    source.features = features;
    choice.train = Config::map({{"text", source.text.config()}, {"features", features.config()}});
  }
  const TrainingSamples samples = problem.open(source);
  const Examples& examples = samples.training_examples();
  const TableRecipe recipe = table_recipe(examples.rows);

  if (source.standardize) {
    for (const char* option : {"robust", "calendar", "weigh_columns"}) choice.train.set(option, true);
    choice.train.set("bins", 48);
  }
  const std::string hidden =
      format_text("Dense: {{units: {}, activation: silu}}, Dropout: {{rate: 0.1}}", recipe.units);
  choice.model = config_of(format_text("{{layers: [{}{}{}, {}]}}", text_branches(examples.texts),
                                       source.standardize ? "" : "Normalization, ", hidden, hidden));
  add_heads(choice.model, problem.heads);

  const int64_t batch_size = problem.fit_setting("batch_size", recipe.batch_size);
  const int64_t pass = (examples.rows + batch_size - 1) / batch_size;
  choice.compile = averaging_optimizer(std::min(pass, problem.fit_setting("steps_per_epoch", pass)));
  // Without rows to validate on, nothing would stop it from learning the noise.
  choice.fit.set("epochs", problem.validates() ? recipe.epochs : 2 * recipe.patience);
  choice.fit.set("batch_size", batch_size);
  // Kept for each row, the texts' multi-hot words would take far more memory than making them anew takes time.
  if (!inputs.texts.empty()) choice.fit.set("cache_frozen", false);
  if (problem.rule.fraction != 0) choice.fit.set("validation_split", problem.rule.fraction);
  if (problem.validates()) {
    choice.fit.set("callbacks", config_of(format_text("[EarlyStopping: {{patience: {}, restore_best_weights: true}}]",
                                                      recipe.patience)));
  }

  choice.summary = format_text("a network of 2 hidden layers of {} units", recipe.units);
  if (!inputs.texts.empty()) choice.summary += ", which also reads the words of " + quoted_names(inputs.texts);
  // With `features` listed, training has no cause to name them.
  if (!inputs.texts.empty() && !inputs.left_out.empty())
    choice.summary += format_text(", and leaves out {}", quoted_names(inputs.left_out));
  choice.comment =
      "Two hidden layers read the encoded columns. Each epoch ends on the moving average of its weights, so "
      "ema_overwrite_frequency is the number of steps in an epoch: change it with batch_size.";
  return choice;
}

}  // namespace lamina::detail
