#include "saving/saving.h"

#include <lamina/graph/detail/trace.h>
#include <lamina/io/detail/model_file.h>
#include <lamina/layers/detail/adaptation.h>
#include <lamina/layers/detail/inspect.h>

#include "model/compile_config.h"
#include "model/model_state.h"
#include "optimizers/saved_state.h"
#include "optimizers/state.h"
#include "saving/layer_weights.h"
#include "saving/numbered_arrays.h"
#include "saving/old_hard_sigmoid.h"
#include "saving/restoration.h"

namespace lamina {
namespace {

using detail::LayerVariables;
using detail::Matching;
using detail::optimizer_of;
using detail::Restoration;

/// Calls `visit` with each weight, and the key of the array that marks it as excluded from weight decay.
template <class Visit>
void for_each_exclusion_key(const Model& model, Visit visit) {
  for (const LayerVariables& layer : detail::variables_by_path(model)) {
    for (size_t i = 0; i < layer.saved.size(); ++i) visit(layer.saved[i], format_text("{}/no_decay/{}", layer.path, i));
  }
}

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

io::ModelFile weights_of(const Model& model) {
  require(model.built(), "the model '{}' has no weights yet. Start it with an Input, or call it once.", model.name());
  const detail::EagerScope outside_traces;
  io::ModelFile file;
  for (const LayerVariables& layer : detail::variables_by_path(model)) {
    file.weights[layer.path] = {layer.layer.name(), {layer.saved.begin(), layer.saved.end()}};
  }
  if (const Optimizer* optimizer = optimizer_of(model))
    detail::write_optimizer_state(file.weights, *optimizer, model.trainable_weights(), false);
  return file;
}

io::ModelFile whole_model(const Model& model) {
  io::ModelFile file = weights_of(model);
  file.architecture = model.config();
  file.compile = detail::saved_compile_settings(model);
  file.attachments = model.model_state().attachments;
  // Keras's settings have no place for these.
  if (const Optimizer* optimizer = optimizer_of(model)) {
    for_each_exclusion_key(model, [&](const Variable& weight, const std::string& key) {
      if (optimizer->state().is_excluded(weight)) file.extra_arrays[key] = tensor(1);
    });
  }
  return file;
}

io::ModelFile for_keras(const Model& model) {
  io::ModelFile file = whole_model(model);
  detail::replace_old_hard_sigmoid(model, file);
  return file;
}

/// Whether the file's optimizer state fits.
bool add_optimizer(Restoration& restoration, const Model& model, const io::ModelFile& file) {
  const Optimizer* optimizer = optimizer_of(model);
  return optimizer == nullptr || add_optimizer_state(restoration, *optimizer, model.trainable_weights(), file.weights);
}

void restore(const Model& model, const io::ModelFile& file, const std::string& path, Matching matching,
             bool skip_mismatch) {
  located({path}, [&] {
    require(model.built(), "the model '{}' has no weights to load into yet. Start it with an Input, or call it once.",
            model.name());
    Restoration restoration;
    const std::vector<std::string> left_out = add_layer_weights(restoration, model, file, matching, skip_mismatch);
    // An optimizer's state is found by position alone, and belongs to the whole model.
    if (matching != Matching::by_name && left_out.empty() && !add_optimizer(restoration, model, file)) {
      warn(format_text(
          "{}: its optimizer's state does not fit this optimizer and these trainable weights, so it is not loaded.",
          path));
    }
    restoration.commit();
    std::string list;
    for (const std::string& line : left_out) list += "\n  " + line;
    if (!list.empty()) warn(format_text("{}: some weights are not loaded:{}", path, list));
  });
}

}  // namespace

Config detail::saved_compile_settings(const Model& model) {
  if (const auto& options = model.model_state().compiled) {
    return detail::compile_config(detail::with_losses_in_order(*options, model.output_names()));
  }
  return {};
}

Config detail::decay_exclusions_of(const Model& model) {
  const Optimizer* optimizer = optimizer_of(model);
  return optimizer != nullptr ? optimizer->state().exclusions() : Config();
}

void detail::check_savable(const Model& model) { for_keras(model); }

void Model::save(const std::string& path) const {
  require(path.ends_with(".keras"), "a model is saved as a `.keras` file, which is all that Keras opens; got '{}'.",
          path);
  io::write_keras_file(path, for_keras(*this));
}

void Model::save_weights(const std::string& path) const {
  require(path.ends_with(".weights.h5"),
          "weights are saved as a `.weights.h5` file, which is all that Keras opens; got '{}'.", path);
  io::write_weights_file(path, weights_of(*this));
}

void Model::load_weights(const std::string& path, const LoadWeightsOptions& options) const {
  restore(*this, io::read_model_file(path), path, options.by_name ? Matching::by_name : Matching::by_position,
          options.skip_mismatch);
}

io::ModelFile detail::checkpoint_of(const Model& model) {
  io::ModelFile file = whole_model(model);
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
  add_layer_weights(restoration, model, snapshot, Matching::by_position, false);
  require(has_optimizer_state(snapshot.weights) && add_optimizer(restoration, model, snapshot),
          "its optimizer's state does not fit this optimizer and these trainable weights.");
  for_each_snapshot_group(
      model, [&](const std::string& key, const Variable& /*weight*/) { return !numbered_in(snapshot, key).empty(); },
      [&](const std::string& key, const Variables& variables) {
        restoration.add(variables, numbered_in(snapshot, key), format_text("'{}'", key));
      });
  return restoration;
}

Model detail::read_model(const std::string& path, bool with_compile) {
  std::error_code ignored;
  if (const auto inside = std::filesystem::path(path) / "model.keras"; std::filesystem::exists(inside, ignored))
    refuse_at({path}, "this is a folder. Name the model in it: {}", inside.string());
  return model_from(io::read_model_file(path), path, with_compile);
}

Model detail::model_from(const io::ModelFile& file, const std::string& path, bool with_compile) {
  if (file.architecture.is_null())
    refuse_at({path},
              "this file holds only weights, not a model. Load them into a model with `weights:` or load_weights.");
  Model model(Network::from_config(file.architecture));
  model.model_state().attachments = file.attachments;
  for (const AdaptableCall& call : adaptable_calls(model)) as_adaptable(call.layer)->is_from_file = true;
  if (with_compile && !file.compile.is_null()) {
    try {
      located({path},
              [&] { model.compile(with_saved_loss_scaling(CompileOptions::from_config(file.compile), file.weights)); });
    } catch (const InputError& error) {
      model.model_state().compile_failure = error;
    }
  }
  if (const Optimizer* optimizer = optimizer_of(model)) {
    for_each_exclusion_key(model, [&](const Variable& weight, const std::string& key) {
      if (file.extra_arrays.contains(key)) optimizer->exclude_from_weight_decay({weight});
    });
  }
  restore(model, file, path, Matching::own_file, false);
  return model;
}

Model load_model(const std::string& path) { return detail::read_model(path, true); }

}  // namespace lamina
