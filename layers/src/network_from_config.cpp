// A network from a config's `model` section, which is also the form that model files are translated into.

#include <lamina/layers/detail/inspect.h>

#include <algorithm>
#include <map>

#include "call_args.h"
#include "names.h"
#include "network_body.h"

namespace lamina {
namespace {

using detail::network_body;

bool is_network_class(const std::string& name) { return name == "Sequential" || name == "Functional"; }

/// One item of `layers`, split into the layer's own arguments and those of its call.
struct Entry {
  std::string class_name;
  Location where;
  Config arguments, inputs, call, shared;

  explicit Entry(const Config& item) : class_name(item.class_name()), where(item.where()), arguments(item.arguments()) {
    // A nested model's own `inputs` are a map.
    if (const Config* given = arguments.find("inputs"); given != nullptr && !given->is_map())
      inputs = arguments.take("inputs");
    if (arguments.find("model_inputs") != nullptr) arguments.set("inputs", arguments.take("model_inputs"));
    call = arguments.take("call");
    shared = arguments.take("shared");
    arguments.take("specs");
  }

  bool fits_a_sequential() const { return class_name != "Reuse" && inputs.is_null() && call.is_null(); }
  std::string given_name() const {
    const Config* name = arguments.find("name");
    return name != nullptr && !name->is_null() ? name->as_text() : "";
  }
};

struct ReuseOptions {
  LAMINA_OPTIONS((std::string, layer, {}, required), (std::string, name, {}))
};

template <class Value>
std::vector<std::string> keys_of(const std::map<std::string, Value>& map) {
  std::vector<std::string> keys;
  keys.reserve(map.size());
  for (const auto& entry : map) keys.push_back(entry.first);
  return keys;
}

/// The results that later entries can name.
class Results {
 public:
  void add(const std::string& name, const Tensors& values, const Location& where) {
    const auto [found, is_new] = results_.try_emplace(name, values, where);
    if (!is_new)
      refuse_at(where, "two layers of the model are named '{}'. The other is at {}.", name, found->second.second);
  }

  Tensors named(const Config& names) const {
    Tensors values;
    for (const Config& name : names.one_or_more())
      values.push_back(located(name.where(), [&] { return one(name.as_text()); }));
    return values;
  }

 private:
  Tensor one(const std::string& name) const {
    if (const auto whole = results_.find(name); whole != results_.end()) return whole->second.first.at(0);
    const std::string base = name.substr(0, name.rfind(':'));
    const auto found = results_.find(base);
    if (found == results_.end())
      refuse("no input or earlier layer is named '{}'.{}", name, suggest(name, keys_of(results_)));
    const Tensors& values = found->second.first;
    for (size_t i = 0; i < values.size(); ++i) {
      if (name == format_text("{}:{}", base, i)) return values[i];
    }
    refuse("there is no '{}': '{}' has {} results, counted from 0.", name, base, values.size());
  }

  std::map<std::string, std::pair<Tensors, Location>> results_;
};

class Builder {
 public:
  /// Without a class, the model is a Sequential if it can be.
  Layer network(const std::string& class_name, const Config& section) {
    section.allow_only({"name", "trainable", "dtype", "input", "inputs", "layers", "outputs"}, "a model");
    if (const Config* dtype = section.find("dtype"); dtype != nullptr && !dtype->is_null() && *dtype != "float32") {
      refuse_at(dtype->where(), "a model's 'dtype' is not supported: it can only be 'float32', got {}.", *dtype);
    }
    std::vector<Entry> entries;
    for (const Config& item : section.at("layers").items()) entries.emplace_back(item);
    const bool is_a_chain = section.find("inputs") == nullptr && section.find("outputs") == nullptr &&
                            std::all_of(entries.begin(), entries.end(), std::mem_fn(&Entry::fits_a_sequential));
    require(is_a_chain || class_name != "Sequential",
            "a Sequential has no `inputs`, `outputs`, `call` or Reuse. Make it a Functional.");
    const bool is_sequential = is_a_chain && class_name != "Functional";

    const Config* name = section.find("name");
    const Config* trainable = section.find("trainable");
    Layer made = detail::make_network(
        is_sequential, {.name = name != nullptr ? name->as_text() : (is_sequential ? "sequential" : "functional")});
    const std::vector<Input> inputs = make_inputs(section);
    name_entries(entries, inputs);
    if (is_sequential) {
      fill_sequential(made, inputs, entries);
    } else {
      fill_functional(made, inputs, entries, section);
    }
    if (trainable != nullptr && !trainable->as_bool()) made.set_trainable(false);
    return made;
  }

 private:
  static Input make_input(Config arguments, const std::string& name) {
    return located(arguments.where(), [&] {
      require(arguments.is_map() && arguments.find("shape") != nullptr,
              "an input needs a 'shape', without the batch axis: {{shape: [28, 28, 1]}}.");
      if (arguments.find("name") == nullptr) arguments.set("name", name);
      return Input(read_options<InputOptions>(arguments, "an input"));
    });
  }

