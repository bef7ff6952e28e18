// What quantizing does to a model's size and outputs.

#include "jobs/quantized_conversion.h"

#include <lamina/graph/internal/narrow_storage.h>
#include <lamina/layers/internal/core.h>
#include <lamina/layers/internal/quantization.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <span>

#include "core/model/output_kinds.h"
#include "core/model/text_form.h"
#include "data/model_data.h"
#include "data/next_tokens.h"
#include "data/picture_labels.h"

namespace lamina::detail {
namespace {

int64_t bytes_in(const Tensors& values) {
  int64_t bytes = 0;
  for (const Tensor& value : values) bytes += static_cast<int64_t>(value.spec().bytes());
  return bytes;
}

/// Puts back whatever the model writes as it predicts, such as a stateful RNN's state or a seed.
Tensors predict_without_effect(const Model& model, const Dataset& data) {
  Variables variables;
  for (const LayerVariables& each : variables_by_path(model)) {
    variables.insert(variables.end(), each.saved.begin(), each.saved.end());
    variables.insert(variables.end(), each.unsaved.begin(), each.unsaved.end());
  }
  const Tensors values = stored_values(variables);
  Tensors outputs = model.predict(data);
  for (size_t i = 0; i < variables.size(); ++i) variables[i].assign(values[i]);
  return outputs;
}

/// Counts the layers in `holder` as the file has them. Keras's files cannot hold each quantized layer in int8.
void count_layers(const Layer& holder, const std::string& path, bool is_keras_file, std::set<const Quantizable*>& seen,
                  Conversion& done) {
  // An attention's projections go by its name.
  const bool is_attention = holder.traits().input_form == InputForm::query_value_key;
  for (const Layer& layer : holder.layers()) {
    const std::string name = path.empty() ? layer.name() : (is_attention ? path : path + "/" + layer.name());
    count_layers(layer, name, is_keras_file, seen, done);
    const Quantizable* host = as_quantizable(layer);
    if (host == nullptr || !seen.insert(host).second) continue;
    if ((is_keras_file ? host->written_quantization() : host->quantization()) != Quantization::none) {
      ++done.quantized_layers;
      continue;
    }
    if (done.float_layers.empty() || done.float_layers.back() != name) done.float_layers.push_back(name);
    if (host->quantization() == Quantization::none) continue;
    const Tensors values = stored_values(host->saved_variables());
    done.bytes_after += bytes_in(host->in_floats(values)) - bytes_in(values);
  }
}

/// Two rows of zeros are alike, and a row of zeros is like no other.
double cosine_between(std::span<const float> one, std::span<const float> other) {
  double product = 0, one_squared = 0, other_squared = 0;
  for (size_t i = 0; i < one.size(); ++i) {
    product += double{one[i]} * other[i];
    one_squared += double{one[i]} * one[i];
    other_squared += double{other[i]} * other[i];
  }
  if (one_squared == 0 || other_squared == 0) return one_squared == other_squared ? 1 : 0;
  return product / std::sqrt(one_squared * other_squared);
}

std::optional<double> share_of_changed_labels(const Model& model, size_t output, const Tensor& before,
                                              const Tensor& after) {
  const OutputKind kind = kind_of(model, output);
  // Nothing says that the plain numbers of a model without a loss are classes.
  if (!kind.is_probability() && !(model.compiled() && predicts_classes(model, output))) return {};
  const bool has_label_a_unit = before.rank() < 2 || before.shape().back() == 1 || predicts_labels(model) ||
                                kind.form == OutputKind::Form::probabilities;
  const auto labels = [&](const Tensor& scores) {
    return has_label_a_unit ? ops::greater(scores, threshold_of(model, output)) : ops::argmax(scores, -1);
  };
  return ops::mean(ops::cast(ops::not_equal(labels(before), labels(after)), DType::float64)).item<double>();
}

/// A language model's logits may share a large offset, so their cosine stays near 1 while its choices change. The
/// padding at a text's end does not count.
std::optional<double> share_of_changed_tokens(const TextForm& form, const Dataset& texts, const Tensor& before,
                                              const Tensor& after) {
  const int32_t pad_id = form.tokenizer != nullptr ? form.tokenizer->pad_id() : boundary_byte;
  const Ints is_changed = ops::not_equal(ops::argmax(before, -1), ops::argmax(after, -1)).to_vector<int64_t>();
  const int64_t width = std::ssize(is_changed) / texts.rows();
  int64_t tokens = 0, changed = 0;
  for (int64_t row = 0; row < texts.rows(); ++row) {
    const Ints ids = texts.read({&row, 1}).x[0].to_vector<int64_t>();
    int64_t length = std::min<int64_t>(std::ssize(ids), width);
    while (length > 1 && ids[length - 1] == pad_id) --length;
    tokens += length;
    for (int64_t i = 0; i < length; ++i) changed += is_changed[row * width + i];
  }
  if (tokens == 0) return {};
  return static_cast<double>(changed) / static_cast<double>(tokens);
}

OutputChange change_of(const Model& model, size_t output, const Tensor& before, const Tensor& after) {
  OutputChange change = {.name = model.output_names().at(output), .rows = before.shape()[0]};
  const Tensor old_floats = ops::cast(before, DType::float32), new_floats = ops::cast(after, DType::float32);
  const std::span<const float> old_values = old_floats.values<float>(), new_values = new_floats.values<float>();
  if (old_values.empty()) return change;
  for (size_t i = 0; i < old_values.size(); ++i) {
    const double difference = old_values[i] == new_values[i] ? 0 : std::abs(double{old_values[i]} - new_values[i]);
    // NaN must show.
    if (std::isnan(difference) || difference > change.largest_difference) change.largest_difference = difference;
    change.mean_difference += difference / static_cast<double>(old_values.size());
  }
  const size_t width = old_values.size() / change.rows;
  for (size_t first = 0; width > 1 && first < old_values.size(); first += width) {
    const double cosine = cosine_between(old_values.subspan(first, width), new_values.subspan(first, width));
    if (!change.least_cosine || std::isnan(cosine) || cosine < *change.least_cosine) change.least_cosine = cosine;
  }
  change.changed_labels = share_of_changed_labels(model, output, before, after);
  return change;
}

bool is_large(const OutputChange& change, const Tensor& before) {
  if (change.changed_labels) return *change.changed_labels > 0.05;
  if (change.least_cosine) return *change.least_cosine < 0.95;
  const double spread = ops::mean(ops::abs(before - ops::mean(before))).item<double>();
  return change.rows > 1 && change.mean_difference > spread / 20;
}

}  // namespace

Conversion quantize_and_compare(const Model& model, const std::string& from, const std::string& to,
                                const ConvertOptions& options) {
  Conversion done = {.bytes_before = bytes_in(stored_values(model.weights()))};
  std::optional<Dataset> data;
  Tensors before;
  if (!options.x.empty()) {
    data = inputs_to_predict(model, options.x, to);
    before = predict_without_effect(model, *data);
  }
  located({from}, [&] { model.quantize(options.quantize); });
  done.bytes_after = bytes_in(stored_values(model.weights()));
  std::set<const Quantizable*> seen;
  count_layers(model, "", !to.ends_with(".onnx"), seen, done);
  if (!data) return done;
  const Tensors after = predict_without_effect(model, *data);
  for (size_t i = 0; i < after.size(); ++i) {
    OutputChange& change = done.outputs.emplace_back(change_of(model, i, before[i], after[i]));
    if (const std::optional<TextForm> form = text_form_of(model); form && change.rows > 0 && is_language_model(model))
      change.changed_labels = share_of_changed_tokens(*form, *data, before[i], after[i]);
    if (options.quantize != "int8" || !is_large(change, before[i])) continue;
    warn(
        format_text("the output '{}' has moved far. If the model's inputs or inner values differ much in scale, "
                    "--quantize int8_weights keeps it closer.",
                    change.name));
  }
  return done;
}

}  // namespace lamina::detail
