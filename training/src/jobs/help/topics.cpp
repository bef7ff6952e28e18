#include "jobs/help/topics.h"

#include <lamina/federated/averaging.h>
#include <lamina/layers/detail/model_entries.h>
#include <lamina/training/sources.h>

#include <algorithm>

#include "jobs/job_config.h"
#include "run/settings/catalog.h"

namespace lamina::detail {
namespace {

Key key(const char* name, const char* words, const std::string& forms = "[]", Config default_value = {}) {
  return {name, ValueType::from(words, forms), std::move(default_value)};
}

Key required_key(const char* name, const char* words, const std::string& forms) {
  return {.name = name, .type = ValueType::from(words, forms), .is_required = true};
}

/// `changes` take the place of the keys of their names, or are added.
Keys with(Keys keys, const Keys& changes) {
  for (const Key& change : changes) {
    const auto found = std::ranges::find(keys, change.name, &Key::name);
    (found != keys.end() ? *found : keys.emplace_back()) = change;
  }
  return keys;
}

template <Options T>
Keys keys_from(const Keys& changes = {}) {
  return with(keys_of(arguments_of<T>()), changes);
}

constexpr auto text = "[{type: string}]", texts = "[{type: [string, array], items: {type: string}}]";

Key trainable_key() {
  return key("trainable", "true or false, or a map of those by layer path or class",
             "[{type: [boolean, object], additionalProperties: {type: boolean}}]", true);
}

Keys network_keys() {
  return {
      key("input", "input", "[section.input]"),
      key("inputs", "map of inputs by name", "[{type: object, additionalProperties: section.input}]"),
      required_key("layers", "list of layers and other entries", "[{type: array, items: entry}]"),
      key("outputs", "name of a result, or a list of such"),
      key("dtype", "the default of its layers", "[{enum: [float32, float64, mixed_float16, mixed_bfloat16, null]}]"),
      key("name", "text", text),
      trainable_key(),
      key("input_keys", "names of the inputs in a Keras dict, sorted", texts),
      key("output_keys", "names of the outputs in a Keras dict, sorted", texts)};
}

Keys saved_model_keys() {
  return {required_key("file", "path of a model file", text),
          key("output", "name of the layer to cut the model at, or a list of such", texts), trainable_key()};
}

/// The readers of those without a struct of options list their keys by hand too. A test compares the two.
std::vector<Topic> sections() {
  const Key weights = key("weights", "path, or weights", "[{type: [string, 'null']}, section.weights]");
  const std::string rows = "section.arrays, section.source";
  const auto section = [](const char* name, Keys keys) { return Topic{.name = name, .keys = std::move(keys)}; };
  return {
      section("config",
              {key("seed", "integer", "[{type: [integer, 'null']}]"),
               required_key("model", "model, saved_model, or the path of a model file",
                            "[section.model, section.saved_model, {type: string}, model_by_class]"),
               key("compile", "compile", "[section.compile]"), key("data", "data", "[section.data]"),
               key("fit", "fit", "[section.fit]"), key("federated", "federated", "[section.federated, {type: 'null'}]"),
               key("output", "path of the run folder", "[{type: [string, 'null']}]")}),
      section("model", with(network_keys(), {weights})),
      section("saved_model", with(saved_model_keys(), {weights})),
      section("weights",
              with({required_key("file", "path of a weights or model file", text)}, keys_from<LoadWeightsOptions>())),
      section("input", keys_from<InputOptions>(
                           {required_key("shape", "list of integers and nulls, without the batch axis",
                                         "[{type: array, items: {type: [integer, 'null']}}]"),
                            key("dtype", "dtype, or string",
                                "[{enum: [float32, float64, int32, int64, bool, string, null]}]", "float32")})),
      section("call", keys_of(call_arguments())),
      section("compile",
              {key("optimizer", "optimizer", "[optimizer, {type: 'null'}]"),
               key("loss", "loss, or a list or map of such by output", "[per_output.loss]"),
               key("loss_weights", "number, or a list or map of such by output", "[per_output.number]"),
               key("metrics", "list of metrics, or a list or map of such by output", "[per_output.metric]"),
               key("weighted_metrics", "as metrics", "[per_output.metric]"),
               key("auto_scale_loss", "true or false", "[{type: boolean}]", CompileOptions().auto_scale_loss)}),
      section("data", {key("train", "arrays or source", "[" + rows + "]"),
                       key("validation", "arrays or source", "[" + rows + "]")}),
      section("arrays", {required_key("x", "array source, or a list with one for each input", texts),
                         key("y", "array source, or a list with one for each output", texts),
                         key("sample_weight", "array source, or a list with one for each output",
                             "[{type: [string, array, 'null'], items: {type: string}}]"),
                         key("split", "auto, last or random", "[{enum: [auto, last, random]}]", Source().split),
                         key("encoded", "true or false", "[{type: boolean}]", false)}),
      section("source", keys_from<Source>({key("window", "window", "[section.window, {type: 'null'}]")})),
      section("window", keys_from<WindowOptions>()),
      section("fit", keys_from<FitSection>({key("callbacks", "list of callbacks",
                                                "[{type: [array, 'null'], items: callback}, callback]")})),
      section("federated", keys_from<federated::AveragingOptions>({required_key(
                               "clients", "list of arrays or sources, or the number that data.train is dealt out to",
                               "[{type: integer, minimum: 1}, {type: array, items: {anyOf: [" + rows + "]}}]")})),
  };
}

void add_classes(std::vector<Topic>& topics, const std::vector<ClassInfo>& classes) {
  for (const ClassInfo& info : classes) {
    topics.push_back({info.name, info.aliases});
    if (info.arguments) topics.back().keys = keys_of(*info.arguments);
  }
}

}  // namespace

std::vector<TopicGroup> config_topics() {
  std::vector<TopicGroup> groups = {{"section", sections()}};
  for (const Family& family : class_families()) {
    std::vector<Topic> topics;
    add_classes(topics, family.classes);
    if (family.noun == "layer") {
      for (const char* name : {"Functional", "Sequential"}) topics.push_back({.name = name, .keys = network_keys()});
      std::ranges::sort(topics, {}, &Topic::name);
    }
    groups.push_back({family.noun, std::move(topics)});
  }
  std::vector<Topic> entries = {{.name = "Model", .keys = with(saved_model_keys(), {key("name", "text", text)})}};
  add_classes(entries, {reuse_class()});
  add_classes(entries, application_layer_classes());
  add_classes(entries, keras_op_classes());
  groups.push_back({"entry", std::move(entries)});
  return groups;
}

Keys entry_keys() {
  return {key("inputs", "name of an earlier result, or a list of such. Default: the previous entry"),
          key("call", "call", "[section.call]"),
          key("model_inputs", "a nested model's own inputs, where `inputs` names those of its call",
              "[{type: object, additionalProperties: section.input}]"),
          key("shared", "a label that entries in different nested models have if they are one layer"),
          key("by_keyword", "the keywords by which Keras's file passes the last inputs",
              "[{type: [string, array, 'null'], items: {type: string}}]"),
          key("specs", "the shapes and types of its inputs, which are not read"),
          key("name", "text", "[{type: [string, 'null']}]")};
}

}  // namespace lamina::detail
