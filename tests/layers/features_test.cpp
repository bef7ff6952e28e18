// What the conformance cases cannot show of dense, normalization and activation layers.

#include <lamina/graph/function.h>
#include <lamina/graph/gradient.h>
#include <lamina/io/yaml.h>
#include <lamina/layers/dense.h>
#include <lamina/layers/network.h>
#include <lamina/layers/normalization.h>

#include <cmath>

#include "../support/catch.h"
#include "../support/tensors.h"

namespace lamina::test {
namespace {

using T = const Tensor&;

Layer layer_of(const std::string& yaml) { return layer_registry().make(parse_yaml(yaml)); }

TEST_CASE("EinsumDense scales its first kernel by the axes of its equation", "[layers]") {
  const EinsumDense layer({.equation = "ab,bcd->acd", .output_shape = {20, 30}, .kernel_initializer = "lecun_uniform"});
  layer(ops::ones({1, 12}));
  CHECK(ops::max(layer.weights()[0]).item<double>() == Approx(std::sqrt(3.0 / 12)).margin(0.005));
}

TEST_CASE("an Embedding starts from a table that its config holds", "[layers]") {
  const auto with_table = [](const char* table) {
    return layer_of(format_text(
        "Embedding: {{input_dim: 2, output_dim: 2, embeddings_initializer: {{Constant: {{value: {}}}}}}}", table));
  };
  const Layer copy = layer_registry().make(with_table("[[1, 2], [3, 4]]").config());
  CHECK(mismatch(copy(tensor({1, 0}, DType::int32)), tensor({{3, 4}, {1, 2}})) == "");
  CHECK_THROWS_WITH(with_table("[1, 2, 3]")(tensor({1}, DType::int32)), Says("(3,)"));
}

TEST_CASE("a merging layer takes a single input, but a config must name it", "[layers]") {
  const auto model_with = [](const std::string& layers) {
    return Network::from_config(parse_yaml("{input: {shape: [2]}, layers: [" + layers + "]}"));
  };
  const Tensor x = tensor({{1, 2}});
  CHECK(mismatch(model_with("Concatenate: {inputs: [input]}, Average: {inputs: [concatenate]}")(x), x) == "");
  CHECK_THROWS_WITH(model_with("ReLU, Add"), Says("Add 'add': it needs at least two inputs"));
  CHECK_THROWS_WITH(model_with("ReLU: {inputs: [input]}, Multiply"), Says("name them"));
}

TEST_CASE("glu gates the first half of the last axis by the second", "[activations]") {
  CHECK(mismatch(ActivationFunction("glu")(tensor({{2, 6, 0, std::log(2)}})), tensor({{1, 4}}), 1e-6) == "");
}

TEST_CASE("Normalization adapts to data", "[normalization]") {
  const Normalization layer;
  layer.adapt(tensor({{1, 10}, {3, 10}}, DType::int32));
  const auto compiled = function([&](T x) { return layer(x, {.training = true}); });
  CHECK(mismatch(compiled(tensor({{5, 10}})), tensor({{3, 0}})) == "");
  layer.adapt(tensor({{1, 0}, {5, 4}}));
  CHECK(mismatch(compiled(tensor({{5, 10}})), tensor({{1, 4}})) == "");
  CHECK_THROWS_WITH(layer.adapt(ops::ones({2, 3})), Says("was built for inputs (None, 2)"));
  CHECK_THROWS_WITH(layer.adapt(ops::ones({0, 2})), Says("needs rows"));

  const Normalization given({.mean = {1, 2}, .variance = {4, 9}});
  CHECK(mismatch(given(tensor({{3, 8}})), tensor({{1, 2}})) == "");
  CHECK_THROWS_WITH(given.adapt(ops::ones({2, 2})), Says("cannot adapt"));
}

TEST_CASE("SpectralNormalization changes the kernel only in training, and not while frozen", "[normalization]") {
  const Dense dense({.units = 2, .use_bias = false});
  const SpectralNormalization layer({.layer = dense, .power_iterations = 20});
  const Tensor x = tensor({{1, 1}}), diagonal = tensor({{4, 0}, {0, 1}});
  layer(x);
  REQUIRE(layer.weights().size() == 2);
  dense.weights()[0].assign(0);
  CHECK(mismatch(layer(x, {.training = true}), tensor({{0, 0}})) == "");
  dense.weights()[0].assign(diagonal);
  CHECK(mismatch(layer(x), tensor({{4, 1}})) == "");
  layer.set_trainable(false);
  CHECK(mismatch(layer(x, {.training = true}), tensor({{4, 1}})) == "");
  layer.set_trainable(true);
  CHECK(mismatch(layer(x, {.training = true}), tensor({{1, 0.25}}), 1e-6) == "");
  CHECK(mismatch(dense.weights()[0], diagonal / 4, 1e-6) == "");
}

TEST_CASE("activations and unit norms have finite gradients at 0 and far from it", "[activations]") {
  const auto check_finite = [](const std::function<Tensor(T)>& apply, const Tensor& x) {
    const GradientTape tape;
    const Tensor y = apply(x);
    CHECK(std::isfinite(ops::sum(y + ops::sum(tape.gradient(y, x))).item<double>()));
  };
  for (const std::string& name : activation_registry().names()) {
    CAPTURE(name);
    if (name != "exponential") check_finite(ActivationFunction(name.c_str()), tensor({{-200, 0, 0, 200}}));
  }
  check_finite([](T x) { return UnitNormalization()(x); }, ops::zeros({1, 3}));
}

TEST_CASE("arguments that cannot work are refused with their names", "[layers]") {
  for (const auto& [yaml, message] : std::vector<std::pair<std::string, std::string>>{
           {"Activation: {activation: glu}", "even length"},
           {"BatchNormalization: {renorm: true, renorm_clipping: {rmin: 2, rmax: 1}}", "rmin above its rmax"},
           {"Dense: {units: 2, activation: {PReLU: {}}}", "which has weights"},
           {"Dot: {axes: [1, 2, 3]}", "'axes' needs 1 or 2 numbers"},
           {"EinsumDense: {equation: 'abc,cd', output_shape: 2}", "'equation' must be like"},
           {"EinsumDense: {equation: 'ab,bc->ac', output_shape: 2}", "does not fit inputs of shape (2, 4, 3)"},
           {"EinsumDense: {equation: 'abc,cd->abd', output_shape: [5, 2]}", "output_shape [5, 2] does not fit"},
           {"EinsumDense: {equation: 'abc,cd->abd', output_shape: [4, null]}", "the length of 'd'"},
           {"EinsumDense: {equation: 'abc,cd->abd', output_shape: [4, 2], bias_axes: c}", "'bias_axes'"},
           {"Embedding: {input_dim: 3, output_dim: 2, quantization_config: 2}",
            "'quantization_config' is not supported"},
           {"GroupNormalization: {groups: 2}", "2 groups do not divide the 3 channels"},
           {"GroupNormalization: {groups: 0}", "'groups' must be"},
           {"GroupQueryAttention: {head_dim: 2, num_query_heads: 3, num_key_value_heads: 2}", "must be a multiple"},
           {"LayerNormalization: {axis: [2, -1]}", "axis 2 of shape (2, 4, 3) twice"},
           {"Normalization: {mean: 1}", "both 'mean' and 'variance'"},
           {"Normalization: {mean: [1, 2], variance: [1, 2]}", "mean of shape (2,) does not fit"},
           {"Normalization: {mean: [[1], 2], variance: 1}", "rows of one length"},
           {"Normalization: {mean: 1, variance: -1}", "'variance' must be at least 0"},
           {"PReLU: {shared_axes: 0}", "shared_axes"},
           {"Permute: {dims: [0, 1]}", "each number from 1 to 2 once"},
           {"RepeatVector: {n: 2}", "(batch, features)"},
           {"SpectralNormalization: {layer: ReLU}", "has no kernel"},
           {"SpectralNormalization", "needs the argument 'layer'"}}) {
    const std::string config = yaml;
    CAPTURE(config);
    CHECK_THROWS_WITH(layer_of(config)(ops::ones({2, 4, 3})), Says(message));
  }
}

/// A model of one entry, on rows of two values that are named x.
Layer model_of(const std::string& entry) {
  return Layer::from_config(parse_yaml("Functional: {inputs: {x: {shape: [2]}}, layers: [" + entry + "]}"));
}

TEST_CASE("a constant in a config is nested lists of numbers or bools", "[layers]") {
  const auto adding = [](const std::string& value) {
    return model_of("ops.Add: {inputs: [x, {value: " + value + ", dtype: float32}]}");
  };
  CHECK(mismatch(Layer::from_config(adding("[[true, 2.5]]").config())(tensor({{1, 1}})), tensor({{2, 3.5}})) == "");
  CHECK_THROWS_WITH(adding("[[1, 2], [3]]"), Says("rows of one length, got shapes (2,) and (1,)"));
  CHECK_THROWS_WITH(adding("[[]]"), Says("an empty list"));
}

TEST_CASE("a Keras op's axis is not cut to 32 bits", "[layers]") {
  for (const char* pattern : {"ops.Softmax: {{axis: {}}}", "ops.Flip: {{axis: [{}]}}", "ops.ExpandDims: {{axis: {}}}",
                              "ops.Moveaxis: {{source: {}, destination: 1}}"}) {
    CAPTURE(pattern);
    CHECK_NOTHROW(model_of(format_text(pattern, 1)));
    CHECK_THROWS_WITH(model_of(format_text(pattern, (int64_t{1} << 32) + 1)), Says("4294967297 is too large"));
  }
}

}  // namespace
}  // namespace lamina::test
