#include "keras/config/calls.h"

#include <algorithm>
#include <array>
#include <deque>
#include <map>

#include "keras/config/config.h"

namespace lamina::io {
namespace {

constexpr std::array<const char*, 3> attention_inputs = {"query", "value", "key"};
/// The attention op's sequence whose own mask hides keys. Only checkpoints have it: a file for Keras spells the mask
/// out.
constexpr const char* masked_sequence = "lamina_mask_of";

/// Keras hands a call's keywords to `compute_output_spec` when its model is called at another shape, and these classes
/// take no `training` there. Their `call` takes no mask either, so they need no keyword to keep it out of the graph.
bool refuses_training(std::string_view class_name) {
  return is_one_of(
      class_name,
      {"Add",       "Average",          "CategoryEncoding", "Concatenate", "Discretization",      "Dot",
       "Embedding", "Flatten",          "Hashing",          "Identity",    "IntegerLookup",       "Maximum",
       "Minimum",   "Multiply",         "Permute",          "Reshape",     "ReversibleEmbedding", "StringLookup",
       "Subtract",  "TextVectorization"});
}

bool is_marked_as(const Config& json, std::string_view mark) { return is_envelope(json) && class_of(json) == mark; }
bool is_tensor(const Config& json) { return is_marked_as(json, "__keras_tensor__"); }
bool is_array(const Config& json) { return is_marked_as(json, "__numpy__") || is_marked_as(json, "__tensor__"); }

Config marked(const char* mark, Config arguments) {
  return Config::map({{"class_name", mark}, {"config", std::move(arguments)}});
}

void collect_histories(const Config& json, std::vector<const Config*>& histories) {
  if (is_tensor(json)) {
    histories.push_back(&json.at("config").at("keras_history"));
  } else if (json.is_list()) {
    for (const Config& item : json.items()) collect_histories(item, histories);
  } else if (json.is_map()) {
    for (const std::string& key : json.keys()) collect_histories(json.at(key), histories);
  }
}

/// Whether `json` is a list of numbers, or of such lists, and if so whether any of them is no integer.
bool is_plain_array(const Config& json, bool& has_real) {
  has_real |= json.kind() == Config::Kind::real;
  if (!json.is_list()) return json.is_number();
  return !json.items().empty() && std::all_of(json.items().begin(), json.items().end(),
                                              [&](const Config& item) { return is_plain_array(item, has_real); });
}

/// Keras computes in 32 bits whatever the type of a constant.
Config constant_of(const Config& array) {
  const std::string& dtype = array.at("dtype").as_text();
  const char* narrow = dtype.find("float") != std::string::npos ? "float32" : "int32";
  return Config::map({{"value", array.at("value")}, {"dtype", dtype == "bool" ? "bool" : narrow}});
}

/// An index, or several: an integer, null for a new axis, "..." or `{start, stop, step}`.
Config read_key(const Config& json, const std::string& layer) {
  Config key = Config::list();
  for (const Config& item : untupled(json).one_or_more()) {
    require(histories_in(item).empty() && !is_array(item),
            "'{}' indexes with a tensor, which lamina does not support. Use keras.ops.take.", layer);
    if (is_marked_as(item, "__ellipsis__")) {
      key.push_back("...");
    } else {
      key.push_back(is_marked_as(item, "__slice__") ? item.at("config") : item);
    }
  }
  return key;
}

Config write_key(const Config& key) {
  Config items = Config::list();
  for (const Config& item : key.is_null() ? std::vector<Config>{key} : key.one_or_more()) {
    if (item.is_map()) {
      Config slice = Config::map();
      for (const char* part : {"start", "stop", "step"}) slice.set(part, optional_at(item, part));
      items.push_back(marked("__slice__", std::move(slice)));
    } else {
      items.push_back(item.is_text() ? marked("__ellipsis__", Config::map()) : item);
    }
  }
  return items;
}

class CallReader {
 public:
  CallReader(const std::string& layer, const std::function<std::string(const Config&)>& name_of)
      : layer_(layer), name_of_(name_of) {}

  /// Names, constants and nulls, in the order in which Keras flattens them.
  Config flat(const Config& json) const {
    Config list = Config::list();
    add(json, list);
    return list;
  }

