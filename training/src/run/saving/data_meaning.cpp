#include "run/saving/data_meaning.h"

#include <lamina/layers/internal/core.h>

#include <algorithm>

#include "core/encoding/tokenizers.h"
#include "core/model/provenance.h"
#include "core/model/weight_flow.h"
#include "data/saved_encoding.h"
#include "data/target_scaling.h"
#include "data/text_padding.h"

namespace lamina::detail {
namespace {

constexpr auto lookups_key = "lookups";

using NameChain = std::vector<std::string>;

/// A lookup layer as a file describes it.
struct SavedLookup {
  /// The names of the layers that hold it, and then its own.
  NameChain names;
  std::string class_name;
  const Config* arguments;
};

NameChain names_along(const io::Weights& weights, const std::string& path) {
  NameChain names;
  for (size_t end = 0; end != std::string::npos;) {
    end = path.find('/', end + 1);
    if (const auto group = weights.find(path.substr(0, end)); group != weights.end())
      names.push_back(group->second.name);
  }
  return names;
}

/// Collects the lookups of the layers among the arguments of a model or a wrapper.
void collect_lookups(const Config& arguments, const NameChain& holders, std::vector<SavedLookup>& found) {
  const auto visit = [&](const Config& layer) {
    if (layer.family().empty() || !layer.at(layer.class_name()).is_map()) return;
    const Config& own = layer.at(layer.class_name());
    if (own.find("name") == nullptr || !own.at("name").is_text()) return;
    NameChain names = holders;
    names.push_back(own.at("name").as_text());
    if (layer_traits(layer.class_name()).is_lookup)
      return found.push_back({std::move(names), layer.class_name(), &own});
    collect_lookups(own, names, found);
  };
  for (const std::string& key : arguments.keys()) {
    const Config& value = arguments.at(key);
    value.is_list() ? void(std::ranges::for_each(value.items(), visit)) : visit(value);
  }
}

std::vector<SavedLookup> lookups_in(const io::ModelFile& file) {
  std::vector<SavedLookup> found;
  if (!file.architecture.is_null()) {
    collect_lookups(file.architecture.at(file.architecture.class_name()), {}, found);
  } else if (const Config* listed = file.extra_state.find(lookups_key)) {
    for (const Config& entry : listed->items()) {
      const Config& layer = entry.at("layer");
      found.push_back(
          {names_along(file.weights, entry.at("path").as_text()), layer.class_name(), &layer.at(layer.class_name())});
    }
  }
  return found;
}

/// The one at the layer's place in the file, or else the only one of its name, or of its class. Null if there is none.
const Config* saved_arguments(const Layer& layer, const NameChain& place, bool is_only_one,
                              const std::vector<SavedLookup>& all) {
  std::vector<const SavedLookup*> of_class, of_name;
  for (const SavedLookup& saved : all) {
    if (saved.class_name != layer.class_name()) continue;
    if (saved.names == place) return saved.arguments;
    of_class.push_back(&saved);
    if (!saved.names.empty() && saved.names.back() == layer.name()) of_name.push_back(&saved);
  }
  if (of_name.size() == 1) return of_name[0]->arguments;
  return is_only_one && of_class.size() == 1 ? of_class[0]->arguments : nullptr;
}

/// The argument that holds what the layer learns from the data.
const char* learned_argument(const Layer& lookup) {
  return lookup.class_name() == "Discretization" ? "bin_boundaries" : "vocabulary";
}

void add_vocabulary(Restoration& restoration, const Layer& lookup, const Config& saved) {
  const Config* tokens = saved.find(learned_argument(lookup));
  // The file's layer had not adapted yet.
  if (tokens == nullptr || tokens->is_null()) return;
  try {
    restoration.add_last(as_lookup(lookup)->vocabulary_setter(saved));
  } catch (Error& error) {
    error.add_context(format_text(
        "{} '{}' cannot take the vocabulary that the weights were trained with: ", lookup.class_name(), lookup.name()));
    throw;
  }
}

/// The length that training has fixed, or that the file's layer was given, where padding changes the results.
void take_text_length(const Model& model, const Layer& lookup, int length) {
  for (size_t i = 0; i < model.inputs().size(); ++i) {
    if (text_layer_of(model, i) == lookup && has_open_length(model, i) && is_changed_by_padding(model, i))
      as_text_reader(lookup)->fix_length(length);
  }
}

void add_vocabularies(Restoration& restoration, const Model& model, const std::vector<Layer>& lookups,
                      const io::ModelFile& file, const LoadedLayers& loaded, WeightFlow& flow) {
  const std::vector<SavedLookup> all = lookups_in(file);
  for (const Layer& lookup : lookups) {
    const std::vector<Layer>& readers = flow.after_lookup[&lookup.body()];
    const auto reader = std::ranges::find_if(readers, [&](const Layer& each) { return loaded.has(each); });
    const auto path = loaded.paths.find(&lookup.body());
    // Where the weights after it are new, the layer is free to number other tokens.
    if (readers.empty() ? path == loaded.paths.end() : reader == readers.end()) continue;
    const NameChain place = path != loaded.paths.end() ? names_along(file.weights, path->second) : NameChain();
    const bool is_only_one = std::ranges::count(lookups, lookup.class_name(), &Layer::class_name) == 1;
    if (const Config* saved = saved_arguments(lookup, place, is_only_one, all)) {
      add_vocabulary(restoration, lookup, *saved);
      std::optional<int> length;
      if (const Config* given = saved->find("output_sequence_length")) read_value(*given, length);
      if (length > 0)
        restoration.add_last([model, lookup, tokens = *length] { take_text_length(model, lookup, tokens); });
    } else if (!readers.empty() && !as_lookup(lookup)->has_vocabulary()) {
      refuse(
          "it has weights for {} '{}', but not the vocabulary of {} '{}' that they were trained with, and a new one "
          "would number the tokens in another way. Load them from the .keras file, or give the layer its '{}'.",
          reader->class_name(), reader->name(), lookup.class_name(), lookup.name(), learned_argument(lookup));
    }
  }
}

/// A layer that has the same tokenizer already keeps its own `max_length`.
void add_loaded_tokenizer(Restoration& restoration, const Layer& layer, const io::ModelFile& file,
                          const LoadedLayers& loaded) {
  const auto path = loaded.paths.find(&layer.body());
  if (path == loaded.paths.end() || !loaded.has(layer)) return;
  const SharedTokenizer saved = tokenizer_in(file, path->second), own = own_tokenizer(layer);
  if (saved != nullptr && (own == nullptr || own->source().files != saved->source().files))
    restoration.add_last([layer, saved] { set_tokenizer(layer, saved); });
}

/// The file's encoding, as far as it holds for the model after the loading.
std::optional<Encoding> loaded_encoding(const Model& model, const Provenance& saved, const LoadedLayers& loaded,
                                        const WeightFlow& flow) {
  const auto is_loaded = [&](const Layer& layer) { return loaded.has(layer); };
  std::optional<Encoding> encoding = saved.encoding();
  const bool has_inputs = flow.first.empty() || std::ranges::any_of(flow.first, is_loaded);
  if (!encoding || !has_inputs || !fit_to_inputs(*encoding, model)) return {};
  // With all of the file's layers in use, the model's last ones are the file's last ones.
  if (loaded.uses_whole_file && std::ranges::all_of(flow.last, is_loaded)) return encoding;
  encoding->targets.clear();
  // The layers that stay were trained for the model's own targets.
  if (std::ranges::none_of(flow.last, is_loaded)) encoding->targets = encoding_of(model).value_or(Encoding()).targets;
  return encoding;
}

void add_provenance(Restoration& restoration, const Model& model, const io::ModelFile& file, const LoadedLayers& loaded,
                    const WeightFlow& flow) {
  const Provenance saved(file), &own = provenance_of(model);
  const std::optional<Encoding> encoding = loaded_encoding(model, saved, loaded, flow);
  const bool is_replaced = std::ranges::all_of(variables_by_path(model), [&](const LayerVariables& each) {
    return each.saved.empty() || loaded.has(each.layer);
  });
  const auto next = std::make_shared<Provenance>(
      encoding ? with_encoding(own.attachments(), *encoding) : own.attachments(),
      is_replaced ? saved.trained_rows() : joined(*own.trained_rows(), *saved.trained_rows()));
  restoration.add_last([model, next, encoding] {
    if (encoding && !encoding->targets.empty()) copy_target_scales(*encoding, model);
    set_provenance(model, next);
  });
}

}  // namespace

const Config* saved_lookup_for(const Layer& lookup, const io::ModelFile& file) {
  const Config* saved = saved_arguments(lookup, {}, true, lookups_in(file));
  return saved != nullptr && saved->find("vocabulary") != nullptr && !saved->at("vocabulary").is_null() ? saved
                                                                                                        : nullptr;
}

void add_vocabularies_to(io::ModelFile& file, const Layer& root, const std::string& folder) {
  for (const LayerVariables& each : variables_by_path(root)) {
    if (as_lookup(each.layer) == nullptr) continue;
    Config entry = Config::map({{"path", folder + each.path}});
    entry.set("layer", each.layer.config());
    if (file.extra_state.find(lookups_key) == nullptr) file.extra_state.set(lookups_key, Config::list());
    file.extra_state.find(lookups_key)->push_back(std::move(entry));
  }
}

void add_vocabularies_from(Restoration& restoration, const io::ModelFile& file, const Layer& root,
                           const std::string& folder) {
  const Config* listed = file.extra_state.find(lookups_key);
  if (listed == nullptr) return;
  for (const LayerVariables& each : variables_by_path(root)) {
    if (as_lookup(each.layer) == nullptr) continue;
    for (const Config& entry : listed->items()) {
      const Config* saved = entry.at("layer").find(each.layer.class_name());
      if (saved != nullptr && entry.at("path") == folder + each.path) add_vocabulary(restoration, each.layer, *saved);
    }
  }
}

void add_data_meaning(Restoration& restoration, const Model& model, const io::ModelFile& file,
                      const LoadedLayers& loaded) {
  std::vector<Layer> lookups;
  for (const LayerVariables& each : variables_by_path(model)) {
    if (as_lookup(each.layer) != nullptr) lookups.push_back(each.layer);
    add_loaded_tokenizer(restoration, each.layer, file, loaded);
    if (loaded.has(each.layer)) restoration.add_last([layer = each.layer] { heritage_of(layer).is_loaded = true; });
    if (Adaptable* statistics = as_adaptable(each.layer); statistics != nullptr && loaded.has(each.layer))
      restoration.add_last([statistics] { statistics->is_from_file = true; });
  }
  WeightFlow flow(model);
  add_vocabularies(restoration, model, lookups, file, loaded, flow);
  add_provenance(restoration, model, file, loaded, flow);
}

}  // namespace lamina::detail
