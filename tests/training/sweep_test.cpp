#include <lamina/graph/container.h>
#include <lamina/io/arrays.h>
#include <lamina/layers/merging.h>
#include <lamina/training/sweep.h>

#include <cmath>
#include <set>

#include "../support/catch.h"
#include "../support/heap.h"
#include "../support/scratch.h"
#include "../support/tensors.h"

namespace lamina::test {
namespace {

using Words = std::vector<std::string>;

const std::string rate = "compile.optimizer.SGD.learning_rate";

/// One weight that starts at 4. A step on a row of 1 with the target 0 multiplies it by 1 - 2 * learning_rate.
const std::string line_config = R"(model:
  layers: [Dense: {units: 1, use_bias: false, kernel_initializer: {Constant: {value: 4}}}]
compile: {optimizer: sgd, loss: mse}
data:
  train: {x: ones.npy, y: zeros.npy}
  validation: {x: ones.npy, y: zeros.npy}
)";

const std::string deep_config = R"(seed: 1
model:
  input: {shape: [4]}
  layers: [Dense: {units: 8}, BatchNormalization, Dropout: {rate: 0.1}, Dense: {units: 1}]
compile: {optimizer: adam, loss: mse, metrics: [mae]}
data: {train: {x: x.npy, y: ones.npy}}
fit: {batch_size: 4}
)";

struct Project : Scratch {
  Project() {
    // A mean of 8 rows is exact, whatever the order of its sum.
    save_arrays(*this / "ones.npy", ops::ones({8, 1}));
    save_arrays(*this / "zeros.npy", ops::zeros({8, 1}));
    save_arrays(*this / "x.npy", seeded({8, 4}, 1));
    write("line.yaml", line_config);
    write("deep.yaml", deep_config);
  }

  Outcome run(const std::string& arguments) const {
    Words command = split(arguments, ' ');
    command.insert(command.begin(), build_path("lamina"));
    return run_program(command, *this / "");
  }

  std::vector<Trial> sweep(const std::string& config, SweepOptions options, const std::string& output = "out") const {
    options.job.output = *this / output;
    options.job.verbose = false;
    return Sweep(*this / config, options).train();
  }
};

TEST_CASE("a job's progress function sees each trial of a sweep, and can stop it", "[sweep]") {
  const Project project;
  std::vector<double> losses;
  SweepOptions options = {.axes = {rate + "=0,0.25,0.5"}};
  options.job.on_progress = [&](const Progress& progress) {
    return losses.emplace_back(progress.logs()["val_loss"]) > 4;
  };
  CHECK_THROWS_AS(project.sweep("line.yaml", options), InterruptedError);
  options.job.resume = true;
  options.job.on_progress = nullptr;
  CHECK(project.sweep("line.yaml", options).size() == 3);
  CHECK(losses == std::vector<double>{16, 4});
}

TEST_CASE("a sweep trains each combination in its own folder, and ranks them", "[container]") {
  const Project project;
  const std::string flags = " line.yaml --sweep " + rate + "=0.125,2.5e-1 --sweep fit.epochs=1,2";
  const Words before = project.listing();
  CHECK(project.run("check" + flags).out == "line.yaml is ready to train: 4 trials.\n");
  CHECK(project.listing() == before);

  const Outcome outcome = project.run("train" + flags);
  REQUIRE(outcome.status == 0);
  CHECK(outcome.out == R"(rank  trial    compile.optimizer.SGD.learning_rate  fit.epochs  loss    val_loss
1     trial-4  2.5e-1                               2           4.0000  1.0000
2     trial-3  2.5e-1                               1           16.000  4.0000
3     trial-2  0.125                                2           9.0000  5.0625
4     trial-1  0.125                                1           16.000  9.0000
)");
  CHECK(project.read("runs/line/sweep.csv") == "rank,trial," + rate + R"(,fit.epochs,loss,val_loss
1,trial-4,2.5e-1,2,4,1
2,trial-3,2.5e-1,1,16,4
3,trial-2,0.125,2,9,5.0625
4,trial-1,0.125,1,16,9
)");
  CHECK_THAT(outcome.err, Says("Trial 2/4: " + rate + "=0.125, fit.epochs=2\n") && !Says("warning"));
  CHECK(project.listing("runs/line/trial-2") ==
        Words{"checkpoint.weights.h5", "history.csv", "model.keras", "report.html"});
  CHECK(load_model(project / "runs/line/trial-2/model.keras").weights().at(0).item<double>() == 2.25);

  for (const std::string& again : {"train" + flags, std::string("train line.yaml")})
    CHECK_THAT(project.run(again).err, Says("runs/line: this folder holds a run already (sweep.csv)"));
}

