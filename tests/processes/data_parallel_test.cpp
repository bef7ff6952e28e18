// On three ranks, 25 rows in batches of 8 give shares of 3, 3 and 2, and a last batch that only the first has a row of.

#include <lamina/graph/internal/distributed.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <set>
#include <thread>

#include "compare.h"
#include "support/scratch.h"

using namespace lamina;
using namespace lamina::test;

namespace {

constexpr int64_t rows = 25;

Tensor classes(const Shape& shape, int count) { return ops::cast(seeded(shape, 2, 0, count), DType::int32); }

Result fitted(const Model& model, const CompileOptions& compile, const Data& data, FitOptions options = {}) {
  model.compile(compile);
  options.batch_size = 8;
  options.epochs = 2;
  options.verbose = false;
  options.validation_data = data;
  const History history = model.fit(data, options);
  return {values_of(model.weights()), history};
}

Sequential small_model(int64_t outputs = 2) {
  return Sequential({Input({.shape = {4}}), Dense({.units = 5, .activation = "tanh"}),
                     Dense({.units = static_cast<int>(outputs), .activation = "sigmoid"})});
}
Data small_data() { return {seeded({rows, 4}, 1), seeded({rows, 2}, 2, 0, 1)}; }

struct AfterStep : Callback {
  explicit AfterStep(std::function<void(Progress&)> action) : action(std::move(action)) {}
  void on_train_batch_end(Progress& progress) override { action(progress); }
  std::function<void(Progress&)> action;
};

}  // namespace

TEST_CASE("a convnet with synchronized batch norm trains as in one process", "[processes]") {
  const bool by_layer = GENERATE(false, true);
  check_like_one_process(
      [&] {
        const Sequential model({Input({.shape = {6, 6, 2}}),
                                Conv2D({.filters = 4, .kernel_size = 3, .use_bias = false, .kernel_regularizer = "l2"}),
                                BatchNormalization({.momentum = 0.5, .synchronized = by_layer}), ReLU(), Flatten(),
                                Dense({.units = 3, .activation = "softmax", .activity_regularizer = "l2"})});
        return fitted(model,
                      {.optimizer = Adam({.learning_rate = 0.01}),
                       .loss = "sparse_categorical_crossentropy",
                       .metrics = {"accuracy"},
                       .weighted_metrics = {"accuracy"}},
                      {seeded({rows, 6, 6, 2}, 1), classes({rows}, 3), seeded({rows}, 3, 0, 2)});
      },
      {.sync_batch_norm = !by_layer});
}

TEST_CASE("synchronized batch norm keeps a variance that the mean dwarfs", "[processes]") {
  check_like_one_process([] {
    const Sequential model({Input({.shape = {2}}), BatchNormalization({.momentum = 0, .synchronized = true})});
    model.compile({.optimizer = SGD({.learning_rate = 0.0}), .loss = "mse"});
    model.fit(seeded({8, 2}, 1, 298, 302), seeded({8, 2}, 2), {.verbose = false});
    return Result{values_of(model.weights())};
  });
}

TEST_CASE("each reduction of a loss weighs the ranks as one process weighs the rows", "[processes]") {
  const std::vector<Loss> losses = {MeanSquaredError({.reduction = "sum"}),
                                    MeanSquaredError({.reduction = "none"}),
                                    MeanSquaredError({.reduction = "mean_with_sample_weight"}),
                                    Dice(),
                                    Dice({.reduction = "sum"}),
                                    Tversky({.reduction = "none", .axis = 0})};
  for (const Loss& loss : losses) {
    INFO(to_text(loss.config()));
    check_like_one_process([&] {
      Data data = small_data();
      if (loss.config().class_name() == "MeanSquaredError") data.sample_weight = seeded({rows}, 3, 0, 2);
      return fitted(small_model(),
                    {.optimizer = SGD({.learning_rate = 0.1}), .loss = loss, .metrics = {"mae", "R2Score"}}, data);
    });
  }
}

TEST_CASE("masked steps count as in one process, also in batch norm and inside a loop", "[processes]") {
  const bool in_loop = GENERATE(false, true);
  check_like_one_process(
      [&] {
        const BatchNormalization norm({.momentum = 0.5, .epsilon = 0.1});
        const Sequential model({Input({.shape = {5}, .dtype = DType::int32}),
                                Embedding({.input_dim = 4, .output_dim = 3, .mask_zero = true}),
                                in_loop ? Layer(TimeDistributed({.layer = norm})) : Layer(norm),
                                LSTM({.units = 3, .return_sequences = true}), Dense({.units = 1})});
        const Tensor tokens = ops::cast(seeded({rows, 5}, 1, 0, 4), DType::int32);
        return fitted(model, {.optimizer = SGD({.learning_rate = 0.1}), .loss = "mse", .metrics = {"mae"}},
                      {tokens, seeded({rows, 5, 1}, 2)});
      },
      {.sync_batch_norm = true});
}

