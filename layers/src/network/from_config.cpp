// A network from a config's `model` section, which is also the form that model files are translated into.

#include <lamina/graph/internal/base.h>

#include <algorithm>
#include <map>
#include <set>

#include "built_in/applications.h"
#include "core/call_args.h"
#include "core/inspect.h"
#include "core/model_entries.h"
#include "core/names.h"
#include "keras_ops/keras_ops.h"
#include "network/constants.h"
#include "network/extent.h"
#include "network/network_body.h"
#include "network/refusals.h"
#include "network/text_inputs.h"

namespace lamina {
namespace {

using detail::is_network_class;
using detail::network_body;

/// One item of `layers`, split into the layer's own arguments and those of its call.
struct Entry {
  std::string class_name;
  Location where;
  bool is_from_file;
  Config arguments, inputs, by_keyword, call, shared;

  explicit Entry(const Config& item)
      : class_name(item.class_name()),
        where(item.where()),
        is_from_file(!item.family().empty()),
        arguments(item.arguments()) {
    // A nested model's own `inputs` are a map.
    if (const Config* given = arguments.find("inputs"); given != nullptr && !given->is_map())
      inputs = arguments.take("inputs");
    if (arguments.find("model_inputs") != nullptr) arguments.set("inputs", arguments.take("model_inputs"));
    by_keyword = arguments.take("by_keyword");
    call = arguments.take("call");
    shared = arguments.take("shared");
    arguments.take("specs");
  }

  bool fits_a_sequential() const {
    return class_name != "Reuse" && !detail::is_keras_op(class_name) && inputs.is_null() && call.is_null();
  }
  std::string given_name() const {
    const Config* name = arguments.find("name");
    return name != nullptr && !name->is_null() ? name->as_text() : "";
  }
};

/// A merging layer takes a single input, as in Keras, but one that gets it by default lacks its `inputs`.
void require_named_inputs(const Entry& entry, size_t default_inputs) {
  if (!entry.inputs.is_null() || default_inputs > 1 || !layer_traits(entry.class_name).merges_inputs) return;
  refuse_at(entry.where, "{} '{}': it needs at least two inputs, got one. In a config, name them: `inputs: [a, b]`.",
            entry.class_name, entry.given_name());
}

/// The dtype policy of the layers of this model that name none.
DTypePolicy default_policy(const Config& section) {
  const Config* given = section.find("dtype");
  if (given == nullptr) return {};
  return located(given->where(), [&] {
    const DTypePolicy policy = DTypePolicy::from_config(*given);
    require(is_floating(policy), "a model's 'dtype' must be float32, float64, mixed_float16 or mixed_bfloat16, got {}.",
            *given);
    return policy;
  });
}

struct ReuseOptions {
  LAMINA_OPTIONS(  //
      (std::string, layer, {}, required, "The name of an earlier layer to call again, with the same weights."),
      (std::string, name, {}, "The name of this call's result."))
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

