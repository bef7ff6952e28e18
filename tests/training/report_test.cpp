// tests/files/report.py checks what the page says.

#include <lamina/layers/normalization.h>
#include <lamina/training/model.h>

#include "../support/catch.h"
#include "../support/scratch.h"

namespace lamina::test {
namespace {

TEST_CASE("fit with an output writes a report, whose inference leaves the model as it was", "[training]") {
  const Scratch folder;
  const BatchNormalization norm({.momentum = 0.5});
  const Tensor x = Input({.shape = {1}});
  const Model model(x, norm(x, {.training = true}));
  model.compile({.optimizer = "sgd", .loss = "hinge"});
  model.fit(tensor({{10}, {14}}), tensor({-1, 1}), {.verbose = false, .output = folder / "run"});
  CHECK_THAT(folder.read("run/report.html"), Says("the 2 training rows: 2 of 2 right") && Says("batch_size: 32"));
  // A second update would make it 9.
  CHECK(norm.weights().at(2).item<float>() == 6);
}

}  // namespace
}  // namespace lamina::test
