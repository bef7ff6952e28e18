// What the conformance cases cannot show of the attention layers.

#include <lamina/graph/device.h>
#include <lamina/graph/function.h>
#include <lamina/graph/gradient.h>
#include <lamina/graph/network_ops.h>
#include <lamina/io/yaml.h>
#include <lamina/layers/attention.h>
#include <lamina/layers/merging.h>
#include <lamina/training/model.h>

#include "../cpu/oracle.h"
#include "../support/catch.h"
#include "../support/scratch.h"
#include "../support/tensors.h"

namespace lamina::test {
namespace {

using T = const Tensor&;

Tensor flags(const NestedValues& values) { return tensor(values, DType::boolean); }
Layer layer_of(const std::string& yaml) { return layer_registry().make(parse_yaml(yaml)); }

TEST_CASE("einsum sums, batches and orders axes as its equation says", "[attention]") {
  const Tensor a = tensor({{1, 2}, {3, 4}}), b = tensor({{5, 6}, {7, 8}});
  CHECK(mismatch(ops::einsum("ij,jk->ki", a, b), tensor({{19, 43}, {22, 50}})) == "");
  CHECK(mismatch(ops::einsum("...j, ...j -> ...", a, b), tensor({17, 53})) == "");
  CHECK(mismatch(ops::einsum("ij,kl->l", a, b), tensor({120, 140})) == "");
  CHECK(mismatch(ops::einsum("i,j->ji", tensor({1, 2}), tensor({3})), tensor({{3, 6}})) == "");
  CHECK_THROWS_WITH(ops::einsum("ij,jk", a, b), Says("such as 'ab,bc->ac'"));
  CHECK_THROWS_WITH(ops::einsum("ii,ij->j", a, b), Says("different letters"));
  CHECK_THROWS_WITH(ops::einsum("ij,j->i", a, tensor({1, 2, 3})), Says("does not fit the shapes"));
  CHECK_THROWS_WITH(ops::einsum("ij,jk->z", a, b), Says("neither operand"));
}

TEST_CASE("attention averages the values that a query sees", "[attention]") {
  const DeviceScope device(GENERATE(from_range(devices)));
  const Tensor alike = ops::zeros({1, 3, 1, 2}), values = ops::reshape(tensor({3, 6, 12}), {1, 3, 1, 1});
  const auto gives = [&](const ops::DotProductAttentionOptions& options, const NestedValues& expected) {
    return mismatch(ops::reshape(ops::dot_product_attention(alike, alike, values, options), {3}), tensor(expected),
                    1e-6)
        .empty();
  };
  CHECK(gives({}, {7, 7, 7}));
  CHECK(gives({.is_causal = true}, {3, 4.5, 7}));
  CHECK(gives({.window = 2}, {4.5, 7, 9}));
  CHECK(gives({.masks = {flags({0, 1, 1})}, .is_causal = true}, {7, 6, 9}));
  CHECK(gives({.masks = {flags({0, 1, 1})}, .is_causal = true, .zeroes_blind_queries = true}, {0, 6, 9}));
  CHECK_THROWS_WITH(gives({.masks = {flags({1, 1})}}, 0), Says("does not broadcast to the scores'"));
}

TEST_CASE("a training step of attention on the cpu never holds all scores", "[attention]") {
  const DeviceScope device("cpu");
  // Each thread holds a tile of scores.
  const cpu_test::ThreadCountScope threads(2);
  const MultiHeadAttention layer({.num_heads = 2, .key_dim = 4, .dropout = GENERATE(0.0, 0.1)});
  const auto step = function([&](T x) {
    const GradientTape tape;
    const Tensor y = layer({x, x}, {.training = true, .use_causal_mask = true});
    return tape.gradients(y, layer.weights());
  });
  constexpr int64_t length = 4000;
  const Tensor x = ops::zeros({1, length, 8}).with_mask(ops::ones({1, length}, DType::boolean));
  CHECK(step.prepare(x) < length * length / 2);
}

TEST_CASE("attention layers give one output with and without scores, at any lengths", "[attention]") {
  const std::string yaml =
      GENERATE("MultiHeadAttention: {num_heads: 2, key_dim: 3}", "Attention: {use_scale: true}",
               "GroupQueryAttention: {head_dim: 2, num_query_heads: 4, num_key_value_heads: 2}", "AdditiveAttention");
  CAPTURE(yaml);
  const Layer layer = layer_of(yaml);
  const Tensor query = Input({.shape = {unknown, 3}}), value = Input({.shape = {unknown, 3}});
  const Model plain({query, value}, layer({query, value}, {.use_causal_mask = true}));
  for (const int keys : {1, 6}) {
    const Tensors batch = {seeded({2, 4, 3}, 1), seeded({2, keys, 3}, 2)};
    const Tensors both = layer(batch, {.return_attention_scores = true, .use_causal_mask = true});
    CHECK(mismatch(plain.predict(batch)[0], both[0], 1e-5) == "");
    const Tensor sums = ops::sum(both[1], {.axis = -1});
    CHECK(mismatch(sums, ops::ones_like(sums), 1e-6) == "");
  }
  CHECK_THROWS_WITH(layer(ops::ones({2, 4, 3})), Says("needs the inputs query and value"));
  CHECK_THROWS_WITH(layer({ops::ones({2, 4, 3}), ops::ones({2, 5, 3}), ops::ones({2, 6, 3})}),
                    Says("got (2, 4, 3), (2, 5, 3) and (2, 6, 3)"));
}

TEST_CASE("attention over a picture of unknown size is attention over its pixels", "[attention]") {
  const MultiHeadAttention layer({.num_heads = 2, .key_dim = 3});
  const Tensor input = Input({.shape = {unknown, unknown, 4}}), pictures = seeded({2, 3, 5, 4}, 1);
  const Tensor found = Model(input, layer({input, input})).predict(pictures),
               pixels = ops::reshape(pictures, {2, 15, 4});
  CHECK(mismatch(found, ops::reshape(layer({pixels, pixels}), {2, 3, 5, 4}), 1e-5) == "");
  CHECK_THROWS_WITH(layer({pictures, pictures}, {.use_causal_mask = true}), Says("needs one attention axis"));
}

TEST_CASE("an attention_mask may have an axis of heads, or lack that of the batch", "[attention]") {
  const MultiHeadAttention layer({.num_heads = 2, .key_dim = 3});
  const Tensor x = seeded({2, 2, 4}, 1), lower = flags({{1, 0}, {1, 1}});
  const Tensor causal = layer({x, x}, {.use_causal_mask = true});
  CHECK(mismatch(layer({x, x})[0], causal, 1e-3) != "");
  for (const Shape& shape : {Shape{2, 2}, Shape{2, 2, 2}, Shape{2, 2, 2, 2}})
    CHECK(mismatch(layer({x, x}, {.attention_mask = ops::broadcast_to(lower, shape)})[0], causal, 1e-6) == "");
  const Tensor by_sample = flags({{{1, 0}}, {{0, 1}}});
  const Tensor scores = layer({x, x}, {.attention_mask = by_sample, .return_attention_scores = true})[1];
  CHECK(mismatch(scores, ops::broadcast_to(tensor({{{{1, 0}}}, {{{0, 1}}}}), {2, 2, 2, 2})) == "");
  CHECK_THROWS_WITH(layer({x, x}, {.attention_mask = ops::ones({2, 3})}), Says("does not broadcast"));
}

TEST_CASE("a residual connection keeps its mask unless attention erases it, also after saving", "[attention]") {
  const bool erases = GENERATE(false, true);
  const Tensor x = Input({.shape = {2, 3}}), batch = seeded({1, 2, 3}, 1).with_mask(flags({{1, 0}}));
  const Tensor attended = MultiHeadAttention({.num_heads = 1, .key_dim = 2, .erases_input_masks = erases})({x, x});
  const Model model(x, {attended, Add()({x, attended})[0]});
  const Scratch folder;
  model.save(folder / "model.keras");
  for (const Model& each : {model, load_model(folder / "model.keras")}) {
    const Tensors outputs = each({batch});
    CHECK(outputs[0].mask().defined());
    CHECK(outputs[1].mask().defined() == !erases);
  }
}

TEST_CASE("attention drops weights in training, and keeps the output's mean", "[attention]") {
  const Layer layer =
      layer_of(GENERATE("MultiHeadAttention: {num_heads: 1, key_dim: 1, dropout: 0.5, seed: 1, "
                        "kernel_initializer: ones}",
                        "Attention: {dropout: 0.5, seed: 1}", "AdditiveAttention: {dropout: 0.5, seed: 1}"));
  const Tensors inputs = {ops::ones({1, 4000, 1}), ops::ones({1, 4, 1})};
  CHECK(mismatch(layer(inputs)[0], inputs[0], 1e-6) == "");
  // Each of 4 weights is 0 or 0.5.
  const Tensor y = layer(inputs, {.training = true});
  CHECK(ops::mean(y).item<double>() == Approx(1).margin(0.04));
  CHECK(ops::var(y).item<double>() == Approx(0.25).margin(0.025));
}

}  // namespace
}  // namespace lamina::test