TEST_CASE("an optimizer clips, accumulates and scales the gradient of the whole batch", "[processes]") {
  const std::vector<std::function<Optimizer()>> optimizers = {
      [] { return SGD({.learning_rate = 0.5, .global_clipnorm = 0.01}); },
      [] { return Adam({.learning_rate = 0.05, .use_ema = true, .gradient_accumulation_steps = 3}); },
      [] { return LossScaleOptimizer({.inner_optimizer = SGD({.learning_rate = 0.5})}); }};
  for (const auto& optimizer : optimizers)
    check_like_one_process(
        [&] { return fitted(small_model(), {.optimizer = optimizer(), .loss = "mse"}, small_data()); });
}

TEST_CASE("a trainer's own step is data-parallel as it is written", "[processes]") {
  struct Own : Trainer {
    Sequential model = track("model", small_model());
    Optimizer optimizer = track("optimizer", Optimizer(SGD({.learning_rate = 0.5})));
    Variable offset = track("offset", Variable(tensor(0.5)));
    metrics::Mean mean = track(metrics::Mean({.name = "loss"}));
    metrics::Sum sum = track(metrics::Sum({.name = "total"}));

    void train_step(const Data& batch) override {
      const GradientTape tape;
      const Tensor loss = ops::mean(ops::square(Tensor(model(batch.x[0])) + offset - batch.y[0]));
      Variables weights = model.trainable_weights();
      weights.push_back(offset);
      Tensors gradients = tape.gradients(loss, weights);
      offset.assign_sub(0.1 * gradients.back());
      gradients.pop_back();
      optimizer.apply(gradients, model.trainable_weights());
      mean.update_state(loss);
      sum.update_state(loss);
    }
  };
  check_like_one_process([] {
    Own trainer;
    const History history = trainer.fit(small_data(), {.batch_size = 8, .epochs = 2, .verbose = false});
    return Result{values_of(trainer.weights()), history};
  });
}

TEST_CASE("ranks start from the first one's weights and seed", "[processes]") {
  set_random_seed(process_rank());
  const Sequential model = small_model();
  CHECK(!agree(values_of(model.weights())));
  const DataParallel parallel;
  CHECK(agree({tensor(static_cast<double>(next_random_seed() % 1000))}));
  CHECK(agree(fitted(model, {.optimizer = SGD(), .loss = "mse"}, small_data()).values));
}

TEST_CASE("each rank reads only its share, and evaluate gives all the whole result", "[processes]") {
  const Dataset all = Dataset(small_data()).take(24);
  std::multiset<int64_t> seen;
  const Dataset counted(24, [&](std::span<const int64_t> numbers) {
    seen.insert(numbers.begin(), numbers.end());
    return all.read(numbers);
  });
  set_random_seed(1);
  const Sequential model = small_model();
  model.compile({.optimizer = SGD(), .loss = "mse"});
  const double alone = model.evaluate(all)["loss"];
  const DataParallel parallel;
  CHECK(model.evaluate(counted, {.batch_size = 12})["loss"] == Approx(alone));
  const int64_t first = int64_t{4} * process_rank();
  // Row 0 tells the data's shapes.
  std::set<int64_t> expected = {0};
  for (const int64_t row : {0, 1, 2, 3, 12, 13, 14, 15}) expected.insert(first + row);
  CHECK(std::set(seen.begin(), seen.end()) == expected);
}

TEST_CASE("a callback that stops one rank stops all at that step", "[processes]") {
  const DataParallel parallel;
  const Sequential model = small_model();
  const auto stop = std::make_shared<AfterStep>([&](Progress& progress) {
    if (process_rank() != 1 || progress.step != 2) return;
    // A callback works alone.
    model.evaluate(small_data());
    progress.stop_training = true;
  });
  CHECK(fitted(model, {.optimizer = SGD(), .loss = "mse"}, small_data(), {.callbacks = {stop}}).history.size() == 1);
  CHECK(model.optimizer().iterations().item<int64_t>() == 2);
}

