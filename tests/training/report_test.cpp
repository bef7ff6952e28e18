// tests/files/report.py checks what the page says.

#include <lamina/layers/dense.h>
#include <lamina/layers/normalization.h>
#include <lamina/training/model.h>
#include <lamina/training/summary.h>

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

TEST_CASE("a model's summary has its run's scores until it is trained again", "[training]") {
  const Scratch folder;
  const Sequential model({Input({.shape = {1}}), Dense({.units = 1})});
  model.compile({.optimizer = "sgd", .loss = "mse"});
  const Tensor x = tensor({{1}, {2}}), y = tensor({{10}, {20}});
  model.fit(x, y, {.epochs = 3, .verbose = false, .output = folder / "run"});
  CHECK_THAT(summary(model), Says("3 epochs") && Says("the mean, 15"));
  CHECK(summary(load_model(folder / "run/model.keras")) == summary(model));
  model.fit(x, y, {.verbose = false});
  CHECK_THAT(summary(model), !Says("epoch"));
}

}  // namespace
}  // namespace lamina::test
