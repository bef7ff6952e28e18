#include "core/optimizers/loss_scale.h"

#include <lamina/graph/device.h>
#include <lamina/graph/function.h>
#include <lamina/graph/gradient.h>
#include <lamina/graph/internal/ir.h>
#include <lamina/io/yaml.h>
#include <lamina/layers/dense.h>
#include <lamina/training/trainer.h>

#include "../support/catch.h"
#include "../support/scratch.h"
#include "../support/tensors.h"
#include "core/optimizers/state.h"

namespace lamina::test {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity(), nan = std::numeric_limits<double>::quiet_NaN();

Tensors values_of(const Variables& variables) { return {variables.begin(), variables.end()}; }
double scale_of(const Optimizer& optimizer) { return optimizer.scale_loss(tensor(1)).item<double>(); }

TEST_CASE("the scale doubles after enough good steps in a row, and halves at a bad one", "[loss scale]") {
  const Variable weight(tensor({0}));
  const LossScaleOptimizer optimizer({SGD({.learning_rate = 1, .loss_scale_factor = 64}), 8, 2});
  std::vector<double> scales;
  for (const double gradient : {1., 1., 1., infinity, 1., nan, 1., 1., -infinity}) {
    optimizer.apply({optimizer.scale_loss(tensor({gradient}))}, {weight});
    scales.push_back(scale_of(optimizer));
  }
  CHECK(scales == std::vector<double>{8, 16, 16, 8, 8, 4, 4, 8, 4});
  CHECK(weight.item<float>() == -6);
  CHECK(optimizer.iterations().item<int>() == 6);
  CHECK(scale_of(LossScaleOptimizer({"adam"})) == 32768);
}

TEST_CASE("the scale stays finite, and large finite gradients count as finite", "[loss scale]") {
  const Variable weight(tensor({0, 0}));
  const LossScaleOptimizer optimizer({SGD({.learning_rate = 1}), 0x1p127, 1});
  optimizer.apply({tensor({0x1p127, 0x1p127})}, {weight});
  CHECK(scale_of(optimizer) == 0x1p127);
  CHECK(mismatch(weight, tensor({-1, -1})) == "");
}

TEST_CASE("with bad steps between them, good steps give the bits of the inner optimizer alone", "[loss scale]") {
  const DeviceScope device(GENERATE(from_range(devices)));
  const Config kind =
      parse_yaml(GENERATE("sgd", "SGD: {momentum: 0.5, weight_decay: 0.1, global_clipnorm: 0.1}", "adafactor",
                          "adagrad", "muon", "AdamW: {use_ema: true, ema_overwrite_frequency: 2}",
                          "Nadam: {gradient_accumulation_steps: 2, use_ema: true, clipvalue: 0.1}",
                          "RMSprop: {learning_rate: {CosineDecay: {initial_learning_rate: 0.1, decay_steps: 9}}}"));
  CAPTURE(to_text(kind));
  // Each step has a factor for the dense gradient and one for the sparse.
  const auto train = [&](const std::vector<std::pair<double, double>>& factors, bool scales) {
    const Variable table(seeded({5, 3}, 1), {.name = "table"});
    // A constraint that moves the weight each time.
    const Variable kernel(seeded({3, 2}, 2), {.name = "kernel", .constraint = [](const Tensor& w) { return w * 0.5; }});
    const Variables weights = {table, kernel};
    const Optimizer inner = Optimizer::from_config(kind);
    const Optimizer optimizer = scales ? LossScaleOptimizer({inner, 64, 2}) : inner;
    const auto step = function([&](const Tensor& dense, const Tensor& sparse) {
      const GradientTape tape;
      const Tensor loss = ops::sum(ops::square(kernel)) * dense +
                          ops::sum(ops::square(ops::gather(table, tensor({3, 1, 3}, DType::int32)))) * sparse;
      optimizer.apply(tape.gradients(optimizer.scale_loss(loss), weights), weights);
    });
    for (const auto& [dense, sparse] : factors) step(tensor(dense), tensor(sparse));
    Variables all = optimizer.state().variables(weights);
    all.insert(all.end(), weights.begin(), weights.end());
    return values_of(all);
  };
  const Tensors skipping = train({{nan, 1}, {1, 2}, {1, infinity}, {3, 4}, {-infinity, 1}, {5, 6}, {1, nan}}, true);
  const std::vector<std::pair<double, double>> good = {{1, 2}, {3, 4}, {5, 6}};
  CHECK(mismatch(skipping, train(good, true)) == "");
  // Powers of two scale exactly, but the cpu may fuse the two steps in different ways.
  CHECK(mismatch(skipping, train(good, false), 1e-6) == "");
}

TEST_CASE("a scaled step has no branch", "[loss scale]") {
  const Variable weight(tensor({1}));
  const LossScaleOptimizer optimizer({Nadam({.use_ema = true})});
  detail::Trace trace;
  optimizer.apply({trace.add_input(weight.spec())}, {weight});
  const std::string listing = detail::listing(trace.finish({}));
  CHECK_THAT(listing, Says("where") && !Says("cond"));
}

Layer network(DTypePolicy policy) {
  set_random_seed(1);
  return Dense({.units = 1, .dtype = policy});
}

TEST_CASE("compile scales the loss under mixed_float16 alone, and once", "[loss scale]") {
  const auto compiled = [](DTypePolicy policy, const Optimizer& optimizer, bool automatic = true) {
    const Sequential model({Input({.shape = {2}}), Sequential({network(policy)})});
    model.compile({.optimizer = optimizer, .loss = "mse", .auto_scale_loss = automatic});
    return model.optimizer();
  };
  CHECK(scale_of(compiled("mixed_float16", "sgd")) == 32768);
  CHECK(scale_of(compiled("mixed_float16", "sgd", false)) == 1);
  CHECK(scale_of(compiled("mixed_bfloat16", "sgd")) == 1);
  CHECK(scale_of(compiled("mixed_float16", LossScaleOptimizer({"sgd", 4}))) == 4);

  const Sequential growing({Input({.shape = {2}}), network("float32")});
  growing.compile({.optimizer = "sgd", .loss = "mse"});
  growing.add(network("mixed_float16"));
  CHECK(scale_of(growing.optimizer()) == 32768);
}

TEST_CASE("scaling saves a gradient that float16 would lose", "[loss scale]") {
  const auto step = [](bool scales) {
    const Sequential model(
        {Input({.shape = {1}}),
         Dense({.units = 1, .use_bias = false, .kernel_initializer = "zeros", .dtype = "mixed_float16"})});
    model.compile({.optimizer = SGD({.learning_rate = 1}), .loss = "mse", .auto_scale_loss = scales});
    model.fit(tensor({{1}}), tensor({{0x1p-30}}), {.verbose = false});
    return model.weights()[0].item<double>();
  };
  CHECK(step(false) == 0);
  CHECK(step(true) == 0x1p-29);
}

/// Its first steps overflow, and so does every few later ones.
Optimizer restless() { return LossScaleOptimizer({Nadam({.learning_rate = 0.01}), 0x1p19, 3}); }

struct Regression : Trainer {
  Layer net = track("net", Sequential({Input({.shape = {2}}), network("mixed_float16")}));
  Optimizer optimizer = track("optimizer", restless());
  void train_step(const Data& batch) override {
    const GradientTape tape;
    const Tensor error = ops::mean(ops::square(net(batch.x[0]) - batch.y[0]));
    optimizer.apply(tape.gradients(optimizer.scale_loss(error), net.weights()), net.weights());
  }
};

struct Crash : Callback {
  explicit Crash(int at) : epoch(at) {}
  void on_epoch_begin(Progress& progress) override {
    if (progress.epoch == epoch) throw std::runtime_error("crash");
  }
  int epoch;
};

TEST_CASE("a resumed run keeps its scale, its count and its bits", "[loss scale]") {
  const Scratch folder;
  const bool is_model = GENERATE(true, false);
  const auto run = [&](const char* output, int crash_at) {
    const Tensor x = seeded({4, 2}, 1), y = seeded({4, 1}, 2);
    const FitOptions options = {.batch_size = 2,
                                .epochs = 8,
                                .verbose = false,
                                .callbacks = {std::make_shared<Crash>(crash_at)},
                                .output = folder / output,
                                .resume = true};
    Regression trainer;
    if (is_model) {
      const Sequential model({Input({.shape = {2}}), trainer.net});
      model.compile({.optimizer = trainer.optimizer, .loss = "mse"});
      model.fit(x, y, options);
    } else {
      trainer.fit(x, y, options);
    }
    const int steps = trainer.optimizer.iterations().item<int>();
    CHECK((steps > 0 && steps < 16));
    Variables all = trainer.optimizer.state().variables(trainer.weights());
    for (const Variables& more : {trainer.weights(), trainer.optimizer.loss_scale()->variables()})
      all.insert(all.end(), more.begin(), more.end());
    return values_of(all);
  };
  const Tensors whole = run("whole", -1);
  for (const int epoch : {1, 4, 5}) CHECK_THROWS_WITH(run("run", epoch), Says("crash"));
  CHECK(mismatch(run("run", -1), whole) == "");
}

TEST_CASE("weights files move between scaled and unscaled optimizers with the inner state", "[loss scale]") {
  const Scratch folder;
  const auto trained = [](DTypePolicy policy, int epochs) {
    Sequential model({Input({.shape = {2}}), network(policy)});
    model.compile({.optimizer = "adam", .loss = "mse"});
    model.fit(seeded({4, 2}, 1), seeded({4, 1}, 2) * 9, {.epochs = epochs, .verbose = false});
    return model;
  };
  const bool from_mixed = GENERATE(true, false);
  const Model source = trained(from_mixed ? "mixed_float16" : "float32", 9);
  const Model target = trained(from_mixed ? "float32" : "mixed_float16", 2);
  source.save_weights(folder / "a.weights.h5");
  target.load_weights(folder / "a.weights.h5");
  CHECK(mismatch(values_of(target.optimizer().state().variables(target.weights())),
                 values_of(source.optimizer().state().variables(source.weights()))) == "");
  CHECK(scale_of(target.optimizer()) == (from_mixed ? 1 : 32768));
}

}  // namespace
}  // namespace lamina::test
