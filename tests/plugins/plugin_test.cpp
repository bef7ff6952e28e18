// --plugin, run as a user runs it.

#include <lamina/graph/ops.h>
#include <lamina/io/arrays.h>
#include <lamina/io/internal/configs.h>

#include <filesystem>

#include "../support/catch.h"
#include "../support/scratch.h"
#include "../support/tensors.h"

namespace lamina::test {
namespace {

using Words = std::vector<std::string>;

const std::string snake = build_path("examples/snake.so");
const std::string snake_config = source_path("examples/plugin/snake.yaml");

Outcome run_lamina(const Scratch& folder, Words arguments) {
  arguments.insert(arguments.begin(), build_path("lamina"));
  return run_program(arguments, folder / "");
}

std::string output_of(const Scratch& folder, const Words& arguments) {
  const Outcome outcome = run_lamina(folder, arguments);
  CAPTURE(arguments, outcome.err);
  REQUIRE(outcome.status == 0);
  CHECK_THAT(outcome.err, !Says("warning"));
  return outcome.out;
}

TEST_CASE("the example config trains with the example plugin, and every command takes it", "[registry]") {
  const Scratch folder;
  const std::string x = "/usr/share/datasets/fashion-mnist/t10k-images-idx3-ubyte.gz",
                    y = "/usr/share/datasets/fashion-mnist/t10k-labels-idx1-ubyte.gz";
  CHECK_THAT(output_of(folder, {"summary", snake_config, "--plugin", snake}), Says("Snake"));
  CHECK_THAT(output_of(folder, {"check", "--plugin", snake, snake_config}), Says("ready to train"));
  output_of(folder, {"train", snake_config, "--plugin", snake, "--set", "data.train={x: " + x + ", y: " + y + "}"});

  const Words evaluate = {"evaluate", "runs/snake/model.keras", "--x", x, "--y", y, "--json"};
  Words with_plugin = evaluate;
  with_plugin.insert(with_plugin.end(), {"--plugin", snake});
  CHECK(io::parse_json(output_of(folder, with_plugin), "output").at("accuracy").as_real() > 0.75);
  const Outcome without = run_lamina(folder, evaluate);
  CHECK(without.status == 2);
  CHECK_THAT(without.err, Says("there is no layer 'Snake'") && Says("--plugin"));
}

TEST_CASE("a plugin's kernel and gradient give the numbers of its formula", "[registry]") {
  const std::string device = GENERATE(from_range(devices));
  const Scratch folder;
  // By a bare name in the working folder, and twice.
  std::filesystem::copy_file(snake, folder / "my.so");
  const auto succeed = [&](Words arguments) {
    arguments.insert(arguments.end(), {"--plugin", "my.so", "--plugin", "./my.so", "--device", device});
    output_of(folder, arguments);
  };
  const Tensor x = seeded({8, 1}, 1);
  save_arrays(folder / "x.npy", x);
  save_arrays(folder / "zeros.npy", ops::zeros({8, 1}));
  folder.write("net.yaml", R"(
model: {layers: [Dense: {units: 1, use_bias: false, kernel_initializer: ones}, Snake: {frequency: 3}]}
compile: {optimizer: {SGD: {learning_rate: 0.25}}, loss: mse}
data: {train: {x: x.npy, y: zeros.npy}})");
  succeed({"train", "net.yaml"});
  succeed({"predict", "runs/net/model.keras", "--x", "x.npy", "--output", "y.npy"});

  const auto formula = [](const Tensor& z) { return z + ops::square(ops::sin(3 * z)) / 3; };
  const Tensor weight = 1 - 0.25 * ops::mean(2 * formula(x) * (1 + ops::sin(6 * x)) * x);
  CHECK(mismatch(load_array(folder / "y.npy"), formula(weight * x), 1e-5) == "");
}

TEST_CASE("a plugin's layer has traits and keywords, which hold in a saved model", "[registry][traits]") {
  const Scratch folder;
  const auto succeed = [&](Words arguments) {
    arguments.insert(arguments.end(), {"--plugin", build_path("tests/plugins/ids.so")});
    return output_of(folder, arguments);
  };
  // In float32, these ids would be rounded to even numbers.
  folder.write("rows.csv", "id,y\n16777217,1\n16777219,3\n16777217,1\n16777221,5\n");
  folder.write("net.yaml", R"(
model:
  layers: [Rank: {call: {first: 16777216}}, Dense: {units: 1, use_bias: false, kernel_initializer: ones}]
compile: {optimizer: sgd, loss: mse}
data: {train: {csv: rows.csv, target: y, features: [id], standardize: false}})");
  succeed({"train", "net.yaml"});
  succeed({"predict", "runs/net/model.keras", "--x", "rows.csv", "--output", "y.npy"});
  CHECK(mismatch(load_array(folder / "y.npy"), tensor({{1}, {3}, {1}, {5}})) == "");
  CHECK_THAT(succeed({"help", "call"}), Says("first"));
}

TEST_CASE("a plugin that cannot be used is refused with its path and the cause", "[registry]") {
  const Scratch folder;
  folder.write("text.so", std::string(100, 'x'));
  std::filesystem::copy_file(snake, folder / "cut.so");
  std::filesystem::resize_file(folder / "cut.so", 20'000);
  const std::string built = build_path("tests/plugins/");
  for (const auto& [plugin, cause] : std::vector<std::pair<std::string, std::string>>{
           {"none.so", "the plugin cannot be loaded"},
           {"text.so", "the plugin cannot be loaded"},
           {"cut.so", "the plugin cannot be loaded: the file is cut short"},
           {built + "no_entry.so", "this library is no plugin: it does not define lamina_register_plugin"},
           {built + "failing.so", "there is no kernel for 'no_such_op'"}}) {
    const Outcome outcome = run_lamina(folder, {"train", snake_config, "--plugin", snake, "--plugin", plugin});
    CHECK(outcome.status == 2);
    CHECK_THAT(outcome.err, Says(format_text("{}: {}", plugin, cause)));
    CHECK(split(outcome.err, '\n').size() == 1);
    CHECK(folder.listing() == Words{"cut.so", "text.so"});
  }
}

TEST_CASE("the arguments of a plugin's layer are checked like any others", "[registry]") {
  const Scratch folder;
  const Outcome outcome =
      run_lamina(folder, {"check", snake_config, "--plugin", snake, "--set", "model.layers.3.Snake.frequncy=2"});
  CHECK(outcome.status == 2);
  CHECK_THAT(outcome.err, Says("Snake has no argument 'frequncy'. Did you mean 'frequency'?"));
}

}  // namespace
}  // namespace lamina::test
