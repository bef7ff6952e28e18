// What every built-in layer must do.

#include <lamina/graph/device.h>
#include <lamina/graph/function.h>
#include <lamina/graph/gradient.h>
#include <lamina/graph/kernel.h>
#include <lamina/io/yaml.h>
#include <lamina/training/model.h>

#include <set>

#include "../support/catch.h"
#include "../support/finite_differences.h"
#include "../support/scratch.h"
#include "../support/tensors.h"
#include "built_in/built_in.h"
#include "layer_cases.h"

namespace lamina::test {
namespace {

Shape with_batch(Dim rows, Shape shape) {
  shape.insert(shape.begin(), rows);
  return shape;
}

Tensors batch_for(const LayerCase& each, int rows) {
  Tensors batch;
  for (const Shape& shape : each.inputs) batch.push_back(seeded(with_batch(rows, shape), batch.size()));
  return batch;
}

TEST_CASE("each built-in layer keeps the contract", "[layers]") {
  const LayerCase& each = GENERATE(from_range(layer_cases()));
  CAPTURE(each.yaml);
  const Config given = parse_yaml(each.yaml);
  const Layer layer = layer_registry().make(given);
  const Config arguments = layer.config().arguments();
  CHECK(to_text(layer_registry().make(layer.config()).config()) == to_text(layer.config()));

  Tensors inputs;
  for (const Shape& shape : each.inputs) inputs.push_back(Input({.shape = shape}));
  const Model model(inputs, layer(inputs));
  CHECK(to_text(model.outputs().at(0).shape()) == to_text(with_batch(unknown, each.output)));
  CHECK(layer.count_params() == each.params);
  CHECK(layer(batch_for(each, 1), {.training = true})[0].shape() == with_batch(1, each.output));
  for (const Variable& weight : layer.weights()) weight.assign(seeded(weight.shape(), 9, 0.1, 1));

  const Tensors batch = batch_for(each, 5);
  const Tensors predicted = model.predict(batch, {.batch_size = 3});
  const Scratch folder;
  model.save(folder / "model.keras");
  const Model loaded = load_model(folder / "model.keras");
  CHECK(loaded.get_layer(layer.name()).config().arguments() == arguments);
  CHECK(mismatch(loaded.predict(batch, {.batch_size = 3}), predicted) == "");

  const DeviceScope device("reference");
  CHECK(mismatch(predicted, layer(batch), 1e-5) == "");
}

/// Keras's other name for a pool or a convolution.
std::string spatial_alias(std::string name) {
  for (const auto& [part, alias] : {std::pair<std::string, std::string>{"AveragePooling", "AvgPool"},
                                    {"MaxPooling", "MaxPool"},
                                    {"Conv", "Convolution"}}) {
    if (const size_t at = name.find(part); at != std::string::npos) name.replace(at, part.size(), alias);
  }
  return name;
}

TEST_CASE("the contract covers every built-in layer", "[layers]") {
  std::set<std::string> covered;
  // These are in the case of RNN.
  covered.insert({"GRUCell", "LSTMCell", "SimpleRNNCell", "StackedRNNCells"});
  // These take integers and have no gradient: see lookup_test.cpp.
  covered.insert({"IntegerLookup", "StringLookup", "TextVectorization"});
  // Nor have these: see categories_test.cpp.
  covered.insert({"CategoryEncoding", "Discretization", "Hashing"});
  // These become nested models, which have no config before their first call: see transformer_test.cpp.
  covered.insert({"PositionEmbedding", "RotaryEmbedding", "TransformerDecoder", "TransformerEncoder"});
  for (const LayerCase& each : layer_cases()) covered.insert(parse_yaml(each.yaml).class_name());
  for (const std::string& name : std::set(covered)) covered.insert(spatial_alias(name));
  // Other tests add their own classes to the process's registry.
  const Registry<Layer> built_in("layer", detail::add_built_in_layers);
  for (const std::string& name : built_in.names()) {
    CAPTURE(name);
    CHECK(covered.contains(name));
  }
}

void widen(Config& config) {
  if (config.is_list()) {
    std::vector<Config> items = config.items();
    for (Config& item : items) widen(item);
    config = Config::list(items);
  } else if (config.is_map()) {
    for (const std::string& key : config.keys()) widen(*config.find(key));
    if (config.find("dtype") != nullptr) config.set("dtype", "float64");
  }
}

/// Built, with weights that all matter.
Layer built_layer(const Config& config, const Tensors& batch) {
  Layer layer = Layer::from_config(config);
  layer(batch);
  uint64_t seed = 9;
  for (const Variable& weight : layer.weights()) weight.assign(seeded(weight.shape(), ++seed, 0.1, 1));
  return layer;
}

/// For the inputs, and then for the trainable weights.
Tensors gradients_of(const Layer& layer, const Tensors& batch, bool training) {
  const GradientTape tape;
  const Tensor total = score(layer(batch, {.training = training}));
  Tensors all = tape.gradients(total, batch, {.unconnected_zeros = true});
  for (const Tensor& each : tape.gradients(total, layer.trainable_weights(), {.unconnected_zeros = true}))
    all.push_back(each);
  return all;
}

Tensors cast_all(Tensors tensors, DType dtype) {
  for (Tensor& each : tensors) each = ops::cast(each, dtype);
  return tensors;
}

TEST_CASE("each built-in layer's gradients agree with finite differences", "[layers]") {
  const LayerCase& each = GENERATE(from_range(layer_cases()));
  CAPTURE(each.yaml);
  const Tensors batch = batch_for(each, 2);
  Config config = Layer::from_config(parse_yaml(each.yaml)).config();
  const Layer narrow = built_layer(config, batch);
  const Tensors on_cpu = function([&](const Tensors& x) { return gradients_of(narrow, x, false); })(batch);

  const DeviceScope device("reference");
  widen(config);
  const Layer wide = built_layer(config, batch);
  const Variables weights = wide.trainable_weights();
  const Tensors found = gradients_of(wide, cast_all(batch, DType::float64), false);
  CHECK(mismatch(cast_all(on_cpu, DType::float64), found, 1e-4) == "");

  Tensors values = cast_all(batch, DType::float64);
  values.insert(values.end(), weights.begin(), weights.end());
  const TensorFunction outputs = [&](const Tensors& now) -> Tensors {
    for (size_t i = 0; i < weights.size(); ++i) weights[i].assign(now[batch.size() + i]);
    return wide(Tensors(now.begin(), now.begin() + std::ssize(batch)));
  };
  CHECK(mismatch(found, numeric_gradients(outputs, values), difference_tolerance) == "");
}

TEST_CASE("no built-in layer falls to the reference backend on the cpu", "[layers]") {
  // That backend starts when it is first asked for a kernel.
  static int starts = 0;
  KernelTable reference("reference");
  reference.add("test_canary", [](const KernelRequest&) { return std::nullopt; }, {.set_up = [] { ++starts; }});
  const auto falls = [&](const std::function<void()>& action) {
    reference.shut_down();
    const int before = starts;
    action();
    return starts > before;
  };
  CHECK(falls([] { ops::exp(tensor(1, DType::float64)); }));
  for (const LayerCase& each : layer_cases()) {
    CAPTURE(each.yaml);
    const Tensors batch = batch_for(each, 3);
    const Layer layer = built_layer(parse_yaml(each.yaml), batch);
    const auto step = function([&](const Tensors& x, bool training) { return gradients_of(layer, x, training); });
    CHECK_FALSE(falls([&] { step(batch, true), step(batch, false); }));
  }
  reference.remove("test_canary");
}

}  // namespace
}  // namespace lamina::test