TEST_CASE("a trial ends with the bits of a run of its own, and without validation loss ranks", "[container]") {
  const Project project;
  const std::vector<Trial> trials = project.sweep("deep.yaml", {.axes = {"seed=3,4,5"}});
  REQUIRE(trials.size() == 3);
  CHECK(trials[0].logs["loss"] < trials[1].logs["loss"]);
  CHECK(trials[1].logs["loss"] < trials[2].logs["loss"]);
  for (const Trial& trial : trials) {
    const Job job(
        project / "deep.yaml",
        {.overrides = {"seed=" + trial.settings.at(0).second}, .output = project / trial.name, .verbose = false});
    CHECK(job.train().back() == trial.logs);
    CHECK(mismatch(load_model(project / "out/" + trial.name + "/model.keras").weights().at(0),
                   job.model().weights().at(0)) == "");
  }
}

TEST_CASE("folds validate on each row once and train on all others, alike for all trials", "[container]") {
  const Project project;
  // The weight stays 0, so a set of rows has the summed loss whose binary digits are those rows.
  save_arrays(project / "ten.npy", ops::zeros({10, 1}));
  save_arrays(project / "powers.npy", ops::power(2, ops::arange(10, DType::float32)));
  const Outcome outcome = project.run(
      "train line.yaml --quiet --folds 3 --sweep seed=1,2 --output out --set data.train.x=ten.npy --set "
      "data.train.y=powers.npy --set compile.loss=mae");
  REQUIRE(outcome.status == 0);
  CHECK(outcome.err == "warning: line.yaml:6: data.validation is not used: --folds validates on training rows.\n");

  int64_t validated = 0;
  std::vector<double> losses;
  for (const auto& [fold, rows] : {std::pair(1, 4), std::pair(2, 3), std::pair(3, 3)}) {
    const auto last_epoch = [&, fold = fold](int trial) {
      return split(split(project.read(format_text("out/trial-{}/fold-{}/history.csv", trial, fold)), '\n').at(1), ',');
    };
    const Words logs = last_epoch(1);
    CHECK(last_epoch(2).at(2) == logs.at(2));
    const int64_t held_out = std::llround(losses.emplace_back(std::stod(logs.at(2))) * rows);
    CHECK(std::llround(std::stod(logs.at(1)) * (10 - rows)) == 1023 - held_out);
    CHECK((validated & held_out) == 0);
    CHECK(held_out != 0b1111);  // Sorted data must not give a fold of one class.
    validated |= held_out;
  }
  CHECK(validated == 1023);

  const Words lines = split(project.read("out/sweep.csv"), '\n');
  CHECK(lines.at(0) == "rank,trial,seed,loss,val_loss,val_loss_std");
  const Words best = split(lines.at(1), ',');
  const Tensor each = tensor(losses, {3});
  CHECK(std::stod(best.at(4)) == Approx(ops::mean(each).item<double>()));
  CHECK(std::stod(best.at(5)) == Approx(std::sqrt(ops::var(each).item<double>() * 3 / 2)));
}

TEST_CASE("a trial that diverges comes last, and the sweep goes on", "[container]") {
  const Project project;
  const Outcome outcome = project.run("train line.yaml --quiet --set fit.epochs=3 --sweep " + rate + "=1e20,0.5");
  CHECK(outcome.status == 0);
  CHECK_THAT(outcome.err, Says("warning: trial-1 has diverged"));
  const Words lines = split(project.read("runs/line/sweep.csv"), '\n');
  REQUIRE(lines.size() == 3);
  CHECK(lines[1] == "1,trial-2,0.5,0,0,");
  CHECK_THAT(lines[2], Says(",trial-1,1e20,,,\"the loss became infinite at step 1 of epoch 2"));

  const Outcome hopeless = project.run("train line.yaml --set fit.epochs=3 --output b --sweep " + rate + "=1e20,1e21");
  CHECK(hopeless.status == 1);
  CHECK_THAT(hopeless.err, Says("every trial has diverged"));
}

