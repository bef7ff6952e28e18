#include <lamina/layers/dense.h>
#include <lamina/training/trainer.h>

#include "../support/catch.h"
#include "../support/scratch.h"

namespace lamina::test {
namespace {

/// Writes down each hook with the number of steps made.
struct Listener : Callback {
  std::string heard;

  void note(const char* hook, const Progress& at) { heard += format_text("{}:{}/{} ", hook, at.step, at.steps); }
  void on_train_begin(Progress& at) override { note("<train", at); }
  void on_epoch_begin(Progress& at) override { note("<epoch", at); }
  void on_train_batch_begin(Progress& at) override { note("<batch", at); }
  void on_train_batch_end(Progress& at) override { note("batch>", at); }
  void on_epoch_end(Progress& at) override { note("epoch>", at); }
  void on_train_end(Progress& at) override { note("train>", at); }
  void on_test_begin(Progress& at) override { note("<test", at); }
  void on_test_batch_begin(Progress& at) override { note("<test_batch", at); }
  void on_test_batch_end(Progress& at) override { note("test_batch>", at); }
  void on_test_end(Progress& at) override { note("test>", at); }
  void on_predict_begin(Progress& at) override { note("<predict", at); }
  void on_predict_batch_begin(Progress& at) override { note("<predict_batch", at); }
  void on_predict_batch_end(Progress& at) override { note("predict_batch>", at); }
  void on_predict_end(Progress& at) override { note("predict>", at); }
};

struct Counter : Trainer {
  metrics::Mean mean = track(metrics::Mean());
  void train_step(const Data& batch) override { mean(batch.x[0]); }
  void test_step(const Data& batch) override { mean(batch.x[0]); }
};

Model times_four() {
  Sequential model({Input({.shape = {1}}),
                    Dense({.units = 1, .use_bias = false, .kernel_initializer = initializers::Constant({4})})});
  model.compile({.optimizer = SGD({.learning_rate = 0.25}), .loss = "mse"});
  return model;
}

TEST_CASE("a model and a trainer call the hooks in Keras's order", "[training]") {
  const auto listener = std::make_shared<Listener>();
  const auto heard = [&] { return std::exchange(listener->heard, ""); };
  const Tensor one = ops::ones({1}), two = ops::ones({2});
  const auto check_hooks = [&](auto&& trainee) {
    const std::string test = "<test:0/1 <test_batch:0/1 test_batch>:1/1 test>:1/1 ";
    trainee.fit(two, two,
                {.batch_size = 1, .verbose = false, .callbacks = {listener}, .validation_data = Data{one, one}});
    CHECK(heard() ==
          "<train:0/2 <epoch:0/2 <batch:0/2 batch>:1/2 <batch:1/2 batch>:2/2 " + test + "epoch>:2/2 train>:2/2 ");
    trainee.evaluate(one, one, {.callbacks = {listener}});
    CHECK(heard() == test);
  };
  check_hooks(times_four());
  check_hooks(Counter());
  times_four().predict(one, {.callbacks = {listener}});
  CHECK(heard() == "<predict:0/1 <predict_batch:0/1 predict_batch>:1/1 predict>:1/1 ");
}

struct SaveAndSlowDown : Callback {
  std::string path;
  std::vector<double> weights;

  void on_epoch_end(Progress& at) override {
    weights.push_back(at.trainee->weights().at(0).item<double>());
    if (at.epoch == 0) at.trainee->save_checkpoint(path);
    at.trainee->optimizers().at(0).learning_rate().assign(0.125);
  }
};

TEST_CASE("a callback reaches the weights, the optimizers and checkpoints", "[training]") {
  const Scratch folder;
  const auto callback = std::make_shared<SaveAndSlowDown>();
  callback->path = folder / "first.weights.h5";
  times_four().fit(tensor({1}), tensor({0}), {.epochs = 2, .verbose = false, .callbacks = {callback}});
  CHECK(callback->weights == std::vector{2.0, 1.5});
  const Model loaded = load_model(callback->path);
  CHECK(loaded.weights().at(0).item<double>() == 2);
  CHECK(loaded.optimizer().iterations().item<int64_t>() == 1);
}

}  // namespace
}  // namespace lamina::test
