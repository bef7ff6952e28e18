#include <algorithm>
#include <charconv>
#include <map>

#include "keras/config/calls.h"
#include "keras/config/config.h"
#include "keras/config/quantization.h"

namespace lamina::io {
namespace {

Config batch_shape_of(const Config& input) {
  Config shape = Config::list({optional_at(input, "batch_size")});
  for (const Config& dim : input.at("shape").items()) shape.push_back(dim);
  return shape;
}

Config input_layer(const Config& input, const Config& name) {
  const Config& dtype = optional_at(input, "dtype");
  return keras_object("keras.layers", "InputLayer",
                      Config::map({{"batch_shape", batch_shape_of(input)},
                                   {"dtype", dtype.is_null() ? "float32" : dtype},
                                   {"sparse", false},
                                   {"name", name}}));
}

/// A model's `input_layers` or `output_layers`.
Config ends_of(std::vector<Config> histories, const Config& keys) {
  if (keys.is_null()) return one_or_list(std::move(histories));
  Config map = Config::map();
  for (size_t i = 0; i < histories.size(); ++i) map.set(keys.items().at(i).as_text(), std::move(histories[i]));
  return map;
}

/// The layers of a functional model, and which node of which of them gives each result.
class Graph {
 public:
  struct Layer {
    Config json;
    int64_t first_node = 0;
    int64_t calls = 0;

    const std::string& class_name() const { return json.at("class_name").as_text(); }
  };

  std::vector<Layer>& layers() { return layers_; }

  void add_layer(const std::string& name, Config json) {
    require(layer_indices_.emplace(name, layers_.size()).second, "two layers are named '{}'.", name);
    json.set("name", name);
    json.set("inbound_nodes", Config::list());
    layers_.push_back({std::move(json)});
  }

  Layer& layer(const std::string& name) {
    const auto found = layer_indices_.find(name);
    require(found != layer_indices_.end(), "there is no layer '{}'.", name);
    return layers_[found->second];
  }

  void add_result(const std::string& name, const std::string& layer_name) {
    Layer& called = layer(layer_name);
    results_[name] = {layer_name, called.first_node + called.calls++};
  }

  /// Keras's [layer, node, result] for `name` or `name:1`.
  Config history(const std::string& name, bool is_output = false) {
    auto found = results_.find(name);
    int result = 0;
    if (const size_t colon = name.rfind(':'); found == results_.end() && colon != std::string::npos) {
      const char* const end = name.data() + name.size();
      if (std::from_chars(name.data() + colon + 1, end, result).ptr == end)
        found = results_.find(name.substr(0, colon));
    }
    require(found != results_.end(), "there is no result '{}'.", name);
    const auto& [layer_name, node] = found->second;
    // Among a model's outputs, and only there, Keras counts a nested Functional's calls from 1.
    const int skipped = is_output && layer(layer_name).class_name() == "Functional" ? 1 : 0;
    return Config::list({layer_name, node + skipped, result});
  }

 private:
  std::vector<Layer> layers_;
  std::map<std::string, size_t> layer_indices_;
  std::map<std::string, std::pair<std::string, int64_t>> results_;
};

class Writer {
 public:
  explicit Writer(LayerClasses classes) : classes_(classes) {}

  const std::vector<std::string>& fixed_mode_layers() const { return fixed_mode_layers_; }

  Config value(const Config& config) {
    if (!config.family().empty()) return object(config.family(), config.class_name(), config.arguments());
    return with_each(config, [&](const Config& part) { return value(part); });
  }

