#include <lamina/graph/device.h>
#include <lamina/layers/dense.h>
#include <lamina/layers/merging.h>
#include <lamina/training/model.h>

#include <algorithm>
#include <cmath>

#include "../support/catch.h"
#include "../support/scratch.h"
#include "../support/tensors.h"

namespace lamina::test {
namespace {

using Numbers = std::vector<double>;

const FitOptions quietly = {.verbose = false};

Layer times(double factor, const std::string& name = "") {
  return Dense({.units = 1, .use_bias = false, .kernel_initializer = initializers::Constant({factor}), .name = name});
}

/// Its predictions are its inputs.
Model identity(int width, const CompileOptions& options) {
  Sequential model({Input({.shape = {width}}), Dense({.units = width, .kernel_initializer = "identity"})});
  model.compile(options);
  return model;
}

struct EachStep : Callback {
  explicit EachStep(std::function<void(Progress&)> action) : action(std::move(action)) {}
  void on_train_batch_end(Progress& progress) override { action(progress); }
  std::function<void(Progress&)> action;
};

TEST_CASE("fit logs the loss before each update, and validation after the epoch", "[training]") {
  const DeviceScope device(GENERATE(from_range(devices)));
  const Sequential model({Input({.shape = {1}}), times(4)});
  model.compile({.optimizer = SGD({.learning_rate = 0.25}), .loss = "mse", .metrics = {"mae"}});
  // Each step halves the weight.
  const History history =
      model.fit(tensor({{1}}), tensor({{0}}),
                {.epochs = 2, .verbose = false, .validation_data = Data{tensor({{3}}), tensor({{0}})}});
  CHECK(history == History{{{"loss", 16}, {"mae", 4}, {"val_loss", 36}, {"val_mae", 6}},
                           {{"loss", 4}, {"mae", 2}, {"val_loss", 9}, {"val_mae", 3}}});
  CHECK(model.optimizer().iterations().item<int64_t>() == 2);
  CHECK_THAT(refusal([&] { history[0]["val_acc"]; }), Says("val_mae"));
}

TEST_CASE("a small network learns a rule that no line can draw", "[training]") {
  set_random_seed(1);
  const Tensor x = seeded({256, 2}, 1);
  const Tensor y = ops::slice(x, {.axis = 1, .stop = 1}) * ops::slice(x, {.axis = 1, .start = 1}) > 0;
  const Sequential model({Dense({.units = 16, .activation = "relu"}), Dense({.units = 2, .activation = "softmax"})});
  model.compile(
      {.optimizer = Adam({.learning_rate = 0.02}), .loss = "sparse_categorical_crossentropy", .metrics = {"accuracy"}});
  model.fit(x, y, {.epochs = 40, .verbose = false});
  CHECK(model.evaluate(x, y)["accuracy"] > 0.95);
}

TEST_CASE("a short last batch counts by its rows", "[training]") {
  const int batch_size = GENERATE(1, 2, 3, 4);
  const Model model = identity(1, {.optimizer = SGD({.learning_rate = 0}), .loss = "mse", .metrics = {"mae"}});
  const Tensor x = tensor({{1}, {1}, {4}}), y = ops::zeros({3, 1});
  CHECK(model.evaluate(x, y, {batch_size}) == Logs{{"loss", 6}, {"mae", 2}});
  CHECK(model.fit(x, y, {.batch_size = batch_size, .verbose = false})[0]["loss"] == 6);
  CHECK(mismatch(model.predict(x, {batch_size})[0], x) == "");
}

TEST_CASE("targets never broadcast against outputs", "[training]") {
  CHECK(identity(1, {.loss = "mse"}).evaluate(tensor({{1}, {2}, {3}}), tensor({1, 2, 3}))["loss"] == 0);
  CHECK_THAT(refusal([] {
               identity(3, {.loss = "mse"}).evaluate(ops::ones({2, 3}), ops::ones({2, 1}));
             }),
             Says("(None, 1)") && Says("(None, 3)"));
}

TEST_CASE("accuracy cuts logits at 0, as does the threshold that Keras needs for them", "[training]") {
  const Loss loss = BinaryCrossentropy({.from_logits = true});
  const Tensor x = tensor({{0.2}, {-0.2}}), y = tensor({1, 0});
  const Logs logs = identity(1, {.loss = loss, .metrics = {"accuracy"}}).evaluate(x, y);
  CHECK(logs["accuracy"] == 1);
  CHECK(logs["loss"] == Approx(std::log1p(std::exp(-0.2))));
  CHECK(identity(1, {.loss = loss, .metrics = {metrics::BinaryAccuracy({.threshold = 0})}})
            .evaluate(x, y)["binary_accuracy"] == 1);
}

TEST_CASE("a label that is no class is refused before the first step, with row and value", "[training]") {
  const DeviceScope device(GENERATE(from_range(devices)));
  const double label = GENERATE(3.0, -1.0, 1.5);
  const Model model = identity(3, {.optimizer = "sgd", .loss = "sparse_categorical_crossentropy"});
  CHECK_THAT(refusal([&] {
               model.fit(ops::ones({3, 3}), tensor({0, 2, label}), {.batch_size = 1, .shuffle = false});
             }),
             Says(format_text("row 2 of y holds {},", label)));
  CHECK(model.optimizer().iterations().item<int64_t>() == 0);
}

TEST_CASE("a loss of NaN ends fit, naming the step", "[training]") {
  const DeviceScope device(GENERATE(from_range(devices)));
  const Model model = identity(1, {.optimizer = "sgd", .loss = "poisson"});
  const Tensor x = ops::where(ops::equal(ops::arange(10), 6), -1, 1);
  CHECK_THROWS_WITH(model.fit(x, ops::ones({10}), {.batch_size = 1, .verbose = false, .shuffle = false}),
                    Says("NaN at step 7 of epoch 1"));
}

TEST_CASE("an epoch whose last update spoils a weight does not end well", "[training]") {
  const Model model = identity(1, {.optimizer = SGD({.learning_rate = 1e30}), .loss = "mse"});
  CHECK_THROWS_WITH(model.fit(tensor({1e10}), tensor({0}), quietly),
                    Says("'kernel' is no longer finite after step 1 of epoch 1"));
}

TEST_CASE("several outputs take losses and metrics by list or by name, under Keras's log names", "[training]") {
  const Tensor x = Input({.shape = {1}});
  const Model model(x, {times(2, "near")(x), times(3, "far")(x)});
  if (GENERATE(true, false)) {
    model.compile({.loss = {"mse", "mae"}, .loss_weights = {1.0, 10.0}, .metrics = {"mae", {"mse", "mae"}}});
  } else {
    model.compile({.loss = Losses::by_name({{"far", "mae"}, {"near", "mse"}}),
                   .loss_weights = LossWeights::by_name({{"far", 10.0}}),
                   .metrics = Metrics::by_name({{"far", {"mse", "mae"}}, {"near", "mae"}})});
  }
  const Scratch folder;
  model.save(folder / "model.keras");
  for (const Model& each : {model, load_model(folder / "model.keras")}) {
    Logs logs = each.evaluate(tensor({1}), {tensor({0}), tensor({0})});
    std::sort(logs.begin(), logs.end());
    CHECK(logs ==
          Logs{{"far_loss", 3}, {"far_mae", 3}, {"far_mse", 9}, {"loss", 34}, {"near_loss", 4}, {"near_mae", 2}});
  }
  CHECK_THAT(refusal([&] {
               model.compile({.loss = Losses::by_name({{"naer", "mse"}})});
             }),
             Says("Did you mean 'near'?"));
  CHECK_THAT(refusal([&] { model.evaluate(tensor({1}), tensor({0})); }), Says("(near, far), got 1"));

  model.compile({.loss = Losses::by_name({{"far", "mae"}}), .metrics = Metrics::by_name({{"near", "mse"}})});
  CHECK(model.evaluate(tensor({1}), {tensor({0}), tensor({0})}) == Logs{{"loss", 3}, {"near_mse", 4}});
}

struct KeepBody : LayerBody<MergeOptions> {
  static constexpr auto class_name = "Keep";
  Variable last;

