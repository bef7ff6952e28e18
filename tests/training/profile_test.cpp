// train --profile. Times differ from run to run, so only what they must add up to is checked.

#include <lamina/graph/control_flow.h>
#include <lamina/graph/function.h>
#include <lamina/graph/internal/functions.h>
#include <lamina/graph/internal/ops.h>
#include <lamina/graph/kernel.h>
#include <lamina/io/arrays.h>
#include <lamina/io/internal/configs.h>
#include <lamina/training/internal/report.h>
#include <lamina/training/model.h>

#include <map>
#include <sstream>
#include <thread>

#include "../cpu/oracle.h"
#include "../support/catch.h"
#include "../support/scratch.h"
#include "../support/tensors.h"
#include "backends/cpu/runtime/threads.h"
#include "ops/conv.h"
#include "ops/matmul.h"

namespace lamina::test {
namespace {

using cpu_test::ThreadCountScope;
using detail::Profile;
using detail::ProfiledStep;
using Words = std::vector<std::string>;

/// 32 pictures in batches of 8.
struct ProfiledProject : Scratch {
  explicit ProfiledProject(const std::string& dense_name = "hidden") {
    save_arrays(*this / "x.npy", seeded({32, 10, 10, 20}, 1));
    save_arrays(*this / "y.npy", seeded({32, 3}, 2));
    write("net.yaml", R"(seed: 1
compile: {optimizer: sgd, loss: mse}
data:
  train: {x: x.npy, y: y.npy}
  validation: {x: x.npy, y: y.npy}
fit: {batch_size: 8}
model:
  input: {shape: [10, 10, 20]}
  layers:
    - Conv2D: {filters: 24, kernel_size: 3, use_bias: false, name: conv}
    - BatchNormalization: {name: bn}
    - Flatten
    - Dense: {units: 100, use_bias: false, name: )" +
                          dense_name + "}\n    - Dense: {units: 3, name: head}\n");
  }

