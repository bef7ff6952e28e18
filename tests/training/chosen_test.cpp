#include <lamina/training/job.h>
#include <lamina/training/sources.h>

#include "../support/catch.h"
#include "../support/scratch.h"

namespace lamina::test {
namespace {

TEST_CASE("A job of a source alone trains as its written config does", "[chosen]") {
  const Scratch scratch;
  std::string rows = "size,grade\n";
  for (int i = 0; i < 90; ++i) rows += format_text("{},{}\n", i * 37 % 90 + 0.5, 1 + i * 37 % 90 / 30);
  const Source source = {.csv = scratch.write("rows.csv", rows), .target = "grade"};
  CHECK(refusal([&] { Job(source, {}).train(); }).find("needs an 'output'") != std::string::npos);

  const Job job(source, {.overrides = {"fit.epochs=3"}, .output = scratch / "first", .verbose = false});
  CHECK_FALSE(job.choice().empty());
  CHECK(job.config().at("compile").at("loss") == Config("sparse_categorical_crossentropy"));
  const History history = job.train();
  CHECK(history.size() == 3);
  CHECK(class_names(job.model()) == std::vector<std::string>{"1", "2", "3"});

  const Job again(scratch / "first/config.yaml", {.output = scratch / "second", .verbose = false});
  CHECK(again.choice().empty());
  CHECK(again.train().back()["val_loss"] == history.back()["val_loss"]);
}

}  // namespace
}  // namespace lamina::test
