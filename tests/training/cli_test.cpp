// The lamina program, run as a user runs it.

#include <lamina/graph/ops.h>
#include <lamina/io/arrays.h>
#include <lamina/io/internal/configs.h>
#include <lamina/training/model.h>

#include <cmath>

#include "../support/catch.h"
#include "../support/scratch.h"
#include "../support/tensors.h"

namespace lamina::test {
namespace {

using Words = std::vector<std::string>;

const std::string config = R"(seed: 1
model:
  input: {shape: [4]}
  layers:
    - Dense: {units: 8, activation: relu}
    - BatchNormalization: {name: bn, momentum: 0.5}
    - Dropout: {rate: 0.1}
    - Dense: {units: 3, activation: softmax}
compile:
  optimizer: {Adam: {learning_rate: 2e-2, beta_1: 0.8}}
  loss: sparse_categorical_crossentropy
  metrics: [accuracy]
data:
  train: {x: x.npy, y: y.npy}
  validation: {x: x.npy, y: y.npy}
fit:
  epochs: 2
  batch_size: 16
)";

/// A working folder with net.yaml and its data: 40 rows, whose class is the largest of the first three features.
struct Project : Scratch {
  const Tensor x = seeded({40, 4}, 1), y = ops::argmax(ops::slice(x, {.axis = 1, .stop = 3}));

  Project() {
    save_arrays(*this / "x.npy", x);
    save_arrays(*this / "y.npy", y);
    write("net.yaml", config);
  }

  void edit(const std::string& from, const std::string& to) const {
    std::string text = read("net.yaml");
    write("net.yaml", text.replace(text.find(from), from.size(), to));
  }

  Outcome run(const std::string& arguments) const {
    Words command = split(arguments, ' ');
    command.insert(command.begin(), build_path("lamina"));
    return run_program(command, *this / "");
  }

  /// Returns standard output.
  std::string succeed(const std::string& arguments) const {
    const Outcome outcome = run(arguments);
    INFO(arguments << ": " << outcome.err);
    REQUIRE(outcome.status == 0);
    return outcome.out;
  }

  /// Status 2, one line that holds all of `parts`, and nothing written.
  void refuses(const std::string& arguments, const Words& parts) const {
    CAPTURE(arguments);
    const Words before = listing();
    const Outcome outcome = run(arguments);
    CAPTURE(outcome.err);
    CHECK(outcome.status == 2);
    CHECK(outcome.out.empty());
    CHECK(split(outcome.err, '\n').size() == 1);
    for (const std::string& part : parts) CHECK_THAT(outcome.err, Says(part));
    CHECK(listing() == before);
  }
};

TEST_CASE("train writes a run that evaluate and predict agree with", "[cli]") {
  const Project project;
  const Outcome trained = project.run("train net.yaml --set fit.epochs=30");
  REQUIRE(trained.status == 0);
  CHECK(trained.out.empty());
  CHECK_THAT(trained.err, Says("Epoch 30/30  3/3") && Says("runs/net") && !Says("\r") && !Says("warning"));
  CHECK(project.listing("runs/net") == Words{"checkpoint.weights.h5", "history.csv", "model.keras", "report.html"});
  const Words history = split(project.read("runs/net/history.csv"), '\n');
  REQUIRE(history.size() == 31);
  CHECK(history[0] == "epoch,loss,accuracy,val_loss,val_accuracy,seconds");
  const Words last = split(history[30], ',');
  CHECK(last.at(0) == "29");

  for (const std::string model : {"runs/net/model.keras", "runs/net/checkpoint.weights.h5"}) {
    const Config logs = io::parse_json(project.succeed("evaluate " + model + " --x x.npy --y y.npy --json"), "output");
    CHECK(logs.keys() == Words{"loss", "accuracy"});
    CHECK(logs.at("loss").as_real() == Approx(std::stod(last.at(3))));
    CHECK(logs.at("accuracy").as_real() > 0.85);

    project.succeed("predict " + model + " --x x.npy --output p.npy --batch-size 7 --device reference");
    const Tensor chance_of_label = ops::sum(load_array(project / "p.npy") * ops::one_hot(project.y, 3), {.axis = 1});
    CHECK(-ops::mean(ops::log(chance_of_label)).item<double>() == Approx(logs.at("loss").as_real()));
  }
  project.succeed("predict runs/net/model.keras --x x.npy --output p.csv");
  CHECK(split(project.read("p.csv"), '\n').size() == 41);
  project.succeed("predict runs/net/model.keras --x x.npy --output p.h5");
  CHECK(load_array(project / "p.h5:/output_0").shape() == Shape{40, 3});
  project.refuses("train net.yaml", {"runs/net: ", "holds a run"});
}

TEST_CASE("a seed gives the same weights on any number of threads", "[cli]") {
  const Project project;
  const auto kernel = [&](const std::string& run, const std::string& flags) {
    CHECK(project.run("train net.yaml --quiet --output " + run + " " + flags).err.empty());
    return load_array(project / run + "/checkpoint.weights.h5:/layers/dense/vars/0");
  };
  const Tensor first = kernel("a", "--threads 1");
  CHECK(mismatch(kernel("b", "--threads 3"), first) == "");
  CHECK(mismatch(kernel("c", "--set seed=2"), first) != "");
}

TEST_CASE("summary and check describe a config and write nothing", "[cli]") {
  const Project project;
  const Words before = project.listing();
  CHECK_THAT(project.succeed("summary net.yaml"), Says("(None, 8)") && Says("99 (83 trainable)"));
  const Config summary = io::parse_json(project.succeed("summary net.yaml --json"), "output");
  CHECK(summary.at("params").as_integer() == 99);
  CHECK(summary.at("updates") == io::parse_json(R"([{"layer": "bn", "variable": "moving_mean", "kind": "conditional"},
      {"layer": "bn", "variable": "moving_variance", "kind": "conditional"}])",
                                                "expected"));
  CHECK_THAT(project.succeed("check net.yaml"), Says("99 parameters, 40 rows") && Says(" KiB"));
  CHECK(project.listing() == before);
}

