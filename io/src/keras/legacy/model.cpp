// The structure of an old model: its layers and their calls.

#include <lamina/graph/internal/base.h>

#include "keras/legacy/legacy.h"

namespace lamina::io {
namespace {

/// Tuples and shapes as lists, and NumPy's numbers as plain ones.
Config without_wrappers(const Config& json) {
  if (!json.is_map()) return with_each(json, without_wrappers);
  if (json.find("class_name") != nullptr && json.find("items") != nullptr) return without_wrappers(json.at("items"));
  if (optional_at(json, "type") == "ndarray") return json.at("value");
  if (optional_at(json, "class_name") == "Policy") return json.at("config").at("name");
  return with_each(json, without_wrappers);
}

bool is_network(const Config& json) {
  return is_envelope(json) && is_one_of(class_of(json), {"Sequential", "Functional", "Model"});
}

/// `[layer, node, result]`, maybe with the call's keywords after them.
bool is_reference(const Config& json) {
  if (!json.is_list()) return false;
  const std::vector<Config>& parts = json.items();
  return (parts.size() == 3 || parts.size() == 4) && parts[0].is_text() && parts[1].is_number();
}

/// `json` with `convert(reference)` in the place of each reference.
Config with_references(const Config& json, const std::function<Config(const std::vector<Config>&)>& convert) {
  if (is_reference(json)) return convert(json.items());
  return with_each(json, [&](const Config& part) { return with_references(part, convert); });
}

/// An old Sequential's config is the bare list of its layers.
const Config& layers_of(const Config& network) {
  const Config& arguments = network.at("config");
  return arguments.is_list() ? arguments : arguments.at("layers");
}

/// The arguments of an InputLayer for the shape that a Sequential's first layer holds; null if it holds none.
Config implied_input(const Config& first) {
  if (is_network(first))
    return layers_of(first).items().empty() ? Config() : implied_input(layers_of(first).items()[0]);
  const Config& arguments = first.at("config");
  const Config& shape = optional_at(arguments, "batch_input_shape");
  if (shape.is_null()) return {};
  const Config& dtype = optional_at(arguments, arguments.find("input_dtype") != nullptr ? "input_dtype" : "dtype");
  return Config::map({{"batch_shape", shape}, {"dtype", dtype}});
}

class Upgrader {
 public:
  Upgrader(const Config& model, const KerasRelease& release, LayerNames& names, LayerClasses classes)
      : model_(model), release_(release), is_keras2_(release.is_keras2()), names_(names), classes_(classes) {}

  Config network(const Config& json) {
    const bool is_sequential = class_of(json) == "Sequential";
    Config arguments = json.at("config").is_map() ? json.at("config") : Config::map();
    const Config& name = optional_at(arguments, "name");
    arguments.set("name", name.is_null() ? (is_sequential ? "sequential" : "model") : names_.of(name.as_text()));
    if (is_sequential) {
      arguments.set("layers", stack(layers_of(json).items(), arguments.at("name").as_text()));
    } else {
      graph(arguments);
    }
    return layer_json(is_sequential ? "Sequential" : "Functional", std::move(arguments), "keras");
  }

 private:
  Config value(const Config& json) {
    if (is_network(json)) return network(json);
    const auto upgraded = [&](const Config& part) { return value(part); };
    if (json.is_list()) return with_each(json, upgraded);
    if (!is_envelope(json) || !json.at("config").is_map() || class_of(json).starts_with("__")) return json;
    std::string class_name = class_of(json);
    Config arguments = with_each(json.at("config"), upgraded);
    if (optional_at(arguments, "name").is_text()) arguments.set("name", names_.of(arguments.at("name").as_text()));
    if (class_name == "InputLayer") {
      if (arguments.find("batch_input_shape") != nullptr)
        arguments.set("batch_shape", arguments.take("batch_input_shape"));
    } else if (is_keras2_) {
      upgrade_arguments(class_name, arguments);
    }
    // Initializers and the like have ids too, but only a layer is the same object here.
    if (arguments.find("name") == nullptr) return layer_json(class_name, std::move(arguments), "keras");
    Config object = layer_json(class_name, std::move(arguments));
    if (class_name == "UpSampling2D") upgrade_interpolation(object, release_, model_);
    if (class_name == "MultiHeadAttention" && (is_keras2_ || detail::FirstDefaults::apply()))
      object.set(keeps_masks_mark, true);
    if (const Config* id = json.find("shared_object_id")) object.set("shared_object_id", *id);
    return object;
  }

