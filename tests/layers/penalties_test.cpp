// Regularizers, constraints and add_loss.

#include <lamina/graph/control_flow.h>
#include <lamina/graph/function.h>
#include <lamina/graph/gradient.h>
#include <lamina/io/yaml.h>
#include <lamina/layers/core.h>
#include <lamina/layers/dense.h>
#include <lamina/training/model.h>

#include <thread>

#include "../support/catch.h"
#include "../support/tensors.h"

namespace lamina::test {
namespace {

using T = const Tensor&;

struct CostlyOptions {
  LAMINA_LAYER_OPTIONS()
};
/// Adds its input to the loss.
struct CostlyBody : LayerBody<CostlyOptions> {
  static constexpr auto class_name = "Costly";
  Tensor call(const Tensor& x, const CallArgs& /*args*/) override {
    add_loss(x);
    return x;
  }
};
using Costly = LayerOf<CostlyBody>;

Tensor total(const Tensors& losses) {
  Tensor sum = tensor(0);
  for (const Tensor& loss : losses) sum = sum + loss;
  return sum;
}

TEST_CASE("regularizers give Keras's penalties", "[penalties]") {
  const Tensor w = tensor({{3, -4}, {0, 2}});
  const auto penalty = [&](const char* yaml) { return Regularizer::from_config(parse_yaml(yaml))(w).item<double>(); };
  CHECK(penalty("l1") == Approx(0.09));
  CHECK(penalty("l2") == Approx(0.29));
  CHECK(penalty("L1L2: {l1: 1, l2: 10}") == Approx(299));
  // The cosines are -0.8 between the rows, and -2 / sqrt(5) between the columns.
  CHECK(penalty("OrthogonalRegularizer: {factor: 1}") == Approx(0.8));
  CHECK(penalty("OrthogonalRegularizer: {factor: 1, mode: columns}") == Approx(0.894427));
  CHECK_THROWS_WITH(penalty("L2: {l2: -1}"), Says("'l2' must be at least 0"));
  CHECK_THROWS_WITH(penalty("l3"), Says("there is no regularizer 'l3'"));
}

TEST_CASE("constraints give Keras's values", "[penalties]") {
  const Tensor w = tensor({{3, 0}, {-4, 0.5}});
  const auto constrained = [&](const char* yaml) { return Constraint::from_config(parse_yaml(yaml))(w); };
  CHECK(mismatch(constrained("non_neg"), tensor({{3, 0}, {0, 0.5}})) == "");
  CHECK(mismatch(constrained("MaxNorm: {max_value: 2.5}"), tensor({{1.5, 0}, {-2, 0.5}}), 1e-6) == "");
  CHECK(mismatch(constrained("unit_norm"), tensor({{0.6, 0}, {-0.8, 1}}), 1e-6) == "");
  CHECK(mismatch(constrained("MinMaxNorm: {min_value: 1.5, max_value: 3, rate: 0.5}"), tensor({{2.4, 0}, {-3.2, 1}}),
                 1e-6) == "");
}

TEST_CASE("each weight of each layer takes its own regularizer and constraint", "[penalties]") {
  struct Penalized {
    std::string class_name, arguments, weight;
    size_t inputs = 1;
  };
  const std::string einsum = "equation: 'abc,cd->abd', output_shape: [2, 3], bias_axes: d,";
  const std::string heads = "num_heads: 2, key_dim: 3,",
                    groups = "head_dim: 3, num_query_heads: 2, num_key_value_heads: 1,";
  for (const Penalized& each : std::vector<Penalized>{{"BatchNormalization", "", "beta"},
                                                      {"BatchNormalization", "", "gamma"},
                                                      {"Dense", "units: 2,", "bias"},
                                                      {"Dense", "units: 2,", "kernel"},
                                                      {"EinsumDense", einsum, "bias"},
                                                      {"EinsumDense", einsum, "kernel"},
                                                      {"Embedding", "input_dim: 2, output_dim: 3,", "embeddings"},
                                                      {"GroupNormalization", "groups: 2,", "beta"},
                                                      {"GroupQueryAttention", groups, "bias", 2},
                                                      {"LayerNormalization", "", "gamma"},
                                                      {"MultiHeadAttention", heads, "kernel", 2},
                                                      {"PReLU", "", "alpha"}}) {
    CAPTURE(each.class_name, each.weight);
    const Layer layer = layer_registry().make(
        parse_yaml(format_text("{}: {{{} {}_regularizer: {{L1: {{l1: 1}}}}, {}_constraint: non_neg}}", each.class_name,
                               each.arguments, each.weight, each.weight)));
    layer(Tensors(each.inputs, ops::ones({1, 2, 4})));
    double expected = 0;
    for (const Variable& weight : layer.weights()) {
      weight.assign(-1);
      const bool is_meant = weight.name() == each.weight;
      if (is_meant) expected += static_cast<double>(weight.shape().elements());
      CHECK(ops::min(weight.constrained(weight)).item<double>() == (is_meant ? 0 : -1));
    }
    CHECK(expected > 0);
    CHECK(total(layer.losses()).item<double>() == expected);
  }
}

TEST_CASE("a weight's penalty counts once, follows its value, and ends when it is frozen", "[penalties]") {
  const Dense shared({.units = 1, .kernel_initializer = "ones", .kernel_regularizer = regularizers::L2({.l2 = 0.5})});
  const Sequential model({Input({.shape = {1}}), shared, Sequential({shared})});
  CHECK(mismatch(model.losses(), {tensor(0.5)}) == "");
  shared.weights()[0].assign(4);
  CHECK(mismatch(model.losses(), {tensor(8)}) == "");
  shared.set_trainable(false);
  CHECK(model.losses().empty());
}

TEST_CASE("added losses are those of the last call, from any depth", "[penalties]") {
  const Costly costly;
  const Sequential model({Input({.shape = {1}}), costly, Sequential({costly, ActivityRegularization({.l2 = 1})})});
  CHECK(model.losses().empty());
  model(tensor({{100}}));
  model(tensor({{1}, {3}}));
  // An activity penalty is divided by the number of rows.
  CHECK(mismatch(model.losses(), {tensor(4), tensor(4), tensor(5)}) == "");

  Tensors elsewhere;
  std::thread([&] {
    model(tensor({{2}}));
    elsewhere = model.losses();
  }).join();
  CHECK(total(elsewhere).item<float>() == 8);
  CHECK(total(model.losses()).item<float>() == 13);
}

TEST_CASE("a compiled step differentiates the losses of its own call", "[penalties]") {
  const Dense dense(
      {.units = 1, .use_bias = false, .kernel_initializer = "ones", .kernel_regularizer = regularizers::L2({.l2 = 1})});
  const Sequential model({Input({.shape = {1}}), dense, Costly()});
  model(tensor({{100}}));
  const auto step = function([&](T x) {
    const GradientTape tape;
    model(x);
    const Tensor loss = total(model.losses());
    return Tensors{loss, tape.gradient(loss, dense.weights()[0])};
  });
  CHECK(mismatch(step(tensor({{3}})), {tensor(4), tensor({{5}})}) == "");
  CHECK(mismatch(step(tensor({{7}})), {tensor(8), tensor({{9}})}) == "");
}

TEST_CASE("a loss that cannot be collected is an error, not left out", "[penalties]") {
  struct RecomputingBody : LayerBody<CostlyOptions> {
    Costly inner{{.name = "inner"}};
    Tensor call(const Tensor& x, const CallArgs& /*args*/) override {
      return remat([&](T value) { return inner(value); })(x);
    }
  };
  const Layer layer = detail::adopt_layer(std::make_shared<RecomputingBody>(), "custom", "Recomputing", "", true, {});
  const auto loss_of = function([&](T x) { return layer(x) + total(layer.losses()); });
  CHECK_THROWS_WITH(
      [&] {
        loss_of(tensor({{1}}));
        layer.losses();
      }(),
      Says("the layer 'inner' adds a loss inside"));
}

}  // namespace
}  // namespace lamina::test