TEST_CASE("check and --profile name each op that falls back on the reference backend", "[cli]") {
  const Project project;
  const std::string fallback = "has no kernel on 'cpu', and runs on the slower 'reference'";
  CHECK_THAT(project.succeed("check net.yaml"), !Says(fallback));
  // The cpu backend has few kernels for float64.
  const std::string wide = " net.yaml --set model.dtype=float64";
  CHECK_THAT(project.succeed("check" + wide), Says("The op 'matmul' of float64") && Says(fallback));
  CHECK_THAT(project.succeed("train --profile" + wide), Says("The op 'matmul' of float64") && Says(fallback));
}

TEST_CASE("paths are relative to the config, and those in flags to the working folder", "[cli]") {
  const Project project;
  project.write("inner/net.yaml", config + "output: here\n");
  project.refuses("check inner/net.yaml", {"inner/net.yaml:14: inner/x.npy: there is no such file"});
  project.write("inner/x.npy", project.read("x.npy"));
  project.succeed("train inner/net.yaml --set data.train.y=y.npy --set data.validation=null");
  CHECK(project.listing("inner/here").size() == 4);
}

TEST_CASE("a number means the same however it is spelled, and an override keeps its neighbours", "[cli]") {
  const std::string spelling = GENERATE("1e-3", "1E-3", "1.e-3", "0.001");
  const Project project;
  project.succeed("train net.yaml --output set --set compile.optimizer.Adam.learning_rate=" + spelling);
  project.edit("2e-2", spelling);
  project.succeed("train net.yaml --output file");
  for (const std::string run : {"set", "file"}) {
    const Config arguments = load_model(project / run + "/model.keras").optimizer().config().arguments();
    CHECK(arguments.at("learning_rate").as_real() == 0.001F);
    CHECK(arguments.at("beta_1").as_real() == 0.8);
  }
}