  /// Keras 2's hard sigmoid is a Rescaling and a ReLU that Keras 3 has. Makes `layer` the latter, and returns the
  /// former.
  Config split_hard_sigmoid(Config& layer) {
    if (class_of(layer) != "Activation" || optional_at(layer.at("config"), "activation") != "keras2_hard_sigmoid")
      return {};
    const std::string name = name_of(layer);
    layer.set("class_name", "ReLU");
    layer.find("config")->take("activation");
    layer.find("config")->set("max_value", 1.0);
    return layer_json("Rescaling",
                      Config::map({{"name", names_.of(name + "/rescaling")}, {"scale", 0.2}, {"offset", 0.5}}));
  }

  Config stack(const std::vector<Config>& layers, const std::string& name) {
    Config result = Config::list();
    if (!layers.empty() && class_of(layers[0]) != "InputLayer") {
      Config input = implied_input(layers[0]);
      if (!input.is_null()) {
        input.set("name", names_.of(name + "/input"));
        result.push_back(layer_json("InputLayer", std::move(input)));
      }
    }
    for (const Config& old : layers) {
      Config layer = value(old);
      if (Config first = split_hard_sigmoid(layer); !first.is_null()) result.push_back(std::move(first));
      result.push_back(std::move(layer));
    }
    return result;
  }

  /// The number of each nested model's first call. That is 1 where Keras 2 counted the model's own making.
  using FirstNodes = std::map<std::string, int64_t>;

  static FirstNodes first_nodes(const Config& arguments) {
    FirstNodes first;
    for (const Config& layer : arguments.at("layers").items()) {
      if (is_network(layer)) first[name_of(layer)] = 1;
    }
    std::function<Config(const std::vector<Config>&)> note = [&](const std::vector<Config>& parts) {
      if (const auto found = first.find(parts[0].as_text()); found != first.end() && parts[1] == 0) found->second = 0;
      return parts.size() == 4 ? with_references(parts[3], note) : Config();
    };
    for (const Config& layer : arguments.at("layers").items())
      with_references(optional_at(layer, "inbound_nodes"), note);
    with_references(arguments.at("output_layers"), note);
    return first;
  }

  Config history(const std::vector<Config>& parts, const FirstNodes& first) {
    const auto found = first.find(parts[0].as_text());
    const int64_t node = parts[1].as_integer() - (found != first.end() ? found->second : 0);
    return Config::list({names_.of(parts[0].as_text()), node, parts[2]});
  }

  /// Sets the class of `layer` too, if it is an op.
  Config node(const Config& old, const FirstNodes& first, const Config& old_layer, Config& layer) {
    Config keywords = Config::map();
    const auto as_tensor = [&](const std::vector<Config>& parts) {
      if (parts.size() == 4) keywords = parts[3];
      return parts[0] == "_CONSTANT_VALUE" ? parts[2] : tensor_json(history(parts, first));
    };
    const Config inputs = with_references(old, as_tensor);
    keywords = with_references(Config(keywords), as_tensor);

    const std::string& class_name = class_of(old_layer);
    if (is_one_of(class_name, {"TFOpLambda", "SlicingOpLambda", "TensorFlowOpLayer"})) {
      const Config& arguments = old_layer.at("config");
      OpCallJson op = class_name == "TensorFlowOpLayer"
                          ? upgraded_raw_op(arguments, inputs.one_or_more())
                          : upgraded_op(arguments.at("function").as_text(), inputs, keywords);
      layer = layer_json(op.name, Config::map({{"name", names_.of(name_of(old_layer))}}), "keras.src.ops");
      return node_of(std::move(op.arguments), std::move(op.keywords));
    }
    std::vector<Config> arguments = {inputs};
    if (classes_(class_of(layer)).is_recurrent && inputs.is_list() && inputs.items().size() > 1) {
      arguments = {inputs.items()[0]};
      keywords.set("initial_state", Config::list({inputs.items().begin() + 1, inputs.items().end()}));
    }
    if (optional_at(old_layer.at("config").is_map() ? old_layer.at("config") : layer, "causal") == Config(true)) {
      layer.find("config")->take("causal");
      keywords.set("use_causal_mask", true);
    }
    Config json = node_of(std::move(arguments), keywords);
    json.set(call_mark, Config::map({{"training", optional_at(keywords, "training")}}));
    return json;
  }

