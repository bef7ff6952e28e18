#include <lamina/graph/device.h>
#include <lamina/graph/function.h>
#include <lamina/graph/gradient.h>
#include <lamina/layers/dense.h>
#include <lamina/layers/dropout.h>
#include <lamina/layers/merging.h>
#include <lamina/layers/normalization.h>
#include <lamina/training/model.h>

#include <cmath>
#include <cstdio>

#include "../support/catch.h"
#include "../support/center.h"
#include "../support/scratch.h"
#include "../support/tensors.h"

namespace lamina::test {
namespace {

using Numbers = std::vector<double>;

Tensor batch_a() { return tensor({{1}, {3}}); }
Tensor batch_b() { return tensor({{10}, {14}}); }
Layer batch_norm() { return BatchNormalization({.momentum = 0.5}); }

/// Moving mean and moving variance.
Numbers statistics(const Layer& bn) { return {bn.weights().at(2).item<double>(), bn.weights().at(3).item<double>()}; }

/// A learning rate of 0 leaves gamma at 1 and beta at 0.
void step(const Model& model, const TensorList& x) {
  if (!model.compiled()) model.compile({.optimizer = SGD({.learning_rate = 0}), .loss = "mse"});
  model.fit(x, ops::zeros_like(x[0]), {.verbose = false, .shuffle = false});
}

TEST_CASE("a layer called twice shares its weight and updates it twice", "[tracker]") {
  Center center({.momentum = 0.5});
  Tensor a = Input({.shape = {1}}), b = Input({.shape = {1}});
  // In `center(a) + center(b)` C++ leaves the order of the calls open, and g++ makes the right one first.
  Tensor first = center(a), second = center(b);
  Model model({a, b}, first + second);

  model({tensor({{4}}), tensor({{8}})}, {.training = true});

  REQUIRE(model.weights().size() == 1);
  CHECK(model.updates(UpdateKind::conditional).size() == 2);
  CHECK(model.weights()[0].item<float>() == 5);  // 0 -> 2 -> 5, in call order
}

TEST_CASE("a hand-written step runs updates that it never mentions", "[tracker]") {
  const DeviceScope device(GENERATE(from_range(devices)));
  const Layer bn = batch_norm();
  const Optimizer optimizer = SGD();
  const auto own_step = function([&](const Tensor& x) {
    const GradientTape tape;
    const Tensor loss = ops::mean(ops::square(bn(x, {.training = true})));
    optimizer.apply(tape.gradients(loss, bn.trainable_weights()), bn.trainable_weights());
  });
  own_step(batch_b());
  CHECK(statistics(bn) == Numbers{6, 2.5});

  function([&](const Tensor& x) { bn(x, {.training = true}); })(batch_b());
  CHECK(statistics(bn) == Numbers{9, 3.25});
}

TEST_CASE("a shared layer's updates run in call order", "[tracker]") {
  const DeviceScope device(GENERATE(from_range(devices)));
  const Layer bn = batch_norm();
  const Tensor a = Input({.shape = {1}}), b = Input({.shape = {1}});
  const Tensor of_a = bn(a), of_b = bn(b);
  const Model model({a, b}, GENERATE(true, false) ? Add()({of_a, of_b}) : Add()({of_b, of_a}));
  set_thread_count(GENERATE(1, 3));
  step(model, {batch_a(), batch_b()});
  set_thread_count(0);
  CHECK(statistics(bn) == Numbers{6.5, 2.5});
  CHECK(model.updates().size() == 4);
  CHECK(model.updates_for(b).size() == 2);
  CHECK(model.updates_for(a).size() == 4);  // The second call's updates read the first one's results.
  CHECK(model.updates_for({}).empty());
}

TEST_CASE("a step needs no data for the other callers of a sub-model", "[tracker]") {
  const DeviceScope device(GENERATE(from_range(devices)));
  const Layer bn = BatchNormalization({.momentum = 0.5, .name = "bn"});
  const Tensor own = Input({.shape = {1}}), of_m = Input({.shape = {1}}), of_n = Input({.shape = {1}});
  const Model inner(own, bn(own), {.name = "inner"}), m(of_m, inner(of_m)), n(of_n, inner(of_n));
  step(m, batch_b());
  CHECK(statistics(bn) == Numbers{6, 2.5});
  REQUIRE(m.updates().size() == 2);
  CHECK(m.updates()[0].layer == "inner/bn");
}

TEST_CASE("a frozen layer keeps its statistics, and uses them in training", "[tracker]") {
  const DeviceScope device(GENERATE(from_range(devices)));
  const Layer bn = BatchNormalization({.momentum = 0.5, .trainable = false});
  const Sequential model({Input({.shape = {1}}), bn, Dense({.units = 1})});
  step(model, batch_b());
  CHECK(mismatch(bn(batch_b(), {.training = true}), batch_b() / std::sqrt(1.001), 1e-6) == "");
  CHECK(statistics(bn) == Numbers{0, 1});
  CHECK(model.updates().empty());

  bn.set_trainable(true);
  step(model, batch_b());
  CHECK(statistics(bn) == Numbers{6, 2.5});
  CHECK(model.updates().size() == 2);
}

TEST_CASE("a frozen layer of the user's stores nothing, eager or compiled", "[tracker]") {
  const Center center({.momentum = 0.5, .trainable = false});
  center(batch_b(), {.training = true});
  const auto compiled = function([&](const Tensor& x) { return center(x, {.training = true}); });
  compiled(batch_b());
  CHECK(center->mean.item<double>() == 0);
  center.set_trainable(true);
  compiled(batch_b());
  CHECK(center->mean.item<double>() == 6);
}

TEST_CASE("evaluate and predict use the statistics and leave them alone", "[tracker]") {
  const DeviceScope device(GENERATE(from_range(devices)));
  const Layer bn = batch_norm();
  const Sequential model({Input({.shape = {1}}), bn});
  step(model, batch_b());
  model.evaluate(batch_a(), batch_a());
  CHECK(mismatch(model.predict(batch_a())[0], (batch_a() - 6) / std::sqrt(2.501), 1e-6) == "");
  CHECK(statistics(bn) == Numbers{6, 2.5});
  step(model, batch_b());
  CHECK(statistics(bn) == Numbers{9, 3.25});
}

TEST_CASE("a call with training false holds in a training step", "[tracker]") {
  const Layer bn = batch_norm();
  const Tensor x = Input({.shape = {1}});
  step(Model(x, bn(x, {.training = false})), batch_b());
  CHECK(statistics(bn) == Numbers{0, 1});
}

struct CountOptions {
  LAMINA_LAYER_OPTIONS()
};
struct CountBody : LayerBody<CountOptions> {
  static constexpr auto class_name = "Count";
  Variable calls;