TEST_CASE("a wrong config is refused with its line and the cause", "[cli]") {
  struct Mistake {
    std::string from, to;
    int line;
    std::string cause;
  };
  const std::string dropout = "Dropout: {rate: 0.1}", epochs = "epochs: 2";
  for (const auto& [from, to, line, cause] : std::vector<Mistake>{
           {epochs, "epochs: 2.5", 17, "whole number, got 2.5"},
           {epochs, "epochs: 0", 17, "more than 0"},
           {"batch_size: 16", "epochs: 3", 18, "the key 'epochs' is repeated: it is on line 17 and on line 18"},
           {"2e-2", "1e-3x", 10, "expected a number, got '1e-3x'"},
           {"learning_rate", "learning_rte", 10, "Did you mean 'learning_rate'?"},
           {"2e-2", "{CosineDekay: {decay_steps: 9}}", 10, "'CosineDekay'. Did you mean 'CosineDecay'?"},
           {"relu", "rleu", 5, "Did you mean 'relu'?"},
           {"units: 8", "units: 8, use_bais: false", 5, "Dense has no argument 'use_bais'. Did you mean 'use_bias'?"},
           {"fit:", "trainer:", 16, "no section 'trainer'. There are: seed, model, compile, data, fit"},
           {"fit:", "fitt:", 16, "no section 'fitt'. Did you mean 'fit'?"},
           {"name: bn", "name: a/b", 6, "cannot hold '/'"},
           {"rate: 0.1", "rate: 0.1, name: bn", 7, "two layers of the model are named 'bn'"},
           {dropout, "Add: {inputs: [bn, dens]}", 7, "Did you mean 'dense'?"},
           {dropout, "Conv2D: {filters: 2, kernel_size: 3}", 7, "got shape (None, 8)"},
           {dropout, "Input: {shape: [4]}", 7, "Write it beside them"},
           {"{shape: [4]}", "[4]", 3, "needs a 'shape'"},
           {"{x: x.npy, y: y.npy}", "x.npy", 14, "{x: SOURCE, y: SOURCE}"},
           {"sparse_", "", 14, "use sparse_categorical_crossentropy"},
           {"loss: sparse_categorical_crossentropy", "", 9, "needs a 'loss'"},
           {dropout, "Model: {file: base.keras}", 7, "base.keras"},
           {epochs, "checkpoint_every: 0", 17, "'epoch' or a positive number of steps"},
           {epochs, "validation_split: 1", 17, "less than 1"},
           {epochs, "class_weight: {cat: 2}", 17, "needs their numbers; got 'cat'"},
           {epochs, "class_weight: {1: -2}", 17, "at least 0, got -2"},
           {epochs, "class_weight: even", 17, "'balanced'"},
           {epochs, "steps_per_epoch: 0", 17, "more than 0"},
           {"y: y.npy", "y: y.npy, sample_weight: x.npy", 14, "the sample weights have shape (None, 4)"},
           {"x: x.npy", "csv: a.csv", 14, "takes the place of both"},
           {"fit:", "federated:", 17, "epochs"}}) {
    CAPTURE(to);
    const Project project;
    project.edit(from, to);
    for (const char* command : {"train net.yaml", "check net.yaml"})
      project.refuses(command, {format_text("net.yaml:{}: ", line), cause});
  }
}

TEST_CASE("a config and evaluate take weights, a validation split and a number of steps", "[cli]") {
  const Project project;
  save_arrays(project / "doubled.npy", ops::full({40}, 2));
  project.edit("  validation: {x: x.npy, y: y.npy}\n", "");
  const auto first_loss = [&](const std::string& name, const std::string& settings) {
    project.succeed(format_text("train net.yaml --output {} --set fit.steps_per_epoch=1{}", name, settings));
    CHECK(load_model(project / name + "/model.keras").optimizer().iterations().item<int>() == 2);
    return std::stod(split(split(project.read(name + "/history.csv"), '\n').at(1), ',').at(1));
  };
  const double plain = first_loss("plain", "");
  CHECK(first_loss("rows", " --set data.train.sample_weight=doubled.npy") == Approx(2 * plain));
  CHECK(first_loss("classes", " --set fit.class_weight.0=3 --set fit.class_weight.1=3 --set fit.class_weight.2=3") ==
        Approx(3 * plain));

  const auto loss = [&](const std::string& flags) {
    return std::stod(split(project.succeed("evaluate plain/model.keras " + flags), ' ').at(1));
  };
  CHECK(loss("--x x.npy --y y.npy --sample-weight doubled.npy") ==
        Approx(2 * loss("--x x.npy --y y.npy")).epsilon(1e-4));

  project.succeed("train net.yaml --output split --set fit.validation_split=0.25 --set fit.epochs=1");
  const Words row = split(split(project.read("split/history.csv"), '\n').at(1), ',');
  const Logs last_rows = load_model(project / "split/model.keras")
                             .evaluate(ops::slice(project.x, {.start = 30}), ops::slice(project.y, {.start = 30}));
  CHECK(std::stod(row.at(3)) == Approx(last_rows["loss"]));
  project.edit("{shape: [4]}", "{shape: [4], batch_size: 4}");
  project.refuses("check net.yaml --set fit.batch_size=4 --set fit.validation_split=0.05", {"38 rows", "batches of 4"});
}

TEST_CASE("a missing, cut or mismatched array is refused with its line and the cause", "[cli]") {
  const Project project;
  project.write("cut.npy", project.read("x.npy").substr(0, 300));
  save_arrays(project / "short.npy", ops::slice(project.y, {.stop = 39}));
  save_arrays(project / "wide.npy", ops::ones({40, 5}));
  save_arrays(project / "three.npy", ops::where(ops::equal(ops::arange(40), 38), 3, project.y));
  for (const auto& [arrays, cause] : std::vector<std::pair<std::string, std::string>>{
           {"x: none.npy, y: y.npy", "none.npy: there is no such file"},
           {"x: cut.npy, y: y.npy", "cut.npy: "},
           {"x: x.npy, y: short.npy", "short.npy has 39 rows, but x.npy has 40"},
           {"x: wide.npy, y: y.npy", "wide.npy has shape (40, 5), but the model's input 'input' takes (None, 4)"},
           {"x: x.npy, y: three.npy", "row 38 of three.npy holds 3"}}) {
    for (const auto& [section, line] : {std::pair("train", 14), std::pair("validation", 15)}) {
      project.write("net.yaml", config);
      project.edit(format_text("{}: {{x: x.npy, y: y.npy", section), format_text("{}: {{{}", section, arrays));
      project.refuses("train net.yaml", {format_text("net.yaml:{}: {}", line, cause)});
    }
  }
}

