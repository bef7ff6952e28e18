// Sample weights, class weights, masks, the layers' own losses, and which rows an epoch sees.

#include <lamina/graph/device.h>
#include <lamina/layers/convolution.h>
#include <lamina/layers/dense.h>
#include <lamina/layers/recurrent.h>
#include <lamina/training/model.h>

#include "../support/catch.h"
#include "../support/heap.h"
#include "../support/scratch.h"
#include "../support/tensors.h"

namespace lamina::test {
namespace {

using Numbers = std::vector<double>;

struct NoOptions {
  LAMINA_LAYER_OPTIONS()
};

struct HideZerosBody : LayerBody<NoOptions> {
  static constexpr auto class_name = "HideZeros";
  Tensor call(const Tensor& x, const CallArgs& /*args*/) override {
    return x.with_mask(ops::not_equal(ops::sum(x, {.axis = -1}), 0));
  }
};

struct PenalizeBody : LayerBody<NoOptions> {
  static constexpr auto class_name = "Penalize";
  Tensor call(const Tensor& x, const CallArgs& /*args*/) override {
    add_loss(ops::mean(ops::square(x)));
    return x;
  }
};

Layer unchanged(int width) { return Dense({.units = width, .use_bias = false, .kernel_initializer = "identity"}); }

/// Its predictions are its inputs, and training does not change that.
Model identity(const Shape& shape, CompileOptions options) {
  Sequential model({Input({.shape = shape}), unchanged(static_cast<int>(shape.back()))});
  options.optimizer = SGD({.learning_rate = 0});
  model.compile(options);
  return model;
}

Numbers column(const History& history, const std::string& name) {
  Numbers values;
  for (const Logs& logs : history) values.push_back(logs[name]);
  return values;
}

TEST_CASE("sample weights count for the loss and the weighted metrics", "[training]") {
  const DeviceScope device(GENERATE(from_range(devices)));
  const Model model = identity({1}, {.loss = "mse", .metrics = {"mae"}, .weighted_metrics = {"mae", "mse"}});
  const Tensor x = tensor({1, 2, 4}), y = ops::zeros({3}), weights = tensor({2, 0, 1});
  const Scratch folder;
  model.save(folder / "model.keras");
  for (const Model& each : {model, load_model(folder / "model.keras")}) {
    const Logs logs = each.evaluate(x, y, {.batch_size = 2, .sample_weight = weights});
    CHECK(logs == Logs{{"loss", 6}, {"mae", 7.0F / 3}, {"weighted_mae", 2}, {"mse", 6}});
  }
  // Shuffling keeps each row's weight with it.
  const History history = model.fit(x, y,
                                    {.batch_size = 1,
                                     .epochs = 3,
                                     .verbose = false,
                                     .validation_data = Data{x, y, 2 * weights},
                                     .sample_weight = weights});
  CHECK(column(history, "loss") == Numbers{6, 6, 6});
  CHECK(column(history, "val_loss") == Numbers{12, 12, 12});
}

TEST_CASE("each reduction has its own divisor", "[training]") {
  const Tensor y_pred = tensor({{1}, {2}}), y_true = ops::zeros({2, 1}), weights = tensor({3, 1});
  const auto reduced = [&](const char* reduction, const Tensor& by) {
    return MeanSquaredError({.reduction = reduction})(y_true, y_pred, by).to_vector<double>();
  };
  CHECK(reduced("sum_over_batch_size", weights) == Numbers{3.5});
  CHECK(reduced("mean", weights) == Numbers{3.5});
  CHECK(reduced("mean_with_sample_weight", weights) == Numbers{1.75});
  CHECK(reduced("mean_with_sample_weight", {}) == Numbers{2.5});
  CHECK(reduced("mean_with_sample_weight", 0 * weights) == Numbers{0});
  CHECK(reduced("sum", weights) == Numbers{7});
  CHECK(reduced("none", weights) == Numbers{3, 4});

  const Sequential model({Input({.shape = {1}}), unchanged(1)});
  model.compile({.optimizer = SGD({.learning_rate = 0.125}), .loss = MeanSquaredError({.reduction = "none"})});
  CHECK(model.fit(y_pred, y_true, {.verbose = false})[0]["loss"] == 2.5);
  CHECK(model.weights()[0].item<double>() == 1 - 0.125 * 10);
}

TEST_CASE("weights go by row or by step, even where both are equally many", "[training]") {
  const Model model = identity({2, 1}, {.loss = "mae"});
  const Tensor x = tensor({{{1}, {2}}, {{4}, {8}}});
  const Tensor y = GENERATE(true, false) ? ops::zeros({2, 2, 1}) : ops::zeros({2, 2});
  const auto loss = [&](const Tensor& weights) { return model.evaluate(x, y, {.sample_weight = weights})["loss"]; };
  CHECK(loss(tensor({1, 0})) == 0.75);
  CHECK(loss(tensor({{1}, {0}})) == 0.75);
  CHECK(loss(tensor({{1, 0}, {1, 0}})) == 1.25);
  CHECK_THAT(refusal([&] { loss(ops::ones({2, 3})); }), Says("sample_weight does not fit") && Says("(None, 3)"));
  CHECK_THAT(refusal([&] { loss(ops::ones({3})); }), Says("sample_weight has 3 rows"));
  CHECK_THAT(refusal([&] { loss(tensor({1, NAN})); }), Says("row 1 of sample_weight"));
}

TEST_CASE("several outputs share one array of weights, or have one each", "[training]") {
  const Tensor input = Input({.shape = {1}});
  const Model model(input, {unchanged(1)(input), unchanged(1)(input)});
  model.compile({.optimizer = "sgd", .loss = {"mse", "mae"}});
  const Tensor x = tensor({2}), y = tensor({0});
  CHECK(model.evaluate(x, {y, y}, {.sample_weight = tensor({3})})["loss"] == 18);
  CHECK(model.evaluate(x, {y, y}, {.sample_weight = {tensor({3}), tensor({10})}})["loss"] == 32);
  CHECK_THAT(refusal([&] { model.evaluate(x, {y, y}, {.sample_weight = {x, x, x}}); }), Says("got 3"));
  CHECK_THAT(refusal([&] { model.fit(x, {y, y}, {.class_weight = "balanced"}); }), Says("one array of targets"));
}

TEST_CASE("an output's mask leaves steps out of its loss and metrics", "[training]") {
  const DeviceScope device(GENERATE(from_range(devices)));
  const Sequential model({Input({.shape = {unknown, 1}}), LayerOf<HideZerosBody>(), unchanged(1)});
  model.compile({.optimizer = SGD({.learning_rate = 0}), .loss = "mse", .metrics = {"mae"}});
  const Tensor x = tensor({{{3}, {0}, {0}, {0}}, {{5}, {0}, {0}, {0}}});
  const Tensor y = GENERATE(true, false) ? ops::ones({2, 4, 1}) : ops::ones({2, 4});
  CHECK(model.evaluate(x, y) == Logs{{"loss", 10}, {"mae", 3}});
  CHECK(model.fit(x, y, {.verbose = false})[0] == Logs{{"loss", 10}, {"mae", 3}});
  CHECK(model.evaluate(x, y, {.sample_weight = tensor({1, 0})})["loss"] == 2);
  CHECK(model.fit(0 * x, y, {.verbose = false})[0] == Logs{{"loss", 0}, {"mae", 0}});
}

TEST_CASE("the layers' own losses are logged and minimized", "[training]") {
  const Layer dense =
      Dense({.units = 1,
             .use_bias = false,
             .kernel_initializer = "ones",
             .kernel_regularizer = Regularizer::from_config(Config::map({{"L2", Config::map({{"l2", 0.5}})}}))});
  const Sequential model({Input({.shape = {1}}), dense, LayerOf<PenalizeBody>()});
  const Tensor x = tensor({2});
  model.compile({.optimizer = SGD({.learning_rate = 0.0625}), .loss = "mae"});
  CHECK(model.evaluate(x, tensor({0}))["loss"] == 2 + 0.5 + 4);

  // Without a loss for the output, no targets are needed.
  model.compile({.optimizer = SGD({.learning_rate = 0.0625})});
  CHECK(model.fit(x, {}, {.verbose = false})[0] == Logs{{"loss", 4.5}});
  CHECK(model.weights()[0].item<double>() == 1 - 0.0625 * (1 + 8));
  CHECK_THAT(refusal([&] { Sequential({Input({.shape = {1}}), dense}).compile({}); }), Says("needs a 'loss'"));
}

TEST_CASE("class weights weigh training rows by their class, in any form of target", "[training]") {
  // Each row's loss is log 2.
  const Tensor labels = tensor({0, 0, 0, 1});
  const auto weight_of_all = [](const Model& model, const Tensor& x, const Tensor& y, const ClassWeight& weights) {
    const Logs logs = model.fit(x, y, {.verbose = false, .validation_data = Data{x, y}, .class_weight = weights})[0];
    return 4 * logs["loss"] / logs["val_loss"];
  };
  const Tensor one = ops::zeros({4, 1}), two = ops::zeros({4, 2});
  const ClassWeight map = {{0, 2.0}, {1, 10.0}};
  const Model sparse = identity({2}, {.loss = SparseCategoricalCrossentropy({.from_logits = true})});
  CHECK(weight_of_all(identity({1}, {.loss = BinaryCrossentropy({.from_logits = true})}), one, labels, map) ==
        Approx(16));
  CHECK(weight_of_all(identity({2}, {.loss = CategoricalCrossentropy({.from_logits = true})}), two,
                      ops::one_hot(labels, 2), map) == Approx(16));
  CHECK(weight_of_all(sparse, two, labels, map) == Approx(16));
  CHECK(weight_of_all(sparse, two, labels, {{1, 10.0}}) == Approx(13));
  CHECK(weight_of_all(identity({2, 2}, {.loss = SparseCategoricalCrossentropy({.from_logits = true})}),
                      ops::reshape(two, {2, 2, 2}), ops::reshape(labels, {2, 2}), map) == Approx(16));

  // The weights are 4 / 6 and 4 / 2.
  CHECK(identity({1}, {.loss = "mae"})
            .fit(tensor({3, 3, 3, 2}), labels, {.verbose = false, .class_weight = "balanced"})[0]["loss"] == Approx(2));
  CHECK_THAT(refusal([&] { sparse.fit(two, labels, {.class_weight = {{7, 2.0}}}); }), Says("names no class"));
  CHECK_THAT(refusal([&] { sparse.fit(two, labels, {.class_weight = map, .sample_weight = labels}); }),
             Says("cannot both be given"));
}

TEST_CASE("validation_split takes the same last rows in every epoch", "[training]") {
  const Model model = identity({1}, {.loss = BinaryCrossentropy({.from_logits = true}), .metrics = {"mae"}});
  const Tensor x = ops::zeros({10}), y = tensor({0, 1, 0, 1, 0, 0, 0, 0, 1, 1});
  History history;
  const std::string warnings =
      standard_error_of([&] { history = model.fit(x, y, {.epochs = 3, .verbose = false, .validation_split = 0.2}); });
  CHECK(column(history, "mae") == Numbers{0.25, 0.25, 0.25});
  CHECK(column(history, "val_mae") == Numbers{1, 1, 1});
  CHECK(warnings.empty());
  CHECK(standard_error_of([&] { model.fit(x, y, {.verbose = false, .validation_split = 0.1}); }).empty());
  CHECK_THAT(refusal([&] { model.fit(x, y, {.validation_split = 0.95}); }), Says("none of the 10 rows for training"));
  CHECK_THAT(refusal([&] { model.fit(x, y, {.validation_split = -0.5}); }), Says("at least 0"));
}

TEST_CASE("a split that does not fill a stateful RNN's batches is refused before the first step", "[training]") {
  const Sequential model({Input({.shape = {3, 1}, .batch_size = 4}), LSTM({.units = 1, .stateful = true})});
  model.compile({.optimizer = "sgd", .loss = "mse"});
  const Tensor x = seeded({20, 3, 1}, 1), y = seeded({20}, 2);
  CHECK_THAT(refusal([&] { model.fit(x, y, {.batch_size = 4, .validation_split = 0.1}); }),
             Says("18 rows") && Says("batches of 4"));
  CHECK(model.optimizer().iterations().item<int64_t>() == 0);
  model.fit(x, y, {.batch_size = 4, .verbose = false, .validation_split = 0.2});
  CHECK(model.optimizer().iterations().item<int64_t>() == 4);
}

TEST_CASE("with steps_per_epoch an epoch goes on where the last one stopped", "[training]") {
  const Model model = identity({1}, {.loss = "mae"});
  const Tensor x = tensor({1, 3, 10, 30, 100}), y = ops::zeros({5});
  FitOptions options = {.batch_size = 1, .epochs = 4, .verbose = false, .shuffle = false, .steps_per_epoch = 2};
  Numbers losses;
  CHECK_THAT(standard_error_of([&] { losses = column(model.fit(x, y, options), "loss"); }), Says("has only 1"));
  CHECK(losses == Numbers{2, 20, 100, 2});

  options.shuffle = true;
  options.epochs = 5;
  options.steps_per_epoch = 1;
  losses = column(model.fit(x, y, options), "loss");
  std::sort(losses.begin(), losses.end());
  CHECK(losses == x.to_vector<double>());
}

TEST_CASE("memory levels off while a model predicts on ever new sizes", "[training]") {
  const Sequential model(
      {Input({.shape = {unknown, unknown, 3}}), Conv2D({.filters = 2, .kernel_size = 3, .padding = "same"})});
  const auto heap_after = [&](int first, int last) {
    for (int i = first; i < last; ++i) {
      // An odd stride visits each of the 4,096 sizes once, with large and small ones mixed.
      const int size = i * 1237 % 4096;
      model.predict(ops::ones({1, 1 + size / 64, 1 + size % 64, 3}));
    }
    return heap_bytes_in_use();
  };
  const size_t halfway = heap_after(0, 1000);
  CHECK(heap_after(1000, 2000) < halfway + (size_t{1} << 19));
}

}  // namespace
}  // namespace lamina::test
