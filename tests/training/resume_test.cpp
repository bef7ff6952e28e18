// Runs with a folder, from C++. tests/files/resume.py has those of the program.

#include <lamina/graph/gradient.h>
#include <lamina/layers/dense.h>
#include <lamina/layers/dropout.h>
#include <lamina/layers/merging.h>
#include <lamina/layers/normalization.h>
#include <lamina/training/built_in_callbacks.h>
#include <lamina/training/trainer.h>

#include <csignal>
#include <filesystem>

#include "../support/catch.h"
#include "../support/scratch.h"
#include "../support/tensors.h"
#include "core/model/provenance.h"

namespace lamina::test {
namespace {

Tensors values_of(const Variables& variables) { return {variables.begin(), variables.end()}; }

/// Raises SIGTERM at its hook with this number, counted over steps, validation batches and epochs' ends.
struct Terminator : Callback {
  explicit Terminator(int moment = -1) : left(moment) {
    std::signal(SIGTERM, SIG_DFL);  // Catch2 has a handler, which `fit` would leave alone
  }
  void count() {
    if (--left == 0) std::raise(SIGTERM);
  }
  void on_train_batch_end(Progress& /*progress*/) override { count(); }
  void on_test_batch_begin(Progress& /*progress*/) override { count(); }
  void on_epoch_end(Progress& /*progress*/) override { count(); }
  int left;
};

/// Its layers have other names each time.
Model new_model(int64_t seed, int units = 4) {
  set_random_seed(seed);
  const Tensor x = Input({.shape = {3}}), hidden = Dense({.units = units, .activation = "tanh"})(x);
  const Tensor dropped = Dropout({.rate = 0.3})(BatchNormalization()(hidden));
  Model model(x, Dense({.units = 1})(Add()({hidden, dropped})));
  model.compile({.optimizer = Adam({.learning_rate = 0.05, .use_ema = true}), .loss = "mse", .metrics = {"mae"}});
  return model;
}

/// Freezes the first layer for the second epoch only.
struct Freezer : Callback {
  void on_epoch_begin(Progress& progress) override {
    progress.trainee->as_model()->layers().at(1).set_trainable(progress.epoch != 1);
  }
};

Dataset noisy_rows() {
  const auto add_noise = [](const Data& batch, int64_t seed) {
    return Data{batch.x[0] + seeded(batch.x[0].shape(), seed, -0.1, 0.1), batch.y};
  };
  return Dataset(Data{seeded({11, 3}, 1), seeded({11, 1}, 2)}).map(add_noise).prefetch();
}

FitOptions options_for(const std::string& folder, int moment = -1) {
  const auto slower = [](int /*epoch*/, double rate) { return rate * 0.75; };
  return {.batch_size = 4,
          .epochs = 3,
          .verbose = false,
          .callbacks = {std::make_shared<Terminator>(moment), LearningRateScheduler({slower})},
          .validation_data = Data{seeded({6, 3}, 3), seeded({6, 1}, 4)},
          .output = folder,
          .resume = true};
}

History fit_with_freezer(const Model& model, const std::string& output, int moment = -1) {
  FitOptions options = options_for(output, moment);
  options.callbacks.push_back(std::make_shared<Freezer>());
  return model.fit(noisy_rows(), options);
}

TEST_CASE("a model goes on from any moment with the bits of an uninterrupted run", "[resume]") {
  const Scratch folder;
  const Model whole = new_model(1);
  const History history = fit_with_freezer(whole, folder / "whole");

  const int moment = GENERATE(range(1, 19));
  CAPTURE(moment);
  CHECK_THROWS_AS(fit_with_freezer(new_model(1), folder / "run", moment), InterruptedError);
  // The second time it has finished.
  for (const int64_t other_seed : {2, 3}) {
    const Model resumed = new_model(other_seed);
    CHECK(fit_with_freezer(resumed, folder / "run") == history);
    CHECK(mismatch(values_of(resumed.weights()), values_of(whole.weights())) == "");
  }
  CHECK(mismatch(values_of(load_model(folder / "run/model.keras").weights()), values_of(whole.weights())) == "");
}

struct Regression : Trainer {
  Model net = track("net", new_model(1));
  Optimizer optimizer = track("optimizer", Adam({.learning_rate = 0.05}));
  SeedGenerator noise = track("noise", SeedGenerator());
  metrics::Mean loss = track(metrics::Mean({.name = "loss"}));

