#include "jobs/help/topics.h"

#include <lamina/federated/averaging.h>
#include <lamina/layers/internal/network.h>
#include <lamina/training/sources.h>

#include <algorithm>

#include "jobs/job_config.h"
#include "run/settings/catalog.h"

namespace lamina::detail {
namespace {

Key key(const char* name, const char* description, const char* words, const std::string& forms = "[]",
        Config default_value = {}) {
  return {name, ValueType::from(words, forms), description, std::move(default_value)};
}

Key required_key(const char* name, const char* description, const char* words, const std::string& forms) {
  return {.name = name, .type = ValueType::from(words, forms), .description = description, .is_required = true};
}

/// The description of a key that replaces an option's row, and keeps the description of that row.
constexpr auto as_declared = "";

/// `keys`, where each of `changes` takes the place of the key of its name, or is added.
Keys with(Keys keys, const Keys& changes) {
  for (Key change : changes) {
    const auto found = std::ranges::find(keys, change.name, &Key::name);
    Key& place = found != keys.end() ? *found : keys.emplace_back();
    if (change.description == as_declared) change.description = place.description;
    place = std::move(change);
  }
  return keys;
}

template <Options T>
Keys keys_from(const Keys& changes = {}) {
  return with(keys_of(arguments_of<T>()), changes);
}

constexpr auto text = "[{type: string}]", texts = "[{type: [string, array], items: {type: string}}]";

Key trainable_key() {
  return key("trainable", "Lets training change the model's weights; a map freezes or thaws single layers.",
             "true or false, or a map of those by layer path or class",
             "[{type: [boolean, object], additionalProperties: {type: boolean}}]", true);
}

Key weights_key() {
  return key("weights", "A weights or model file to load into the model before training.", "path, or weights",
             "[{type: [string, 'null']}, section.weights]");
}

Keys top_level_keys() {
  return {key("seed", "Fixes all random draws of the run; without it, each run draws its own.", "integer",
              "[{type: [integer, 'null']}]"),
          key("model", "The layers to train, or a saved model to start from; without it, lamina chooses for the data.",
              "model, saved_model, or the path of a model file",
              "[section.model, section.saved_model, {type: string}, model_by_class]"),
          key("compile", "The optimizer, the loss and the metrics.", "compile", "[section.compile]"),
          key("data", "The rows to train and to validate on.", "data", "[section.data]"),
          key("fit", "How long training lasts, in which batches, and with which callbacks.", "fit", "[section.fit]"),
          key("federated", "Trains by federated averaging, in rounds that take the place of fit.epochs.", "federated",
              "[section.federated, {type: 'null'}]"),
          key("output", "The run folder, which gets the checkpoint, history.csv and model.keras.", "path",
              "[{type: [string, 'null']}]")};
}

Keys network_keys() {
  return {
      key("input", "The model's one input; without it, the model takes the data's shape.", "input", "[section.input]"),
      key("inputs", "The model's inputs, if it has several.", "map of inputs by name",
          "[{type: object, additionalProperties: section.input}]"),
      required_key("layers", "The model's calls of layers, in order.", "list of layers and other entries",
                   "[{type: array, items: entry}]"),
      key("outputs", "The results that the model gives; without it, those of the last entry.",
          "name of a result, or a list of such"),
      key("dtype", "The type that the model's layers compute in, unless they name their own.",
          "float32, float64, mixed_float16 or mixed_bfloat16",
          "[{enum: [float32, float64, mixed_float16, mixed_bfloat16, null]}]"),
      key("name", "The model's name in summaries, files and any model around it.", "text", text),
      trainable_key(),
      key("input_keys", "The inputs' keys, in sorted order, where Keras calls the model on a dict.", "list of texts",
          texts),
      key("output_keys", "The outputs' keys, in sorted order, where Keras gives them as a dict.", "list of texts",
          texts)};
}

Keys saved_model_keys() {
  return {
      required_key("file", "The saved model, checkpoint, or pretrained model (hf://OWNER/NAME or a folder) to read.",
                   "path", text),
      key("output", "Cuts the model at these layers; a pretrained one has features and tokens.",
          "name of a layer, or a list of such", texts),
      key("max_length", "Cuts texts at this many tokens, for a model that has a tokenizer.", "integer > 0",
          "[{type: integer, minimum: 1}]"),
      key("lora", "Trains low-rank adapters on attention's query and value products, and freezes the rest.",
          "a rank, or lora", "[{type: integer, minimum: 1}, section.lora, {type: 'null'}]"),
      key("quantize", "Rounds the frozen kernels to save memory. Without lora or trainable, it freezes the model.",
          "int8, int8_weights or bfloat16", "[{enum: [int8, int8_weights, bfloat16, null]}]"),
      key("size", "Builds a pretrained model for pictures of this height and width.", "integer > 0, or a list of two",
          "[{type: integer, minimum: 1}, {type: array, items: {type: integer, minimum: 1}, minItems: 1, maxItems: 2}]"),
      trainable_key()};
}

Keys weights_keys() {
  return with({required_key("file", "The weights or model file to read.", "path", text)},
              keys_from<LoadWeightsOptions>());
}

Keys input_keys() {
  return keys_from<InputOptions>(
      {required_key("shape", as_declared, "list of integers and nulls",
                    "[{type: array, items: {type: [integer, 'null']}}]"),
       key("dtype", "The type of the input's values; string is for a text layer to read.", "dtype, or string",
           "[{enum: [float32, float64, int32, int64, bool, string, null]}]", "float32")});
}

Keys compile_keys() {
  return {key("optimizer", "The rule that updates the weights from their gradients.", "optimizer",
              "[optimizer, {type: 'null'}]"),
          key("loss", "What training minimizes; a model whose layers add a loss needs none.",
              "loss, or a list or map of such by output", "[per_output.loss]"),
          key("loss_weights", "The weight of each output's loss in their sum.",
              "number, or a list or map of such by output", "[per_output.number]"),
          key("metrics", "The scores to log, which ignore sample and class weights.",
              "list of metrics, or a list or map of such by output", "[per_output.metric]"),
          key("weighted_metrics", "The scores to log that sample and class weights count for.", "as metrics",
              "[per_output.metric]"),
          key("auto_scale_loss", "Wraps the optimizer in a LossScaleOptimizer if a layer's dtype is mixed_float16.",
              "true or false", "[{type: boolean}]", CompileOptions().auto_scale_loss)};
}

Keys data_keys() {
  constexpr auto rows = "[section.arrays, section.source]";
  return {key("train", "The rows to train on.", "arrays or source", rows),
          key("validation", "The rows to evaluate on after each epoch.", "arrays or source", rows)};
}

Keys arrays_keys() {
  const Keys source = keys_from<Source>();
  return {
      required_key("x", "The inputs, with a row for each sample, such as digits.npz:x.",
                   "array source, or a list with one for each input", texts),
      key("y", "The targets, with a row for each sample.", "array source, or a list with one for each output", texts),
      key("sample_weight", "The weight in the loss of each row, or of each step of each row.",
          "array source, or a list with one for each output",
          "[{type: [string, array, 'null'], items: {type: string}}]"),
      *std::ranges::find(source, "split", &Key::name),
      key("encoded", "Says that x holds the encoded numbers of a table's model, as `lamina encode` writes them.",
          "true or false", "[{type: boolean}]", false),
      *std::ranges::find(source, "augment", &Key::name)};
}

Keys federated_keys() {
  return keys_from<federated::AveragingOptions>(
      {required_key("clients", "Each client's data, or the number of clients that data.train is dealt out to.",
                    "list of arrays or sources, or an integer",
                    "[{type: integer, minimum: 1}, {type: array, items: {anyOf: [section.arrays, section.source]}}]")});
}

/// The readers of the sections without a struct of options list their keys by hand too. A test compares the two.
std::vector<Topic> sections() {
  const auto section = [](const char* name, Keys keys) { return Topic{.name = name, .keys = std::move(keys)}; };
  return {
      section("config", top_level_keys()),
      section("model", with(network_keys(), {weights_key()})),
      section("saved_model", with(saved_model_keys(), {weights_key()})),
      section("weights", weights_keys()),
      section("input", input_keys()),
      section("call", keys_of(call_arguments())),
      section("compile", compile_keys()),
      section("data", data_keys()),
      section("arrays", arrays_keys()),
      section("source", keys_from<Source>({key("window", as_declared, "window", "[section.window, {type: 'null'}]")})),
      section("lora", keys_from<LoraOptions>({key("layers", as_declared, "pattern, or a list of such", texts)})),
      section("window", keys_from<WindowOptions>()),
      section("fit", keys_from<FitSection>({key("callbacks", as_declared, "list of callbacks",
                                                "[{type: [array, 'null'], items: callback}, callback]")})),
      section("federated", federated_keys()),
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
  for (const ClassFamily& family : class_families()) {
    std::vector<Topic> topics;
    add_classes(topics, family.classes);
    if (family.noun == "layer") {
      for (const char* name : {"Functional", "Sequential"}) topics.push_back({.name = name, .keys = network_keys()});
      std::ranges::sort(topics, {}, &Topic::name);
    }
    groups.push_back({family.noun, std::move(topics)});
  }
  const Key name = key("name", "The name by which later entries refer to the model's result.", "text", text);
  std::vector<Topic> entries = {{.name = "Model", .keys = with(saved_model_keys(), {name})}};
  add_classes(entries, {reuse_class()});
  add_classes(entries, application_layer_classes());
  add_classes(entries, keras_op_classes());
  groups.push_back({"entry", std::move(entries)});
  return groups;
}

Keys entry_keys() {
  return {key("inputs", "The earlier results that the entry is called on; without it, the previous entry's.",
              "name of a result, or a list of such"),
          key("call", "The arguments of this call, such as a fixed training mode or a mask.", "call", "[section.call]"),
          key("model_inputs", "A nested model's own inputs, where `inputs` names those of its call.",
              "map of inputs by name", "[{type: object, additionalProperties: section.input}]"),
          key("shared", "Entries of different nested models that have the same label are one layer.", "any label"),
          key("by_keyword", "The keywords by which Keras's file passes the call's last inputs.",
              "text, or a list of such", "[{type: [string, array, 'null'], items: {type: string}}]"),
          key("specs", "The shapes and types of the call's inputs, which lamina does not read.", "any value"),
          key("name", "The name by which later entries refer to this one; without it, it is named after its class.",
              "text", "[{type: [string, 'null']}]")};
}

}  // namespace lamina::detail
