#include "run/saving/saving.h"

#include <lamina/graph/internal/ir.h>
#include <lamina/graph/internal/narrow_storage.h>
#include <lamina/io/internal/keras.h>
#include <lamina/layers/internal/core.h>
#include <lamina/layers/internal/quantization.h>

#include "core/base/layer_classes.h"
#include "core/base/numbered_arrays.h"
#include "core/base/restoration.h"
#include "core/encoding/tokenizers.h"
#include "core/model/compile_config.h"
#include "core/model/model_state.h"
#include "core/model/provenance.h"
#include "core/model/run_outcome.h"
#include "core/optimizers/saved_state.h"
#include "core/optimizers/state.h"
#include "data/picture_reading.h"
#include "pretrained/record.h"
#include "run/onnx/export.h"
#include "run/saving/adapters.h"
#include "run/saving/data_meaning.h"
#include "run/saving/layer_weights.h"
#include "run/saving/old_hard_sigmoid.h"
#include "run/saving/quantized_layers.h"

namespace lamina {
namespace {

using detail::LayerVariables;
using detail::optimizer_of;
using detail::Restoration;

/// Calls `visit` with the key and the variables of each group that only a snapshot has. `has_slots` picks frozen
/// weights.
void for_each_snapshot_group(const Model& model,
                             const std::function<bool(const std::string&, const Variable&)>& has_slots,
                             const std::function<void(const std::string&, const Variables&)>& visit) {
  visit("run/metrics", detail::steps_of(model).objective.variables());
  const Variables weights = model.weights();
  for (size_t i = 0; i < weights.size(); ++i) {
    if (weights[i].trainable()) continue;
    const std::string key = format_text("run/frozen_slots/{}", i);
    if (has_slots(key, weights[i])) visit(key, model.optimizer().slots(weights[i]));
  }
}

enum class FileUse : uint8_t { keras, inference, checkpoint };

Tensors values_for_file(const LayerVariables& layer, const detail::WeightValues& merged, FileUse use) {
  Tensors values;
  for (const Variable& weight : layer.saved)
    values.push_back(merged.contains(weight.identity()) ? merged.at(weight.identity()) : detail::stored_value(weight));
  if (detail::quantization_of(layer.layer) == detail::Quantization::none) return values;
  const detail::AdapterBody* adapter = detail::adapter_of(layer.layer);
  return detail::quantized_values_for_file(layer.layer, values, adapter != nullptr ? adapter->a.read() : Tensor(),
                                           adapter != nullptr ? adapter->b.read() : Tensor(),
                                           use == FileUse::checkpoint);
}

io::ModelFile weights_of(const Model& model, FileUse use) {
  require(model.built(), "the model '{}' has no weights yet. Start it with an Input, or call it once.", model.name());
  const detail::EagerScope outside_traces;
  io::ModelFile file;
  const detail::WeightValues merged = detail::merged_kernels(model);
  for (const LayerVariables& layer : detail::variables_by_path(model)) {
    if (detail::is_adapter(layer.layer)) continue;
    file.weights[layer.path] = {layer.layer.name(), values_for_file(layer, merged, use)};
  }
  detail::write_quantization_modes(model, file);
  if (const Optimizer* optimizer = optimizer_of(model); optimizer != nullptr && use != FileUse::inference) {
    const Variables trained =
        use == FileUse::checkpoint ? model.trainable_weights() : detail::trainable_weights_in_config(model);
    detail::write_optimizer_state(file.weights, *optimizer, trained, false);
  }
  detail::write_picture_reading(model, file);
  detail::add_tokenizers_to(file, model);
  detail::write_pretrained(model, file);
  return file;
}

io::ModelFile whole_model(const Model& model, FileUse use) {
  io::ModelFile file = weights_of(model, use);
  file.architecture = model.config();
  if (!detail::has_lambda_loss(model)) file.compile = detail::saved_compile_settings(model);
  detail::provenance_of(model).add_to(file);
  // Keras's settings have no place for these.
  if (const Optimizer* optimizer = optimizer_of(model)) {
    detail::for_each_exclusion_key(model, [&](const Variable& weight, const std::string& key) {
      if (optimizer->state().is_excluded(weight)) file.extra_arrays[key] = tensor(1);
    });
  }
  return file;
}

io::ModelFile for_keras(const Model& model, FileUse use = FileUse::keras) {
  io::ModelFile file = whole_model(model, use);
  file.architecture = detail::config_for_keras(model);
  // Keras fails on an optimizer that is null, and takes its default for one that is absent.
  if (!file.compile.is_null() && optimizer_of(model) == nullptr) file.compile.take("optimizer");
  detail::replace_old_hard_sigmoid(model, file);
  return file;
}

io::ModelFile without_architecture(const Model& model, FileUse use) {
  io::ModelFile file = weights_of(model, use);
  detail::provenance_of(model).add_to(file);
  detail::add_vocabularies_to(file, model);
  detail::settle_hard_sigmoid(model, file);
  return file;
}

}  // namespace

void detail::for_each_exclusion_key(const Model& model,
                                    const std::function<void(const Variable&, const std::string&)>& visit) {
  for (const LayerVariables& layer : variables_by_path(model)) {
    for (size_t i = 0; i < layer.saved.size(); ++i) visit(layer.saved[i], format_text("{}/no_decay/{}", layer.path, i));
  }
}

Config detail::decay_exclusions_of(const Model& model) {
  const Optimizer* optimizer = optimizer_of(model);
  return optimizer != nullptr ? optimizer->state().exclusions() : Config();
}

void detail::check_savable(const Model& model) { for_keras(model); }

void detail::save_with_outcome(const Model& model, const std::string& path, const Config& outcome) {
  io::ModelFile file = for_keras(model);
  if (!outcome.is_null()) file.extra_state.set(outcome_key, outcome);
  io::write_keras_file(path, file, registered_layer_class);
  set_outcome(model, outcome);
}

void Model::save(const std::string& path) const {
  if (path.ends_with(".onnx")) return detail::write_onnx(*this, path);
  require(path.ends_with(".keras"), "a model is saved as a `.keras` file, which is all that Keras opens; got '{}'.",
          path);
  io::write_keras_file(path, for_keras(*this), detail::registered_layer_class);
}

void Model::save_weights(const std::string& path) const {
  require(path.ends_with(".weights.h5"),
          "weights are saved as a `.weights.h5` file, which is all that Keras opens; got '{}'.", path);
  io::write_weights_file(path, without_architecture(*this, FileUse::keras), detail::registered_layer_class);
}

void detail::save_for_inference(const Model& model, const std::string& path) {
  if (path.ends_with(".keras"))
    return io::write_keras_file(path, for_keras(model, FileUse::inference), registered_layer_class);
  io::write_weights_file(path, without_architecture(model, FileUse::inference), registered_layer_class);
}

io::ModelFile detail::checkpoint_of(const Model& model) {
  io::ModelFile file = whole_model(model, FileUse::checkpoint);
  write_adapters(model, file);
  for (const LayerVariables& layer : variables_by_path(model)) {
    for (size_t i = 0; i < layer.unsaved.size(); ++i) file.extra_arrays[unsaved_key(layer.path, i)] = layer.unsaved[i];
  }
  return file;
}

io::ModelFile detail::snapshot_of(const Model& model) {
  io::ModelFile file = checkpoint_of(model);
  const Optimizer optimizer = model.optimizer();
  if (optimizer.iterations().item<int64_t>() == 0)
    write_optimizer_state(file.weights, optimizer, model.trainable_weights(), true);
  for_each_snapshot_group(
      model, [&](const std::string& /*key*/, const Variable& weight) { return optimizer.has_slots(weight); },
      [&](const std::string& key, const Variables& variables) { add_numbered(file, key, variables); });
  return file;
}

Restoration detail::restoration_of(const Model& model, const io::ModelFile& snapshot) {
  Restoration restoration;
  const LoadedLayers loaded = add_layer_weights(restoration, model, snapshot, Matching::by_position, false);
  add_pretrained(restoration, model, snapshot, loaded.paths);
  add_picture_reading(restoration, model, snapshot);
  require(has_optimizer_state(snapshot.weights) &&
              add_optimizer_state(restoration, model.optimizer(), model.trainable_weights(), snapshot.weights),
          "its optimizer's state does not fit this optimizer and these trainable weights.");
  for_each_snapshot_group(
      model, [&](const std::string& key, const Variable& /*weight*/) { return !numbered_in(snapshot, key).empty(); },
      [&](const std::string& key, const Variables& variables) {
        restoration.add(variables, numbered_in(snapshot, key), format_text("'{}'", key));
      });
  return restoration;
}

}  // namespace lamina