  void train_step(const Data& batch) override {
    const GradientTape tape;
    const Tensor x = batch.x[0] + random::normal({3}, noise);
    const Tensor error = ops::mean(ops::square(Tensor(net(x, {.training = true})) - batch.y[0]));
    optimizer.apply(tape.gradients(error, net.trainable_weights()), net.trainable_weights());
    loss.update_state(error);
  }
  // Validation draws too.
  void test_step(const Data& batch) override { loss.update_state(batch.y[0] + random::normal({1}, noise)); }
};

TEST_CASE("a trainer goes on from any moment with the bits of an uninterrupted run", "[resume]") {
  const Scratch folder;
  Regression whole;
  const History history = whole.fit(noisy_rows(), options_for(folder / "whole"));
  const int moment = GENERATE(range(7, 13));
  CAPTURE(moment);
  CHECK_THROWS_WITH(Regression().fit(noisy_rows(), options_for(folder / "run", moment)),
                    Says("SIGTERM") && Says(".resume = true"));
  Regression resumed;
  CHECK(resumed.fit(noisy_rows(), options_for(folder / "run")) == history);
  CHECK(mismatch(values_of(resumed.weights()), values_of(whole.weights())) == "");
  CHECK(folder.listing("run") == std::vector<std::string>{"checkpoint.weights.h5", "history.csv"});
  Regression loaded;
  loaded.load_checkpoint(folder / "run/checkpoint.weights.h5");
  CHECK(mismatch(values_of(loaded.weights()), values_of(whole.weights())) == "");
}

TEST_CASE("a trainer resumes only with the same exclusions from weight decay", "[resume]") {
  const Scratch folder;
  const auto fit = [&](const std::vector<std::string>& excluded, int moment = -1) {
    Regression trainer;
    trainer.optimizer.exclude_from_weight_decay({}, excluded);
    trainer.fit(noisy_rows(), options_for(folder / "run", moment));
  };
  CHECK_THROWS_AS(fit({"bias"}, 8), InterruptedError);
  CHECK_THROWS_WITH(fit({}), Says("exclude_from_weight_decay"));
  CHECK_THROWS_WITH(fit({"kernel"}), Says("exclude_from_weight_decay.optimizer") && Says("'bias'"));
  CHECK_NOTHROW(fit({"bias"}));
}

/// Never write these anew: they stand for the runs that people have on their disks.
std::string kept_checkpoint(const std::string& name) {
  return source_path("tests/files/checkpoints/version1/") + name + ".weights.h5";
}

TEST_CASE("make those kept checkpoints that are missing", "[.keep]") {
  const Scratch folder;
  CHECK_THROWS_AS(fit_with_freezer(new_model(1), folder / "frozen", 8), InterruptedError);
  fit_with_freezer(new_model(1), folder / "finished");
  CHECK_THROWS_AS(Regression().fit(noisy_rows(), options_for(folder / "trainer", 8)), InterruptedError);
  for (const std::string name : {"frozen", "finished", "trainer"}) {
    std::filesystem::copy_file(folder / (name + "/checkpoint.weights.h5"), kept_checkpoint(name),
                               std::filesystem::copy_options::skip_existing);
  }
}

// Another processor rounds in another way.
constexpr double kept_tolerance = 1e-4;

TEST_CASE("version 1 of a checkpoint with a frozen layer's slots, or with final weights, still resumes", "[resume]") {
  const Scratch folder;
  const Model whole = new_model(1);
  fit_with_freezer(whole, folder / "whole");
  const std::string name = GENERATE("frozen", "finished");
  // Without a model the run would not count as finished.
  folder.write("run/model.keras", "");
  std::filesystem::copy_file(kept_checkpoint(name), folder / "run/checkpoint.weights.h5");
  const Model resumed = new_model(2);
  fit_with_freezer(resumed, folder / "run");
  CHECK(mismatch(values_of(resumed.weights()), values_of(whole.weights()), kept_tolerance) == "");
  CHECK(folder.read("run/model.keras").empty() == (name == "finished"));
}

TEST_CASE("version 1 of a trainer's checkpoint still resumes", "[resume]") {
  const Scratch folder;
  Regression whole, resumed;
  const History history = whole.fit(noisy_rows(), options_for(folder / "whole"));
  // It cannot come to the same end by starting anew.
  for (const Variable& weight : resumed.weights()) weight.assign(1);
  std::filesystem::create_directory(folder / "run");
  std::filesystem::copy_file(kept_checkpoint("trainer"), folder / "run/checkpoint.weights.h5");
  const History found = resumed.fit(noisy_rows(), options_for(folder / "run"));
  CHECK(mismatch(tensor(found.at(1)["loss"]), tensor(history.at(1)["loss"]), kept_tolerance) == "");
  CHECK(mismatch(values_of(resumed.weights()), values_of(whole.weights()), kept_tolerance) == "");
}

TEST_CASE("a run that stopped 3 batches into its second epoch sees the 13 others, and the later epochs", "[resume]") {
  const Scratch folder;
  std::vector<Ints> seen;
  const Dataset data(64, [&](std::span<const int64_t> rows) {
    // The first rows in their own order are read to plan the step.
    if (rows.size() == 4 && !std::ranges::equal(rows, Ints{0, 1, 2, 3})) seen.emplace_back(rows.begin(), rows.end());
    return Data{ops::ones({std::ssize(rows), 3}), ops::ones({std::ssize(rows), 1})};
  });
  // The report reads the rows again, after training has ended.
  struct Counter : Callback {
    explicit Counter(const std::vector<Ints>& batches) : seen(batches) {}
    void on_train_end(Progress& /*progress*/) override { trained = seen; }
    const std::vector<Ints>& seen;
    std::vector<Ints> trained;
  };
  const auto counter = std::make_shared<Counter>(seen);
  const auto fit = [&](int64_t seed, const char* output, int moment = -1) {
    seen.clear();
    new_model(seed).fit(data.shuffle().batch(4), {.epochs = 3,
                                                  .verbose = false,
                                                  .callbacks = {std::make_shared<Terminator>(moment), counter},
                                                  .output = folder / output,
                                                  .resume = true});
    return counter->trained;
  };
  const std::vector<Ints> all = fit(1, "whole");
  REQUIRE(all.size() == 48);
  CHECK_THROWS_WITH(fit(1, "run", 16 + 1 + 3), Says("step 3 of epoch 2"));
  CHECK(fit(2, "run") == std::vector(all.begin() + 19, all.end()));
}

TEST_CASE("after a restart the best file is still the best, and callbacks count on", "[resume][threads]") {
  struct Script : Callback {
    void prepare(FitPlan& plan) override { plan.logs.push_back({"val_loss", false}); }
    void on_epoch_end(Progress& progress) override {
      progress.set_log("val_loss", std::vector{0.5, 0.3, 0.4, 0.4, 0.4, 0.4}.at(progress.epoch));
    }
  };
  const Scratch folder;
  const auto fit = [&](const Model& model, int epochs) {
    const Callbacks callbacks = {std::make_shared<Script>(),
                                 ModelCheckpoint({.filepath = folder / "best.keras", .save_best_only = true}),
                                 EarlyStopping({.patience = 3}), ReduceLROnPlateau({.factor = 0.5, .patience = 2})};
    return model.fit(
        seeded({4, 3}, 1), seeded({4, 1}, 2),
        {.epochs = epochs, .verbose = false, .callbacks = callbacks, .output = folder / "run", .resume = true});
  };
  fit(new_model(1), 2);
  fit(new_model(1), 3);
  const Model model = new_model(1);
  fit(model, 4);
  // The same model too, whose rate is no longer the one that the run began with.
  const History history = fit(model, 6);
  REQUIRE(history.size() == 5);
  CHECK(history[3]["learning_rate"] == 2 * history[4]["learning_rate"]);
  CHECK(load_model(folder / "best.keras").optimizer().iterations().item<int>() == 2);
}

struct EarlierGainOptions {
  LAMINA_LAYER_OPTIONS((double, factor, 2))
};
struct LaterGainOptions {
  LAMINA_LAYER_OPTIONS((double, factor, 2), (bool, negates, false))
};
template <class GainOptions>
struct GainBody : LayerBody<GainOptions> {
  static constexpr auto class_name = "Gain";
  Tensor call(const Tensor& x, const CallArgs& /*args*/) override { return x * this->options.factor; }
};

TEST_CASE("a run resumes after a class has gained an option, if that is at its default", "[resume]") {
  const Scratch folder;
  const auto fit = [&](const Layer& gain, int epochs) {
    const Sequential model({Input({.shape = {3}}), Dense({.units = 1}), gain});
    model.compile({.optimizer = "sgd", .loss = "mse"});
    return model.fit(seeded({4, 3}, 1), seeded({4, 1}, 2),
                     {.epochs = epochs, .verbose = false, .output = folder / "run", .resume = true});
  };
  using LaterGain = LayerOf<GainBody<LaterGainOptions>>;
  fit(LayerOf<GainBody<EarlierGainOptions>>(), 1);
  register_layer<LaterGain>();
  CHECK_THAT(refusal([&] { fit(LaterGain({.negates = true}), 2); }), Says("Gain.negates") && Says("is now true"));
  CHECK(fit(LaterGain(), 2).size() == 2);
}

TEST_CASE("a run refuses another model, other data and other callbacks", "[resume]") {
  const Scratch folder;
  const Data rows = {seeded({4, 3}, 1), seeded({4, 1}, 2)};
  const auto from = [&](const char* version) {
    return Dataset(
        4, [&](std::span<const int64_t> numbers) { return Dataset(rows).read(numbers); }, version);
  };
  FitOptions options = options_for(folder / "run");
  new_model(1).fit(from("a"), options);
  options.epochs = 4;
  const auto complaint = [&](const Model& model, const char* version = "a") {
    return refusal([&] { model.fit(from(version), options); });
  };
  CHECK_THAT(complaint(new_model(1, 5)), Says("Dense.units") && Says("was 4, and is now 5"));
  CHECK_THAT(complaint(new_model(1), "b"), Says("data.train.version was 'a', and is now 'b'"));
  const Model attached = new_model(1);
  detail::set_attachments(attached, Config::map({{"classes", 2}}));
  CHECK_THAT(complaint(attached), Says("attachments was unset"));
  attached.save(folder / "attached.keras");
  CHECK(detail::provenance_of(load_model(folder / "attached.keras")).attachments() == Config::map({{"classes", 2}}));
  options.callbacks.pop_back();
  CHECK_THAT(complaint(new_model(1)), Says("had 2 callbacks, and now has 1"));
  options.resume = false;
  CHECK_THAT(complaint(new_model(1)), Says("holds a run"));
  options = {.resume = true};
  CHECK_THAT(complaint(new_model(1)), Says("need an 'output'"));
}

}  // namespace
}  // namespace lamina::test
