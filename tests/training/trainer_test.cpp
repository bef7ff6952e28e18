// Own training steps.

#include <lamina/graph/device.h>
#include <lamina/graph/function.h>
#include <lamina/graph/gradient.h>
#include <lamina/layers/dense.h>
#include <lamina/layers/dropout.h>
#include <lamina/layers/lookup.h>
#include <lamina/layers/merging.h>
#include <lamina/layers/normalization.h>
#include <lamina/training/trainer.h>

#include <cmath>

#include "../support/catch.h"
#include "../support/scratch.h"
#include "../support/tensors.h"

namespace lamina::test {
namespace {

const FitOptions quietly = {.verbose = false};

Layer times(double factor) {
  return Dense({.units = 1, .use_bias = false, .kernel_initializer = initializers::Constant({factor})});
}

Tensors values_of(const Variables& variables) { return {variables.begin(), variables.end()}; }

/// A trainer that a test puts together.
struct Scripted : Trainer {
  using Trainer::track;
  std::function<void(const Data&)> train, test;

  void train_step(const Data& batch) override { train(batch); }
  void test_step(const Data& batch) override { test ? test(batch) : Trainer::test_step(batch); }

  static void descend(const Optimizer& optimizer, const Layer& layer, const std::function<Tensor()>& loss) {
    const GradientTape tape;
    const Tensor value = loss();
    optimizer.apply(tape.gradients(value, layer.trainable_weights()), layer.trainable_weights());
  }
};

TEST_CASE("a GAN's discriminator is unchanged by the generator's step, and moves with its own", "[tracker]") {
  const DeviceScope device(GENERATE(from_range(devices)));
  const bool is_one_step = GENERATE(true, false);
  const Layer norm = BatchNormalization({.momentum = 0.5});
  const Sequential generator({Input({.shape = {1}}), times(1)}), discriminator({Input({.shape = {1}}), norm, times(2)});
  const SGD g_optimizer({.learning_rate = 0.125}), d_optimizer({.learning_rate = 0.25});
  const auto generator_step = [&](const Data& batch) {
    discriminator.set_trainable(false);
    Scripted::descend(g_optimizer, generator, [&] {
      return ops::mean(discriminator(generator(batch.x[0], {.training = true}), {.training = true}));
    });
    discriminator.set_trainable(true);
  };
  const auto discriminator_step = [&](const Data& batch) {
    Scripted::descend(d_optimizer, discriminator,
                      [&] { return ops::mean(discriminator(batch.x[1], {.training = true})); });
  };
  const auto fit_once = [&](const std::function<void(const Data&)>& step) {
    Scripted gan;
    gan.track("generator", generator);
    gan.track("discriminator", discriminator);
    gan.track("g_optimizer", g_optimizer);
    gan.track("d_optimizer", d_optimizer);
    gan.train = step;
    gan.fit({tensor({{1}, {3}}), tensor({{10}, {14}})}, quietly);
  };

  if (is_one_step) {
    fit_once([&](const Data& batch) {
      generator_step(batch);
      discriminator_step(batch);
    });
  } else {
    const Tensors before = values_of(discriminator.weights());
    fit_once(generator_step);
    CHECK(mismatch(values_of(discriminator.weights()), before) == "");
    fit_once(discriminator_step);
  }
  // The frozen discriminator is 2x / sqrt(1 + epsilon), and the noise has the mean 2.
  CHECK(generator.weights()[0].item<double>() == Approx(1 - 0.125 * 4 / std::sqrt(1.001)));
  CHECK(norm.weights()[1].item<double>() == Approx(-0.5));
  CHECK(norm.weights()[2].item<double>() == 6);
  CHECK(norm.weights()[3].item<double>() == 2.5);
}

TEST_CASE("an optimizer that comes late starts from zero slots", "[tracker]") {
  const DeviceScope device(GENERATE(from_range(devices)));
  const Sequential model({Input({.shape = {1}}), times(4)});
  model.compile({.optimizer = SGD({.learning_rate = 0.25, .momentum = 0.9}), .loss = "mse"});
  model.fit(tensor({1}), tensor({0}), quietly);
  model.compile({.optimizer = Adam({.learning_rate = 0.5, .beta_1 = 0.5, .beta_2 = 0.75}), .loss = "mse"});
  model.fit(tensor({1}), tensor({0}), quietly);
  // SGD left the weight at 2, so the gradient is 4.
  CHECK(mismatch(values_of(model.optimizer().slots(model.weights()[0])), Tensors{tensor({{2}}), tensor({{4}})}) == "");
  CHECK(model.optimizer().iterations().item<int64_t>() == 1);
  CHECK(model.weights()[0].item<double>() == Approx(1.5));
}

struct ForgetfulBody : LayerBody<MergeOptions> {
  static constexpr auto class_name = "Forgetful";
  Tensor call(const Tensor& x, const CallArgs& /*args*/) override { return x * add_weight({.initializer = "ones"}); }
};

TEST_CASE("a layer that makes a weight on every call is an error that names it", "[tracker]") {
  Scripted trainer;
  const Layer layer = trainer.track("layer", LayerOf<ForgetfulBody>({.name = "leaky"}));
  trainer.train = [&](const Data& batch) { layer(batch.x[0]); };
  CHECK_THAT(refusal([&] { trainer.fit(tensor({1}), quietly); }), Says("Forgetful 'leaky'") && Says("outside build"));
}

TEST_CASE("own steps log the metrics that each of them updates, afresh for each pass", "[tracker]") {
  Scripted trainer;
  // It is built, and its slots are made, in the first trace.
  const Layer layer = trainer.track("layer", times(4));
  const Optimizer optimizer = trainer.track("optimizer", SGD({.learning_rate = 0.25}));
  const metrics::Mean loss = trainer.track(metrics::Mean({.name = "loss"}));
  const Metric error = trainer.track(Metric("mae"));
  trainer.train = [&](const Data& batch) {
    Scripted::descend(optimizer, layer, [&] {
      const Tensor squares = ops::square(layer(batch.x[0]) - batch.y[0]);
      loss.update_state(squares);
      return ops::mean(squares);
    });
  };
  trainer.test = [&](const Data& batch) { error.update_state(batch.y[0], layer(batch.x[0])); };

  // Each step halves the weight.
  const Data validation = {tensor({{3}}), tensor({{0}})};
  CHECK(trainer.fit(tensor({{1}}), tensor({{0}}), {.epochs = 2, .verbose = false, .validation_data = validation}) ==
        History{{{"loss", 16}, {"val_mae", 6}}, {{"loss", 4}, {"val_mae", 3}}});
  CHECK(trainer.evaluate(tensor({{1}, {1}, {4}}), ops::zeros({3, 1}), {.batch_size = 2}) == Logs{{"mae", 2}});
  CHECK(trainer.weights() == layer.weights());
}

TEST_CASE("an own step gets its arrays as they are, and is not traced again for later steps", "[tracker]") {
  Scripted trainer;
  const Variable total = trainer.track("total", Variable(tensor(0, DType::int64)));
  int traces = 0;
  trainer.train = [&](const Data& batch) {
    ++traces;
    CHECK(batch.y.empty());
    CHECK(batch.x.at(0).dtype() == DType::int32);
    total.assign_add(ops::sum(batch.x[0]));
  };
  trainer.fit(ops::arange(10), {.batch_size = 4, .verbose = false});
  const int first_traces = traces;
  trainer.fit(ops::arange(10), {.batch_size = 4, .epochs = 3, .verbose = false});
  CHECK(total.item<int64_t>() == 4 * 45);
  CHECK(traces == first_traces);
}

TEST_CASE("a step that writes state which is not tracked is refused before it runs", "[tracker]") {
  Scripted trainer;
  const Layer layer = trainer.track("layer", times(4));
  const Variable variable(tensor(0), {.name = "count"});
  const Layer norm = BatchNormalization({.name = "bn"});
  const Adam optimizer;
  const SeedGenerator seed;
  const metrics::Mean mean;
  const auto inner = function([&] { variable.assign_add(1); });
  const auto complaint = [&](const std::function<void(const Tensor&)>& step) {
    trainer.train = [&](const Data& batch) { step(batch.x[0]); };
    return refusal([&] { trainer.fit(tensor({{1}}), quietly); });
  };
  CHECK_THAT(complaint([&](const Tensor&) { variable.assign_add(1); }), Says("train_step writes the variable 'count'"));
  CHECK_THAT(complaint([&](const Tensor&) { inner(); }), Says("'count'"));
  CHECK_THAT(complaint([&](const Tensor& x) { norm(x, {.training = true}); }), Says("'moving_mean' in the layer 'bn'"));
  CHECK_THAT(complaint([&](const Tensor&) { seed.next(); }), Says("its seed generator"));
  CHECK_THAT(complaint([&](const Tensor& x) { mean(x); }), Says("Pass its metric to track"));
  CHECK_THAT(complaint([&](const Tensor& x) { Scripted::descend(optimizer, layer, [&] { return layer(x); }); }),
             Says("Pass its optimizer to track"));
  CHECK(variable.item<double>() == 0);
  CHECK(layer.weights()[0].item<double>() == 4);
}

TEST_CASE("a trainer refuses wrong data, names and settings before the first step", "[tracker]") {
  Scripted trainer;
  const Variable steps = trainer.track("steps", Variable(tensor(0)));
  trainer.train = [&](const Data&) { steps.assign_add(1); };
  const Tensor x = ops::ones({4});
  CHECK_THAT(refusal([&] { trainer.fit(x, ops::ones({3})); }), Says("y has 3 rows, but x has 4"));
  CHECK_THAT(refusal([&] { trainer.fit(x, Tensor()); }), Says("y is a Tensor without a value"));
  CHECK_THAT(refusal([&] { trainer.fit(Tensors()); }), Says("no input data"));
  CHECK_THAT(refusal([&] { trainer.fit(x, {.batch_size = 0}); }), Says("'batch_size'"));
  CHECK_THAT(refusal([&] { trainer.fit(x, {.initial_epoch = -1}); }), Says("'initial_epoch'"));
  CHECK_THAT(refusal([&] { trainer.fit(x, {.callbacks = {nullptr}}); }), Says("callbacks[0] is null"));
  CHECK_THAT(refusal([&] { trainer.fit(x, {.validation_data = Data{x}}); }), Says("need a test_step"));
  CHECK(steps.item<double>() == 0);

  CHECK_THAT(refusal([&] { trainer.track("steps", SeedGenerator()); }), Says("'steps' is tracked twice"));
  CHECK_THAT(refusal([&] { trainer.track("a/b", steps); }), Says("got 'a/b'"));
  CHECK_THAT(refusal([&] { trainer.track("later", Variable()); }), Says("'later' was never made"));
  const Sequential model({Input({.shape = {1}}), times(1)});
  model.compile({.loss = "mse", .metrics = {metrics::Mean()}});
  CHECK_THAT(refusal([&] { model.evaluate(x, x); }), Says("take the values of your own step"));
}

TEST_CASE("an own loss of NaN ends fit, naming it and the step", "[tracker]") {
  Scripted trainer;
  const metrics::Mean other = trainer.track(metrics::Mean({.name = "other"}));
  const metrics::Mean loss = trainer.track(metrics::Mean({.name = "g_loss"}));
  trainer.train = [&](const Data& batch) {
    other(batch.x[0] * NAN);
    loss(batch.x[0]);
  };
  const Tensor x = ops::where(ops::equal(ops::arange(10), 6), NAN, 1);
  CHECK_THROWS_WITH(trainer.fit(x, {.batch_size = 1, .verbose = false, .shuffle = false}),
                    Says("the g_loss became NaN at step 7 of epoch 1"));
}

/// Every kind of state, and all of it decides the next step.
struct Everything : Scripted {
  Sequential first = track(
      "first", Sequential({Input({.shape = {3}}), Dense({.units = 4}), BatchNormalization(), Dropout({.rate = 0.5})}));
  Sequential second;
  Optimizer adam = track("adam", Adam({.learning_rate = 0.1})), other;
  Variable scale = track("scale", Variable(tensor(1)));
  Variable count = track("count", Variable(tensor(Ints{(int64_t{1} << 60) + 1}, {})));
  SeedGenerator seed = track("seed", SeedGenerator());
  metrics::Mean loss = track(metrics::Mean({.name = "loss"}));

