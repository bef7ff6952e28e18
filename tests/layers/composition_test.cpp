// Layers in models and in one another.

#include <lamina/layers/activations.h>
#include <lamina/layers/convolution.h>
#include <lamina/layers/dense.h>
#include <lamina/layers/merging.h>
#include <lamina/layers/pooling.h>
#include <lamina/layers/reshaping.h>
#include <lamina/training/model.h>

#include "../support/catch.h"
#include "../support/center.h"
#include "../support/scratch.h"
#include "../support/tensors.h"

namespace lamina::test {
namespace {

Layer times(double factor, const std::string& name = "") {
  return Dense({.units = 1, .use_bias = false, .kernel_initializer = initializers::Constant({factor}), .name = name});
}

/// One step of plain SGD on the input 1 and the target 0.
void step(const Model& model) {
  if (!model.compiled()) model.compile({.optimizer = SGD({.learning_rate = 1.0 / 64}), .loss = "mse"});
  model.fit(tensor({{1}}), tensor({{0}}), {.verbose = false});
}

double kernel_of(const Layer& layer) { return layer.weights().at(0).item<double>(); }

TEST_CASE("a shared weight counts once, and its gradient sums over the calls", "[layers]") {
  const Layer shared = times(2);
  const Sequential model({Input({.shape = {1}}), shared, ReLU(), shared});
  CHECK(model.count_params() == 1);
  step(model);
  CHECK(kernel_of(shared) == 1.5);  // The loss is w^4, with the gradient 32.

  const Scratch folder;
  model.save(folder / "model.keras");
  const Model loaded = load_model(folder / "model.keras");
  CHECK(loaded.weights().size() == 1);
  CHECK(loaded.predict(tensor({{1}}))[0].item<double>() == 2.25);
}

TEST_CASE("a layer that a model shares with its nested model stays one layer in a file", "[layers]") {
  const Layer shared = times(2);
  const Tensor inner_input = Input({.shape = {1}}), x = Input({.shape = {1}});
  const Model inner(inner_input, times(3)(shared(inner_input)));
  const Model model(x, Add()({inner(inner(x)), shared(x)}));
  const Scratch folder;
  model.save(folder / "model.keras");
  const Model loaded = load_model(folder / "model.keras");
  CHECK(loaded.count_params() == 2);
  CHECK(loaded.predict(tensor({{1}}))[0].item<double>() == 38);
}

TEST_CASE("freezing a nested model takes effect at the next step, and gradients pass through it", "[layers]") {
  const Layer first = times(1), second = times(2);
  const Sequential nested({second}), model({Input({.shape = {1}}), first, nested});
  model.compile({.optimizer = SGD({.learning_rate = 1.0 / 16}), .loss = "mse"});
  nested.set_trainable(false);
  CHECK(model.trainable_weights() == first.weights());
  step(model);
  CHECK(kernel_of(first) == 0.5);
  CHECK(kernel_of(second) == 2);
  nested.set_trainable(true);
  step(model);
  CHECK(kernel_of(second) == 2 - 1.0 / 16);
}

TEST_CASE("a model takes any lengths that its input leaves open", "[layers]") {
  const Sequential model({Input({.shape = {unknown, unknown, 1}}),
                          Conv2D({.filters = 1, .kernel_size = 2, .kernel_initializer = "ones"}), MaxPooling2D(),
                          Flatten()});
  CHECK(mismatch(model.predict(ops::ones({2, 5, 3, 1}))[0], ops::full({2, 2}, 4)) == "");
  CHECK(mismatch(model.predict(ops::ones({1, 7, 5}))[0], ops::full({1, 6}, 4)) == "");
  CHECK_THAT(refusal([&] { model.predict(ops::ones({1, 2, 2, 1})); }), Says("window"));
}

TEST_CASE("a Sequential is built by its first call, and can grow", "[layers]") {
  const Sequential model({times(2)});
  CHECK_FALSE(model.built());
  CHECK(model.predict(tensor({{1}}))[0].item<double>() == 2);
  model.add(times(3));
  CHECK(model.predict(tensor({{1}}))[0].item<double>() == 6);
  CHECK_THAT(refusal([&] { model.add(MaxPooling2D()); }), Says("2 space axes"));
  CHECK(model.layers().size() == 2);
}

struct PairOptions {
  LAMINA_LAYER_OPTIONS((bool, registers, true))
};
/// Two inner layers, each with a weight named "kernel".
struct PairBody : LayerBody<PairOptions> {
  static constexpr auto class_name = "Pair";
  Layer left = times(2), right = times(3);