  /// Each item is a name, a constant or a number.
  Tensors named(const Config& operands) const {
    const std::vector<Config> items = operands.one_or_more();
    Tensors values;
    std::optional<DType> computed_in;
    for (const Config& item : items) {
      values.push_back(item.is_text() ? located(item.where(), [&] { return one(item.as_text()); }) : Tensor());
      if (item.is_text() && values.back().dtype() != DType::boolean) computed_in = values.back().dtype();
    }
    for (size_t i = 0; i < items.size(); ++i) {
      if (!values[i].defined()) values[i] = detail::read_constant(items[i], computed_in);
    }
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
  explicit Builder(const detail::ModelLoader& load) : load_(load) {}

  /// Without a class, the model is a Sequential if it can be.
  Layer model(const std::string& class_name, const Config& section) {
    Layer made = network(class_name, section);
    refusals_.throw_if_any();
    return made;
  }

 private:
  /// After any refusal it only looks for more, and connects nothing.
  Layer network(const std::string& class_name, const Config& given) {
    given.allow_only(
        {"name", "trainable", "dtype", "input", "inputs", "layers", "outputs", "input_keys", "output_keys"}, "a model");
    const Config section = detail::with_string_hashing(given);
    const detail::DTypePolicyScope policy(default_policy(section));
    std::vector<Entry> entries;
    for (const Config& item : section.at("layers").items()) entries.emplace_back(item);
    const bool is_a_chain = section.find("inputs") == nullptr && section.find("outputs") == nullptr &&
                            std::all_of(entries.begin(), entries.end(), std::mem_fn(&Entry::fits_a_sequential));
    require(is_a_chain || class_name != "Sequential",
            "a Sequential has no `inputs`, `outputs`, `call` or Reuse. Make it a Functional.");
    const bool is_sequential = is_a_chain && class_name != "Functional";

    const Config* name = section.find("name");
    Layer made = detail::make_network(
        is_sequential, {.name = name != nullptr ? name->as_text() : (is_sequential ? "sequential" : "functional")});
    const std::vector<Input> inputs = make_inputs(section);
    name_entries(entries, inputs);
    const std::vector<Layer> layers = layers_of(entries);
    if (refusals_.any()) return made;
    if (is_sequential) {
      fill_sequential(made, inputs, entries, layers);
    } else {
      fill_functional(made, inputs, entries, layers, section);
    }
    if (const Config* trainable = section.find("trainable")) set_trainable(made, *trainable, entries, layers);
    return made;
  }

  /// In a frozen model, a layer that says `trainable: true` stays so, as it does in Keras.
  static void set_trainable(const Layer& made, const Config& setting, const std::vector<Entry>& entries,
                            const std::vector<Layer>& layers) {
    if (setting.is_map()) return detail::apply_trainable(made, setting);
    if (setting.as_bool()) return;
    detail::state_of(made).trainable.set(false);
    for (size_t i = 0; i < entries.size(); ++i) {
      if (layers[i] != Layer() && entries[i].arguments.find("trainable") == nullptr) layers[i].set_trainable(false);
    }
  }

  static Input make_input(const Config& section, Config arguments, const std::string& name) {
    return located(arguments.where(), [&] {
      require(arguments.is_map() && arguments.find("shape") != nullptr,
              "an input needs a 'shape', without the batch axis: {{shape: [28, 28, 1]}}.");
      if (arguments.find("name") == nullptr) arguments.set("name", name);
      const std::string own_name = arguments.at("name").is_text() ? arguments.at("name").as_text() : name;
      return Input(read_options<InputOptions>(detail::as_token_numbers(section, own_name, arguments), "an input"));
    });
  }

  static std::vector<Input> make_inputs(const Config& section) {
    const Config *one = section.find("input"), *several = section.find("inputs");
    if (one != nullptr && several != nullptr) refuse_at(several->where(), "a model has `input` or `inputs`, not both.");
    std::vector<Input> inputs;
    if (one != nullptr) inputs.push_back(make_input(section, *one, "input"));
    if (several != nullptr) {
      for (const std::string& name : several->keys()) inputs.push_back(make_input(section, several->at(name), name));
    }
    return inputs;
  }

  /// Names that depend only on this model, not on what else the process has made.
  static void name_entries(std::vector<Entry>& entries, const std::vector<Input>& inputs) {
    detail::NameCounter names;
    for (const Input& input : inputs) names.reserve(input.name());
    for (const Entry& entry : entries) names.reserve(entry.given_name());
    for (Entry& entry : entries) {
      const std::string_view last_word = std::string_view(entry.class_name).substr(entry.class_name.rfind('.') + 1);
      if (entry.given_name().empty()) entry.arguments.set("name", names.next(detail::snake_case(last_word)));
    }
  }

  Layer make(const Entry& entry, const Config& arguments) const {
    const std::string& class_name = entry.class_name;
    require(class_name != "Lambda", "the Lambda layer '{}' holds Python code, which lamina never runs.",
            entry.given_name());
    require(class_name != "Input" && class_name != "InputLayer",
            "the input is not one of the layers. Write it beside them, as `input: {{shape: [28, 28, 1]}}`.");
    if (detail::is_keras_op(class_name)) return detail::make_keras_op(class_name, arguments);
    if (!layer_registry().contains(class_name)) {
      if (const auto layer = detail::make_application_layer(class_name, arguments)) return *layer;
      // The list of all classes helps one who writes a config, not one who has a file.
      require(!entry.is_from_file,
              "there is no layer '{}'. If it is your own, call register_layer first, or give its --plugin.",
              class_name);
    }
    return layer_registry().make(Config::map({{class_name, arguments}}).set_where(entry.where));
  }

  Layer saved_model(const Config& arguments) const {
    require(load_ != nullptr,
            "a 'Model' entry reads a file, which only a config's `model` section can do. In C++, "
            "call load_model and use the result as a layer.");
    arguments.allow_only({"file", "output", "max_length", "size", "trainable", "lora", "quantize", "name"}, "Model",
                         "argument");
    require(arguments.find("file") != nullptr, "Model needs 'file', the path of a saved model.");
    return detail::adapted(load_(arguments), arguments);
  }

  std::vector<Layer> layers_of(const std::vector<Entry>& entries) {
    std::vector<Layer> layers;
    layers.reserve(entries.size());
    std::map<std::string, Layer> by_name;
    detail::NetworkExtent extent;
    for (const Entry& entry : entries) {
      Layer called = by_name[entry.given_name()] = layers.emplace_back(layer_of(entry));
      const Config* reused = entry.class_name == "Reuse" ? entry.arguments.find("layer") : nullptr;
      if (reused != nullptr && reused->is_text()) called = by_name[reused->as_text()];
      check_keywords(entry, called);
      if (called != Layer()) extent.add_call(called, entry.where);
    }
    return layers;
  }

  /// Notes the keywords that the call cannot take among all other refusals. `called` is no layer if it was refused.
  void check_keywords(const Entry& entry, const Layer& called) {
    // An unknown class's keywords are unknown too.
    if (entry.call.is_null() || (called == Layer() && !layer_registry().contains(entry.class_name))) return;
    const LayerTraits traits = called != Layer() ? called.traits() : layer_traits(entry.class_name);
    refusals_.attempt(entry.given_name(), entry.where, entry.call, [&](const Config& call) {
      detail::read_call_args(call, traits.keywords, [](const Config& /*name*/) { return Tensor(); });
    });
  }

  /// The result is no layer for a Reuse, and after a refusal.
  Layer layer_of(const Entry& entry) {
    if (entry.class_name == "Reuse") return {};
    Layer own;
    Layer& layer = entry.shared.is_null() ? own : shared_[to_text(entry.shared)];
    if (layer != Layer()) return layer;
    located(entry.where, [&] {
      if (is_network_class(entry.class_name)) {
        layer = network(entry.class_name, entry.arguments);
      } else if (entry.class_name == "Model") {
        layer = saved_model(entry.arguments);
      } else {
        refusals_.attempt(entry.given_name(), entry.where, entry.arguments,
                          [&](const Config& arguments) { layer = make(entry, arguments); });
      }
    });
    return layer;
  }

  static void fill_sequential(const Layer& made, const std::vector<Input>& inputs, const std::vector<Entry>& entries,
                              const std::vector<Layer>& layers) {
    std::vector<std::pair<Layer, Location>> placed;
    placed.reserve(inputs.size() + entries.size());
    Results names;
    for (const Input& input : inputs) placed.emplace_back(input, Location());
    for (size_t i = 0; i < entries.size(); ++i) {
      if (entries[i].shared.is_null()) names.add(entries[i].given_name(), {}, entries[i].where);
      placed.emplace_back(layers[i], entries[i].where);
    }
    for (const Entry& entry : entries) require_named_inputs(entry, 1);
    detail::append_layers(made, placed);
  }

  static void fill_functional(const Layer& made, const std::vector<Input>& inputs, const std::vector<Entry>& entries,
                              const std::vector<Layer>& layers, const Config& section) {
    require(!inputs.empty(), "the model needs an `input`, such as {{shape: [28, 28, 1]}}.");
    Results results;
    std::map<std::string, Layer> called;
    detail::InputKeywords input_keywords;
    const Tensors input_tensors(inputs.begin(), inputs.end());
    for (const Input& input : inputs) results.add(input.name(), {input}, section.where());
    Tensors previous = input_tensors;
    for (size_t i = 0; i < entries.size(); ++i) {
      const Entry& entry = entries[i];
      const Layer layer = entry.class_name == "Reuse" ? reused(entry, called)
                                                      : called.emplace(entry.given_name(), layers[i]).first->second;
      const CallArgs args = detail::read_call_args(entry.call, layer.traits().keywords,
                                                   [&](const Config& name) { return results.named(name).at(0); });
      require_named_inputs(entry, previous.size());
      const Tensors operands = entry.inputs.is_null() ? previous : results.named(entry.inputs);
      // The first release ran a call on constants at once, and kept only its result.
      previous = detail::FirstDefaults::apply() ? Tensors(layer(operands, args, entry.where))
                                                : detail::call_in_symbolic_graph(layer, operands, args, entry.where);
      if (!entry.by_keyword.is_null())
        read_value(entry.by_keyword, input_keywords[detail::symbolic_graph_value(previous.at(0)).node]);
      results.add(entry.given_name(), previous, entry.where);
    }
    const Config* outputs = section.find("outputs");
    detail::NetworkBody& body = network_body(made);
    body.connect(input_tensors, outputs != nullptr ? results.named(*outputs) : previous, std::move(input_keywords));
    body.set_layers(body.graph.layers);
    body.input_keys = keys_in(section, "input_keys", inputs.size());
    body.output_keys = keys_in(section, "output_keys", body.graph.outputs.size());
    warn_of_unused(entries, body);
  }

  static std::vector<std::string> keys_in(const Config& section, const char* name, size_t count) {
    std::vector<std::string> keys;
    const Config* given = section.find(name);
    if (given == nullptr) return keys;
    read_value(*given, keys);
    if (keys.size() != count || std::adjacent_find(keys.begin(), keys.end(), std::greater_equal()) != keys.end())
      refuse_at(given->where(), "'{}' needs {} different names in sorted order, as Keras takes a dict.", name, count);
    return keys;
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

  const detail::ModelLoader& load_;
  std::map<std::string, Layer> shared_;
  detail::Refusals refusals_;
};

}  // namespace

detail::ClassInfo detail::reuse_class() { return {.name = "Reuse", .arguments = arguments_of<ReuseOptions>()}; }

Network detail::network_from_config(const Config& config, const ModelLoader& load) {
  return located(config.where(), [&] {
    const bool has_class = config.keys().size() == 1 && is_network_class(config.keys()[0]);
    return detail::NetworkHandle(has_class ? Builder(load).model(config.class_name(), config.arguments())
                                           : Builder(load).model("", config));
  });
}

Layer Layer::from_config(const Config& config) {
  if (config.is_null()) return {};
  if (is_network_class(config.class_name())) return Network::from_config(config);
  return layer_registry().make(config);
}

Network Network::from_config(const Config& config) { return detail::network_from_config(config, nullptr); }

}  // namespace lamina
