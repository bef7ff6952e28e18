#include <lamina/io/arrays.h>
#include <lamina/layers/dense.h>
#include <lamina/training/built_in_callbacks.h>
#include <lamina/training/job.h>
#include <lamina/training/trainer.h>

#include <cmath>

#include "../support/catch.h"
#include "../support/scratch.h"

namespace lamina::test {
namespace {

using Values = std::vector<double>;
using Words = std::vector<std::string>;

/// Logs these values, one an epoch.
struct Script : Callback {
  Values values;
  std::string name;

  explicit Script(Values values, std::string name = "val_loss") : values(std::move(values)), name(std::move(name)) {}
  void prepare(FitPlan& plan) override { plan.logs.push_back({name, false}); }
  void on_epoch_end(Progress& at) override { at.set_log(name, values.at(at.epoch)); }
};

/// Its one weight starts at 0. Towards a target of 1000, each step adds the learning rate to it.
Model counter(const Metrics& metrics = {}, const LearningRate& rate = 1) {
  Sequential model({Input({.shape = {1}}), Dense({.units = 1, .use_bias = false, .kernel_initializer = "zeros"})});
  model.compile({.optimizer = SGD({.learning_rate = rate}), .loss = "mae", .metrics = metrics});
  return model;
}
double weight_of(const Model& model) { return model.weights()[0].item<double>(); }

History fit(const Model& model, int epochs, const Callbacks& callbacks, int initial_epoch = 0, int rows = 1) {
  return model.fit(
      ops::ones({rows}), ops::full({rows}, 1000),
      {.batch_size = 1, .epochs = epochs, .verbose = false, .callbacks = callbacks, .initial_epoch = initial_epoch});
}

/// With these as the values of val_loss.
History follow(const Model& model, const Values& losses, Callbacks callbacks, int initial_epoch = 0) {
  callbacks.insert(callbacks.begin(), std::make_shared<Script>(losses));
  return fit(model, static_cast<int>(losses.size()), callbacks, initial_epoch);
}

Values column(const History& history, const std::string& name) {
  Values values;
  for (const Logs& logs : history) values.push_back(logs[name]);
  return values;
}

TEST_CASE("EarlyStopping waits for its patience, and restores the best weights", "[callbacks]") {
  struct Case {
    EarlyStoppingOptions options;
    size_t epochs;
    double weight;
  };
  for (const Case& each : std::vector<Case>{{{}, 3, 3},
                                            {{.patience = 2}, 6, 6},
                                            {{.patience = 2, .restore_best_weights = true}, 6, 4},
                                            {{.patience = 9, .restore_best_weights = true}, 8, 7},
                                            {{.min_delta = 0.5, .patience = 2, .restore_best_weights = true}, 4, 2},
                                            {{.patience = 2, .mode = "max", .restore_best_weights = true}, 3, 1},
                                            {{.patience = 2, .baseline = 2}, 3, 3},
                                            {{.start_from_epoch = 4}, 6, 6}}) {
    CAPTURE(write_options(each.options));
    const EarlyStopping stopping(each.options);
    // The second fit starts afresh.
    for (const Model& model : {counter(), counter()}) {
      CHECK(follow(model, {5, 3, 4, 2.75, 3, 3, 1, 2}, {stopping}).size() == each.epochs);
      CHECK(weight_of(model) == each.weight);
    }
  }
}

TEST_CASE("a NaN is never the best value", "[callbacks]") {
  const Model model = counter();
  follow(model, {NAN, 2, NAN, 3}, {EarlyStopping({.patience = 5, .restore_best_weights = true})});
  CHECK(weight_of(model) == 2);
}

TEST_CASE("ReduceLROnPlateau keeps its patience, its cooldown and its least rate", "[callbacks]") {
  const History history = follow(counter(), Values(11, 1),
                                 {ReduceLROnPlateau({.factor = 0.5, .patience = 2, .cooldown = 2, .min_lr = 0.1875})});
  CHECK(column(history, "learning_rate") == Values{1, 1, 1, 0.5, 0.5, 0.5, 0.25, 0.25, 0.25, 0.1875, 0.1875});
}

TEST_CASE("LearningRateScheduler sets each epoch's rate", "[callbacks]") {
  const Model model = counter();
  const History history = fit(model, 3, {LearningRateScheduler({[](int epoch, double rate) { return rate + epoch; }})});
  CHECK(column(history, "learning_rate") == Values{1, 2, 4});
  CHECK(weight_of(model) == 7);
  CHECK_THAT(refusal([&] { fit(model, 1, {LearningRateScheduler({[](int, double) { return NAN; }})}); }),
             Says("got nan for epoch 1"));
  const Model scheduled = counter({}, schedules::CosineDecay({.initial_learning_rate = 1, .decay_steps = 5}));
  CHECK_THAT(refusal([&] { fit(scheduled, 1, {ReduceLROnPlateau({.monitor = "loss"})}); }), Says("follows a schedule"));
}

TEST_CASE("ModelCheckpoint names its files by the logs, and saves by epochs or steps", "[callbacks]") {
  const Scratch folder;
  follow(counter(), {0.5, 0.25, 0.375},
         {ModelCheckpoint({folder / "all/{epoch:02d}-{val_loss:.2f}.keras"}),
          ModelCheckpoint({.filepath = folder / "best/{{{epoch}}}.weights.h5",
                           .save_best_only = true,
                           .save_weights_only = true,
                           .initial_value_threshold = 0.5})});
  CHECK(folder.listing("all") == Words{"01-0.50.keras", "02-0.25.keras", "03-0.38.keras"});
  CHECK(folder.listing("best") == Words{"{2}.weights.h5"});
  fit(counter(), 2, {ModelCheckpoint({.filepath = folder / "steps/{epoch}-{batch}.keras", .save_freq = 2})}, 0, 3);
  CHECK(folder.listing("steps") == Words{"1-2.keras", "2-1.keras", "2-3.keras"});
  CHECK(weight_of(load_model(folder / "steps/2-1.keras")) == 4);
}

TEST_CASE("callbacks go on from the state of others", "[callbacks]") {
  const Scratch folder;
  const auto make = [&]() -> Callbacks {
    return {ModelCheckpoint({.filepath = folder / "best.keras", .save_best_only = true}),
            EarlyStopping({.patience = 3, .restore_best_weights = true}),
            ReduceLROnPlateau({.factor = 0.5, .patience = 2}), CSVLogger({folder / "log.csv"})};
  };
  const Callbacks first = make(), second = make();
  follow(counter(), {0.5, 0.3, 0.35}, first);
  for (size_t i = 0; i < first.size(); ++i) second[i]->set_state(first[i]->state());
  const Model model = counter();
  const History history = follow(model, {0, 0, 0, 0.4, 0.4, 0.4}, second, 3);
  CHECK(column(history, "learning_rate") == Values{1, 0.5});
  CHECK(weight_of(model) == 2);
  CHECK(weight_of(load_model(folder / "best.keras")) == 2);
  CHECK(split(folder.read("log.csv"), '\n').size() == 6);
}

TEST_CASE("CSVLogger writes Keras's columns, keeps names as text, and appends only to its like", "[callbacks]") {
  const Scratch folder;
  const CSVLogger logger({.filename = folder / "logs/a.csv", .separator = "|", .append = true});
  const auto odd = std::make_shared<Script>(Values{0.5, 0.25}, "=a|b");
  const Model model = counter();
  fit(model, 1, {odd, logger});
  fit(model, 2, {odd, logger}, 1);
  CHECK(folder.read("logs/a.csv") ==
        "epoch|\"'=a|b\"|loss|\"val_=a|b\"|val_loss\n0|0.5|1000|NA|NA\n1|0.25|999|NA|NA\n");
  CHECK_THAT(refusal([&] { fit(counter({"mse"}), 1, {logger}); }), Says("has no column 'mse'"));
  follow(counter(), {3}, {CSVLogger({folder / "logs/a.csv"})});
  CHECK(folder.read("logs/a.csv") == "epoch,loss,val_loss\n0,1000,3\n");
}

TEST_CASE("mode auto follows from a metric's class, whatever its name", "[callbacks]") {
  const auto epochs = [](const Metric& metric) {
    return fit(counter({metric}), 4, {EarlyStopping({.monitor = metric.name(), .patience = 1})}).size();
  };
  CHECK(epochs("mse") == 4);
  CHECK(epochs(metrics::MeanAbsoluteError({.name = "accuracy"})) == 4);
  const auto rising = [](const Tensor&, const Tensor& y) { return y; };
  CHECK(epochs(Metric("error_accuracy", "Own", rising)) == 4);
  CHECK(epochs(Metric("accuracy_error", "Own", rising)) == 2);
  CHECK_THAT(refusal([&] { epochs(Metric("height", "Own", rising)); }), Says("whether 'height' should rise or fall"));
}

/// Makes the weight NaN before this step.
struct Spoil : Callback {
  void on_train_batch_begin(Progress& at) override {
    if (at.epoch == 1 && at.step == 6) at.trainee->weights()[0].assign(NAN);
  }
};

TEST_CASE("a loss that turns NaN at step 7 ends fit there, and the last good file stays", "[callbacks]") {
  const Scratch folder;
  const Model model = counter();
  Callbacks callbacks = {std::make_shared<Spoil>(), ModelCheckpoint({.filepath = folder / "a.keras", .save_freq = 1}),
                         EarlyStopping({.monitor = "loss", .restore_best_weights = true})};
  const auto says_step = Says("NaN at step 7 of epoch 2");
  SECTION("by itself") { CHECK_THROWS_WITH(fit(model, 3, callbacks, 0, 10), says_step); }
  SECTION("with raise_error") {
    callbacks.push_back(TerminateOnNaN({.raise_error = true}));
    CHECK_THROWS_WITH(fit(model, 3, callbacks, 0, 10), says_step);
  }
  SECTION("with TerminateOnNaN") {
    callbacks.push_back(TerminateOnNaN());
    CHECK_THAT(standard_error_of([&] { CHECK(fit(model, 3, callbacks, 0, 10).size() == 1); }), says_step);
    CHECK(weight_of(model) == 10);
  }
  CHECK(weight_of(load_model(folder / "a.keras")) == 16);
}

struct TwoRates : Trainer {
  Variable weight = track("weight", Variable(tensor(0)));
  SGD slow = track("slow", SGD({.learning_rate = 1})), fast = track("fast", SGD({.learning_rate = 4}));
  metrics::Mean loss = track(metrics::Mean({.name = "own_loss"}));

