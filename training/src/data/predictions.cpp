// Predictions with names: labels, and the file that `lamina predict` writes.

#include <lamina/io/arrays.h>
#include <lamina/io/internal/arrays.h>
#include <lamina/io/internal/containers.h>
#include <lamina/io/internal/streams.h>
#include <lamina/io/internal/text.h>
#include <lamina/layers/internal/core.h>
#include <lamina/training/job.h>

#include <algorithm>
#include <cmath>

#include "core/model/model_state.h"
#include "core/model/output_kinds.h"
#include "data/encoded_arrays.h"
#include "data/horizons.h"
#include "data/mask_output.h"
#include "data/model_data.h"
#include "data/picture_labels.h"
#include "data/piped_input.h"
#include "data/source_opening.h"

namespace lamina {
namespace {

using detail::ColumnEncoding;
using detail::predicts_classes;
using detail::Purpose;

/// The targets of the model's encoding that this output predicts.
std::vector<ColumnEncoding> targets_of(const Model& model, size_t output) {
  const std::optional<detail::Encoding> encoding = detail::encoding_of(model);
  if (!encoding) return {};
  if (model.outputs().size() == 1) return encoding->targets;
  return output < encoding->targets.size() ? std::vector{encoding->targets[output]} : std::vector<ColumnEncoding>();
}

Config loss_of(const Model& model, size_t output) {
  if (!model.compiled()) return {};
  const std::optional<Loss> loss = detail::losses_of(model).at(output);
  return loss ? loss->config() : Config();
}

std::vector<std::string> column_names(const Model& model, size_t output, const Tensor& values) {
  std::vector<std::string> names;
  for (const ColumnEncoding& target : targets_of(model, output)) {
    const bool is_one_of_two = target.width() == 2 && values.shape().back() == 1;
    if (!target.is_category()) names.push_back(target.name);
    names.insert(names.end(), target.categories.begin() + (is_one_of_two ? 1 : 0), target.categories.end());
    // A sparse loss allows more units than classes.
    for (int64_t unit = std::ssize(names); target.is_category() && values.rank() == 2 && unit < values.shape()[1];
         ++unit)
      names.push_back(format_text("unused_{}", unit));
  }
  return names;
}

/// A kept column may be the true target, and two columns of one name would hide each other.
std::string beside(const std::vector<io::TextColumn>& kept, const std::string& name) {
  const bool is_taken = std::ranges::any_of(kept, [&](const io::TextColumn& column) { return column.name == name; });
  return is_taken ? "predicted_" + name : name;
}

/// A cross-entropy with `from_logits` says how its output becomes probabilities.
Tensor probabilities_of(const Model& model, size_t output, const Tensor& values) {
  const Config loss = loss_of(model, output), arguments = loss.is_map() ? loss.arguments() : Config();
  if (detail::kind_of(model, output).is_probability()) return values;
  const Config* from_logits = arguments.find("from_logits");
  require(from_logits != nullptr && from_logits->as_bool(),
          "--probabilities needs an output that gives them, or one whose loss has `from_logits`.");
  return io::folded(loss.class_name()).starts_with("binary") ? ops::sigmoid(values) : ops::softmax(values);
}

void write_table(const Model& model, const std::string& path, std::vector<io::TextColumn> texts, const Tensors& outputs,
                 const PredictFileOptions& options) {
  Tensors arrays;
  std::vector<std::vector<std::string>> names;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const bool has_classes = predicts_classes(model, i);
    if (options.labels && detail::predicts_labels(model)) {
      for (io::TextColumn& column : detail::label_columns(model, outputs[i]))
        texts.push_back({beside(texts, column.name), std::move(column.cells)});
      if (!options.probabilities) continue;
    } else if (options.labels && has_classes) {
      const std::vector<ColumnEncoding> targets = targets_of(model, i);
      const std::string unnamed = outputs.size() > 1 ? format_text("label_{}", i) : "label";
      texts.push_back({beside(texts, targets.empty() ? unnamed : targets[0].name), labels_of(model, outputs[i], i)});
      if (!options.probabilities) continue;
    }
    arrays.push_back(options.probabilities && has_classes ? probabilities_of(model, i, outputs[i]) : outputs[i]);
    for (std::string& name : names.emplace_back(column_names(model, i, outputs[i]))) name = beside(texts, name);
  }
  located({path}, [&] { io::write_csv(path, texts, arrays, names); });
}

struct PredictionInputs {
  Dataset data;
  std::vector<io::TextColumn> kept = {};
  std::shared_ptr<const detail::SeriesWindows> windows = {};
};

PredictionInputs read_inputs(const Model& model, const std::vector<std::string>& sources,
                             const PredictFileOptions& options) {
  const std::unique_ptr<detail::Samples> samples = detail::open_named(model, sources);
  if (samples == nullptr) {
    require(options.keep.empty(), "--keep needs a table as --x, to take the column from.");
    if (!options.encoded) detail::require_no_raw_arrays(model, sources, "--encoded");
    return {load_data(model, sources)};
  }
  const std::vector<std::string> paths = detail::paths_named(model, sources);
  const std::string place = paths.size() == 1 ? paths[0] : "--x";
  return located({place}, [&] {
    detail::Examples examples = samples->examples(samples->items(), options.keep);
    for (const std::string& note : samples->notes) warn(note);
    std::vector<io::TextColumn> kept = std::move(examples.kept);
    return PredictionInputs{dataset_for(model, samples->encoding, examples, place, Purpose::predicting),
                            std::move(kept), examples.series};
  });
}

}  // namespace