TEST_CASE("swept values may hold commas, and stay text in the CSV file", "[container]") {
  const Project project;
  const std::vector<Trial> trials =
      project.sweep("line.yaml", {.axes = {R"(model.name==1+1, "a,\"b", it's,'c'',d')", "seed=-1",
                                           "compile.metrics=[mae, {MeanSquaredError: {name: '@x'}}]"}});
  CHECK(trials.size() == 4);
  const std::string csv = project.read("out/sweep.csv");
  CHECK_THAT(csv, Says(",mae,'@x,") && Says(R"(1,trial-1,'=1+1,-1,"[mae, {MeanSquaredError: {name: '@x'}}]",)") &&
                      Says(R"(trial-2,"""a,\""b""",)") && Says("trial-3,it's,") && Says(R"(trial-4,"'c'',d'",)"));
  CHECK(load_model(project / "out/trial-2/model.keras").name() == "a,\"b");
}

TEST_CASE("a bad sweep is refused with its flag and the cause, before anything is written", "[container]") {
  const Project project;
  project.write("used/trial-2/history.csv", "");
  std::string many = "0";
  for (int i = 1; i <= 100; ++i) many += "," + to_text(i);
  const Words before = project.listing();
  for (const auto& [flags, cause] : std::vector<std::pair<std::string, std::string>>{
           {"--sweep fit.epochs", "--sweep fit.epochs: expected KEY=VALUE,VALUE"},
           {"--sweep fit.epochs=", "--sweep fit.epochs=: a value is empty"},
           {"--sweep fit.epochs=1,,2", "--sweep fit.epochs=1,,2: a value is empty"},
           {"--sweep fit..epochs=1,2", "--sweep fit..epochs=1: a key is empty"},
           {"--sweep fit.epoch=1,2", "--sweep fit.epoch=1: fit has no argument 'epoch'. Did you mean 'epochs'?"},
           {"--sweep trainer=1,2", "--sweep trainer=1: a config has no section 'trainer'"},
           {"--sweep fit.epochs=1,2,2.5", "--sweep fit.epochs=2.5: "},
           {"--sweep compile.metrics=[mae,mse", "--sweep compile.metrics=[mae,mse: "},
           {"--sweep data.train.x=ones.npy,none.npy", "none.npy: there is no such file"},
           {"--sweep model.layers.0.Dense.units=1,3", "line.yaml:5: with model.layers.0.Dense.units=3: "},
           {"--sweep " + rate + "=1e-3,0.001", "1e-3 and 0.001 are the same value"},
           {"--sweep " + rate + "=1,1.0", "1 and 1.0 are the same value"},
           {"--sweep seed=1,2 --sweep seed=3", "--sweep seed=3: it would undo the earlier --sweep of seed"},
           {"--set fit.epochs=2 --sweep fit={},null", "it would undo --set fit.epochs=2"},
           {"--sweep output=a,b", "'output' cannot be swept"},
           {format_text("--sweep seed={} --sweep model.name={}", many, many), "that makes 10201 trials"},
           {"--sweep seed=1,2 --output used", "used/trial-2: this folder holds a run"},
           {"--sweep seed=1,2 --output ones.npy/a", "ones.npy is a file"},
           {"--folds 1", "--folds: cross-validation needs at least 2 folds, got 1"},
           {"--folds 0", "--folds: cross-validation needs at least 2 folds, got 0"},
           {"--folds 2.5", "--folds"},
           {"--folds 2000000000", "--folds: 8 training rows cannot be dealt into 2000000000 folds"},
           {"--folds 3 --set model.input.shape=[1] --set model.input.batch_size=2 --set fit.batch_size=2",
            "--folds: the model takes only batches of 2, but there are 3 rows"}}) {
    CAPTURE(flags);
    const Outcome outcome = project.run("train line.yaml " + flags);
    CHECK(outcome.status == 2);
    CHECK(outcome.out.empty());
    CHECK_THAT(outcome.err, Says(cause));
    CHECK(split(outcome.err, '\n').size() == 1);
    CHECK(project.listing() == before);
  }
}

/// Holds state by name, which its container keeps until it is reset.
struct HoardBody : LayerBody<MergeOptions> {
  static constexpr auto class_name = "Hoard";
  static inline Variables* built = nullptr;

  void build(const Shape& /*input*/) override {
    const Variable hoard(ops::zeros({1024}), {.name = "hoard", .shared = true});
    if (built != nullptr) built->push_back(hoard);
  }
  Tensor call(const Tensor& x, const CallArgs& /*args*/) override { return x; }
};

TEST_CASE("each trial has a container of its own, which is reset after it", "[container]") {
  register_layer<LayerOf<HoardBody>>();
  const Project project;
  const Variable mine(tensor(7));
  Variables hoards;
  HoardBody::built = &hoards;
  const Sweep sweep(project / "deep.yaml",
                    {.axes = {"seed=1,2,3"},
                     .job = {.overrides = {"model.layers.2=Hoard"}, .output = project / "out", .verbose = false}});
  hoards.clear();
  sweep.train();
  HoardBody::built = nullptr;

  std::set<std::string> containers;
  for (const Variable& hoard : hoards) {
    CHECK(!hoard.initialized());
    containers.insert(hoard.container());
  }
  CHECK(containers.size() == 3);
  CHECK(current_container() == default_container);
  CHECK(mine.item<double>() == 7);
}

TEST_CASE("a sweep holds no more memory after 100 trials than after 2", "[container]") {
  register_layer<LayerOf<HoardBody>>();
  const Project project;
  const auto bytes_after = [&](int trials) {
    {
      std::string axis = "compile.optimizer.Adam.learning_rate=1e-5";
      for (int i = 2; i <= trials; ++i) axis += format_text(",{}e-5", i);
      project.sweep("deep.yaml", {.axes = {axis}, .job = {.overrides = {"model.layers.0=Hoard"}}}, to_text(trials));
    }
    return heap_bytes_in_use();
  };
  const size_t after_two = bytes_after(2), after_hundred = bytes_after(100);
  CHECK(after_hundred <= after_two);
  CHECK(split(project.read("100/sweep.csv"), '\n').size() == 101);

  // The measure does see a trial's worth of state.
  const Variable kept(ops::zeros({1024}));
  CHECK(heap_bytes_in_use() >= after_hundred + 4096);
}

}  // namespace
}  // namespace lamina::test
