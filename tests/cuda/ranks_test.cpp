// The program on two ranks, each with a double of its own.

#include <lamina/graph/error.h>
#include <lamina/io/arrays.h>

#include <algorithm>
#include <cmath>

#include "../support/catch.h"
#include "program.h"

namespace lamina::cuda_test {
namespace {

int count_of(const std::string& text, const std::string& part) {
  int count = 0;
  for (size_t place = text.find(part); place != std::string::npos; place = text.find(part, place + 1)) ++count;
  return count;
}

Words on_two_ranks(Words command) {
  command.insert(command.begin(), {"timeout", "600", test::source_path("tests/processes/on-ranks"), "2"});
  return command;
}

struct TwoRanks : Program {
  // Of the last batch's 3 rows, one rank has as many as in the other batches. Only the other needs a second plan.
  TwoRanks() {
    std::string table = "a,b,y\n";
    for (int row = 0; row < 15; ++row) table += format_text("{},{},{}\n", row % 4, row * row % 7, row % 3);
    folder.write("data.csv", table);
    folder.write("train.yaml", R"(
model: {input: {shape: [2]}, layers: [Dense: {units: 3}, BatchNormalization: {synchronized: true}, Dense: {units: 1}]}
compile: {optimizer: {SGD: {learning_rate: 0.1}}, loss: mse}
data: {train: {csv: data.csv, target: y}}
fit: {batch_size: 4, epochs: 3}
seed: 1
)");
  }

  Outcome train_on(int ranks, Words variables) const {
    std::filesystem::remove_all(folder / "run");
    variables.insert(variables.end(),
                     {"LAMINA_TF32=0", "LAMINA_DOUBLE_LOG=1", "LAMINA_CUDA_CACHE=" + double_folder() + "/cache"});
    const Words command = {program_path(), "train", "train.yaml", "--output", "run", "--device", "cuda"};
    return run(variables, ranks == 1 ? command : on_two_ranks(command));
  }

  std::vector<double> losses() const {
    const Words lines = test::split(folder.read("run/history.csv"), '\n'), names = test::split(lines.at(0), ',');
    const auto column = std::find(names.begin(), names.end(), "loss") - names.begin();
    std::vector<double> all;
    for (size_t epoch = 0; epoch < 3; ++epoch)
      all.push_back(std::stod(test::split(lines.at(1 + epoch), ',').at(column)));
    return all;
  }
};

TEST_CASE_METHOD(TwoRanks, "two ranks on cuda match one process, through NCCL and through the host", "[cuda]") {
  if (lacks_double()) return;
  REQUIRE(train_on(1, {}).status == 0);
  const std::vector<double> expected = losses();
  struct Way {
    Words variables;
    bool is_direct;
    std::string warning;
  };
  const std::string two_gpus = "LAMINA_DOUBLE_DEVICES=2";
  std::vector<Way> ways = {{{}, false, "the ranks 0 and 1 share a GPU"},
                           {{two_gpus, "LAMINA_CUDA_OFF=nccl"}, false, ""}};
#if __has_include(<nccl.h>)
  ways.push_back({{two_gpus}, true, ""});
  ways.push_back({{two_gpus, "LAMINA_DOUBLE_FAULT=no_connection"}, false, "NCCL failed in connecting the GPUs"});
  ways.push_back({without("libnccl.so.2"), false, "NCCL 2 is missing"});
  ways.back().variables.push_back(two_gpus);
#else
  ways.push_back({{two_gpus}, false, "built without nccl.h"});
#endif
  for (const Way& way : ways) {
    const Outcome outcome = train_on(2, way.variables);
    INFO(to_text(way.variables) << "\n"
                                << outcome.err.substr(outcome.err.size() - std::min<size_t>(outcome.err.size(), 2000)));
    REQUIRE(outcome.status == 0);
    const std::vector<double> found = losses();
    for (size_t epoch = 0; epoch < found.size(); ++epoch) CHECK(std::abs(found[epoch] / expected[epoch] - 1) < 1e-5);
    CHECK((count_of(outcome.err, "double: sum over the ranks") > 0) == way.is_direct);
    CHECK((count_of(outcome.err, "double: captured sum over the ranks") > 0) == way.is_direct);
    CHECK(count_of(outcome.err, "go through the host") == (way.warning.empty() ? 0 : 1));
    CHECK_THAT(outcome.err, Says(way.warning));
  }
}

TEST_CASE_METHOD(TwoRanks, "a rank whose GPU fails leaves no other GPU waiting for a sum", "[cuda]") {
  if (lacks_double()) return;
  // Only the last rank has the row with the index 9, and its GPU finds that out after sums have begun.
  save_arrays(folder / "x.npy", tensor({{0}, {1}, {2}, {1}, {0}, {1}, {2}, {9}, {0}, {1}}));
  folder.write("train.yaml", R"(
model: {input: {shape: [1]}, layers: [ReLU, Embedding: {input_dim: 3, output_dim: 1}, Flatten]}
compile: {optimizer: sgd, loss: mse}
data: {train: {x: x.npy, y: x.npy}}
fit: {batch_size: 2, epochs: 3, shuffle: false}
)");
  const Outcome outcome = train_on(2, {"LAMINA_DOUBLE_DEVICES=2"});
  CHECK(outcome.status == 2);
  CHECK_THAT(outcome.err, Says("rank 1: ") && Says("index 9 is out of range"));
}

TEST_CASE_METHOD(TwoRanks, "ranks on different devices are refused", "[cuda]") {
  if (lacks_double()) return;
  const Outcome outcome =
      run({"LAMINA_CUDA_CACHE=" + double_folder() + "/cache"},
          on_two_ranks({"sh", "-c",
                        R"(LAMINA_DOUBLE_NO_DEVICE=$OMPI_COMM_WORLD_RANK exec "$0" train train.yaml --output run)",
                        program_path()}));
  CHECK(outcome.status == 2);
  CHECK_THAT(outcome.err, Says("'the device' is") && Says("on rank 0"));
}

}  // namespace
}  // namespace lamina::cuda_test
