#include <lamina/io/internal/configs.h>
#include <lamina/io/yaml.h>

#include "architectures.h"
#include "core/base/layer_classes.h"
#include "helpers.h"
#include "keras/config/config.h"

namespace lamina::io_test {
namespace {

Config to_keras(const Config& model) {
  return io::to_keras_config(with_specs(model), {}, detail::registered_layer_class).json;
}
Config from_keras(const Config& json) {
  return io::from_keras_config(json, detail::registered_layer_class).architecture;
}

const Config& layer_at(const Config& json, size_t index) { return json.at("config").at("layers").items().at(index); }

const Config& first_history(const Config& layer) {
  return layer.at("inbound_nodes").items()[0].at("args").items()[0].at("config").at("keras_history");
}

/// `json` with every `from` in its text replaced.
Config edited(const Config& json, const std::string& from, const std::string& to) {
  std::string text = io::to_json(json);
  REQUIRE_THAT(text, Says(from));
  for (size_t at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
  return io::parse_json(text, "x.keras");
}

Config small_model() {
  return parse_yaml(R"(
    Functional:
      name: m
      trainable: true
      inputs: {x: {shape: [3], dtype: float32}}
      layers: [{Dropout: {name: drop, rate: 0.5, inputs: [x], call: {training: false}}}]
      outputs: [drop])");
}

}  // namespace

TEST_CASE("a nested model's calls are counted from 1 among the outputs only", "[io]") {
  const Config model = parse_yaml(R"(
    Functional:
      name: outer
      trainable: true
      inputs: {z: {shape: [null, 3], dtype: float32, batch_size: 4}, a: {shape: [3], dtype: int32}}
      layers:
        - Functional:
            name: inner
            trainable: false
            layers: [{Add: {name: sum, inputs: [p, q]}}]
            outputs: [sum, q]
            model_inputs: {p: {shape: [3], dtype: float32}, q: {shape: [3], dtype: float32}}
            inputs: [z, a]
        - ReLU: {name: relu, inputs: ["inner:1"]}
        - Reuse: {layer: inner, name: inner_call_2, inputs: [relu, inner]}
      outputs: ["inner_call_2:1", relu])");
  const Config json = to_keras(model);
  CHECK(first_history(layer_at(json, 3)) == parse_yaml("[inner, 0, 1]"));
  CHECK(json.at("config").at("output_layers") == parse_yaml("[[inner, 2, 1], [relu, 0, 0]]"));
  CHECK(to_text(from_keras(json)) == to_text(model));
}

TEST_CASE("a layer that several models share keeps its identity", "[io]") {
  const Config model = parse_yaml(R"(
    Functional:
      name: outer
      trainable: true
      inputs: {x: {shape: [3], dtype: float32}}
      layers:
        - Sequential:
            name: stack
            trainable: true
            input: {shape: [3], dtype: float32, name: in}
            layers: [{Dense: {name: d, trainable: true, shared: 7}}, {ReLU: {name: r}}]
            inputs: [x]
        - Dense: {name: d, trainable: true, shared: 7, inputs: [stack]}
        - ReLU: {name: last, inputs: [d]}
      outputs: [last])");
  const Config json = to_keras(model);
  // Loading the Sequential calls d twice, so Keras knows the outer call as its third.
  CHECK(first_history(layer_at(json, 3)) == parse_yaml("[d, 2, 0]"));
  CHECK(to_text(from_keras(json)) == to_text(model));

  // Keras leaves the occurrence inside a nested model unmarked.
  const Config as_keras_marks =
      edited(json, R"("shared_object_id": 7, "build_config": {"input_shape": [null, 3]}})", R"("build_config": {}})");
  CHECK(to_text(from_keras(as_keras_marks)) == to_text(model));
}

TEST_CASE("a fixed training mode holds in lamina's files only", "[io]") {
  const io::KerasConfig written = io::to_keras_config(with_specs(small_model()), {}, detail::registered_layer_class);
  CHECK(written.fixed_mode_layers == std::vector<std::string>{"'drop'"});
  CHECK(from_keras(written.json) == small_model());
  const Config unmarked = from_keras(edited(written.json, io::call_mark, "unknown"));
  CHECK(unmarked.arguments().at("layers").items()[0].arguments().find("call") == nullptr);

  const Config stack = parse_yaml(R"(
    Sequential:
      name: m
      trainable: true
      input: {shape: [3], dtype: float32, name: x}
      layers: [{Dropout: {name: drop, call: {training: false}}}])");
  CHECK(from_keras(to_keras(stack)) == stack);
}

TEST_CASE("objects get Keras's envelope by their family", "[io]") {
  const Config metrics = Config::list({"accuracy", nullptr, Config::object("custom", "Mine", parse_yaml("{k: 2}"))});
  const Config compile = Config::map({{"optimizer", Config::object("optimizers", "Adam", Config::map())},
                                      {"metrics", Config::map({{"head", metrics}})}});
  const Config json = io::to_keras_config(with_specs(small_model()), compile, detail::registered_layer_class).json;
  CHECK(json.at("compile_config") == parse_yaml(R"(
    optimizer: {module: keras.optimizers, class_name: Adam, config: {}, registered_name: null}
    metrics: {head: [accuracy, {module: null, class_name: Mine, config: {k: 2}, registered_name: Mine}]})"));
  const Config back = io::from_keras_config(json, detail::registered_layer_class).compile;
  CHECK(back == parse_yaml("{optimizer: {Adam: {}}, metrics: {head: [accuracy, Mine: {k: 2}]}}"));
  CHECK(back.at("optimizer").family() == "optimizers");
  CHECK(back.at("metrics").at("head").items()[1].family() == "custom");
}

TEST_CASE("tuples, functions and dtype policies become plain values", "[io]") {
  const Config json = edited(to_keras(small_model()), "0.5", R"([
    {"class_name": "__tuple__", "config": {"value": [1, 2]}},
    {"module": "builtins", "class_name": "function", "config": "relu", "registered_name": "function"},
    {"module": "keras", "class_name": "DTypePolicy", "config": {"name": "float32"}}])");
  CHECK(from_keras(json).arguments().at("layers").items()[0].arguments().at("rate") ==
        parse_yaml("[[1, 2], relu, float32]"));
}

TEST_CASE("what the form cannot hold is refused by name", "[io]") {
  const auto refusal_after = [json = to_keras(small_model())](const std::string& from, const std::string& to) {
    return refusal([&] { from_keras(edited(json, from, to)); });
  };
  CHECK_THAT(refusal_after(R"("sparse": false)", R"("sparse": true)"), Says("'x' is sparse"));
  CHECK_THAT(refusal_after(R"("sparse": false)", R"("optional": true)"), Says("'x' is optional"));
  CHECK_THAT(refusal_after(R"("class_name": "Functional")", R"("class_name": "MyModel")"), Says("class MyModel"));
  CHECK_THAT(refusal_after(R"(history": ["x")", R"(history": ["drop")"), Says("no earlier call gives"));
  CHECK_THAT(refusal_after(R"(history": ["x")", R"(history": ["y")"), Says("a layer 'y' that it does not have"));
  CHECK_THAT(refusal_after(R"("name": "drop")", R"("name": "x")"), Says("two layers are named 'x'"));
}

}  // namespace lamina::io_test
