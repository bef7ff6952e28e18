#include <lamina/graph/internal/base.h>

#include <algorithm>
#include <map>
#include <set>

#include "configs/placed.h"
#include "keras/config/calls.h"
#include "keras/config/config.h"
#include "keras/config/quantization.h"

namespace lamina::io {
namespace {

std::string family_of(const Config& envelope) {
  constexpr std::string_view prefix = "keras.";
  const Config& module = optional_at(envelope, "module");
  return module.is_text() && module.as_text().starts_with(prefix) ? module.as_text().substr(prefix.size()) : "custom";
}

std::string entry_class_of(const Config& layer) {
  return family_of(layer).starts_with("src.ops") ? std::string(op_prefix) + class_of(layer) : class_of(layer);
}

Config input_of(const Config& batch_shape, const Config& dtype) {
  const std::vector<Config>& dims = batch_shape.items();
  require(!dims.empty(), "an input's shape has no batch axis.");
  // Under a mixed policy, a Sequential without an Input gets one in the 16 bits to which its first layer rounds.
  const bool is_half = dtype.is_text() && dtype.as_text().ends_with("float16");
  Config input =
      Config::map({{"shape", Config::list({dims.begin() + 1, dims.end()})}, {"dtype", is_half ? "float32" : dtype}});
  if (!dims.front().is_null()) input.set("batch_size", dims.front());
  return input;
}

Config read_input_layer(const Config& layer) {
  const Config& arguments = layer.at("config");
  for (const char* kind : {"sparse", "ragged", "optional"}) {
    require(optional_at(arguments, kind) != Config(true), "the input '{}' is {}, which lamina does not support yet.",
            name_of(layer), kind);
  }
  const Config& dtype = optional_at(arguments, "dtype");
  return input_of(untupled(arguments.at("batch_shape")), dtype.is_null() ? "float32" : dtype);
}

/// Keras's [layer, node, result].
struct History {
  std::string layer;
  int64_t node = 0;
  int64_t result = 0;

  explicit History(const Config& json) {
    const std::vector<Config>& parts = untupled(json).items();
    require(parts.size() == 3, "expected [layer, call, result], got {}.", json);
    layer = parts[0].as_text();
    node = parts[1].as_integer();
    result = parts[2].as_integer();
    require(node >= 0 && result >= 0, "expected [layer, call, result], got {}.", json);
  }
};

/// A model's `input_layers` or `output_layers`: one history, or lists or dicts of them.
void collect_ends(const Config& json, std::vector<History>& ends) {
  const Config& list = untupled(json);
  if (list.is_map()) {
    for (const std::string& key : sorted_keys(list)) collect_ends(list.at(key), ends);
  } else if (!list.items().empty() && list.items().front().is_text()) {
    ends.emplace_back(list);
  } else {
    for (const Config& item : list.items()) collect_ends(item, ends);
  }
}

/// Keeps the keys of a plain dict of inputs or outputs.
void add_keys(const Config& ends, size_t count, const char* name, Config& arguments) {
  if (!untupled(ends).is_map() || ends.keys().size() != count) return;
  const std::vector<std::string> keys = sorted_keys(ends);
  arguments.set(name, Config::list({keys.begin(), keys.end()}));
}

/// The results of a functional model, as its calls are put in order.
class Results {
 public:
  explicit Results(const std::vector<Config>& layers) {
    for (const Config& layer : layers) {
      const Config& first_node = optional_at(layer, first_node_mark);
      const Layer known = {first_node.is_null() ? 0 : first_node.as_integer(), class_of(layer) == "Functional"};
      require(known.first_node >= 0, "the layer '{}' has a negative node index.", name_of(layer));
      require(layers_.emplace(name_of(layer), known).second, "two layers are named '{}'.", name_of(layer));
      taken_names_.insert(name_of(layer));
    }
  }

  size_t calls_made(const std::string& layer) { return find(layer).calls.size(); }

  /// Returns the name of the call's result.
  std::string add_call(const std::string& layer) {
    std::vector<std::string>& calls = find(layer).calls;
    std::string name = layer;
    if (!calls.empty()) {
      name = format_text("{}_call_{}", layer, calls.size() + 1);
      while (!taken_names_.insert(name).second) name += '_';
    }
    return calls.emplace_back(name);
  }