  void set_up() override {
    add_sublayer("left", left);
    if (options.registers) add_sublayer("right", right);
  }
  Tensor call(const Tensor& x, const CallArgs& /*args*/) override { return left(x) - right(x); }
};
using Pair = LayerOf<PairBody>;

TEST_CASE("the sublayers of a user's layer are trained, frozen and saved with it", "[layers]") {
  register_layer<Pair>();
  const Pair pair;
  const Sequential model({Input({.shape = {1}}), pair});
  step(model);
  const Scratch folder;
  pair.set_trainable(false);
  CHECK(pair->right.trainable_weights().empty());
  model.save(folder / "model.keras");
  const Model loaded = load_model(folder / "model.keras");
  REQUIRE(loaded.weights().size() == 2);
  CHECK(loaded.weights()[0].item<double>() == 2 + 1.0 / 32);
  CHECK(loaded.weights()[1].item<double>() == 3 - 1.0 / 32);
  CHECK(loaded.trainable_weights().empty());
}

struct LateBody : LayerBody<MergeOptions> {
  static constexpr auto class_name = "Late";
  Tensor call(const Tensor& x, const CallArgs& /*args*/) override { return x * add_weight({.name = "scale"}); }
};

TEST_CASE("weights that nothing would train are refused, naming the layer", "[layers]") {
  CHECK_THAT(refusal([] { Pair({.registers = false, .name = "pair"})(tensor({{1}})); }),
             Says("Pair 'pair' calls Dense") && Says("add_sublayer"));
  CHECK_THAT(refusal([] { LayerOf<LateBody>({.name = "late"})(tensor({{1}})); }),
             Says("Late 'late'") && Says("'scale' outside build"));
  CHECK_THAT(refusal([] { Dense({.units = 1, .dtype = DType::int32, .name = "whole"})(tensor({{1}})); }),
             Says("Dense 'whole'") && Says("floating-point dtype, got int32"));
}

TEST_CASE("a call with another width names the caller's line, the layer and both shapes", "[layers]") {
  const Dense head({.units = 10, .name = "head"});
  head(Input({.shape = {64}}));
  const int line = __LINE__ + 1;
  const std::string message = refusal([&] { head(Input({.shape = {32}})); });
  CHECK(message == format_text("{}:{}: Dense 'head' was built for inputs (None, 64) but got (None, 32).\n"
                               "Calls of one layer share its weights; make a second Dense for another width.",
                               __FILE__, line));
}

TEST_CASE("wrong options and wrong models are refused with the cause", "[layers]") {
  CHECK_THAT(refusal([] { Dense({}); }), Says("Dense needs the argument 'units'"));
  CHECK(refusal([] { Center({.momentum = 2}); }) == "Center's 'momentum' must be at least 0 and at most 1, got 2.");
  CHECK_THAT(refusal([] { Dense({.units = 1, .activation = "rleu"}); }), Says("Did you mean 'relu'?"));
  CHECK_THAT(refusal([] { Conv2D({.filters = 1, .kernel_size = {1, 2, 3}}); }), Says("needs 1 or 2 numbers"));
  CHECK_THAT(refusal([] { times(1, "a/b"); }), Says("cannot hold '/'"));
  CHECK_THAT(refusal([] {
               Sequential({times(1, "twin"), times(2, "twin")});
             }),
             Says("two layers of the model are named 'twin'"));
  const Tensor a = Input({.shape = {1}}), b = Input({.shape = {1}, .name = "forgotten"});
  CHECK_THAT(refusal([&] { Model(a, Add()({a, b})); }), Says("'forgotten', which is not among the model's inputs"));
}

}  // namespace
}  // namespace lamina::test