Dataset detail::inputs_to_predict(const Model& model, const std::vector<std::string>& x, const std::string& output) {
  const std::vector<std::string> sources = with_piped_input(model, x, output);
  io::require_not_input(output, paths_named(model, sources));
  return read_inputs(model, sources, {.encoded = true}).data;
}

/// Targets that are numbers may still be classes, as the loss shows.
bool detail::predicts_classes(const Model& model, size_t output) {
  const std::vector<ColumnEncoding> targets = targets_of(model, output);
  if (targets.size() > 1) return predicts_labels(model);
  if (!targets.empty() && targets[0].is_category()) return true;
  const Config loss = loss_of(model, output);
  // A pretrained model that has a head comes with its loss.
  if (loss.is_null()) return targets.empty() && heritage_of(model).pretrained == nullptr;
  const std::string name = io::folded(loss.class_name());
  return name.find("crossentropy") != name.npos || name.find("hinge") != name.npos;
}

std::vector<std::string> labels_of(const Model& model, const Tensor& predictions, size_t output) {
  require(output < model.outputs().size(), "the model has no output {}.", output);
  if (detail::predicts_labels(model)) return detail::joined_labels(model, predictions);
  require(predictions.rank() == 1 || predictions.rank() == 2,
          "labels need one class a row, but the output has shape {}.{}", predictions.shape(),
          predictions.rank() == 4 ? " For masks, give a folder as the output." : "");
  const std::vector<ColumnEncoding> targets = targets_of(model, output);
  const detail::Categories classes = targets.size() == 1 ? targets[0].categories : detail::Categories();
  const std::vector<float> scores = predictions.to_vector<float>();
  const int64_t width = predictions.rank() == 2 ? int64_t{predictions.shape()[1]} : 1;
  const int64_t choices = classes.empty() ? width : std::min(width, std::ssize(classes));
  const double threshold = width == 1 ? detail::threshold_of(model, output) : 0;
  std::vector<std::string> labels;
  for (auto row = scores.begin(); row != scores.end(); row += width) {
    if (std::any_of(row, row + width, [](float score) { return std::isnan(score); }))
      throw Error(format_text("the prediction for row {} is NaN, so it has no label.", labels.size()));
    const size_t best = width == 1 ? (*row > threshold ? 1 : 0) : std::max_element(row, row + choices) - row;
    labels.push_back(best < classes.size() ? classes[best] : to_text(best));
  }
  return labels;
}

void predict_file(const Model& model, const std::vector<std::string>& x, const std::string& output,
                  const PredictFileOptions& options) {
  if (detail::asks_for_masks(model, output))
    return detail::predict_masks(model, detail::with_piped_input(model, x, output), output, options);
  io::check_array_target(output, model.outputs().size());
  const bool is_table = io::is_standard_output(output) || io::folded(output).ends_with(".csv");
  if (!is_table && (options.labels || !options.keep.empty()))
    refuse_at({output}, "{} writes text, so the name must end in .csv.", options.labels ? "--labels" : "--keep");
  require(options.labels || !options.probabilities,
          "--probabilities goes with --labels. Without both, the model's outputs are written.");
  bool has_classes = false;
  for (size_t i = 0; options.labels && i < model.outputs().size(); ++i) has_classes |= predicts_classes(model, i);
  require(!options.labels || has_classes,
          "--labels needs a model that predicts classes, and this one predicts numbers.");

  const std::vector<std::string> sources = detail::with_piped_input(model, x, output);
  io::guard_output(output, detail::paths_named(model, sources));
  auto [data, kept, windows] = read_inputs(model, sources, options);
  Tensors outputs = model.predict(data, {.batch_size = options.batch_size});
  if (!is_table) return save_arrays(output, outputs);
  if (windows != nullptr) detail::spell_out_forecasts(*windows, *detail::encoding_of(model), kept, outputs);
  write_table(model, output, std::move(kept), outputs, options);
}

}  // namespace lamina