  void build(const Shape& /*input*/) override { last = add_weight({.shape = {1, 1}, .trainable = false}); }
  Tensor call(const Tensor& x, const CallArgs& /*args*/) override {
    last.assign(x);
    return x;
  }
};

/// The rows of two epochs, in the order in which the model saw them.
Numbers order_of_rows(int64_t seed, bool shuffle) {
  set_random_seed(seed);
  const LayerOf<KeepBody> keep;
  const Sequential model({Input({.shape = {1}}), keep, times(1)});
  model.compile({.optimizer = "sgd", .loss = "mse"});
  // Looked at only after the last step: fit's reuse of its batch must not reach a snapshot.
  Tensors seen;
  const auto note = std::make_shared<EachStep>([&](Progress&) { seen.push_back(keep->last); });
  const History history =
      model.fit(ops::arange(12), ops::arange(12),
                {.batch_size = 1, .epochs = 2, .verbose = false, .callbacks = {note}, .shuffle = shuffle});
  CHECK(history[1]["loss"] == 0);  // Each row kept its target.
  return ops::concatenate(seen).to_vector<double>();
}

TEST_CASE("shuffling shows each row once an epoch, in an order that the seed and the epoch decide", "[training]") {
  const Numbers rows = ops::arange(12).to_vector<double>(), plain = order_of_rows(1, false),
                mixed = order_of_rows(1, true);
  CHECK(Numbers(plain.begin() + 12, plain.end()) == rows);
  const Numbers first(mixed.begin(), mixed.begin() + 12), second(mixed.begin() + 12, mixed.end());
  CHECK(std::is_permutation(first.begin(), first.end(), rows.begin()));
  CHECK(std::is_permutation(second.begin(), second.end(), rows.begin()));
  CHECK(first != rows);
  CHECK(first != second);
  CHECK(order_of_rows(1, true) == mixed);
  CHECK(order_of_rows(2, true) != mixed);
}

TEST_CASE("a callback can stop fit after any step", "[training]") {
  const Model model = identity(1, {.optimizer = "sgd", .loss = "mse"});
  const auto stop = std::make_shared<EachStep>([](Progress& at) { at.stop_training = at.epoch == 1 && at.step == 2; });
  const Tensor x = ops::ones({4});
  CHECK(model.fit(x, x, {.batch_size = 1, .epochs = 9, .verbose = false, .callbacks = {stop}}).size() == 2);
  CHECK(model.optimizer().iterations().item<int64_t>() == 6);
}

TEST_CASE("compiling again starts the new optimizer from nothing", "[training]") {
  const Sequential model({Input({.shape = {1}}), times(4)});
  model.compile({.optimizer = SGD({.learning_rate = 0.25, .momentum = 0.9}), .loss = "mse"});
  model.fit(tensor({1}), tensor({0}), quietly);
  model.compile({.optimizer = Adam({.learning_rate = 0.5}), .loss = "mse"});
  model.fit(tensor({1}), tensor({0}), quietly);
  // Adam's first step is as long as its learning rate.
  CHECK(model.weights()[0].item<double>() == Approx(1.5));
}

TEST_CASE("wrong data and missing settings are refused with the cause", "[training]") {
  const Tensor x = ops::ones({4, 2});
  const Model model = identity(2, {.optimizer = "sgd", .loss = "mse"});
  CHECK_THAT(refusal([&] { model.fit(x, ops::ones({3, 2})); }), Says("y has 3 rows, but x has 4"));
  CHECK_THAT(refusal([&] { model.predict(ops::ones({4, 3})); }), Says("(4, 3)") && Says("(None, 2)"));
  CHECK_THAT(refusal([&] { model.predict(ops::ones({0, 2})); }), Says("no rows"));
  CHECK_THAT(refusal([&] { model.fit(x, x, {.batch_size = 0}); }), Says("'batch_size' must be more than 0"));
  CHECK_THAT(refusal([&] { model.fit(x, x, {.validation_data = Data{x, ops::ones({4, 5})}}); }), Says("validation y"));
  CHECK_THAT(refusal([&] { identity(2, {.loss = "mse"}).fit(x, x); }), Says("needs an 'optimizer'"));
  CHECK_THAT(refusal([&] { Sequential({times(1)}).evaluate(x, x); }), Says("not compiled"));
}

}  // namespace
}  // namespace lamina::test