  static std::vector<Input> make_inputs(const Config& section) {
    const Config *one = section.find("input"), *several = section.find("inputs");
    if (one != nullptr && several != nullptr) refuse_at(several->where(), "a model has `input` or `inputs`, not both.");
    std::vector<Input> inputs;
    if (one != nullptr) inputs.push_back(make_input(*one, "input"));
    if (several != nullptr) {
      for (const std::string& name : several->keys()) inputs.push_back(make_input(several->at(name), name));
    }
    return inputs;
  }

  /// Names that depend only on this model, not on what else the process has made.
  static void name_entries(std::vector<Entry>& entries, const std::vector<Input>& inputs) {
    detail::NameCounter names;
    for (const Input& input : inputs) names.reserve(input.name());
    for (const Entry& entry : entries) names.reserve(entry.given_name());
    for (Entry& entry : entries) {
      if (entry.given_name().empty()) entry.arguments.set("name", names.next(detail::snake_case(entry.class_name)));
    }
  }

  Layer layer_of(const Entry& entry) {
    return located(entry.where, [&] {
      Layer* shared = entry.shared.is_null() ? nullptr : &shared_[to_text(entry.shared)];
      if (shared != nullptr && *shared != Layer()) return *shared;
      require(entry.class_name != "Lambda", "the Lambda layer '{}' holds Python code, which lamina never runs.",
              entry.given_name());
      require(entry.class_name != "Input" && entry.class_name != "InputLayer",
              "the input is not one of the layers. Write it beside them, as `input: {{shape: [28, 28, 1]}}`.");
      require(entry.class_name != "Model",
              "a saved model as a layer ('Model') is not supported by this version of lamina.");
      Layer layer =
          is_network_class(entry.class_name)
              ? network(entry.class_name, entry.arguments)
              : layer_registry().make(Config::map({{entry.class_name, entry.arguments}}).set_where(entry.where));
      if (shared != nullptr) *shared = layer;
      return layer;
    });
  }

  void fill_sequential(const Layer& made, const std::vector<Input>& inputs, const std::vector<Entry>& entries) {
    std::vector<std::pair<Layer, Location>> layers;
    layers.reserve(inputs.size() + entries.size());
    Results names;
    for (const Input& input : inputs) layers.emplace_back(input, Location());
    for (const Entry& entry : entries) {
      if (entry.shared.is_null()) names.add(entry.given_name(), {}, entry.where);
      layers.emplace_back(layer_of(entry), entry.where);
    }
    detail::append_layers(made, layers);
  }

  void fill_functional(const Layer& made, const std::vector<Input>& inputs, const std::vector<Entry>& entries,
                       const Config& section) {
    require(!inputs.empty(), "the model needs an `input`, such as {{shape: [28, 28, 1]}}.");
    Results results;
    std::map<std::string, Layer> layers;
    const Tensors input_tensors(inputs.begin(), inputs.end());
    for (const Input& input : inputs) results.add(input.name(), {input}, section.where());
    Tensors previous = input_tensors;
    for (const Entry& entry : entries) {
      const Layer layer = entry.class_name == "Reuse"
                              ? reused(entry, layers)
                              : layers.emplace(entry.given_name(), layer_of(entry)).first->second;
      const CallArgs args =
          detail::read_call_args(entry.call, [&](const Config& name) { return results.named(name).at(0); });
      previous = layer(entry.inputs.is_null() ? previous : results.named(entry.inputs), args, entry.where);
      results.add(entry.given_name(), previous, entry.where);
    }
    const Config* outputs = section.find("outputs");
    detail::NetworkBody& body = network_body(made);
    body.connect(input_tensors, outputs != nullptr ? results.named(*outputs) : previous);
    body.set_layers(body.graph.layers);
    warn_of_unused(entries, body);
  }

  static Layer reused(const Entry& entry, const std::map<std::string, Layer>& layers) {
    const std::string name = read_options<ReuseOptions>(entry.arguments, "Reuse").layer;
    const auto found = layers.find(name);
    if (found == layers.end())
      refuse_at(entry.where, "no earlier layer is named '{}'.{}", name, suggest(name, keys_of(layers)));
    return found->second;
  }

  static void warn_of_unused(const std::vector<Entry>& entries, const detail::NetworkBody& body) {
    std::set<std::string> used;
    for (const Layer& layer : body.graph.layers) used.insert(layer.name());
    for (const Entry& entry : entries) {
      if (entry.class_name == "Reuse" || used.contains(entry.given_name())) continue;
      warn(format_text("{}: no output depends on the layer '{}', so it is left out.", entry.where, entry.given_name()));
    }
  }

  std::map<std::string, Layer> shared_;
};

}  // namespace

Layer Layer::from_config(const Config& config) {
  if (config.is_null()) return {};
  if (is_network_class(config.class_name())) return Network::from_config(config);
  return layer_registry().make(config);
}

Network Network::from_config(const Config& config) {
  return located(config.where(), [&] {
    const bool has_class = config.keys().size() == 1 && is_network_class(config.keys()[0]);
    return Network(has_class ? Builder().network(config.class_name(), config.arguments())
                             : Builder().network("", config));
  });
}

}  // namespace lamina