  Config object(const std::string& family, const std::string& class_name, Config arguments) {
    const Config shared = arguments.take("shared");
    // Keras skips a shared object's later occurrences, so the models in them call nothing.
    const bool is_repeat = !shared.is_null() && nodes_made_.contains(shared.as_integer());
    const auto nodes_before = is_repeat ? nodes_made_ : decltype(nodes_made_){};

    Config json;
    if (class_name == "function") {
      json = keras_object("builtins", class_name, arguments.at("name"), class_name);
    } else if (family == "custom") {
      json = keras_object({}, class_name, value(arguments), class_name);
    } else if (is_op_class(class_name)) {
      for (const std::string& key : call_arguments_of_op(class_name)) arguments.take(key);
      const std::string name = class_name.substr(op_prefix.size());
      json = keras_object("keras." + family, name, value(arguments), name);
    } else if (is_model_class(class_name)) {
      json = class_name == "Sequential" ? sequential(arguments) : functional(arguments);
    } else {
      const bool keeps_masks =
          class_name == "MultiHeadAttention" && arguments.take("erases_input_masks") != Config(true);
      const bool has_keras2_masks = arguments.take("keras2_masks") == Config(true);
      const bool has_keras3_masks = arguments.take("keras3_masks") == Config(true);
      const bool adds_to_loss = arguments.take("adds_to_loss") == Config(true);
      // Keras's classes refuse these. The input's dtype says that a Hashing gets strings.
      if (class_name == "Hashing") arguments.take("strings");
      if (class_name == "Discretization") arguments.take("trainable");
      json = keras_object("keras." + family, class_name, value(arguments));
      write_quantization(*json.find("config"));
      if (adds_to_loss) json.set(adds_to_loss_mark, true);
      if (keeps_masks || (classes_(class_name).is_recurrent && !has_keras3_masks)) json.set(keeps_masks_mark, true);
      if (has_keras2_masks) json.set(keras2_masks_mark, true);
      if (has_keras3_masks) json.set(keras3_masks_mark, true);
    }
    makes_masks_ |= makes_mask(classes_(class_name), arguments);

    if (is_repeat) nodes_made_ = nodes_before;
    if (!shared.is_null()) {
      json.set("shared_object_id", shared);
      nodes_made_.emplace(shared.as_integer(), 0);
    }
    return json;
  }

 private:
  static Config common_arguments(const Config& arguments) {
    const Config& trainable = optional_at(arguments, "trainable");
    return Config::map({{"name", arguments.at("name")}, {"trainable", trainable.is_null() ? Config(true) : trainable}});
  }

  /// An entry's layer, without its call.
  Config layer(const Config& entry) {
    const std::string& class_name = entry.class_name();
    Config arguments = entry.arguments();
    const Config built_from = build_config(arguments, class_name, classes_(class_name));
    for (const char* key : {"specs", "call", "by_keyword"}) arguments.take(key);
    if (optional_at(arguments, "inputs").is_list()) arguments.take("inputs");
    Config json = object(entry.family().empty() ? "layers" : entry.family(), class_name, std::move(arguments));
    if (!built_from.is_null() && json.find("build_config") == nullptr) json.set("build_config", built_from);
    return json;
  }

  /// Keras numbers a layer's nodes across all models, in the order in which loading makes them. Returns the number of
  /// the first of `count` new ones.
  int64_t count_nodes(const Config& layer, int64_t count) {
    const Config* shared = layer.find("shared_object_id");
    return shared == nullptr ? 0 : (nodes_made_[shared->as_integer()] += count) - count;
  }

  Config sequential(const Config& arguments) {
    const Config& input = optional_at(arguments, "input");
    Config layers = Config::list();
    if (!input.is_null()) {
      const Config& name = optional_at(input, "name");
      layers.push_back(input_layer(input, name.is_null() ? arguments.at("name").as_text() + "_input" : name));
    }
    std::vector<Config> added;
    for (const Config& entry : arguments.at("layers").items()) {
      Config& json = added.emplace_back(layer(entry));
      const Config call = entry.arguments().take("call");
      if (optional_at(call, "training").is_null()) continue;
      json.set(call_mark, call);
      fixed_mode_layers_.push_back(to_text(optional_at(json.at("config"), "name")));
    }
    for (size_t i = 0; i < added.size(); ++i) {
      // With an input, loading calls all layers so far each time that it adds one.
      count_nodes(added[i], input.is_null() ? 1 : static_cast<int64_t>(added.size() - i));
      layers.push_back(std::move(added[i]));
    }

    Config config = common_arguments(arguments);
    config.set("layers", std::move(layers));
    if (!input.is_null()) config.set("build_input_shape", batch_shape_of(input));
    Config json = keras_object("keras", "Sequential", std::move(config));
    if (!input.is_null()) json.set("build_config", Config::map({{"input_shape", batch_shape_of(input)}}));
    return json;
  }

