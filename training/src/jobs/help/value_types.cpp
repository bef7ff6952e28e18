#include "jobs/help/value_types.h"

#include <lamina/io/yaml.h>
#include <lamina/layers/activations.h>
#include <lamina/layers/augmentation.h>
#include <lamina/layers/data_format.h>
#include <lamina/layers/given_values.h>
#include <lamina/layers/lookup.h>
#include <lamina/layers/resizing.h>
#include <lamina/training/built_in_callbacks.h>
#include <lamina/training/sources.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <typeindex>

namespace lamina::detail {
namespace {

/// What an option's C++ type reads from a config.
struct KnownType {
  ValueType item;
  bool takes_list = false, takes_null = false;
};

std::map<std::type_index, KnownType> known_types() {
  const auto type = ValueType::from;
  const ValueType integer = type("integer", "[{type: integer}]"), number = type("number", "[{type: number}]");
  const ValueType text = type("text", "[{type: string}]");
  const std::string dtypes = "float32, float64, int32, int64, bool";
  const std::string steps = "{type: integer, minimum: 1}";
  const auto given_list = [&](const char* words, const std::string& item) {
    return KnownType{type(words, "[{type: array, items: {type: " + item + "}}]"), false, true};
  };
  return {
      {typeid(bool), {type("true or false", "[{type: boolean}]")}},
      {typeid(int), {integer}},
      {typeid(int64_t), {integer}},
      {typeid(double), {number}},
      {typeid(std::string), {text}},
      {typeid(Config), {{"any value"}}},
      {typeid(Dim), {type("integer or null", "[{type: [integer, 'null']}]")}},
      {typeid(Shape), {type("list of integers and nulls", "[{type: array, items: {type: [integer, 'null']}}]")}},
      {typeid(IntList), {integer, true}},
      {typeid(OptionalIntList), {integer, true, true}},
      {typeid(NGrams), {integer, true, true}},
      {typeid(Horizons), {integer, true}},
      {typeid(Interval), {number, true}},
      {typeid(Names), {type("name", "[{type: [string, number, boolean]}]"), true, true}},
      {typeid(Margins), {type("integer or pair", "[{type: [integer, array], items: {type: integer}}]"), true}},
      {typeid(GivenValues), {type("number, or lists of numbers", "[{type: [number, array]}]"), false, true}},
      {typeid(GivenList<std::string>), given_list("list of texts", "string")},
      {typeid(GivenList<int64_t>), given_list("list of integers", "integer")},
      {typeid(GivenList<double>), given_list("list of numbers", "number")},
      {typeid(DType), {type("dtype", "[{enum: [" + dtypes + ", uint8, int8, float16, bfloat16]}]"), false, true}},
      {typeid(DTypePolicy),
       {type("dtype, mixed_float16 or mixed_bfloat16", "[{enum: [" + dtypes + ", mixed_float16, mixed_bfloat16]}]"),
        false, true}},
      {typeid(DataFormat),
       {type("channels_last or channels_first", "[{enum: [channels_last, channels_first]}]"), false, true}},
      {typeid(SaveFrequency), {type("epoch, or a number of steps", "[{enum: [epoch]}, " + steps + "]")}},
      {typeid(UpdateFrequency),
       {type("epoch, batch, or a number of steps", "[{enum: [epoch, batch]}, " + steps + "]")}},
      {typeid(ClassWeight),
       {type("balanced, or weights by class number",
             "[{enum: [balanced]}, {type: object, additionalProperties: {type: number}}]"),
        false, true}},
      {typeid(ActivationFunction), {type("activation", "[activation, {type: object, allOf: [layer]}]"), false, true}},
      {typeid(Initializer), {type("initializer", "[initializer]")}},
      {typeid(Regularizer), {type("regularizer", "[regularizer]"), false, true}},
      {typeid(Constraint), {type("constraint", "[constraint]"), false, true}},
      {typeid(Layer), {type("layer", "[layer]"), false, true}},
      {typeid(Optimizer), {type("optimizer", "[optimizer]")}},
      {typeid(LearningRateSchedule), {type("schedule", "[schedule]")}},
      {typeid(LearningRate), {type("number or schedule", "[{type: number, minimum: 0}, schedule]")}},
  };
}

/// A bare name where a schema belongs becomes a reference.
Config with_references(const Config& schema) {
  if (schema.is_text()) return reference_to(schema.as_text());
  Config result = schema;
  if (!schema.is_map()) return result;
  for (const char* key : {"items", "additionalProperties"}) {
    if (const Config* inner = schema.find(key)) result.set(key, with_references(*inner));
  }
  for (const char* key : {"allOf", "anyOf"}) {
    if (schema.find(key) == nullptr) continue;
    Config& forms = result.set(key, Config::list());
    for (const Config& form : schema.at(key).items()) forms.push_back(with_references(form));
  }
  return result;
}

std::string choices_text(std::vector<std::string> choices) {
  const std::string last = choices.back();
  choices.pop_back();
  return choices.empty() ? last : format_text("{} or {}", choices, last);
}

/// Ranges that follow each other become the one that they share.
std::vector<Rule> with_one_range(const std::vector<Rule>& rules) {
  std::vector<Rule> merged;
  for (const Rule& rule : rules) {
    if (merged.empty() || merged.back().kind != Rule::Kind::range || rule.kind != Rule::Kind::range) {
      merged.push_back(rule);
      continue;
    }
    Rule& range = merged.back();
    if (rule.low > range.low || (rule.low == range.low && rule.excludes_low)) {
      range.low = rule.low;
      range.excludes_low = rule.excludes_low;
    }
    if (rule.high < range.high || (rule.high == range.high && rule.excludes_high)) {
      range.high = rule.high;
      range.excludes_high = rule.excludes_high;
    }
  }
  return merged;
}

void apply_rule(const Rule& rule, ValueType& type) {
  if (rule.kind == Rule::Kind::choice) {
    type = {choices_text(rule.choices), {Config::map({{"enum", write_value(rule.choices)}})}};
    return;
  }
  type.words += ", " + range_text(rule);
  for (Config& form : type.forms) {
    if (std::isfinite(rule.low)) form.set(rule.excludes_low ? "exclusiveMinimum" : "minimum", rule.low);
    if (std::isfinite(rule.high)) form.set(rule.excludes_high ? "exclusiveMaximum" : "maximum", rule.high);
  }
}

KnownType known_type(const Argument& argument) {
  static const std::map<std::type_index, KnownType> known = known_types();
  if (argument.type == nullptr) {
    return {{format_text("only {}", argument.default_value),
             {Config::map({{"enum", Config::list({argument.default_value})}})}}};
  }
  if (argument.members != nullptr) {
    const Keys members = keys_of(arguments_of(*argument.members));
    std::vector<std::string> names;
    for (const Key& member : members) names.push_back(member.name);
    return {{format_text("map of {}", names), {map_schema(members)}}};
  }
  const auto found = known.find(*argument.type);
  return found != known.end() ? found->second : KnownType{{"a value of its own type"}};
}

ValueType value_type(const Argument& argument) {
  const KnownType known = known_type(argument);
  ValueType type = known.item;
  for (const Rule& rule : with_one_range(argument.rules)) apply_rule(rule, type);
  if (type.forms.empty()) return type;
  if (argument.is_list || known.takes_list) {
    type.words += "; or a list of such";
    type.forms.push_back(Config::map({{"type", "array"}, {"items", type.schema()}}));
  }
  if (!argument.is_required && (argument.is_optional || known.takes_null))
    type.forms.push_back(Config::map({{"type", "null"}}));
  // Null then means something else than the default does.
  if (argument.is_optional && argument.type != nullptr && !argument.is_required && !argument.default_value.is_null() &&
      argument.default_value != "")
    type.words += "; or null";
  return type;
}

/// `Name` for a `{Name: {arguments}}` that the bare name would give too. Other values stay.
Config shortest_form(const Config& value) {
  if (!value.is_map() || value.family() != "initializers") return value;
  const std::string& name = value.class_name();
  return initializer_registry().contains(name) && Initializer::from_config(name).config() == value ? name : value;
}

/// The argument's default, as a user would write it.
Config written_default(const Argument& argument) {
  const Config& value = argument.default_value;
  const bool takes_one_for_all = argument.is_list || known_type(argument).takes_list;
  return takes_one_for_all && value.is_list() && value.items().size() == 1 ? value.items()[0] : shortest_form(value);
}

std::string description_of(const Argument& argument) {
  const bool is_unsupported = argument.type == nullptr && argument.description.empty();
  return is_unsupported ? "Keras has this argument; lamina accepts it only at this value." : argument.description;
}

}  // namespace

ValueType ValueType::from(std::string words, const std::string& yaml) {
  ValueType type = {std::move(words)};
  const Config forms = parse_yaml(yaml);
  for (const Config& form : forms.items()) type.forms.push_back(with_references(form));
  return type;
}

Config ValueType::schema() const {
  if (forms.empty()) return Config::map();
  // Keywords beside a reference would not count.
  if (forms.size() == 1 && forms[0].find("$ref") == nullptr) return forms[0];
  return Config::map({{"anyOf", Config::list(forms)}});
}

bool has_default(const Key& key) {
  const Config& value = key.default_value;
  return !key.is_required && !value.is_null() && value != "" && value != Config::list();
}

Keys keys_of(const ArgumentList& arguments) {
  Keys keys;
  for (const Argument& argument : arguments) {
    keys.push_back({argument.name, value_type(argument), description_of(argument), written_default(argument),
                    argument.is_required});
  }
  return keys;
}

Config reference_to(const std::string& definition) { return Config::map({{"$ref", "#/definitions/" + definition}}); }

bool has_required(const Keys& keys) { return std::ranges::any_of(keys, &Key::is_required); }

Config map_schema(const Keys& keys) {
  Config properties = Config::map(), required = Config::list();
  for (const Key& key : keys) {
    Config& property = properties.set(key.name, key.type.schema());
    property.set("title", key.type.words);
    if (!key.description.empty()) property.set("description", key.description);
    if (key.is_required) required.push_back(key.name);
    if (has_default(key)) property.set("default", key.default_value);
  }
  Config schema = Config::map({{"type", has_required(keys) ? Config("object") : Config::list({"object", "null"})},
                               {"properties", std::move(properties)},
                               {"additionalProperties", false}});
  if (has_required(keys)) schema.set("required", std::move(required));
  return schema;
}

}  // namespace lamina::detail