  void build(const Shape& /*input*/) override { calls = add_weight({.initializer = "zeros", .trainable = false}); }
  Tensor call(const Tensor& x, const CallArgs& /*args*/) override {
    calls.assign_add(1);
    return x * 2;
  }
};

TEST_CASE("an update that needs no input is unconditional, and runs without one", "[tracker]") {
  const LayerOf<CountBody> count;
  const Layer bn = batch_norm();
  const Sequential model({Input({.shape = {1}}), count, bn});
  REQUIRE(model.updates_for({}).size() == 1);
  CHECK(model.updates_for({})[0].variables == Variables{count->calls});
  CHECK(count->calls.item<double>() == 0);
  model.run_unconditional_updates();
  CHECK(count->calls.item<double>() == 1);
  CHECK(statistics(bn) == Numbers{0, 1});
}

struct TallyOptions {
  LAMINA_LAYER_OPTIONS((bool, registers, false))
};
/// Its output reads what it has just written.
struct TallyBody : LayerBody<TallyOptions> {
  static constexpr auto class_name = "Tally";
  Variable total;

  void build(const Shape& /*input*/) override { total = add_weight({.initializer = "zeros", .trainable = false}); }
  Tensor call(const Tensor& x, const CallArgs& /*args*/) override {
    const auto add = [&] { total.assign_add(ops::sum(x)); };
    options.registers ? add_update(add) : add();
    return x + total;
  }
};

TEST_CASE("a write that the output needs runs once, and is an update only through add_update", "[tracker]") {
  const bool registers = GENERATE(false, true);
  const LayerOf<TallyBody> tally({.registers = registers});
  const Sequential model({Input({.shape = {1}}), tally});
  CHECK(model.updates().size() == (registers ? 1 : 0));
  REQUIRE(model.writes().size() == 1);
  CHECK(model.writes()[0].kind == UpdateKind::conditional);

  step(model, batch_a());
  CHECK(tally->total.item<double>() == 4);
  function([&](const Tensor& x) { model(x); })(batch_a());  // The output goes unused.
  CHECK(tally->total.item<double>() == 8);
}

struct PrimedBody : LayerBody<CountOptions> {
  static constexpr auto class_name = "Primed";
  Layer bn;

