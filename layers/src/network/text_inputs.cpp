#include "network/text_inputs.h"

#include <lamina/layers/lookup.h>

#include <algorithm>

#include "core/adaptation.h"
#include "network/tokenizers.h"

namespace lamina {
namespace detail {
namespace {

const Config& argument_of(const Config& entry, const char* name) {
  static const Config absent;
  const Config* arguments = entry.is_map() ? entry.find(entry.class_name()) : nullptr;
  const Config* value = arguments != nullptr && arguments->is_map() ? arguments->find(name) : nullptr;
  return value != nullptr ? *value : absent;
}

/// The entry itself or, if it is a nested model, its first layer.
const Config& innermost(const Config& entry) {
  const Config& layers = argument_of(entry, "layers");
  return layers.is_list() && !layers.items().empty() ? innermost(layers.items()[0]) : entry;
}

bool holds_strings(const Config& input) {
  return input.is_map() && input.find("dtype") != nullptr && input.at("dtype") == Config("string");
}

/// Tells the entry at this position, if it is a Hashing, that it gets strings. A nested model that declares no input
/// passes them to its first layer.
void give_strings_to(Config& section, size_t position) {
  std::vector<Config> entries = section.at("layers").items();
  Config& entry = entries[position];
  const std::string class_name = entry.class_name();
  Config* arguments = entry.is_map() ? entry.find(class_name) : nullptr;
  if (arguments == nullptr || !arguments->is_map()) return;
  if (class_name == "Hashing") {
    arguments->set("strings", true);
  } else if (class_name == "Sequential" && &innermost(entry) != &entry && arguments->find("input") == nullptr) {
    give_strings_to(*arguments, 0);
  } else {
    return;
  }
  const Location where = section.at("layers").where();
  section.set("layers", Config::list(std::move(entries))).set_where(where);
}

std::optional<Layer> text_layer_in(const NetworkBody& network, size_t input);

std::optional<Layer> text_layer_at(const Layer& layer, size_t input) {
  if (as_text_reader(layer) != nullptr) return layer;
  const NetworkBody* inner = as_network(layer);
  return inner != nullptr ? text_layer_in(*inner, input) : std::nullopt;
}

std::optional<Layer> text_layer_in(const NetworkBody& network, size_t input) {
  const CallGraph& graph = network.graph;
  if (graph.inputs.empty())
    return input == 0 && !network.sequence.empty() ? text_layer_at(network.sequence[0].first, 0) : std::nullopt;
  if (input >= graph.inputs.size()) return {};
  std::optional<Layer> found;
  std::unordered_set<const void*> readers;
  for (const SymbolicGraphNode* node : graph.calls) {
    const LayerCall* call = as_layer_call(*node);
    for (size_t i = 0; i < node->inputs.size(); ++i) {
      if (node->inputs[i].identity() != graph.inputs[input].identity()) continue;
      const std::optional<Layer> layer = call != nullptr ? text_layer_at(call->layer, i) : std::nullopt;
      readers.insert(layer ? static_cast<const void*>(&layer->body()) : node);
      if (layer) found = layer;
    }
  }
  if (found && readers.size() > 1) {
    refuse("{} '{}' must be the only layer that reads its input. Give the others an input of their own.",
           found->class_name(), found->name());
  }
  return found;
}

Tensor padded_token_ids(const TextTokenizer& tokenizer, const std::vector<std::string>& texts, size_t length) {
  std::vector<std::vector<int32_t>> rows;
  for (const std::string& text : texts) length = std::max(length, rows.emplace_back(tokenizer.ids(text, {})).size());
  std::vector<int32_t> ids;
  for (const std::vector<int32_t>& row : rows) {
    ids.insert(ids.end(), row.begin(), row.end());
    ids.insert(ids.end(), length - row.size(), tokenizer.pad_id());
  }
  return tensor(ids, {rows.size(), length});
}

}  // namespace

std::optional<Layer> text_layer_of(const Layer& network, size_t input) { return text_layer_at(network, input); }

std::vector<size_t> readers_of_input(const Config& section, const std::string& input) {
  std::vector<size_t> readers;
  const std::vector<Config>& entries = section.at("layers").items();
  for (size_t i = 0; i < entries.size(); ++i) {
    const Config& named = argument_of(entries[i], "inputs");
    const bool is_default = named.is_null() || named.is_map();
    const std::vector<Config> names = is_default ? std::vector<Config>() : named.one_or_more();
    if (is_default ? i == 0 : std::find(names.begin(), names.end(), Config(input)) != names.end()) readers.push_back(i);
  }
  return readers;
}

Config with_string_hashing(Config section) {
  std::vector<std::string> names;
  const auto add = [&](const Config& input, const std::string& name) {
    if (!holds_strings(input)) return;
    const Config* own = input.find("name");
    names.push_back(own != nullptr && own->is_text() ? own->as_text() : name);
  };
  if (const Config* one = section.find("input")) add(*one, "input");
  if (const Config* several = section.find("inputs")) {
    for (const std::string& name : several->keys()) add(several->at(name), name);
  }
  for (const std::string& name : names) {
    for (const size_t reader : readers_of_input(section, name)) give_strings_to(section, reader);
  }
  return section;
}

Config as_token_numbers(const Config& section, const std::string& name, Config input) {
  const bool is_string = holds_strings(input);
  const std::vector<size_t> readers = readers_of_input(section, name);
  static const Config none = "";
  const Config& reader = readers.empty() ? none : innermost(section.at("layers").items()[readers[0]]);
  const std::string& class_name = reader.class_name();
  LayerTraits traits = layer_traits(class_name);
  if (class_name == "Hashing") traits.reads_text = is_string || argument_of(reader, "strings") == Config(true);
  if (!traits.reads_text) {
    if (!is_string) return input;
    require(class_name == "Model" || class_name == "Reuse",
            "the input '{}' holds strings, so a TextVectorization, a StringLookup or a Hashing must read it.", name);
  }
  input.set("dtype", "int32");
  if (traits.reads_text && !traits.splits_text) return input;
  const Config& length = argument_of(reader, "output_sequence_length");
  input.set("shape", Config::list({length.is_number() && length.as_real() >= 1 ? length : Config()}));
  return input;
}

Config as_strings(const NetworkBody& network, size_t position, Config input) {
  const std::optional<Layer> layer = text_layer_in(network, position);
  if (!layer) return input;
  input.set("dtype", "string");
  if (layer->traits().splits_text) input.set("shape", Config::list({1}));
  return input;
}

}  // namespace detail

Tensor text_ids(const Network& model, const std::vector<std::string>& texts, size_t input) {
  if (const auto tokenizer = detail::input_tokenizer_of(model, input))
    return detail::padded_token_ids(*tokenizer, texts, detail::fixed_token_count(model, input).value_or(1));
  const std::optional<Layer> layer = detail::text_layer_of(model, input);
  if (!layer) refuse("text needs a TextVectorization or a StringLookup as the layer that reads the model's input.");
  const Tensor ids = detail::as_text_reader(*layer)->ids(texts);
  const bool is_flat = input < model.inputs().size() && model.inputs()[input].rank() == 1;
  return is_flat && ids.shape()[1] == 1 ? ops::squeeze(ids, 1) : ids;
}

}  // namespace lamina