  bool exists(const History& history) {
    const Layer& layer = find(history.layer);
    return history.node >= layer.first_node && history.node - layer.first_node < std::ssize(layer.calls);
  }

  std::string name(const History& history) {
    require(exists(history), "the layer '{}' has no call {}.", history.layer, history.node);
    const Layer& layer = find(history.layer);
    const std::string& call = layer.calls[history.node - layer.first_node];
    return history.result == 0 ? call : format_text("{}:{}", call, history.result);
  }

  /// Among a model's outputs, and only there, Keras counts a nested Functional's calls from 1.
  std::string output_name(History history) {
    if (find(history.layer).is_functional && history.node > 0) --history.node;
    return name(history);
  }

 private:
  struct Layer {
    int64_t first_node = 0;
    bool is_functional = false;
    std::vector<std::string> calls = {};
  };

  Layer& find(const std::string& name) {
    const auto found = layers_.find(name);
    require(found != layers_.end(), "the model refers to a layer '{}' that it does not have.", name);
    return found->second;
  }

  std::map<std::string, Layer> layers_;
  std::set<std::string> taken_names_;
};

/// Whether Keras 3 wrote this recurrent layer, and calls it with an `initial_state` but without a `mask`.
bool has_states_from_keras3(const Config& layer) {
  const Config& nodes = optional_at(layer, "inbound_nodes");
  // Only Keras's own classes have the option `keras3_masks`.
  if (family_of(layer) == "custom" || !nodes.is_list() || layer.find(keeps_masks_mark) != nullptr) return false;
  // The first release wrote no mark, but it ended a layer's arguments with its name, which Keras puts first.
  const std::vector<std::string>& keys = layer.at("config").keys();
  if (keys.empty() || keys.back() == "name") return false;
  return std::ranges::any_of(nodes.items(), [](const Config& node) {
    // Each call from a file of Keras 2 has this mark.
    if (!node.is_map() || node.find(call_mark) != nullptr) return false;
    const Config &keywords = optional_at(node, "kwargs"), &arguments = untupled(optional_at(node, "args"));
    const bool has_states = !optional_at(keywords, "initial_state").is_null() || arguments.one_or_more().size() > 1;
    return has_states && optional_at(keywords, "mask").is_null();
  });
}

class Reader {
 public:
  Reader(const Config& model, LayerClasses classes) : root_(&model), classes_(classes) {
    std::vector<const Config*> layers;
    list_layers(model, layers);
    makes_masks_ = std::ranges::any_of(
        layers, [&](const Config* layer) { return makes_mask(classes(class_of(*layer)), layer->at("config")); });
    find_shared_layers(layers);
  }

  Config value(const Config& json) {
    if (!is_envelope(json)) return with_each(json, [&](const Config& part) { return value(part); });

    const std::string& name = class_of(json);
    const Config& arguments = json.at("config");
    if (name == "function") return arguments;
    if (name == "DTypePolicy" || name == "FloatDTypePolicy") return arguments.at("name");
    if (std::optional<Config> policy = quantized_policy_name(name, arguments)) return std::move(*policy);
    if (name == "__tuple__" || name == "__numpy__" || name == "__tensor__" || name == "__bytes__") {
      return value(arguments.at("value"));
    }
    Config object = is_model_class(name) ? model(json)
                                         : Config::object(family_of(json), entry_class_of(json), values_of(arguments));
    read_quantization(arguments, *object.find(object.class_name()));
    if (name == "MultiHeadAttention" && json.find(keeps_masks_mark) == nullptr)
      object.find(name)->set("erases_input_masks", true);
    if (json.find(adds_to_loss_mark) != nullptr) object.find(object.class_name())->set("adds_to_loss", true);
    if (json.find(keras2_masks_mark) != nullptr) object.find(object.class_name())->set("keras2_masks", true);
    if (json.find(keras3_masks_mark) != nullptr || (makes_masks_ && !detail::FirstDefaults::apply() &&
                                                    classes_(name).is_recurrent && has_states_from_keras3(json)))
      object.find(object.class_name())->set("keras3_masks", true);
    if (const auto shared = shared_.find(&json); shared != shared_.end()) {
      object.find(object.class_name())->set("shared", shared->second);
    }
    return object;
  }