TEST_CASE("a row that is bad on one rank ends fit on all, and they can train again", "[processes]") {
  const DataParallel parallel;
  const Dataset good = small_data();
  const Dataset bad(rows, [&](std::span<const int64_t> numbers) {
    require(std::ranges::count(numbers, 15) == 0, "row 15 is torn.");
    return good.read(numbers);
  });
  const Sequential model = small_model();
  model.compile({.optimizer = SGD(), .loss = "mse"});
  const FitOptions options = {.batch_size = 8, .verbose = false, .shuffle = false};
  CHECK(refusal([&] { model.fit(bad, options); }) ==
        std::string(process_rank() == 2 ? "" : "rank 2: ") + "row 15 is torn.");
  model.fit(good, options);
  CHECK(agree(values_of(model.weights())));
}

TEST_CASE("ranks that differ in data, model or options are refused", "[processes]") {
  const DataParallel parallel;
  const int odd = process_rank() == 1 ? 1 : 0;
  const auto fit = [](const Model& model, const Data& data, int epochs) {
    model.compile({.optimizer = SGD(), .loss = "mse"});
    return refusal([&] { model.fit(data, {.epochs = epochs, .verbose = false}); });
  };
  CHECK_THAT(fit(small_model(), small_data(), 1 + odd), Says("'epochs' is 2 here, and 1 on rank 0"));
  CHECK_THAT(fit(small_model(), {seeded({rows + odd, 4}, 1), seeded({rows + odd, 2}, 1)}, 1), Says("rows' is 26 here"));
  CHECK_THAT(fit(small_model(), {seeded({rows, 4}, odd), seeded({rows, 2}, 1)}, 1), Says("'the data' is"));
  const Sequential other({Input({.shape = {4}}), Dense({.units = 2, .activation = odd == 1 ? "relu" : "tanh"})});
  CHECK_THAT(fit(other, small_data(), 1), Says("Against rank 0, model.Sequential.layers[0].Dense.activation"));
  const Sequential wider({Input({.shape = {4}}), Dense({.units = 3 + odd}), Dense({.units = 2})});
  CHECK_THAT(fit(wider, small_data(), 1), Says("variables"));
}

TEST_CASE("a stateful RNN keeps its state on each rank, also through a checkpoint", "[processes]") {
  const auto make = [](int batch_size) {
    set_random_seed(1);
    Sequential model({Input({.shape = {3, 2}, .batch_size = batch_size}), SimpleRNN({.units = 2, .stateful = true})});
    model.compile({.optimizer = SGD({.learning_rate = 0.1}), .loss = "mse"});
    return model;
  };
  const Data data = {seeded({12, 3, 2}, 1), seeded({12, 2}, 2)};
  FitOptions options = {.batch_size = 6, .epochs = 2, .verbose = false, .shuffle = false};
  const Sequential alone = make(6);
  alone.fit(data, options);

  const DataParallel parallel;
  CHECK_THAT(refusal([&] { make(6).fit(data, options); }), Says("batches of 6 on each of 3 ranks, 18 in all"));
  const Scratch folder;
  options.output = folder / "run";
  options.resume = true;
  options.epochs = 1;
  make(2).fit(data, options);
  options.epochs = 2;
  const Sequential resumed = make(2);
  resumed.fit(data, options);
  CHECK(mismatch(values_of(resumed.weights()), values_of(alone.weights()), 1e-5) == "");
  CHECK(folder.listing().empty() == (process_rank() != 0));
}

TEST_CASE("all ranks hold signals back until the first has saved the run", "[processes]") {
  struct LookAtRank1 : Callback {
    void on_train_end(Progress& /*progress*/) override {
      if (process_rank() != 0) return;
      std::this_thread::sleep_for(std::chrono::milliseconds(200));
      std::ifstream status("/proc/" + pid + "/status");
      for (std::string word; status >> word && word != "SigCgt:";) continue;
      status >> std::hex >> caught_signals;
    }
    std::string pid;
    uint64_t caught_signals = 0;
  };
  const auto look = std::make_shared<LookAtRank1>();
  detail::together([&] { look->pid = detail::from_all_ranks(std::to_string(getpid()))[1]; });
  const DataParallel parallel;
  const Scratch folder;
  fitted(small_model(), {.optimizer = SGD(), .loss = "mse"}, small_data(),
         {.callbacks = {look}, .output = folder / "run"});
  if (process_rank() == 0) CHECK((look->caught_signals >> (SIGTERM - 1) & 1) == 1);
}