  Outcome train(const std::string& flags) const {
    return run_program(split(build_path("lamina|train|net.yaml|--quiet|") + flags, '|'), *this / "");
  }
  /// Returns standard output.
  std::string profile(const std::string& flags = "--profile") const {
    const Outcome outcome = train(flags);
    REQUIRE(outcome.err.empty());
    REQUIRE(outcome.status == 0);
    return outcome.out;
  }
  Config trace() const { return io::parse_json(read("runs/net/trace.json"), "trace.json"); }
};

struct TableRow {
  double calls, ms, share, gflops, megabytes, gigabytes_a_second, threads, modelled_ms;
  std::string name;
};

std::vector<TableRow> rows_of(const std::string& output, const std::string& heading) {
  const size_t start = output.find("  " + heading + "\n");
  REQUIRE(start != std::string::npos);
  std::istringstream lines(output.substr(start + heading.size() + 3));
  std::vector<TableRow> rows;
  for (std::string line; std::getline(lines, line) && !line.empty();) {
    std::istringstream cells(line);
    TableRow& row = rows.emplace_back();
    char percent_sign = 0;
    cells >> row.calls >> row.ms >> row.share >> percent_sign >> row.gflops >> row.megabytes >>
        row.gigabytes_a_second >> row.threads >> row.modelled_ms >> std::ws;
    REQUIRE(!std::getline(cells, row.name).fail());
  }
  return rows;
}

Words names_in(const std::vector<TableRow>& rows) {
  Words names;
  for (const TableRow& row : rows) names.push_back(row.name);
  return names;
}

/// The sum of one of the kernels' `args` over the trace, by layer.
std::map<std::string, double> sums_by_layer(const Config& trace, const char* key) {
  std::map<std::string, double> sums;
  for (const Config& event : trace.at("traceEvents").items()) {
    if (const Config* args = event.find("args")) sums[args->at("layer").as_text()] += args->at(key).as_real();
  }
  return sums;
}

int64_t traced_steps(const Config& trace) {
  return std::ranges::count_if(trace.at("traceEvents").items(),
                               [](const Config& event) { return event.at("cat") == "step"; });
}

TEST_CASE("--profile prints the kernels and the layers, slowest first, and they add up", "[profile]") {
  const ProfiledProject project;
  const std::string output = project.profile();
  const Config totals = project.trace().at("otherData");
  for (const char* heading : {"kernel", "layer"}) {
    const std::vector<TableRow> rows = rows_of(output, heading);
    CHECK(std::ranges::is_sorted(rows, std::greater(), &TableRow::ms));
    double ms = 0;
    for (const TableRow& row : rows) ms += row.ms;
    CHECK(ms == Approx(totals.at("kernels_ms").as_real()).margin(1e-4 * rows.size()));
  }
  CHECK(totals.at("kernels_ms").as_real() <= totals.at("step_ms").as_real());
  CHECK_THAT(output, Says("8x10x10x20 3x3x20x24") && Says("Outside kernels") && Says("A model of 64 cores"));
  const Words layers = names_in(rows_of(output, "layer"));
  for (const char* name : {"conv", "bn", "hidden", "head", "loss and metrics", "optimizer/head"}) {
    CAPTURE(name);
    CHECK(std::ranges::count(layers, name) == 1);
  }
}

TEST_CASE("a profile counts a layer's operations and bytes in all its passes", "[profile]") {
  const ProfiledProject project;
  project.profile();
  const Config trace = project.trace();
  REQUIRE(traced_steps(trace) == 3);
  // The first layer needs no gradient for its input. What is fused with the products adds a little.
  const double conv = 2 * 2.0 * (8 * 8 * 8 * 24) * (3 * 3 * 20), dense = 3 * 2.0 * 8 * (8 * 8 * 24) * 100;
  const auto operations = sums_by_layer(trace, "operations");
  CHECK(operations.at("conv") / 3 == Approx(conv).epsilon(0.02));
  CHECK(operations.at("hidden") / 3 == Approx(dense).epsilon(0.02));
  CHECK(sums_by_layer(trace, "bytes").at("hidden") / 3 >= 3 * 4.0 * (8 * 1536 + 1536 * 100 + 8 * 100));
}

TEST_CASE("a profile leaves out the first of several steps, and its trace is bounded", "[profile]") {
  const auto [flags, steps, traced] = GENERATE(table<std::string, int, int>(
      {{"--set|fit.steps_per_epoch=1", 1, 1}, {"--set|fit.steps_per_epoch=2", 1, 1}, {"--set|fit.epochs=7", 27, 20}}));
  const ProfiledProject project;
  project.profile("--profile|" + flags);
  CHECK(project.trace().at("otherData").at("steps").as_integer() == steps);
  CHECK(traced_steps(project.trace()) == traced);
}

TEST_CASE("a layer's name breaks neither the trace nor the table", "[profile]") {
  const ProfiledProject project(R"("a\"}],\\ {} \n\e[2Jé")");
  const Words layers = names_in(rows_of(project.profile(), "layer"));
  CHECK(std::ranges::count(layers, R"(a"}],\ {} \x0a\x1b[2Jé)") == 1);
  CHECK(sums_by_layer(project.trace(), "bytes").contains("a\"}],\\ {} \n\x1b[2Jé"));
}

TEST_CASE("profiling, with plans for 64 threads, changes no weight", "[profile]") {
  const ProfiledProject project;
  CHECK_THAT(project.profile("--profile|--threads|1|--plan-threads|64"), !Says("rough"));
  CHECK(project.profile("--output|plain").empty());
  CHECK(std::ranges::count(project.listing("plain"), "trace.json") == 0);
  const auto weights = [&](const std::string& folder) {
    const Variables all = load_model(project / (folder + "/model.keras")).weights();
    return Tensors(all.begin(), all.end());
  };
  CHECK(mismatch(weights("runs/net"), weights("plain")) == "");
}

TEST_CASE("flags that do not go with --profile are refused", "[profile]") {
  const ProfiledProject project;
  const Words before = project.listing();
  for (const char* flags :
       {"--profile|--folds|2", "--profile|--sweep|seed=1,2", "--plan-threads|64", "--profile|--plan-threads|0"}) {
    const Outcome outcome = project.train(flags);
    CAPTURE(flags, outcome.err);
    CHECK(outcome.status == 2);
    CHECK(split(outcome.err, '\n').size() == 1);
    CHECK_THAT(outcome.err, Says("--profile") || Says("--plan-threads"));
  }
  CHECK(project.listing() == before);
}

template <class Definition>
double operations_of(Definition op, const std::vector<Shape>& shapes) {
  Specs inputs;
  for (const Shape& shape : shapes) inputs.push_back({shape});
  return detail::operation_count(std::make_shared<OpOf<Definition>>(std::move(op)), inputs);
}

TEST_CASE("products count two operations for each term", "[profile]") {
  CHECK(operations_of(prim::MatMul{}, {{2, 3, 5}, {2, 5, 7}}) == 2 * 2 * 3 * 5 * 7);
  CHECK(operations_of(prim::MatMul{true, true}, {{5, 3}, {7, 5}}) == 2 * 3 * 5 * 7);

  // Two groups, and a stride.
  const prim::Window window = {.sizes = {3, 3}, .strides = {2, 2}, .dilations = {1, 1}};
  const Shape x = {2, 9, 9, 6}, kernel = {3, 3, 3, 10}, y = {2, 4, 4, 10};
  const double expected = 2 * (2 * 4 * 4 * 10) * (3 * 3 * 3);
  CHECK(operations_of(prim::Conv{window}, {x, kernel}) == expected);
  CHECK(operations_of(prim::ConvInputGrad{window, x}, {y, kernel}) == expected);
  CHECK(operations_of(prim::ConvKernelGrad{window, kernel}, {x, y}) == expected);
}

TEST_CASE("a recurrence counts each of its steps", "[profile]") {
  // For each unit: four sums with the input, five activations, three products and a sum.
  CHECK(operations_of(prim::Recurrence{}, {{3, 7, 40}, {10, 40}, {3, 10}, {3, 10}}) == 7 * 3 * 10 * (2 * 40 + 13));
}

TEST_CASE("the kernels in a loop count as the loop's, and those outside a step not at all", "[profile]") {
  const auto power = function([](const Tensor& x, const Tensor& factors) {
    const auto round = [](const Tensors& now) -> Tensors { return {ops::matmul(now[0], now[1])}; };
    return detail::flat_scan(round, {x}, {factors}, false)[0];
  });
  const Tensor x = seeded({4, 4}, 1), factors = seeded({6, 4, 4}, 2);
  const Profile profile;
  power(x, factors);
  CHECK_THAT(refusal([&] { return detail::ProfileReport(profile); }), Says("no step"));
  for (int i = 0; i < 3; ++i) {
    const ProfiledStep step;
    power(x, factors);
  }
  power(x, factors);
  REQUIRE(profile.kernels().size() == 1);
  CHECK(profile.kernels()[0].op->name() == "scan");
  CHECK(profile.kernels()[0].calls == 2);
  CHECK(detail::ProfileReport(profile).operations_a_step() == 6 * 2 * 4 * 4 * 4);
}

struct SharesOut {
  static constexpr auto name = "test_shares_out";
  static constexpr auto effect = Effect::pure;
  LAMINA_OPTIONS((int64_t, tasks, 1), (int64_t, cycles, 1))
  static Spec infer(const Specs& inputs) { return inputs.at(0); }
};

TEST_CASE("the model gives shared work the threads that its tasks and its size allow", "[profile]") {
  KernelTable kernels("cpu");
  kernels.add<SharesOut>([](const SharesOut& op, const KernelRequest&) {
    return Kernel{[schedule = cpu::Schedule(op.tasks, op.cycles)](const KernelArgs&) {
      schedule.run([](int64_t, int) { std::this_thread::yield(); });
    }};
  });
  const auto speed_up = [](int64_t tasks, int64_t cycles) {
    const Profile profile;
    const auto run = function([&](const Tensor& x) -> Tensor { return record(SharesOut{tasks, cycles}, {x}); });
    {
      const ProfiledStep step;
      run(tensor(1));
    }
    const detail::Times& times = profile.kernels().at(0).times;
    if (times.serial == times.on_one_core) return 1.0;
    return (times.on_one_core - times.serial) / (times.on_modelled_cores - times.serial);
  };
  const ThreadCountScope threads(GENERATE(1, 2));
  constexpr int64_t plenty = int64_t{1} << 40;
  CHECK(speed_up(1, plenty) == 1);
  CHECK(speed_up(100, 100) == 1);
  CHECK(speed_up(7, plenty) == Approx(7));
  CHECK(speed_up(128, plenty) == Approx(64));
  CHECK(speed_up(66, plenty) == Approx(33));
  kernels.remove(SharesOut::name);
}

}  // namespace
}  // namespace lamina::test
