// A host program whose C library writes 1234.5 as 1.234,5. saving_test.cpp does the same for C++'s streams.

#include <lamina/io/arrays.h>
#include <lamina/training/job.h>

#include <clocale>
#include <cstdlib>

#include "../support/catch.h"
#include "../support/scratch.h"

namespace lamina::test {
namespace {

/// Compiles its own locale, since a system may have none.
class CommaCLocale {
 public:
  explicit CommaCLocale(const Scratch& folder) {
    folder.write("ascii", "<code_set_name> ANSI_X3.4-1968\nCHARMAP\n<U0000>..<U007F> \\x00\nEND CHARMAP\n");
    folder.write("numbers", "LC_NUMERIC\ndecimal_point \",\"\nthousands_sep \".\"\ngrouping 3\nEND LC_NUMERIC\n");
    run_program({"/usr/bin/localedef", "-c", "-f", "./ascii", "-i", "./numbers", "./comma"}, folder / "");
    setenv("LOCPATH", (folder / "").c_str(), 1);
    std::setlocale(LC_NUMERIC, "comma");
    unsetenv("LOCPATH");
  }
  ~CommaCLocale() { std::setlocale(LC_NUMERIC, "C"); }
  CommaCLocale(const CommaCLocale&) = delete;
  CommaCLocale& operator=(const CommaCLocale&) = delete;
};

TEST_CASE("0.5 is one half in YAML, JSON and CSV whatever the C locale, and is written with a dot", "[training]") {
  const Scratch folder;
  const CommaCLocale locale(folder);
  REQUIRE(std::to_string(0.5) == "0,500000");
  folder.write("rows.csv", "x,y\n0.5,0.75\n0.5,0.75\n");
  const std::string config = folder.write("net.yaml", R"(
model: {layers: [Rescaling: {scale: 0.5}, Dense: {units: 1, kernel_initializer: ones}]}
compile: {optimizer: {SGD: {learning_rate: 0}}, loss: mse}
data: {train: {csv: rows.csv, target: y, standardize: false}}
output: run)");
  Job(config, {.overrides = {"model.layers.0.Rescaling.offset=2.5e-1"}, .verbose = false}).train();
  CHECK_THAT(folder.read("run/history.csv"), Says("\n0,0.0625,"));
  CHECK_THAT(folder.read("run/report.html"), Says("loss at epoch 1: 0.0625") && Says("offset: 0.25"));
  save_arrays(folder / "y.csv", load_model(folder / "run/model.keras").predict(tensor({2469})));
  CHECK_THAT(folder.read("y.csv"), Says("\n1234.75\n"));
}

}  // namespace
}  // namespace lamina::test