  Config model(const Config& envelope) {
    Config arguments = Config::map();
    for (const char* key : {"name", "trainable"}) {
      if (const Config* given = envelope.at("config").find(key)) arguments.set(key, *given);
    }
    if (class_of(envelope) == "Sequential") {
      add_stack(envelope, arguments);
    } else {
      add_graph(envelope, arguments);
    }
    return Config::object("models", class_of(envelope), std::move(arguments));
  }

 private:
  Config values_of(const Config& json) {
    Config map = Config::map();
    for (const std::string& key : json.keys()) map.set(key, value(json.at(key)));
    return map;
  }

  /// In the order in which Keras finishes writing them. A layer inside a wrapper counts too.
  static void list_layers(const Config& json, std::vector<const Config*>& layers) {
    if (json.is_list()) {
      for (const Config& item : json.items()) list_layers(item, layers);
    } else if (is_envelope(json) && json.at("config").is_map()) {
      const Config& arguments = json.at("config");
      for (const std::string& key : arguments.keys()) list_layers(arguments.at(key), layers);
      if (family_of(json) == "layers" || arguments.find("trainable") != nullptr) layers.push_back(&json);
    }
  }

  void find_shared_layers(const std::vector<const Config*>& layers) {
    std::map<int64_t, std::vector<const Config*>> by_id;
    std::map<std::string, const Config*> unmarked_by_name;
    for (const Config* layer : layers) {
      const std::string name = class_of(*layer) + " " + to_text(optional_at(layer->at("config"), "name"));
      if (const Config* id = layer->find("shared_object_id")) {
        by_id[id->as_integer()].push_back(layer);
        // Keras marks a layer when it meets it again. By then it has copied the config of a nested model that holds
        // the first occurrence, which so stays unmarked.
        const auto first = unmarked_by_name.find(name);
        if (by_id[id->as_integer()].size() == 1 && first != unmarked_by_name.end() &&
            values_of(first->second->at("config")) == values_of(layer->at("config"))) {
          by_id[id->as_integer()].push_back(first->second);
        }
      } else {
        unmarked_by_name[name] = layer;
      }
    }
    for (const auto& [id, occurrences] : by_id) {
      if (occurrences.size() < 2) continue;
      for (const Config* layer : occurrences) shared_[layer] = id;
    }
  }

  Config entry(const Config& layer) {
    require(is_envelope(layer) && layer.at("config").is_map(), "expected a layer, got {}.", layer);
    Config object = value(layer);
    Config* arguments = object.is_map() ? object.find(entry_class_of(layer)) : nullptr;
    require(arguments != nullptr, "expected a layer, got a {}.", class_of(layer));
    if (class_of(layer) == "Functional") arguments->set("model_inputs", arguments->take("inputs"));
    if (layer.find("name") != nullptr) arguments->set("name", name_of(layer));
    return object;
  }

  void add_stack(const Config& envelope, Config& arguments) {
    Config entries = Config::list();
    for (const Config& layer : envelope.at("config").at("layers").items()) {
      if (class_of(layer) == "InputLayer") {
        arguments.set("input", read_input_layer(layer)).set("name", name_of(layer));
        continue;
      }
      Config call = entry(layer);
      const Config node = Config::map({{call_mark, optional_at(layer, call_mark)}});
      read_call(node, class_of(layer), classes_(class_of(layer)), name_of(layer), {}, *call.find(call.class_name()));
      entries.push_back(std::move(call));
    }
    const Config& built_for = untupled(optional_at(envelope.at("config"), "build_input_shape"));
    if (arguments.find("input") == nullptr && built_for.is_list() && &envelope == root_)
      arguments.set("input", input_of(built_for, "float32"));
    arguments.set("layers", std::move(entries));
  }

