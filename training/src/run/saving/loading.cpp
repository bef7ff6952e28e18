// A model, or the weights of one, from a file.

#include <lamina/graph/internal/base.h>
#include <lamina/graph/internal/ir.h>
#include <lamina/graph/internal/narrow_storage.h>
#include <lamina/io/internal/hub.h>
#include <lamina/layers/internal/core.h>

#include "core/base/layer_classes.h"
#include "core/encoding/tokenizers.h"
#include "core/model/model_state.h"
#include "core/model/provenance.h"
#include "core/optimizers/saved_state.h"
#include "core/optimizers/state.h"
#include "data/picture_reading.h"
#include "pretrained/published_model.h"
#include "pretrained/record.h"
#include "run/saving/adapters.h"
#include "run/saving/data_meaning.h"
#include "run/saving/final_weights.h"
#include "run/saving/inference.h"
#include "run/saving/layer_weights.h"
#include "run/saving/old_hard_sigmoid.h"
#include "run/saving/saving.h"
#include "run/saving/theano_padding.h"

namespace lamina {
namespace {

using detail::Matching;
using detail::Restoration;

/// Has the optimizer read the values of the placeholders in `restoration` when it first needs a slot.
void defer_slots(Restoration& restoration, const Optimizer& optimizer, const io::ModelFile& file) {
  Variables slots;
  Tensors placeholders;
  for (const auto& [variable, value] : restoration.assignments()) {
    if (!detail::is_placeholder(value)) continue;
    slots.push_back(variable);
    placeholders.push_back(value);
  }
  if (slots.empty()) return;
  restoration.add_last([optimizer, slots, placeholders, read = file.read_deferred] {
    optimizer.state().defer([slots, placeholders, read] {
      const Tensors values = read(placeholders);
      for (size_t i = 0; i < slots.size(); ++i) slots[i].assign(values[i]);
    });
  });
}

/// `is_own` says that the model was made from this file. Keras 2 loads an optimizer's state only then.
void add_optimizer(Restoration& restoration, const Model& model, const io::ModelFile& file, const std::string& path,
                   bool is_own) {
  const Optimizer* optimizer = detail::optimizer_of(model);
  if (optimizer == nullptr || (file.legacy_layers && !is_own) || !detail::has_adapters_of(file, model)) return;
  std::optional<detail::PlaceholderScope> without_slots;
  if (file.read_deferred) without_slots.emplace();
  const bool fits =
      file.keras2_optimizer && is_own
          ? add_keras2_optimizer_state(restoration, *optimizer, detail::keras2_trainable_weights(model, file),
                                       *file.keras2_optimizer)
          : add_optimizer_state(restoration, *optimizer, model.trainable_weights(), file.weights);
  if (fits) return file.read_deferred ? defer_slots(restoration, *optimizer, file) : void();
  if (file.read_deferred) optimizer->state().reset_slots();
  warn(format_text(
      "{}: its optimizer's state does not fit this optimizer and these trainable weights, so it is not loaded.", path));
}

Model built_from(const io::ModelFile& file) {
  // Drawing first values that the file's are about to replace would take as much memory again.
  std::optional<detail::PlaceholderScope> without_values;
  if (file.has_weights) without_values.emplace();
  return detail::with_new_hard_sigmoid(file.architecture, Network::from_config);
}

void compile_as_saved(const Model& model, const io::ModelFile& file, const std::string& path) {
  try {
    located({path}, [&] {
      model.compile(detail::with_saved_loss_scaling(CompileOptions::from_config(file.compile), file.weights));
    });
    model.model_state().has_settings_of_file = true;
  } catch (const InputError& error) {
    model.model_state().compile_failure = error;
  }
  if (const Optimizer* optimizer = detail::optimizer_of(model)) {
    detail::for_each_exclusion_key(model, [&](const Variable& weight, const std::string& key) {
      if (file.extra_arrays.contains(key)) optimizer->exclude_from_weight_decay({weight});
    });
  }
}

io::ModelFile read_for_model(const std::string& path) {
  std::error_code ignored;
  if (const auto inside = std::filesystem::path(path) / "model.keras"; std::filesystem::exists(inside, ignored))
    refuse_at({path}, "this is a folder. Name the model in it: {}", inside.string());
  const bool names_a_file = path.ends_with(".keras") || path.ends_with(".h5") || path.ends_with(".json");
  if (!names_a_file && !std::filesystem::exists(path, ignored) && !ignored)
    refuse_at({path}, "there is no such file. A model on the hub is written hf://OWNER/NAME.");
  return io::read_model_file(path, detail::registered_layer_class, {.defers_training_state = true});
}

/// What decides the numbers in a dataset that is made for the model.
Config numbering_of(const Model& model) {
  Config all = Config::list();
  if (const std::optional<detail::Encoding>& encoding = detail::provenance_of(model).encoding())
    all = Config::list({write_value(encoding->features), write_value(encoding->targets)});
  for (const detail::LayerVariables& each : detail::variables_by_path(model)) {
    if (detail::as_text_reader(each.layer) != nullptr)
      all.push_back(each.layer.config().arguments().take("vocabulary"));
    if (const detail::SharedTokenizer tokenizer = detail::own_tokenizer(each.layer)) {
      for (const auto& entry : tokenizer->source().files) all.push_back(entry.second);
    }
  }
  return all;
}

void commit_weights(const Restoration& restoration, const Model& model) {
  using Prepared = detail::ModelState::Prepared;
  if (model.model_state().prepared != Prepared::current) return restoration.commit();
  const Config before = numbering_of(model);
  restoration.commit();
  if (numbering_of(model) != before) model.model_state().prepared = Prepared::outdated;
}

/// Where Keras 2 has saved an architecture and its weights apart, they are one model, whose names decide.
Matching matching_for(const Model& model, const io::ModelFile& file, const LoadWeightsOptions& options) {
  if (options.by_name) return Matching::by_name;
  const bool is_pair = model.model_state().is_from_json && detail::has_same_layer_names(model, file);
  return is_pair ? Matching::own_file : Matching::by_position;
}

}  // namespace

void Model::load_weights(const std::string& path, const LoadWeightsOptions& options) const {
  const io::ModelFile file =
      io::is_published_model(path)
          ? detail::checkpoint_of(detail::read_for_inference(path))
          : io::read_model_file(path, detail::registered_layer_class,
                                {.defers_training_state = detail::optimizer_of(*this) == nullptr});
  located({path}, [&] {
    require(built(), "the model '{}' has no weights to load into yet. Start it with an Input, or call it once.",
            name());
    require(file.has_weights, "this is the JSON of an architecture, which holds no weights.");
    // A run that the first release began goes on with the vocabulary and the encoding that it had.
    const bool takes_only_variables = detail::FirstDefaults::apply();
    Restoration restoration;
    const detail::LoadedLayers loaded = add_layer_weights(
        restoration, *this, detail::with_final_weights(file, nullptr), matching_for(*this, file, options),
        options.skip_mismatch, takes_only_variables ? detail::Freezing::as_now : detail::freezing_in(file));
    // An optimizer's state is found by position alone, and belongs to the whole model.
    if (!options.by_name && loaded.left_out.empty()) add_optimizer(restoration, *this, file, path, false);
    if (!takes_only_variables) {
      if (file.is_from_theano) detail::refuse_theano_padding(*this);
      match_hard_sigmoid(restoration, *this, file);
      add_data_meaning(restoration, *this, file, loaded);
      add_pretrained(restoration, *this, file, loaded.paths);
      add_picture_reading(restoration, *this, file);
    }
    commit_weights(restoration, *this);
    std::string list;
    for (const std::string& line : loaded.left_out) list += "\n  " + line;
    if (!list.empty()) warn(format_text("{}: some weights are not loaded:{}", path, list));
  });
}

Model detail::read_model(const std::string& path, bool with_compile) {
  if (io::is_published_model(path)) return published_model(path, with_compile);
  return model_from(read_for_model(path), path, with_compile);
}

Model detail::read_for_inference(const std::string& path, bool with_compile) {
  const NarrowScope in_16_bits;
  return with_compile ? load_model(path) : read_model(path, false);
}

Model detail::read_for_inference(std::span<const std::byte> bytes, const std::string& origin) {
  const NarrowScope in_16_bits;
  return model_from(io::read_model_bytes(bytes, origin, registered_layer_class, {.defers_training_state = true}),
                    origin, false);
}

Model detail::read_model_or_architecture(const std::string& path, bool with_compile) {
  if (io::is_published_model(path)) return published_model(path, with_compile);
  const io::ModelFile file = read_for_model(path);
  if (file.has_weights) return model_from(file, path, with_compile);
  Model model = built_from(file);
  model.model_state().is_from_json = true;
  if (with_compile && !file.compile.is_null()) compile_as_saved(model, file, path);
  return model;
}

Model detail::model_from(const io::ModelFile& file, const std::string& path, bool with_compile, bool with_adapters) {
  if (file.architecture.is_null()) {
    refuse_at(
        {path},
        "this file holds only weights, not a model. Load them into a model with `weights:` or load_weights, or "
        "join them with a config or with Keras's JSON of the model: lamina convert model.json model.keras --weights {}",
        path);
  }
  if (!file.has_weights) {
    refuse_at(
        {path},
        "this file holds only an architecture. Join it with its weights: lamina convert {} model.keras --weights FILE",
        path);
  }
  Model model = built_from(file);
  located({path}, [&] {
    quantize_as_saved(model, file);
    if (with_adapters) add_adapters_of(file, model);
  });
  set_provenance(model, located({path}, [&] { return std::make_shared<Provenance>(file); }));
  for (const LayerVariables& each : variables_by_path(model)) heritage_of(each.layer).is_loaded = true;
  for (const AdaptableCall& call : adaptable_calls(model)) as_adaptable(call.layer)->is_from_file = true;
  if (with_compile && !file.compile.is_null()) compile_as_saved(model, file, path);
  located({path}, [&] {
    if (file.is_from_theano && !FirstDefaults::apply()) refuse_theano_padding(model);
    Restoration restoration;
    const LoadedLayers loaded =
        add_layer_weights(restoration, model, with_final_weights(file, &model), Matching::own_file, false);
    add_pretrained(restoration, model, file, loaded.paths);
    add_optimizer(restoration, model, file, path, true);
    for (const LayerVariables& each : variables_by_path(model))
      set_tokenizer(each.layer, tokenizer_in(file, each.path));
    add_picture_reading(restoration, model, file);
    if (model.model_state().had_old_hard_sigmoid) match_hard_sigmoid(restoration, model, file);
    restoration.commit();
  });
  return model;
}

Model load_model(const std::string& path) {
  if (io::is_published_model(path)) return detail::published_model(path, true);
  const io::ModelFile file = read_for_model(path);
  // A run's checkpoint gives the model as the run has it, so that `fit` can resume the run with it.
  const detail::FirstDefaults as_stored(detail::FirstDefaults::apply() || detail::is_run_with_old_hard_sigmoid(file));
  return detail::model_from(file, path, true, true);
}

}  // namespace lamina