  void add_node(Graph& graph, const Config& entry) {
    const bool is_reuse = entry.class_name() == "Reuse";
    const Config& arguments = entry.at(entry.class_name());
    const std::string& layer_name = arguments.at(is_reuse ? "layer" : "name").as_text();
    Graph::Layer& called = graph.layer(layer_name);
    const std::string& class_name = is_reuse ? called.class_name() : entry.class_name();
    Config node = write_call(arguments, class_name, classes_(class_name), called.json,
                             [&](const std::string& name) { return graph.history(name); });
    // Keras adds the ops that compute the masks of a Functional's inputs whatever other keywords the call has.
    Config& keywords = *node.find("kwargs");
    if (makes_masks_ && called.class_name() == "Functional" && keywords.find("mask") == nullptr)
      keywords.set("mask", Config::list({Config()}));
    if (node.find(call_mark) != nullptr) fixed_mode_layers_.push_back(to_text(Config(layer_name)));
    called.json.find("inbound_nodes")->push_back(std::move(node));
    graph.add_result(arguments.at("name").as_text(), layer_name);
  }

  Config functional(const Config& arguments) {
    Graph graph;
    std::vector<Config> input_ends, output_ends;
    const Config& inputs = arguments.at(arguments.find("model_inputs") != nullptr ? "model_inputs" : "inputs");
    for (const std::string& name : inputs.keys()) {
      graph.add_layer(name, input_layer(inputs.at(name), name));
      graph.add_result(name, name);
      input_ends.push_back(graph.history(name));
    }

    // As in Keras's loader, all layers come before any call: nested models make their nodes first.
    const std::vector<Config>& entries = arguments.at("layers").items();
    for (const Config& entry : entries) {
      if (entry.class_name() != "Reuse")
        graph.add_layer(entry.at(entry.class_name()).at("name").as_text(), layer(entry));
    }
    for (Graph::Layer& each : graph.layers()) {
      each.first_node = count_nodes(each.json, 0);
      if (each.first_node > 0) each.json.set(first_node_mark, each.first_node);
    }
    for (const Config& entry : entries) add_node(graph, entry);
    for (const Config& name : arguments.at("outputs").items()) {
      output_ends.push_back(graph.history(name.as_text(), /*is_output=*/true));
    }

    Config config = common_arguments(arguments);
    Config& layers = config.set("layers", Config::list());
    for (Graph::Layer& each : graph.layers()) {
      count_nodes(each.json, each.calls);
      layers.push_back(std::move(each.json));
    }
    config.set("input_layers", ends_of(std::move(input_ends), optional_at(arguments, "input_keys")));
    config.set("output_layers", ends_of(std::move(output_ends), optional_at(arguments, "output_keys")));
    return keras_object("keras.src.models.functional", "Functional", std::move(config), "Functional");
  }

  LayerClasses classes_;
  /// How many nodes each shared layer has so far, by its shared id.
  std::map<int64_t, int64_t> nodes_made_;
  std::vector<std::string> fixed_mode_layers_;
  bool makes_masks_ = false;
};

/// Keras refuses a null among the metrics. An output without any needs an empty list.
Config with_metric_lists(Config compile) {
  for (const char* key : {"metrics", "weighted_metrics"}) {
    Config* metrics = compile.find(key);
    if (metrics == nullptr || is_envelope(*metrics)) continue;
    *metrics = with_each(*metrics, [](const Config& own) {
      if (!own.is_null() && !own.is_list()) return own;
      std::vector<Config> items = own.one_or_more();
      std::erase(items, Config());
      return Config::list(std::move(items));
    });
  }
  return compile;
}

}  // namespace

KerasConfig to_keras_config(const Config& architecture, const Config& compile, LayerClasses classes) {
  require(is_model_class(architecture.class_name()), "a model is Sequential or Functional, not {}.",
          architecture.class_name());
  Writer writer(classes);
  Config json = writer.object("models", architecture.class_name(), architecture.arguments());
  if (!compile.is_null()) json.set("compile_config", with_metric_lists(writer.value(compile)));
  return {std::move(json), writer.fixed_mode_layers()};
}

}  // namespace lamina::io