  void add_layer(const Config& old, const FirstNodes& first, Config& layers) {
    const std::string name = names_.of(name_of(old));
    Config layer = value(old), nodes = Config::list();
    // In this layout Keras 3 names no module, but its ops are never trainable.
    if (!is_keras2_ && !is_network(old) && class_of(old) != "InputLayer" &&
        old.at("config").find("trainable") == nullptr)
      layer.set("module", "keras.src.ops");
    for (const Config& each : old.at("inbound_nodes").items())
      nodes.push_back(is_keras2_ ? node(each, first, old, layer) : each);
    layer.set("name", name);
    if (Config before = split_hard_sigmoid(layer); !before.is_null()) {
      before.set("inbound_nodes", std::exchange(nodes, Config::list()));
      for (size_t i = 0; i < before.at("inbound_nodes").items().size(); ++i)
        nodes.push_back(node_of({tensor_json(Config::list({name_of(before), i, 0}))}, Config::map()));
      layers.push_back(std::move(before));
    }
    layer.set("inbound_nodes", std::move(nodes));
    layers.push_back(std::move(layer));
  }

  void graph(Config& arguments) {
    const FirstNodes first = is_keras2_ ? first_nodes(arguments) : FirstNodes();
    Config layers = Config::list();
    std::set<std::string> functional;
    for (const Config& old : arguments.at("layers").items()) {
      add_layer(old, first, layers);
      if (is_keras2_ && is_network(old) && class_of(old) != "Sequential") functional.insert(name_of(old));
    }
    arguments.set("layers", std::move(layers));
    for (const char* ends : {"input_layers", "output_layers"}) {
      arguments.set(ends, with_references(arguments.at(ends), [&](std::vector<Config> parts) {
                      // Keras 3 counts these from 1 here.
                      if (functional.contains(parts[0].as_text())) parts[1] = parts[1].as_integer() + 1;
                      return history(parts, first);
                    }));
    }
    if (is_keras2_) connect_added_losses(arguments, names_);
  }

  const Config& model_;
  const KerasRelease& release_;
  bool is_keras2_;
  LayerNames& names_;
  LayerClasses classes_;
};

std::vector<std::string> output_names(const Config& model) {
  std::vector<std::string> names;
  with_references(optional_at(model.at("config"), "output_layers"), [&](const std::vector<Config>& parts) {
    names.push_back(parts[0].as_text());
    return Config();
  });
  return names;
}

/// In the compile settings that are given by output.
void rename_output(Config& settings, const std::string& from, const std::string& to) {
  for (const char* key : {"loss", "loss_weights", "metrics", "weighted_metrics"}) {
    Config* by_output = settings.find(key);
    if (from != to && by_output != nullptr && by_output->is_map() && !is_envelope(*by_output) &&
        by_output->find(from) != nullptr)
      by_output->set(to, by_output->take(from));
  }
}

}  // namespace

void LayerNames::reserve(const Config& json) {
  if (json.is_text()) taken_.insert(json.as_text());
  if (json.is_list()) {
    for (const Config& item : json.items()) reserve(item);
  } else if (json.is_map()) {
    for (const std::string& key : json.keys()) reserve(json.at(key));
  }
}

std::string LayerNames::of(const std::string& name) {
  if (name.find('/') == std::string::npos) return name;
  const auto [found, is_new] = replaced_.try_emplace(name, name);
  if (is_new) {
    std::replace(found->second.begin(), found->second.end(), '/', '_');
    while (!taken_.insert(found->second).second) found->second += '_';
  }
  return found->second;
}

Config upgraded_model(const Config& model, const KerasRelease& release, LayerNames& names, LayerClasses classes) {
  // The reader says what is wrong with any other.
  if (!is_network(model)) return model;
  const Config plain = without_wrappers(model);
  Config json = Upgrader(plain, release, names, classes).network(plain);
  std::vector<std::string> outputs = plain.at("config").is_map() ? output_names(plain) : std::vector<std::string>();
  for (std::string& name : outputs) name = names.of(name);
  Config settings = upgraded_compile(optional_at(plain, "compile_config"), outputs);
  if (!outputs.empty()) rename_output(settings, outputs[0], output_names(json).at(0));
  json.set("compile_config", std::move(settings));
  return json;
}

}  // namespace lamina::io