 private:
  void add(const Config& given, Config& list) const {
    const Config& json = untupled(given);
    bool has_real = false;
    if (is_tensor(json)) {
      list.push_back(name_of_(json.at("config").at("keras_history")));
    } else if (is_array(json)) {
      list.push_back(constant_of(json.at("config")));
    } else if (json.is_list() && is_plain_array(json, has_real)) {
      list.push_back(Config::map({{"value", json}, {"dtype", has_real ? "float32" : "int32"}}));
    } else if (json.is_list()) {
      for (const Config& item : json.items()) add(item, list);
    } else if (json.is_map() && !is_envelope(json)) {
      for (const std::string& key : sorted_keys(json)) add(json.at(key), list);
    } else {
      require(!json.is_text() && !json.is_map(), "'{}' is called with {}, which is no tensor.", layer_, json);
      list.push_back(json);
    }
  }

  const std::string& layer_;
  const std::function<std::string(const Config&)>& name_of_;
};

/// Leaves only the inputs among `arguments`, and none of them among `keywords`. Returns the names of those moved.
Config separate_inputs(const LayerClass& traits, std::vector<Config>& arguments, Config& keywords) {
  Config moved = Config::list();
  if (traits.takes_query_and_value) {
    for (size_t i = arguments.size(); i < attention_inputs.size(); ++i) {
      arguments.push_back(keywords.take(attention_inputs.at(i)));
      if (!arguments.back().is_null()) moved.push_back(attention_inputs.at(i));
    }
    return moved;
  }
  for (const char* first : {"inputs", "sequences", "x"}) {
    if (arguments.empty() && keywords.find(first) != nullptr) arguments.push_back(keywords.take(first));
  }
  if (traits.is_recurrent && arguments.size() == 2) {
    keywords.set("initial_state", arguments.back());
    arguments.pop_back();
  }
  return moved;
}

bool holds_bools(const Config& tensor) {
  return is_envelope(tensor) && optional_at(tensor.at("config"), "dtype") == "bool";
}

/// The `mask` of Keras's attention op is lamina's fourth input, where floats would mean something else.
void take_attention_mask(std::vector<Config>& arguments, Config& keywords, const std::string& layer) {
  const Config mask = keywords.take("mask");
  require(arguments.size() == 3, "'{}' has {} positional arguments, and only 3 are supported.", layer,
          arguments.size());
  require(mask.is_null() || holds_bools(mask), "the 'mask' of '{}' must hold bools.", layer);
  arguments.push_back(mask.is_null() ? keywords.take(masked_sequence) : mask);
}

Config read_keywords(const Config& node, Config keywords, const LayerClass& traits, const CallReader& reader) {
  // Keras 3 replaces a saved `training` by the mode of the step.
  keywords.take("training");
  const Config& mark = optional_at(node, call_mark);
  if (!optional_at(mark, "training").is_null()) keywords.set("training", mark.at("training"));
  if (traits.takes_query_and_value) {
    Config masks = Config::list();
    for (const std::string input : attention_inputs) masks.push_back(keywords.take(input + "_mask"));
    // A layer that was saved before it was registered has a plain `mask`.
    if (optional_at(keywords, "mask").is_null()) keywords.set("mask", std::move(masks));
  }
  Config call = Config::map();
  for (const std::string& key : sorted_keys(keywords)) {
    Config value = untupled(keywords.at(key));
    const bool is_one = std::ranges::count(traits.tensor_keywords, key) > 0;
    const bool is_list = key == "mask" || std::ranges::count(traits.list_keywords, key) > 0;
    if (is_one || is_list || !histories_in(value).empty()) {
      std::vector<Config> tensors = reader.flat(value).items();
      while (!tensors.empty() && tensors.back().is_null()) tensors.pop_back();
      if (tensors.empty()) continue;
      value = is_one && tensors.size() == 1 ? tensors.front() : Config::list(std::move(tensors));
    }
    if (!value.is_null()) call.set(key, std::move(value));
  }
  return call;
}

/// How many of an entry's `specs` are those of its inputs.
size_t input_count(const Config& entry) {
  const Config& inputs = optional_at(entry, "inputs");
  return inputs.is_list() ? inputs.items().size() : entry.at("specs").items().size();
}

/// What a layer of this class is called or built with, given an item for each input.
Config first_argument(const LayerClass& traits, std::vector<Config> items) {
  return traits.takes_list ? Config::list(std::move(items)) : one_or_list(std::move(items));
}

/// Stacked cells take a list of states for each cell.
Config nested_states(const Config& layer, const std::vector<Config>& states) {
  const Config& cell = optional_at(layer.at("config"), "cell");
  if (!is_marked_as(cell, "StackedRNNCells")) return Config::list(states);
  Config nested = Config::list();
  size_t next = 0;
  for (const Config& inner : cell.at("config").at("cells").items()) {
    Config own = Config::list();
    for (int i = class_of(inner) == "LSTMCell" ? 2 : 1; i > 0 && next < states.size(); --i)
      own.push_back(states[next++]);
    nested.push_back(std::move(own));
  }
  return next == states.size() ? nested : Config::list(states);
}

/// Turns names and constants into Keras's tensors, with the entry's `specs`.
class CallWriter {
 public:
  CallWriter(const Config& entry, const std::function<Config(const std::string&)>& history_of)
      : history_of_(history_of) {
    for (const Config& spec : entry.at("specs").items()) {
      const Config& keyword = optional_at(spec, "keyword");
      specs_[keyword.is_null() ? "" : keyword.as_text()].push_back(&spec);
    }
  }

