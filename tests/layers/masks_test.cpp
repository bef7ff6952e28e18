#include <lamina/graph/control_flow.h>
#include <lamina/graph/device.h>
#include <lamina/graph/function.h>
#include <lamina/graph/gradient.h>
#include <lamina/io/yaml.h>
#include <lamina/layers/activations.h>
#include <lamina/layers/core.h>
#include <lamina/layers/dense.h>
#include <lamina/layers/merging.h>
#include <lamina/layers/normalization.h>
#include <lamina/training/model.h>

#include <cmath>

#include "../support/catch.h"
#include "../support/scratch.h"
#include "../support/tensors.h"

namespace lamina::test {
namespace {

using T = const Tensor&;

Tensor flags(const NestedValues& values) { return tensor(values, DType::boolean); }
Layer layer_of(const std::string& yaml) { return layer_registry().make(parse_yaml(yaml)); }

TEST_CASE("Embedding and Masking make masks", "[masks]") {
  const Tensor ids = tensor({{2, 0, 1}}, DType::int32);
  const Embedding embedding({.input_dim = 3, .output_dim = 2, .mask_zero = true});
  CHECK(mismatch(embedding(ids).mask(), flags({{1, 0, 1}})) == "");
  CHECK_FALSE(Embedding({.input_dim = 3, .output_dim = 2})(ids).mask().defined());
  CHECK(mismatch(embedding(tensor({{2.0, 0.0, 1.5}})), embedding(ids)) == "");
  CHECK_THROWS_WITH(embedding(tensor({{3}}, DType::int64)), Says("index 3 is out of range"));

  const Tensor y = Masking({.mask_value = -1})(tensor({{{-1, -1}, {-1, 2}}}));
  CHECK(mismatch(y, tensor({{{0, 0}, {-1, 2}}})) == "");
  CHECK(mismatch(y.mask(), flags({{0, 1}})) == "");
}

TEST_CASE("with Keras 2's rule, a merged step is masked if it is in any input", "[masks]") {
  const Tensor x = tensor({{{2}, {3}, {4}}}), a = x.with_mask(flags({{1, 0, 1}})), b = x.with_mask(flags({{1, 1, 0}}));
  const Tensor product = Multiply({.keras2_masks = true})({a, b, x});
  CHECK(mismatch({product, product.mask()}, {tensor({{{8}, {27}, {64}}}), flags({{1, 0, 0}})}) == "");
  CHECK(mismatch(Concatenate({.keras2_masks = true})({a, x})[0].mask(), a.mask()) == "");

  const Tensor input = Input({.shape = {3, 1}}), masked = Masking()(input);
  const Model model(input, Add({.keras2_masks = true, .name = "sum"})({masked, input}));
  const Scratch folder;
  CHECK(standard_error_of([&] { model.save(folder / "m.keras"); }) == "");
  CHECK(mismatch(load_model(folder / "m.keras")(tensor({{{1}, {0}, {1}}})).mask(), a.mask()) == "");
}

TEST_CASE("Embedding's gradient is sparse, with a mask too", "[masks]") {
  const Embedding embedding({.input_dim = 1000, .output_dim = 2, .mask_zero = GENERATE(false, true)});
  const auto gradient_for = function([&](T ids) {
    const GradientTape tape;
    const Tensor vectors = embedding(ids);
    return tape.gradient(vectors * 3, embedding.weights().at(0));
  });
  const std::optional<SparseRows> sparse = sparse_rows(gradient_for(tensor({{7, 0, 7}}, DType::int32)));
  REQUIRE(sparse.has_value());
  CHECK(mismatch(sparse.value_or(SparseRows{}).rows, ops::full({3, 2}, 3)) == "");
}

TEST_CASE("layers pass a mask on or drop it as Keras's do", "[masks]") {
  const Tensor mask = flags({{1, 0, 1}, {1, 1, 0}}), x = seeded({2, 3, 4}, 1).with_mask(mask);
  const bool training = GENERATE(false, true);
  for (const char* yaml :
       {"Activation: {activation: gelu}", "ActivityRegularization: {l1: 1}", "AlphaDropout: {rate: 0.5}",
        "BatchNormalization", "Dense: {units: 2}", "Dropout: {rate: 0.5}", "ELU", "GaussianDropout: {rate: 0.5}",
        "GaussianNoise: {stddev: 1}", "GroupNormalization: {groups: 2}", "Identity", "LayerNormalization", "LeakyReLU",
        "Normalization", "PReLU", "ReLU", "SpatialDropout1D: {rate: 0.5}", "UnitNormalization"}) {
    CAPTURE(yaml);
    const Tensor passed = layer_of(yaml)(x, {.training = training}).mask();
    REQUIRE(passed.defined());
    CHECK(mismatch(passed, mask) == "");
  }
  for (const char* yaml :
       {"EinsumDense: {equation: 'abc,cd->abd', output_shape: [3, 4]}", "Permute: {dims: [1, 2]}",
        "Reshape: {target_shape: [3, 4]}", "RMSNormalization", "SpectralNormalization: {layer: {Dense: {units: 2}}}"}) {
    CAPTURE(yaml);
    CHECK_FALSE(layer_of(yaml)(x, {.training = training}).mask().defined());
  }
}

TEST_CASE("merging layers join masks, and some leave masked values out", "[masks]") {
  const Tensor plain = tensor({{{2}, {3}, {4}, {5}}});
  const Tensor a = plain.with_mask(flags({{1, 1, 0, 0}})), b = (-plain).with_mask(flags({{1, 0, 1, 0}}));
  CHECK(mismatch(Add()({a, b})[0].mask(), flags({{1, 1, 1, 0}})) == "");
  CHECK_FALSE(Add()({a, b, plain})[0].mask().defined());
  CHECK(mismatch(Multiply()({a, b})[0], tensor({{{-4}, {3}, {-4}, {0}}})) == "");
  CHECK(mismatch(Multiply()({a, a, plain})[0], tensor({{{8}, {27}, {4}, {5}}})) == "");
  CHECK(mismatch(Maximum()({a, b})[0], tensor({{{2}, {3}, {-4}, {5}}})) == "");
  CHECK(mismatch(Minimum()({a, b})[0], tensor({{{-2}, {3}, {-4}, {5}}})) == "");
  CHECK(mismatch(Concatenate()({a, b})[0].mask(), flags({{1, 1, 1, 0}})) == "");
  CHECK(mismatch(Concatenate({.axis = 1})({a, plain})[0].mask(), flags({{1, 1, 0, 0, 1, 1, 1, 1}})) == "");
  CHECK_FALSE(Dot({.axes = 2})({a, b})[0].mask().defined());
}

TEST_CASE("Softmax gives masked places no weight", "[masks]") {
  const Tensor x = tensor({{1, 50, 1}, {1, 2, 3}});
  CHECK(mismatch(Softmax()(x, {.mask = flags({{1, 0, 1}, {0, 0, 0}})}), tensor({{0.5, 0, 0.5}, {0, 0, 0}})) == "");
  CHECK(mismatch(Softmax()(x, {.mask = flags({0, 0, 1})}), tensor({{0, 0, 1}, {0, 0, 1}})) == "");
  CHECK_THROWS_WITH(Softmax()(x, {.mask = flags({1, 1})}), Says("mask of shape (2,) does not broadcast"));
}

TEST_CASE("a row without steps gives finite outputs and gradients", "[masks]") {
  const DeviceScope device(GENERATE(from_range(devices)));
  // In the second, the whole batch is padding.
  const Tensor mask = GENERATE(flags({{1, 1, 0}, {0, 0, 0}}), flags({{0, 0, 0}, {0, 0, 0}})), x = seeded({2, 3, 4}, 1);
  CHECK(mismatch(ops::slice(layer_of("GlobalAveragePooling1D")(x.with_mask(mask)), {.start = 1}), ops::zeros({1, 4})) ==
        "");
  for (const std::string yaml :
       {"GlobalAveragePooling1D", "BatchNormalization", "LSTM: {units: 2}", "Bidirectional: {layer: {GRU: {units: 2}}}",
        "Attention", "AdditiveAttention", "MultiHeadAttention: {num_heads: 2, key_dim: 2}",
        "MultiHeadAttention: {num_heads: 2, key_dim: 2, dropout: 0.1}",
        "GroupQueryAttention: {head_dim: 2, num_query_heads: 2, num_key_value_heads: 1}"}) {
    CAPTURE(yaml);
    const Layer layer = layer_of(yaml);
    const auto results = function([&](T values) {
      const GradientTape tape;
      const Tensor y = layer(Tensors(yaml.find("Attention") != std::string::npos ? 2 : 1, values.with_mask(mask)),
                             {.training = true})[0];
      const Tensor loss = MeanSquaredError()(ops::ones_like(y), y);
      return Tensors{y, loss, tape.gradient(loss, values)};
    })(x);
    for (const Tensor& result : results) CHECK(std::isfinite(ops::sum(result).item<float>()));
  }
}

TEST_CASE("batch normalization leaves masked steps out of its statistics", "[masks]") {
  const BatchNormalization layer({.momentum = 0.5});
  layer(tensor({{{10}, {1e9}, {14}}}).with_mask(flags({{1, 0, 1}})), {.training = true});
  CHECK(layer.weights()[2].item<float>() == Approx(6));
  CHECK(layer.weights()[3].item<float>() == Approx(2.5));
}

TEST_CASE("masks go into and out of nested models, compiled functions and remat", "[masks]") {
  const DeviceScope device(GENERATE(from_range(devices)));
  const Sequential makes({Input({.shape = {unknown, 1}}), Masking()});
  const BatchNormalization normalization({.momentum = 0});
  const Tensor inner_input = Input({.shape = {unknown, 1}});
  const Model reads(inner_input, Sequential({ReLU(), normalization})(inner_input));

  using Call = std::function<Tensor(T)>;
  const std::vector<std::pair<std::string, std::function<Call(Call)>>> wrappers = {
      {"eager", [](Call call) { return call; }},
      {"function", [](const Call& call) -> Call { return function(call); }},
      {"remat", [](const Call& call) -> Call { return remat(call); }},
      {"remat in a function", [](const Call& call) -> Call { return function(Call(remat(call))); }}};
  for (const auto& [name, wrap] : wrappers) {
    CAPTURE(name);
    const Call first = wrap([&](T x) { return makes(x); });
    const Call second = wrap([&](T x) { return reads(x, {.training = true}); });
    CHECK(mismatch(second(first(tensor({{{1}, {0}, {3}}}))).mask(), flags({{1, 0, 1}})) == "");
    CHECK(normalization.weights()[2].item<float>() == Approx(2));
    // A mask is an input, not a constant of the trace; and a call without one is another trace.
    CHECK(mismatch(second(first(tensor({{{0}, {0}, {9}}}))).mask(), flags({{0, 0, 1}})) == "");
    CHECK(normalization.weights()[2].item<float>() == Approx(9));
    CHECK_FALSE(second(tensor({{{0}, {0}, {9}}})).mask().defined());
    CHECK(normalization.weights()[2].item<float>() == Approx(3));
  }
}

TEST_CASE("a call's mask takes the place of its input's, in a model too", "[masks]") {
  const Tensor x = Input({.shape = {2, 1}}), given = Input({.shape = {2}});
  const Model model({x, given}, Identity()(Masking()(x), {.mask = given}));
  CHECK(mismatch(model({tensor({{{0}, {5}}}), tensor({{1, 0}})})[0].mask(), flags({{1, 0}})) == "");
}

}  // namespace
}  // namespace lamina::test
