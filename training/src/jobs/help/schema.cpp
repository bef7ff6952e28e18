// The JSON Schema of configs, in draft 7, which most editors read.

#include <lamina/io/internal/configs.h>

#include "jobs/help/help.h"
#include "jobs/help/topics.h"

namespace lamina::detail {
namespace {

Config arguments_schema(const Topic& topic, bool is_entry) {
  if (!topic.keys) return Config::map({{"type", Config::list({"object", "null"})}});
  Keys keys = *topic.keys;
  if (is_entry) {
    const Keys more = entry_keys();
    keys.insert(keys.end(), more.begin(), more.end());
  }
  return map_schema(keys);
}

/// `Name`, or `{Name: {arguments}}`.
ValueType one_of_classes(const TopicGroup& group) {
  Config bare = Config::list(), with_arguments = Config::map();
  for (const Topic& topic : group.topics) {
    std::vector<std::string> names = topic.aliases;
    names.insert(names.begin(), topic.name);
    for (const std::string& name : names) {
      if (!topic.keys || !has_required(*topic.keys)) bare.push_back(name);
      with_arguments.set(name, reference_to(group.noun + "." + topic.name));
    }
  }
  ValueType type = {group.noun, {Config::map({{"enum", std::move(bare)}})}};
  if (group.noun == "activation") return type;
  type.forms.push_back(Config::map({{"type", "object"},
                                    {"properties", std::move(with_arguments)},
                                    {"additionalProperties", false},
                                    {"minProperties", 1},
                                    {"maxProperties", 1}}));
  return type;
}

void add_per_output(Config& definitions, const std::string& noun, const std::string& one) {
  const std::string name = "per_output." + noun;
  const std::string several =
      "{type: [array, object, 'null'], items: " + name + ", additionalProperties: " + name + "}";
  definitions.set(name, ValueType::from(noun, "[" + one + ", " + several + "]").schema());
}

}  // namespace

std::string config_schema() {
  Config definitions = Config::map();
  for (const TopicGroup& group : config_topics()) {
    const bool is_entry = group.noun == "layer" || group.noun == "entry";
    for (const Topic& topic : group.topics) {
      if (group.noun != "activation") definitions.set(group.noun + "." + topic.name, arguments_schema(topic, is_entry));
    }
    if (group.noun == "section") continue;
    ValueType type = one_of_classes(group);
    if (group.noun == "entry") type.forms.push_back(reference_to("layer"));
    definitions.set(group.noun, type.schema());
  }
  definitions.set("model_by_class", one_of_classes({"layer", {{"Functional"}, {"Sequential"}}}).forms.back());
  add_per_output(definitions, "loss", "loss");
  add_per_output(definitions, "metric", "metric");
  add_per_output(definitions, "number", "{type: number}");

  Config schema = Config::map({{"$schema", "http://json-schema.org/draft-07/schema#"}, {"title", "lamina config"}});
  const Config root = definitions.take("section.config");
  for (const std::string& key : root.keys()) schema.set(key, root.at(key));
  // lamina takes any key that only holds an anchor, but a schema cannot see anchors.
  schema.set("patternProperties", Config::map({{"^(defaults|x-)", Config::map()}}));
  schema.set("definitions", std::move(definitions));
  return io::to_json(schema) + "\n";
}

}  // namespace lamina::detail