  bool holds_tensors(const std::string& keyword) const { return specs_.contains(keyword); }

  /// Without a keyword, the operands are the call's inputs.
  std::vector<Config> tensors(const Config& operands, const std::string& keyword = "") {
    std::vector<Config> written;
    if (operands.is_null()) return written;
    for (const Config& operand : operands.one_or_more())
      written.push_back(operand.is_null() ? operand : one(operand, specs_[keyword]));
    return written;
  }

 private:
  Config one(const Config& operand, std::deque<const Config*>& specs) const {
    require(!specs.empty(), "a call has more tensors than specs.");
    const Config& spec = *specs.front();
    specs.pop_front();
    if (!operand.is_text()) return operand.is_map() ? marked("__tensor__", operand) : operand;
    return marked("__keras_tensor__", Config::map({{"shape", spec.at("shape")},
                                                   {"dtype", spec.at("dtype")},
                                                   {"keras_history", history_of_(operand.as_text())}}));
  }

  /// The specs that no operand has used yet, by their keywords.
  std::map<std::string, std::deque<const Config*>> specs_;
  const std::function<Config(const std::string&)>& history_of_;
};

Config write_op_call(const Config& entry, const std::string& class_name, std::vector<Config> inputs) {
  if (is_one_of(class_name, {"ops.Concatenate", "ops.Stack"})) inputs = {Config::list(inputs)};
  if (class_name == "ops.GetItem") inputs.push_back(write_key(entry.at("key")));
  Config keywords = Config::map();
  if (class_name == "ops.Pad") keywords.set("constant_values", optional_at(entry, "constant_values"));
  if (class_name == "ops.DotProductAttention") {
    for (const std::string& key : call_arguments_of_op(class_name)) keywords.set(key, optional_at(entry, key));
    if (inputs.size() == 4) keywords.set(holds_bools(inputs.back()) ? "mask" : masked_sequence, inputs.back());
    inputs.resize(3);
  }
  return node_of(std::move(inputs), std::move(keywords));
}

/// A model whose inputs are a dict takes them so. Its `input_layers` has the keys.
Config structured(const LayerClass& traits, const Config& layer, std::vector<Config> items) {
  const Config& ends = optional_at(layer.at("config"), "input_layers");
  if (!ends.is_map()) return first_argument(traits, std::move(items));
  Config map = Config::map();
  for (size_t i = 0; i < items.size(); ++i) map.set(ends.keys().at(i), std::move(items[i]));
  return map;
}

}  // namespace

std::vector<std::string> call_arguments_of_op(const std::string& class_name) {
  if (class_name == "ops.GetItem") return {"key"};
  if (class_name == "ops.Pad") return {"constant_values"};
  if (class_name == "ops.DotProductAttention") return {"bias", "scale"};
  return {};
}

std::vector<const Config*> histories_in(const Config& node) {
  std::vector<const Config*> histories;
  collect_histories(node, histories);
  return histories;
}

void read_call(const Config& node, const std::string& class_name, const LayerClass& traits, const std::string& layer,
               const std::function<std::string(const Config&)>& name_of, Config& entry) {
  const CallReader reader(layer, name_of);
  Config keywords = optional_at(node, "kwargs"), by_keyword = Config::list();
  if (const Config* given = node.find("args")) {
    std::vector<Config> arguments = untupled(*given).items();
    if (is_op_class(class_name)) {
      if (class_name == "ops.GetItem" && arguments.size() == 2) {
        entry.set("key", read_key(arguments.back(), layer));
        arguments.pop_back();
      }
      if (class_name == "ops.DotProductAttention") take_attention_mask(arguments, keywords, layer);
      for (const std::string& key : keywords.keys()) entry.set(key, keywords.at(key));
      keywords = {};
    } else {
      by_keyword = separate_inputs(traits, arguments, keywords);
    }
    std::vector<Config> inputs;
    for (const Config& argument : arguments) {
      const Config items = reader.flat(argument);
      std::copy_if(items.items().begin(), items.items().end(), std::back_inserter(inputs),
                   [](const Config& item) { return !item.is_null(); });
    }
    entry.set("inputs", Config::list(std::move(inputs)));
  }
  if (!by_keyword.items().empty()) entry.set("by_keyword", std::move(by_keyword));
  Config call = read_keywords(node, std::move(keywords), traits, reader);
  if (!call.keys().empty()) entry.set("call", std::move(call));
}

Config write_call(const Config& entry, const std::string& class_name, const LayerClass& traits, const Config& layer,
                  const std::function<Config(const std::string&)>& history_of) {
  CallWriter writer(entry, history_of);
  std::vector<Config> inputs = writer.tensors(entry.at("inputs"));
  if (is_op_class(class_name)) return write_op_call(entry, class_name, std::move(inputs));

  Config keywords = entry.find("call") != nullptr ? entry.at("call") : Config::map();
  std::vector<Config> masks = writer.tensors(keywords.take("mask"), "mask");
  for (const std::string& key : keywords.keys()) {
    if (!writer.holds_tensors(key)) continue;
    Config& value = *keywords.find(key);
    const std::vector<Config> tensors = writer.tensors(value, key);
    value = value.is_list() ? Config::list(tensors) : tensors.at(0);
  }
  if (Config* states = keywords.find("initial_state"); states != nullptr && states->is_list())
    *states = nested_states(layer, states->items());

  if (traits.takes_query_and_value) {
    for (size_t i = 0; i < masks.size(); ++i) {
      if (!masks[i].is_null()) keywords.set(format_text("{}_mask", attention_inputs.at(i)), masks[i]);
    }
    const Config& named = optional_at(entry, "by_keyword");
    for (size_t left = named.is_null() ? 0 : named.items().size(); left > 0 && !inputs.empty(); --left) {
      keywords.set(attention_inputs.at(inputs.size() - 1), inputs.back());
      inputs.pop_back();
    }
  } else {
    if (!masks.empty()) {
      masks.resize(inputs.size());
      keywords.set("mask", structured(traits, layer, std::move(masks)));
    }
    inputs = {structured(traits, layer, inputs)};
  }

  const Config training = optional_at(keywords, "training");
  // To a call without keywords, Keras adds the ops that compute its mask. They could change its order of the layers,
  // and so the paths of their weights. With any keyword, the mask travels with the tensor, as it does here.
  if (keywords.keys().empty()) keywords.set("training", nullptr);
  if (refuses_training(class_name)) keywords.take("training");
  Config node = node_of(std::move(inputs), std::move(keywords));
  if (!training.is_null()) node.set(call_mark, Config::map({{"training", training}}));
  return node;
}

Config build_config(const Config& entry, const std::string& class_name, const LayerClass& traits) {
  // A model that knows its inputs builds itself.
  if (entry.find("specs") == nullptr || class_name == "Functional" || is_op_class(class_name)) return {};
  std::vector<Config> shapes;
  for (const Config& spec : entry.at("specs").items()) shapes.push_back(spec.at("shape"));
  shapes.resize(input_count(entry));
  if (!traits.takes_query_and_value) return Config::map({{"input_shape", first_argument(traits, std::move(shapes))}});
  Config by_name = Config::map();
  for (size_t i = 0; i < shapes.size(); ++i) by_name.set(format_text("{}_shape", attention_inputs.at(i)), shapes[i]);
  return Config::map({{"shapes_dict", std::move(by_name)}});
}

}  // namespace lamina::io