TEST_CASE("a wrong command line is refused by name", "[cli]") {
  const Project project;
  project.succeed("train net.yaml --output run");
  project.write("half.keras", project.read("run/model.keras").substr(0, 2000));
  for (const auto& [arguments, cause] : std::vector<std::pair<std::string, std::string>>{
           {"trian net.yaml", "no command 'trian'. Did you mean 'train'?"},
           {"train net.yaml --ouput b", "train has no option '--ouput'. Did you mean '--output'?"},
           {"train net.yaml more.yaml", "'more.yaml' is left over"},
           {"--quiet train net.yaml", "'--quiet' must come after a command"},
           {"train none.yaml", "none.yaml: there is no such file"},
           {"train net.yaml --set fit.epoch=3", "--set fit.epoch=3: fit has no argument 'epoch'"},
           {"train net.yaml --set fit.epochs=2.5", "whole number, got 2.5"},
           {"train net.yaml --set compile.optimizer.Adam.learning_rate=1e-3x", "expected a number, got '1e-3x'"},
           {"train net.yaml --output x.npy/run", "x.npy is a file"},
           {"train net.yaml --device gpu", "--device: "},
           {"train net.yaml --threads 1025", "--threads: the number of threads must be 1 to 1024"},
           {"train net.yaml --threads -1", "--threads: the number of threads must be 1 to 1024"},
           {"train net.yaml --device cuda", "cuda"},
           {"train run/model.keras", "not a config"},
           {"convert net.yaml net.pb", "must end with .keras, .onnx, .weights.h5 or .yaml"},
           {"summary net.yaml --plot=net.png", "must end in .svg"},
           {"summary net.yaml --plot absent/net.svg", "the folder absent does not exist"},
           {"evaluate run --x x.npy --y y.npy", "Name the model in it: run/model.keras"},
           {"evaluate half.keras --x x.npy --y y.npy", "half.keras: "},
           {"evaluate run/model.keras --x y.npy --y x.npy", "y.npy has shape (40,)"},
           {"predict run/model.keras --x x.npy --output p.txt", "p.txt: "},
           {"predict run/model.keras --x x.npy --output p.csv --keep id", "--keep needs a table"}}) {
    project.refuses(arguments, {cause});
  }
}

TEST_CASE("mistakes that Keras lets through are refused", "[cli]") {
  const Project project;
  std::string cause;
  SECTION("no softmax") {
    project.edit(", activation: softmax", "");
    cause =
        "'dense_1' has no activation that makes them. Give its last layer `activation: softmax`, or write the loss as "
        "`{SparseCategoricalCrossentropy: {from_logits: true}}`";
  }
  SECTION("three classes under a binary loss") {
    project.edit("units: 3, activation: softmax", "units: 1, activation: sigmoid");
    project.edit("sparse_categorical", "binary");
    cause = "of y.npy holds 2, but binary cross-entropy";
  }
  SECTION("NaN in the data") {
    save_arrays(project / "x.npy", ops::where(ops::equal(ops::reshape(ops::arange(160), {40, 4}), 30), NAN, project.x));
    cause = "net.yaml:14: row 7 of x.npy holds nan";
  }
  project.refuses("check net.yaml", {cause});
}

TEST_CASE("a run that diverges ends with status 1 and keeps its last good checkpoint", "[cli]") {
  const Project project;
  save_arrays(project / "one.npy", ops::ones({1, 1}));
  // Each step multiplies the weight's distance from 1 by -1000, so the loss is 1e36 at step 7 and overflows at step 8.
  project.write("net.yaml", R"(
model: {layers: [Dense: {units: 1, use_bias: false, kernel_initializer: zeros}]}
compile: {optimizer: {SGD: {learning_rate: 500.5}}, loss: mse}
data: {train: {x: one.npy, y: one.npy}}
fit: {epochs: 20})");
  const Outcome outcome = project.run("train net.yaml --quiet");
  CHECK(outcome.status == 1);
  CHECK_THAT(outcome.err, Says("infinite at step 1 of epoch 8"));
  CHECK(project.listing("runs/net") == Words{"checkpoint.weights.h5", "history.csv", "report.html"});
  CHECK(load_model(project / "runs/net/checkpoint.weights.h5").weights().at(0).item<double>() == Approx(1e21));
}

}  // namespace
}  // namespace lamina::test