  void train_step(const Data& /*batch*/) override {
    for (const SGD& optimizer : {slow, fast}) optimizer.apply({tensor(-1)}, {weight});
    loss(weight);
  }
};

TEST_CASE("a trainer takes the built-in callbacks too", "[callbacks]") {
  const Scratch folder;
  TwoRates trainer;
  const auto train = [&](const Callbacks& callbacks) {
    return trainer.fit(tensor({1}), {.epochs = 3, .verbose = false, .callbacks = callbacks});
  };
  CHECK_THAT(refusal([&] { train({ModelCheckpoint({folder / "a.keras"})}); }), Says("'save_weights_only'"));
  const History history = train({ReduceLROnPlateau({.monitor = "own_loss", .factor = 0.5, .patience = 1}),
                                 ModelCheckpoint({.filepath = folder / "a.weights.h5",
                                                  .monitor = "own_loss",
                                                  .save_best_only = true,
                                                  .save_weights_only = true})});
  CHECK(column(history, "learning_rate_1") == Values{4, 4, 2});
  trainer.load_checkpoint(folder / "a.weights.h5");
  CHECK(trainer.weight.item<double>() == 5);
}

/// A working folder whose config has these callbacks, on line 6.
struct Project : Scratch {
  explicit Project(const std::string& callbacks, const std::string& validation = "{x: one.npy, y: one.npy}") {
    save_arrays(*this / "one.npy", ops::ones({1, 1}));
    write("net.yaml", R"(model: {layers: [Dense: {units: 1, use_bias: false, kernel_initializer: zeros}]}
compile: {optimizer: {SGD: {learning_rate: 0.25}}, loss: mse, metrics: [accuracy]}
data: {train: {x: one.npy, y: one.npy}, validation: )" +
                          validation + "}\nfit:\n  epochs: 9\n  callbacks: [" + callbacks + "]\n");
  }
  Outcome run(const std::string& command) const {
    return run_program({build_path("lamina"), command, "net.yaml", "--quiet"}, *this / "");
  }
};

TEST_CASE("a config's callbacks write into the run folder, and the model has the restored weights", "[cli]") {
  // The weight goes to 0.5 and 0.75, then overshoots to 1.75.
  const Project project(
      "LearningRateScheduler: {schedule: {PiecewiseConstantDecay: {boundaries: [1], values: [0.25, 2]}}}, "
      "EarlyStopping: {restore_best_weights: true}, ModelCheckpoint: {filepath: 'each/{epoch}.keras'}, "
      "CSVLogger: {filename: log.csv}, TerminateOnNaN");
  CHECK(project.run("check").status == 0);
  CHECK(project.listing() == Words{"net.yaml", "one.npy"});
  REQUIRE(project.run("train").status == 0);
  CHECK(project.listing("runs/net/each") == Words{"1.keras", "2.keras", "3.keras"});
  CHECK(split(project.read("runs/net/log.csv"), '\n').at(3) == "2,1,2,0.0625,1,0.5625");
  CHECK_THAT(project.read("runs/net/history.csv"), Says("val_accuracy,learning_rate,seconds\n"));
  CHECK(weight_of(load_model(project / "runs/net/model.keras")) == 0.75);
}

TEST_CASE("a run that diverges fails with TerminateOnNaN too", "[cli]") {
  const Project project(
      "TerminateOnNaN, LearningRateScheduler: {schedule: {PiecewiseConstantDecay: {boundaries: [0], values: [0, "
      "1e30]}}}");
  const Outcome outcome = project.run("train");
  CHECK(outcome.status == 1);
  CHECK_THAT(outcome.err, Says("step 1 of epoch 3"));
  CHECK(project.listing("runs/net") == Words{"checkpoint.weights.h5", "history.csv", "report.html"});
}

TEST_CASE("a callback that cannot work is refused before step 1, with its line", "[cli]") {
  const auto check_refusal = [](const Project& project, const std::string& cause) {
    for (const char* command : {"check", "train"}) {
      const Outcome outcome = project.run(command);
      CHECK(outcome.status == 2);
      CHECK_THAT(outcome.err, Says("net.yaml:6: ") && Says(cause));
      CHECK(project.listing() == Words{"net.yaml", "one.npy"});
    }
  };
  check_refusal(Project("EarlyStopping", "null"), "without validation data");
  for (const auto& [callbacks, cause] : std::vector<std::pair<std::string, std::string>>{
           {"EarlyStopping: {monitor: val_acc}", "There are: loss, accuracy, val_loss, val_accuracy."},
           {"ReduceLROnPlateau: {monitor: val_acc}", "ReduceLROnPlateau's 'monitor' names 'val_acc'"},
           {"ReduceLROnPlateau: {factor: 1}", "less than 1"},
           {"EarlyStoping", "Did you mean 'EarlyStopping'?"},
           {"LearningRateScheduler", "needs a 'schedule'"},
           {"ModelCheckpoint: {filepath: a.keras, save_best_only: true, save_freq: 2}", "the logs of a step lack"},
           {"ModelCheckpoint: {filepath: a.keras, save_freq: 0}", "'epoch' or a positive number"},
           {"ModelCheckpoint: {filepath: a.h5}", "must end in .keras"},
           {"ModelCheckpoint: {filepath: '{val_acc}.keras'}", "'filepath' names 'val_acc'"},
           {"ModelCheckpoint: {filepath: '{loss:d}.keras'}", "cannot write 'loss' as 'd'"},
           {"ModelCheckpoint: {filepath: '{epoch.keras'}", "a lone '{'"},
           {"ModelCheckpoint: {filepath: ./model.keras}", "the run or another callback writes"},
           {"CSVLogger: {filename: a.csv}, CSVLogger: {filename: a.csv}", "the run or another callback writes"},
           {"CSVLogger: {filename: ../../one.npy/a.csv}", "one.npy is a file"},
           {"CSVLogger: {filename: a.csv, separator: .}", "'separator' must be"}}) {
    CAPTURE(callbacks);
    check_refusal(Project(callbacks), cause);
  }
}

struct Note : Callback {
  std::string* path = nullptr;
  void on_epoch_end(Progress& at) override {
    *path = in_folder("note.txt");
    if (at.epoch == 1) at.set_log("note", 7);
    at.stop_training = at.epoch == 1;
  }
};

TEST_CASE("a config names one's own callback, whose logs reach history.csv", "[callbacks]") {
  static std::string path;
  callback_registry().add("Note", [](const Config&) {
    auto note = std::make_shared<Note>();
    note->path = &path;
    return note;
  });
  const Project project("Note");
  Job(project / "net.yaml", {.output = project / "run", .verbose = false}).train();
  CHECK(path == project / "run/note.txt");
  const Words lines = split(project.read("run/history.csv"), '\n');
  REQUIRE(lines.size() == 3);
  CHECK(split(lines[0], ',').at(5) == "note");
  CHECK(split(lines[1], ',').at(5).empty());
  CHECK(split(lines[2], ',').at(5) == "7");
}

}  // namespace
}  // namespace lamina::test
