// The keywords that a user's layer declares for its call.

#include <lamina/io/yaml.h>
#include <lamina/layers/dense.h>
#include <lamina/training/model.h>

#include "../support/catch.h"
#include "../support/scratch.h"
#include "../support/tensors.h"

namespace lamina::test {
namespace {

struct GateOptions {
  LAMINA_LAYER_OPTIONS()
};

/// sign · scale · x · gate + the sum of the extras
struct GateBody : LayerBody<GateOptions> {
  static constexpr auto class_name = "Gate";
  static constexpr std::array keywords = {Keyword::tensor("gate"), Keyword::tensors("extras"), Keyword::value("scale"),
                                          Keyword::value("sign"), Keyword("initial_state")};

  Tensor call(const Tensor& x, const CallArgs& args) override {
    Tensor y = x * args.value("scale", 1.0) * (args.value<std::string>("sign", "plus") == "minus" ? -1 : 1);
    if (const Tensor gate = args.tensor("gate"); gate.defined()) y = y * gate;
    for (const Tensor& extra : args.tensors("extras")) y = y + extra;
    for (const Tensor& state : args.initial_state) y = y + 1000 * state;
    return y;
  }
};
using Gate = LayerOf<GateBody>;

/// No test registers this class before it has saved it.
struct LateGateBody : GateBody {
  static constexpr auto class_name = "LateGate";
};

struct MisspeltGateBody : GateBody {
  Tensor call(const Tensor& /*x*/, const CallArgs& args) override { return args.tensor("gait"); }
};

Network gate_network(const std::string& call) {
  register_layer<Gate>();
  return Network::from_config(parse_yaml(
      "{inputs: {a: {shape: [1]}, minus: {shape: [1]}}, layers: [Gate: {name: g, inputs: a, call: " + call + "}]}"));
}

TEST_CASE("a layer's call gets the keywords that it declares", "[keywords]") {
  const Gate gate;
  const Tensor x = tensor({{2}}), three = tensor({{3}}), ten = tensor({{10}});
  CHECK(gate(x).item<double>() == 2);
  CHECK(gate(x, {.keywords = {{"gate", three}}}).item<double>() == 6);
  CHECK(gate(x, {.keywords = {{"scale", 4}, {"sign", "minus"}, {"extras", {three, ten}}}}).item<double>() == 5);
  CHECK(gate(x, {.keywords = {{"initial_state", three}}}).item<double>() == 3002);
}

TEST_CASE("a keyword that is not declared, or is of another kind, is refused by its name", "[keywords]") {
  const Gate gate({.name = "g"});
  const Tensor x = tensor({{2}});
  const auto refusal_of = [&](const Layer& layer, const CallArgs& args) { return refusal([&] { layer(x, args); }); };
  CHECK_THAT(refusal_of(gate, {.keywords = {{"scal", 2}}}),
             Says("Gate 'g': its call takes no 'scal'. Did you mean 'scale'?"));
  CHECK_THAT(refusal_of(gate, {.use_causal_mask = true}), Says("its call takes no 'use_causal_mask'"));
  CHECK_THAT(refusal_of(Dense({.units = 1}), {.keywords = {{"gate", x}}}), Says("its call takes no 'gate'"));
  CHECK_THAT(refusal_of(gate, {.keywords = {{"gate", 2}}}), Says("'gate' must be a tensor, got 2"));
  CHECK_THAT(refusal_of(gate, {.keywords = {{"gate", {x, x}}}}), Says("'gate' must be one tensor, got 2"));
  CHECK_THAT(refusal_of(gate, {.keywords = {{"scale", x}}}), Says("'scale' must be a plain value"));
  CHECK_THAT(refusal_of(gate, {.keywords = {{"scale", "big"}}}), Says("its call's 'scale'"));
  CHECK_THAT(refusal_of(gate, {.initial_state = x, .keywords = {{"initial_state", x}}}), Says("'initial_state' twice"));
  CHECK_THAT(refusal_of(LayerOf<MisspeltGateBody>(), {}), Says("it reads the keyword 'gait'"));
}

TEST_CASE("in a config, a keyword's kind says whether a text names a result", "[keywords]") {
  const Tensors inputs = {tensor({{2}}), tensor({{3}})};
  CHECK(gate_network("{gate: minus, sign: minus}")(inputs)[0].item<double>() == -6);
  CHECK(gate_network("{extras: [minus, a, {value: [10]}], scale: 0.5}")(inputs)[0].item<double>() == 16);
  CHECK_THROWS_WITH(gate_network("{gat: minus}"), Says("a call has no argument 'gat'. Did you mean 'gate'?"));
  CHECK_THROWS_WITH(gate_network("{gate: [a, minus]}"), Says("'gate' must be one tensor, got 2"));
}

TEST_CASE("a layer that only a keyword reads is part of the model, and trains", "[keywords]") {
  const Tensor x = Input({.shape = {1}});
  const Dense opener({.units = 1, .use_bias = false, .kernel_initializer = "ones"});
  const Model model(x, Gate()(x, {.keywords = {{"gate", opener(x)}}}));
  model.compile({.optimizer = SGD({.learning_rate = 1.0 / 64}), .loss = "mse"});
  model.fit(tensor({{2}}), tensor({{0}}), {.verbose = 0});
  // The loss is (4w)², whose slope at 1 is 32.
  CHECK(opener.weights().at(0).read().item<double>() == 0.5);
}

TEST_CASE("a layer's own keywords survive saving and loading, even if it is registered only later", "[keywords]") {
  const Tensor a = Input({.shape = {1}}), b = Input({.shape = {1}, .name = "minus"});
  const auto times = [](double factor) {
    return Dense({.units = 1, .use_bias = false, .kernel_initializer = initializers::Constant({factor})});
  };
  const LayerOf<LateGateBody> gate;
  const Tensor first = gate(
      a, {.initial_state = b,
          .keywords = {
              {"gate", times(5)(b)}, {"extras", {times(7)(a), tensor({100})}}, {"scale", 0.5}, {"sign", "minus"}}});
  const Model model({a, b}, gate(first, {.keywords = {{"extras", b}}}));
  const Scratch folder;
  model.save(folder / "model.keras");

  register_layer<LayerOf<LateGateBody>>();
  const Model loaded = load_model(folder / "model.keras");
  const Tensors inputs = {tensor({{2}}), tensor({{3}})};
  const double expected = -0.5 * 2 * (5 * 3) + 7 * 2 + 100 + 1000 * 3 + 3;
  CHECK(model(inputs)[0].item<double>() == expected);
  CHECK(loaded(inputs)[0].item<double>() == expected);
}

}  // namespace
}  // namespace lamina::test