  explicit Everything(int width = 1, const Optimizer& optimizer = SGD({.momentum = 0.9}))
      : second(track("second", Sequential({Input({.shape = {4}}), Dense({.units = width})}))),
        other(track("other", optimizer)) {
    train = [this](const Data& batch) {
      const GradientTape tape;
      const Tensor noisy = batch.x[0] + random::normal(batch.x[0].shape(), seed);
      const Tensor value = ops::mean(ops::square(second(first(noisy, {.training = true})) * scale - 1));
      Variables weights = second.trainable_weights();
      weights.push_back(scale);
      other.apply(tape.gradients(value, weights), weights);
      adam.apply(tape.gradients(value, first.trainable_weights()), first.trainable_weights());
      count.assign_add(1);
      loss(value);
    };
  }

  History run(int from, int to) {
    set_random_seed(5);
    return fit(seeded({10, 3}, 1), {.batch_size = 4, .epochs = to, .verbose = false, .initial_epoch = from});
  }
  Tensors state() const {
    Tensors all = values_of(weights());
    all.insert(all.end(), {count, seed.state(), loss.result(), adam.iterations(), adam.learning_rate()});
    return all;
  }
};

TEST_CASE("a trainer goes on from its checkpoint with the bits of an uninterrupted run", "[tracker]") {
  const int stop = GENERATE(0, 2);
  const Scratch folder;
  set_random_seed(1);
  Everything original;
  original.adam.learning_rate().assign(0.05);
  original.run(0, stop);
  original.save_checkpoint(folder / "state.h5");

  set_random_seed(2);
  Everything resumed;
  // Slots that the file has, or lacks, must not keep what they hold.
  if (GENERATE(true, false)) resumed.run(0, 1);
  resumed.load_checkpoint(folder / "state.h5");
  CHECK(mismatch(resumed.state(), original.state()) == "");
  const History rest = resumed.run(stop, 5);
  CHECK(std::ssize(rest) == 5 - stop);
  CHECK(rest == original.run(stop, 5));
  CHECK(mismatch(resumed.state(), original.state()) == "");
  CHECK(resumed.count.item<int64_t>() == (int64_t{1} << 60) + 16);

  set_random_seed(1);
  Everything uninterrupted;
  uninterrupted.adam.learning_rate().assign(0.05);
  uninterrupted.run(0, 5);
  CHECK(mismatch(resumed.state(), uninterrupted.state()) == "");
}

TEST_CASE("a trainer's checkpoint holds the vocabularies of its layers", "[tracker]") {
  const Scratch folder;
  const IntegerLookup adapted({.vocabulary = {7, 5}}), fresh;
  Everything saved, loaded;
  saved.track("ids", adapted);
  loaded.track("ids", fresh);
  saved.save_checkpoint(folder / "state.h5");
  loaded.load_checkpoint(folder / "state.h5");
  CHECK(fresh.vocabulary() == Ints{-1, 7, 5});
}

TEST_CASE("a checkpoint that does not fit is refused by name, and changes nothing", "[tracker]") {
  const Scratch folder;
  Everything saved;
  saved.run(0, 1);
  saved.save_checkpoint(folder / "state.h5");
  const auto complaint = [&](Everything&& trainer, const std::string& file = "state.h5") {
    const Tensors before = trainer.state();
    std::string message = refusal([&] { trainer.load_checkpoint(folder / file); });
    CHECK_THAT(message, Says(file + ": "));
    CHECK(mismatch(trainer.state(), before) == "");
    return message;
  };
  CHECK_THAT(complaint(Everything(2)), Says("'layers/second/layers/dense'") && Says("(4, 2)") && Says("(4, 1)"));
  CHECK_THAT(complaint(Everything(1, Adam())), Says("'optimizers/other' is Adam in the trainer, but SGD in the file"));
  CHECK_THAT(complaint(Everything(1, SGD())), Says("slots/other/") && Says("has 0 variables, but the file has 1"));
  Everything more;
  more.track("extra", SeedGenerator());
  more.save_checkpoint(folder / "more.h5");
  CHECK_THAT(complaint(std::move(more)), Says("tracks 'variables/extra', which the file lacks"));
  CHECK_THAT(complaint(Everything(), "more.h5"), Says("the file has 'variables/extra', which the trainer lacks"));

  saved.first.save(folder / "model.keras");
  CHECK_THAT(complaint(Everything(), "model.keras"), Says("no checkpoint of a Trainer"));
  folder.write("half.h5", folder.read("state.h5").substr(0, 4000));
  CHECK_THAT(complaint(Everything(), "half.h5"), Says("damaged"));

  Scripted unbuilt;
  unbuilt.track("first", times(1));
  CHECK_THAT(refusal([&] { unbuilt.load_checkpoint(folder / "state.h5"); }), Says("'first' has no weights yet"));
  CHECK_THAT(refusal([&] { unbuilt.save_checkpoint(folder / "empty.h5"); }), Says("nothing to save"));
}

}  // namespace
}  // namespace lamina::test
