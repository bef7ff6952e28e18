// NaN, infinities and no-data markers in the data of fit, evaluate and predict.

#include <lamina/layers/dense.h>
#include <lamina/training/model.h>
#include <lamina/training/predictor.h>

#include <cmath>

#include "../support/catch.h"
#include "../support/lambda_layer.h"
#include "../support/scratch.h"
#include "../support/tensors.h"

namespace lamina::test {
namespace {

const FitOptions without_progress = {.verbose = false};

/// It adds up the two values that `first` makes of a row.
Model adder(const std::function<Tensor(const Tensor&)>& first, const Loss& loss = "mse") {
  Sequential model(
      {Input({.shape = {2}}), lambda_layer("first", first), Dense({.units = 1, .kernel_initializer = "ones"})});
  model.compile({.optimizer = SGD({.learning_rate = 0}), .loss = loss});
  return model;
}

Tensor as_it_is(const Tensor& x) { return x; }

TEST_CASE("a gap in the data is refused with its place by fit, evaluate and predict", "[values]") {
  const double gap = GENERATE(NAN, HUGE_VAL, -3.4e38, 1e20);
  // The tanh would make an ordinary number of an infinity.
  const Model model = adder(ops::tanh);
  const Tensor good = ops::ones({3, 2}), bad = tensor({{1, 1}, {1, 1}, {1, gap}}), y = ops::ones({3});
  const auto names_it = Catch::Matches("row 2 of .* holds .* at \\[1\\], .* the model's output.*");
  CHECK_THAT(refusal([&] { model.predict(bad); }), names_it);
  CHECK_THAT(refusal([&] { Predictor(model).predict(bad); }), names_it);
  CHECK_THAT(refusal([&] { model.evaluate(bad, y); }), names_it);
  CHECK_THAT(refusal([&] { model.fit(bad, y, {.verbose = false, .validation_split = 0.3}); }), names_it);
  CHECK_THAT(refusal([&] {
               model.fit(good, y, {.verbose = false, .validation_data = Data{bad, y}});
             }),
             Says("row 2 of the validation x"));
  CHECK_THAT(refusal([&] {
               model.fit(good, tensor({1, gap, 1}), without_progress);
             }),
             Says("row 1 of y holds") && Says("the loss"));
  CHECK_THAT(refusal([&] {
               model.evaluate(good, y, {.sample_weight = tensor({1, gap, 1})});
             }),
             Says("row 1 of sample_weight"));
  CHECK(model.optimizer().iterations().item<int64_t>() == 0);

  const Dataset rows(Data{bad, y});
  CHECK_THAT(refusal([&] { model.predict(rows.map([](const Data& batch) { return batch; })); }), names_it);
  CHECK(model.evaluate(rows.take(2))["loss"] == Approx(std::pow(2 * std::tanh(1) - 1, 2)));
}

TEST_CASE("gaps that a model masks are fine, and the one that it misses is named", "[values]") {
  const Tensor x = tensor({{NAN, 2}, {3, NAN}}), marked = tensor({{-3e38, 2}, {3, -3e38}}), sums = tensor({{2}, {3}});
  const Model filling = adder([](const Tensor& v) { return ops::where(ops::equal(v, v), v, 0); });
  CHECK(mismatch(filling.predict(x)[0], sums) == "");
  CHECK(mismatch(Predictor(filling).predict(x)[0], sums) == "");
  CHECK(filling.fit(x, sums, without_progress)[0]["loss"] == 0);
  CHECK_THAT(refusal([&] {
               filling.predict(tensor({{NAN, 2}, {NAN, HUGE_VAL}}));
             }),
             Says("row 1 of x holds inf at [1]"));

  CHECK(mismatch(adder([](const Tensor& v) { return v * (v > -1e30); }).predict(marked)[0], sums) == "");
  CHECK(mismatch(adder([](const Tensor& v) { return ops::clip(v, 0, 9); }).predict(marked)[0], sums) == "");
  CHECK_THAT(refusal([&] { adder([](const Tensor& v) { return v * ops::equal(v, v); }).predict(x); }), Says("row 0"));
}

TEST_CASE("a gap that is dropped after a layer with weights spoils only training", "[values]") {
  const Layer first_step =
      lambda_layer("first_step", [](const Tensor& v) { return ops::slice(v, {.axis = 1, .stop = 1}); });
  const Sequential model({Input({.shape = {2, 1}}), Dense({.units = 1, .kernel_initializer = "ones"}), first_step});
  model.compile({.optimizer = "sgd", .loss = "mse"});
  const Tensor x = tensor({{{5}, {NAN}}}), y = tensor({{{5}}});
  CHECK(model.evaluate(x, y)["loss"] == 0);
  CHECK_THAT(refusal([&] { model.fit(x, y, without_progress); }), Says("row 0 of x holds nan at [1, 0]"));
}

TEST_CASE("targets that a loss or a weight of 0 masks may be missing", "[values]") {
  const Tensor x = ops::ones({2, 2}), y = tensor({{NAN}, {5}});
  const Loss known("Known", [](const Tensor& y_true, const Tensor& y_pred) {
    return ops::square(ops::where(ops::equal(y_true, y_true), y_true, y_pred) - y_pred);
  });
  CHECK(adder(as_it_is, known).fit(x, y, without_progress)[0]["loss"] == 4.5);
  CHECK(adder(as_it_is).fit(x, y, {.verbose = false, .sample_weight = tensor({0, 1})})[0]["loss"] == 4.5);
  CHECK_THAT(refusal([&] { adder(as_it_is).evaluate(x, y, {.sample_weight = tensor({1, 0})}); }), Says("row 0 of y"));
}

TEST_CASE("binary cross-entropy trains only on targets from 0 to 1, apart from those that do not count", "[values]") {
  const Model model = adder(as_it_is, BinaryCrossentropy({.from_logits = true}));
  const Tensor x = ops::zeros({3, 2}), y = tensor({0.25, 1, -1});
  CHECK_THAT(refusal([&] { model.fit(x, y, without_progress); }),
             Says("row 2 of y holds -1, but binary cross-entropy"));
  CHECK(model.fit(x, y, {.verbose = false, .sample_weight = tensor({1, 2, 0})})[0]["loss"] == Approx(std::log(2)));
}

}  // namespace
}  // namespace lamina::test