  void set_up() override { bn = add_sublayer("bn", batch_norm()); }
  Tensor call(const Tensor& x, const CallArgs& /*args*/) override { return x + ops::sum(bn(batch_b())); }
};

TEST_CASE("an enclosing layer classes its sublayer's updates against its own inputs", "[tracker]") {
  const LayerOf<PrimedBody> primed;
  const Sequential model({Input({.shape = {1}}), primed});
  CHECK(primed->bn.updates(UpdateKind::conditional).size() == 2);
  CHECK(model.updates(UpdateKind::conditional).empty());
  CHECK(model.updates_for({}).size() == 2);
  model.run_unconditional_updates();
  CHECK(statistics(primed->bn) == Numbers{6, 2.5});
}

/// The masks of two calls of one compiled step, as lines of 0 and 1.
std::string two_masks() {
  set_random_seed(11);
  const Layer dropout = Dropout({.rate = 0.5});
  const auto drop = function([&](const Tensor& x) { return dropout(x, {.training = true}); });
  std::string text;
  for (int call = 0; call < 2; ++call) {
    for (const float value : drop(ops::ones({1, 1000})).to_vector<float>()) text += value == 0 ? '0' : '1';
    text += '\n';
  }
  return text;
}

// Hidden: the next test runs it in a new process.
TEST_CASE("print two dropout masks", "[.]") { CHECK(std::fputs(two_masks().c_str(), stderr) >= 0); }

TEST_CASE("dropout draws anew at each call, and the same in a new process", "[tracker]") {
  const DeviceScope device(GENERATE(from_range(devices)));
  const std::string masks = two_masks();
  CHECK(split(masks, '\n')[0] != split(masks, '\n')[1]);
  CHECK(run_program({build_path("tests/lamina-tests"), "print two dropout masks"}, ".").err == masks);
}

TEST_CASE("batch normalization of one value gives 0", "[tracker]") {
  const DeviceScope device(GENERATE(from_range(devices)));
  const Shape shape = GENERATE(Shape{1, 1}, Shape{1, 1, 1, 1});
  const Layer bn = batch_norm();
  std::function<Tensor(const Tensor&)> call = [&](const Tensor& x) { return bn(x, {.training = true}); };
  if (GENERATE(false, true)) call = function(call);
  CHECK(call(ops::full(shape, 4)).item<double>() == 0);
  CHECK(statistics(bn) == Numbers{2, 0.5});
}

TEST_CASE("the moving variance is the biased one", "[tracker]") {
  const DeviceScope device(GENERATE(from_range(devices)));
  const Layer bn = BatchNormalization({.momentum = 0});
  step(Sequential({bn}), ops::reshape(tensor({1, 2, 3, 4}), GENERATE(Shape{4, 1}, Shape{1, 2, 2, 1})));
  CHECK(statistics(bn) == Numbers{2.5, 1.25});
}

}  // namespace
}  // namespace lamina::test
