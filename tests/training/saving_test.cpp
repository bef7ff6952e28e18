#include <lamina/io/arrays.h>
#include <lamina/io/internal/configs.h>
#include <lamina/io/internal/keras.h>
#include <lamina/layers/core.h>
#include <lamina/layers/dense.h>
#include <lamina/layers/lookup.h>
#include <lamina/layers/normalization.h>
#include <lamina/training/job.h>
#include <lamina/training/predictor.h>

#include <fstream>
#include <locale>

#include "../support/catch.h"
#include "../support/heap.h"
#include "../support/scratch.h"
#include "../support/tensors.h"
#include "core/base/layer_classes.h"

namespace lamina::test {
namespace {

Tensors weights_of(const Model& model) {
  const Variables weights = model.weights();
  return {weights.begin(), weights.end()};
}

Layer filled(int units, double value, const std::string& name = "") {
  return Dense(
      {.units = units, .use_bias = false, .kernel_initializer = initializers::Constant({value}), .name = name});
}

TEST_CASE("what was frozen at saving does not decide where weights go", "[training]") {
  const auto nested = [](const Layer& first, const Layer& second) {
    return Sequential({Input({.shape = {4}}), Sequential({first, second})});
  };
  const Layer first = filled(4, 1);
  first.set_trainable(false);
  const Scratch folder;
  nested(first, filled(4, 2)).save_weights(folder / "a.weights.h5");
  const Model thawed = nested(filled(4, 0), filled(4, 0));
  thawed.load_weights(folder / "a.weights.h5");
  CHECK(mismatch(weights_of(thawed), Tensors{ops::full({4, 4}, 1), ops::full({4, 4}, 2)}) == "");
}

TEST_CASE("losses and their weights are saved in the outputs' order, which Keras cannot misread", "[training]") {
  const Tensor x = Input({.shape = {3}});
  const Model model(x, {Dense({.units = 1, .name = "size"})(x), Dense({.units = 2, .name = "kind"})(x)});
  const Scratch folder;
  const auto saved = [&](const CompileOptions& options) {
    model.compile(options);
    model.save(folder / "model.keras");
    const Config settings = io::read_model_file(folder / "model.keras", detail::registered_layer_class).compile;
    std::vector<Config> losses = settings.at("loss").items();
    for (Config& loss : losses) loss = loss.is_null() ? loss : loss.arguments().at("name");
    const Config* weights = settings.find("loss_weights");
    return io::to_json(Config::list({Config::list(losses), weights != nullptr ? *weights : Config()}));
  };
  CHECK(saved({.loss = {"mse", "mae"}, .loss_weights = LossWeights::by_name({{"kind", 0.5}, {"size", 3.0}})}) ==
        R"([["mean_squared_error", "mean_absolute_error"], [3.0, 0.5]])");
  CHECK(saved({.loss = "mse", .loss_weights = LossWeights::by_name({{"kind", 0.5}})}) ==
        R"([["mean_squared_error", "mean_squared_error"], [1.0, 0.5]])");
  CHECK(saved({.loss = Losses::by_name({{"kind", "mae"}})}) == R"([[null, "mean_absolute_error"], null])");
}

TEST_CASE("three steps, saving, loading and two steps give the bits of five steps", "[training]") {
  set_random_seed(1);
  const Sequential model(
      {Input({.shape = {3}}), Dense({.units = 4, .activation = "tanh"}), BatchNormalization(), Dense({.units = 2})});
  model.compile(
      {.optimizer = GENERATE(true, false) ? Optimizer(Adam({.beta_1 = 0.8})) : SGD({.momentum = 0.9}), .loss = "mse"});
  const auto train = [](const Model& trained, int steps) {
    trained.fit(seeded({8, 3}, 1), seeded({8, 2}, 2), {.epochs = steps, .verbose = false, .shuffle = false});
  };
  train(model, 3);
  model.optimizer().learning_rate().assign(0.03);
  const Scratch folder;
  model.save(folder / "model.keras");
  const Model loaded = load_model(folder / "model.keras");
  train(model, 2);
  train(loaded, 2);
  CHECK(mismatch(weights_of(loaded), weights_of(model)) == "");
  CHECK(loaded.optimizer().iterations().item<int64_t>() == 5);
}

TEST_CASE("a large optimizer's state is read at the first step, from the file that was loaded", "[training]") {
  const Sequential model({Input({.shape = {700}}), Dense({.units = 700})});
  model.compile({.optimizer = Adam(), .loss = "mse"});
  const auto train = [](const Model& trained) {
    trained.fit(seeded({2, 700}, 1), seeded({2, 700}, 2), {.verbose = false, .shuffle = false});
  };
  train(model);
  const Scratch folder;
  for (const char* name : {"replaced.keras", "overwritten.keras"}) model.save(folder / name);
  const Model loaded = load_model(folder / "replaced.keras"), spoiled = load_model(folder / "overwritten.keras");
  CHECK(loaded.optimizer().iterations().item<int64_t>() == 1);

  train(model);
  model.save(folder / "replaced.keras");
  train(loaded);
  CHECK(mismatch(weights_of(loaded), weights_of(model)) == "");
  std::ofstream(folder / "overwritten.keras", std::ios::binary) << folder.read("replaced.keras");
  CHECK_THAT(refusal([&] { train(spoiled); }), Says("overwritten.keras: the file has been overwritten"));
}

TEST_CASE("a loaded model and its predictor hold a large matrix once", "[training]") {
  const Scratch folder;
  const Tensor x = seeded({1, 2000}, 1);
  Tensor expected;
  {
    const Sequential model({Input({.shape = {2000}}), Dense({.units = 2000}), BatchNormalization()});
    model.compile({.optimizer = Adam(), .loss = "mse"});
    model.fit(x, x, {.verbose = false});
    model.save(folder / "model.keras");
    expected = model(x);
  }
  const size_t before = heap_bytes_in_use();
  const Model loaded = load_model(folder / "model.keras");
  const Predictor predictor(loaded);
  CHECK(mismatch(predictor.predict(x)[0], expected, 1e-4) == "");
  CHECK(heap_bytes_in_use() < before + loaded.weights()[0].spec().bytes() * 5 / 4);
}

TEST_CASE("load_weights brings the vocabulary, also into a model that has run", "[training]") {
  const auto model_with = [](const IntegerLookup& lookup) {
    return Sequential(
        {Input({.shape = {1}, .dtype = DType::int32}), lookup, Embedding({.input_dim = 3, .output_dim = 2})});
  };
  const IntegerLookup trained({.vocabulary = {7, 5}}), other({.vocabulary = {5, 7}});
  const Model source = model_with(trained), target = model_with(other);
  const Scratch folder;
  source.save_weights(folder / "a.weights.h5");
  const Tensor ids = tensor({{5}, {7}}, DType::int32);
  target.predict(ids);
  target.load_weights(folder / "a.weights.h5");
  CHECK(other.vocabulary() == Ints{-1, 7, 5});
  CHECK(mismatch(target.predict(ids), source.predict(ids)) == "");
}

TEST_CASE("weights that do not fit are refused with the layer and both shapes, and none changes", "[training]") {
  const Scratch folder;
  Sequential({Input({.shape = {2}}), filled(4, 1), filled(10, 1)}).save(folder / "ten.keras");
  const Sequential three({Input({.shape = {2}}), filled(4, 7), filled(3, 7, "head")});
  CHECK_THAT(refusal([&] { three.load_weights(folder / "ten.keras"); }),
             Says("'head'") && Says("(4, 3)") && Says("(4, 10)"));
  CHECK(mismatch(weights_of(three), Tensors{ops::full({2, 4}, 7), ops::full({4, 3}, 7)}) == "");
  CHECK_THAT(refusal([&] {
               Sequential({Input({.shape = {2}}), filled(4, 7)}).load_weights(folder / "ten.keras");
             }),
             Says("which the model lacks"));
}

TEST_CASE("moving statistics are saved", "[training]") {
  const Sequential model({Input({.shape = {1}}), BatchNormalization({.momentum = 0.5})});
  const Tensor x = tensor({{10}, {14}});
  model(x, {.training = true});
  const Scratch folder;
  model.save(folder / "model.keras");
  const Model loaded = load_model(folder / "model.keras");
  CHECK(loaded.weights().at(2).item<double>() == 6);
  CHECK(loaded.weights().at(3).item<double>() == 2.5);
  CHECK(mismatch(loaded.predict(x), model.predict(x)) == "");
}

TEST_CASE("a weight that is set after steps were compiled is the one that all of them see", "[training]") {
  const Sequential model({Input({.shape = {1}}), filled(1, 9)});
  model.compile({.optimizer = SGD({.learning_rate = 0.25}), .loss = "mse"});
  const Tensor one = tensor({{1}}), zero = tensor({{0}});
  model.fit(one, zero, {.verbose = false});
  model.predict(one);

  model.weights()[0].assign(2);
  CHECK(model.predict(one)[0].item<double>() == 2);
  const Scratch folder;
  model.save(folder / "model.keras");
  CHECK(load_model(folder / "model.keras").weights().at(0).item<double>() == 2);
  model.fit(one, zero, {.verbose = false});
  CHECK(model.weights()[0].item<double>() == 1);
}

TEST_CASE("a file that Keras could not open is not written", "[training]") {
  const Scratch folder;
  const Tensor x = Input({.shape = {1}});
  CHECK_THAT(refusal([&] { Model(x, filled(1, 1)(x)).save(folder / "model.h5"); }), Says("`.keras`"));
  CHECK_THAT(refusal([&] { Model(x, ops::mean(x, {.axis = 0})).save(folder / "model.keras"); }),
             Says("applies 'size' outside a layer"));
  CHECK_THAT(refusal([&] { Sequential({filled(1, 1)}).save(folder / "model.keras"); }), Says("no weights yet"));
  CHECK(folder.listing().empty());
}

/// A host program's locale, in which 1234.5 reads 1.234,5.
class CommaLocale {
 public:
  CommaLocale() : before_(std::locale::global(std::locale(std::locale::classic(), new Punctuation))) {}
  ~CommaLocale() { std::locale::global(before_); }
  CommaLocale(const CommaLocale&) = delete;
  CommaLocale& operator=(const CommaLocale&) = delete;

 private:
  struct Punctuation : std::numpunct<char> {
    char do_decimal_point() const override { return ','; }
    char do_thousands_sep() const override { return '.'; }
    std::string do_grouping() const override { return "\3"; }
  };
  std::locale before_;
};

TEST_CASE("a run reads and writes decimal points whatever the host's locale", "[training]") {
  const CommaLocale locale;
  const Scratch folder;
  save_arrays(folder / "x.npy", ops::ones({1200, 1}));
  const std::string config = folder.write("net.yaml", R"(
model: {layers: [Rescaling: {scale: 0.5}, Dense: {units: 1, kernel_initializer: ones}]}
compile: {optimizer: {SGD: {learning_rate: 0}}, loss: mse}
data: {train: {x: x.npy, y: x.npy}}
output: run)");
  Job(config, {.verbose = false}).train();
  CHECK_THAT(folder.read("run/history.csv"), Says("\n0,0.25,"));
  save_arrays(folder / "y.csv", load_model(folder / "run/model.keras").predict(tensor({2469})));
  CHECK(folder.read("y.csv") == "output_0\n1234.5\n");
}

}  // namespace
}  // namespace lamina::test