  /// Adds the layer's next calls, as far as their inputs exist. Returns whether none is left.
  bool add_ready_calls(const Config& layer, Results& results, Config& entries) {
    const std::string& name = name_of(layer);
    const std::vector<Config>& nodes = layer.at("inbound_nodes").items();
    require(!nodes.empty(), "the layer '{}' is never called.", name);
    for (size_t index = results.calls_made(name); index < nodes.size(); ++index) {
      require(nodes[index].is_map() && nodes[index].find("args") != nullptr, "a call of '{}' has no arguments.", name);
      for (const Config* history : histories_in(nodes[index])) {
        if (!results.exists(History(*history))) return false;
      }
      // An op's entry holds arguments of its call, so each call has its own.
      const bool is_reuse = index > 0 && !is_op_class(entry_class_of(layer));
      Config call = is_reuse ? Config::map({{"Reuse", Config::map({{"layer", name}})}}) : entry(layer);
      Config& arguments = *call.find(call.class_name());
      arguments.set("name", results.add_call(name));
      const auto result_name = [&](const Config& history) { return results.name(History(history)); };
      read_call(nodes[index], entry_class_of(layer), classes_(entry_class_of(layer)), name, result_name, arguments);
      entries.push_back(std::move(call));
    }
    return true;
  }

  void add_graph(const Config& envelope, Config& arguments) {
    const Config& json = envelope.at("config");
    const std::vector<Config>& layers = json.at("layers").items();
    Results results(layers);

    std::map<std::string, const Config*> input_layers;
    std::vector<const Config*> waiting;
    for (const Config& layer : layers) {
      if (class_of(layer) == "InputLayer") {
        input_layers[name_of(layer)] = &layer;
      } else {
        waiting.push_back(&layer);
      }
    }

    std::vector<History> input_ends, output_ends;
    collect_ends(json.at("input_layers"), input_ends);
    collect_ends(json.at("output_layers"), output_ends);
    Config inputs = Config::map();
    for (const History& end : input_ends) {
      require(input_layers.contains(end.layer), "the model's input '{}' is no InputLayer.", end.layer);
      inputs.set(results.add_call(end.layer), read_input_layer(*input_layers[end.layer]));
    }

    // Keras lists layers, not calls, so a shared layer may have to wait for a later one.
    Config entries = Config::list();
    while (!waiting.empty()) {
      const size_t entries_before = entries.items().size();
      std::vector<const Config*> still_waiting;
      for (const Config* layer : waiting) {
        if (!add_ready_calls(*layer, results, entries)) still_waiting.push_back(layer);
      }
      require(entries.items().size() > entries_before, "the layer '{}' needs a result that no earlier call gives.",
              name_of(*waiting.front()));
      waiting = std::move(still_waiting);
    }

    Config outputs = Config::list();
    for (const History& end : output_ends) outputs.push_back(results.output_name(end));
    arguments.set("inputs", std::move(inputs));
    arguments.set("layers", std::move(entries));
    arguments.set("outputs", std::move(outputs));
    add_keys(json.at("input_layers"), input_ends.size(), "input_keys", arguments);
    add_keys(json.at("output_layers"), output_ends.size(), "output_keys", arguments);
  }

  const Config* root_;
  LayerClasses classes_;
  bool makes_masks_ = false;
  std::map<const Config*, int64_t> shared_;
};

}  // namespace

ModelConfig from_keras_config(const Config& json, LayerClasses classes) {
  require(is_envelope(json), "the file's config describes no Keras model.");
  require(is_model_class(class_of(json)),
          "the model is of the class {}, whose code is in Python. lamina reads Sequential and Functional models.",
          class_of(json));
  Reader reader(json, classes);
  const Config architecture = reader.model(json);
  require(class_of(json) != "Sequential" || architecture.at("Sequential").find("input") != nullptr,
          "the model was saved before it was built, so it has no input shape and no weights.");

  Config compile;
  const Config& settings = optional_at(json, "compile_config");
  for (const std::string& key : settings.keys()) {
    const bool is_hint = key == "run_eagerly" || key == "steps_per_execution" || key == "jit_compile";
    if (!is_hint && !settings.at(key).is_null()) compile.set(key, reader.value(settings.at(key)));
  }
  return {placed(architecture, json.where()), placed(compile, json.where())};
}

}  // namespace lamina::io
