// What the graph says of a model's outputs, and the setups that fit refuses because of it.

#include <lamina/federated/averaging.h>
#include <lamina/graph/function.h>
#include <lamina/layers/dense.h>
#include <lamina/layers/dropout.h>

#include <cmath>
#include <thread>

#include "../support/catch.h"
#include "../support/lambda_layer.h"
#include "../support/scratch.h"
#include "../support/tensors.h"
#include "core/model/output_kinds.h"

namespace lamina::test {
namespace {

using Form = detail::OutputKind::Form;
using Head = std::function<Tensor(const Tensor&)>;

const FitOptions silently = {.verbose = false};

Sequential ending_in(const Head& head, int units = 4) {
  return Sequential({Input({.shape = {2}}), Dense({.units = units, .name = "scores"}), lambda_layer("head", head)});
}

TEST_CASE("an output's kind follows from its activation, through nesting and dropout", "[output kinds]") {
  for (const auto& [form, names] : std::vector<std::pair<Form, std::vector<const char*>>>{
           {Form::scores, {"linear", "tanh", "elu", "selu", "gelu", "silu", "leaky_relu", "log_softmax", "hard_tanh"}},
           {Form::rectified, {"relu", "relu6"}},
           {Form::positive, {"softplus", "exponential", "sparsemax"}},
           {Form::probabilities, {"sigmoid", "hard_sigmoid", "keras2_hard_sigmoid", "sparse_sigmoid"}},
           {Form::softmax, {"softmax"}}}) {
    for (const char* name : names) {
      CAPTURE(name);
      const Sequential inner({Dense({.units = 3, .activation = name}), Dropout({.rate = 0.5})});
      CHECK(detail::kind_of(Sequential({Input({.shape = {2}}), inner}), 0).form == form);
    }
  }
}

TEST_CASE("probabilities that ops compute are never taken for scores", "[output kinds]") {
  const ops::ReduceOptions row = {.axis = -1, .keepdims = true};
  const auto form = [](const Head& head) { return detail::kind_of(ending_in(head), 0).form; };
  using X = const Tensor&;
  CHECK(form([](X x) { return 1 - ops::sigmoid(x); }) == Form::probabilities);
  CHECK(form([](X x) { return (ops::tanh(x) + 1) / 2; }) == Form::probabilities);
  CHECK(form([](X x) { return ops::clip(x, 0, 1); }) == Form::probabilities);
  CHECK(form([](X x) { return (ops::softmax(x) + ops::softmax(-x) + ops::softmax(2 * x)) / 3; }) ==
        Form::probabilities);
  CHECK(form([&](X x) { return ops::mean(ops::sigmoid(x), row); }) == Form::probabilities);
  CHECK(form([](X x) {
          return ops::cast(ops::reshape(ops::softmax(x), {-1, 1, 4}), DType::float64);
        }) == Form::softmax);
  CHECK(form([](X x) { return function([](X y) { return ops::softmax(y); })(x); }) == Form::softmax);
  CHECK(form([](X x) { return ops::exp(ops::log_softmax(x)); }) == Form::positive);
  CHECK(form([&](X x) { return ops::relu(x) / ops::sum(ops::relu(x), row); }) == Form::positive);
  CHECK(form([&](X x) { return ops::mean(x, row); }) == Form::scores);
  CHECK(form([](X x) { return ops::softmax(ops::expand_dims(x, -1)); }) == Form::softmax_of_one_unit);
}

TEST_CASE("one unit is cut at 0 only where it is a logit or a margin", "[output kinds][threads]") {
  const auto threshold = [](const char* activation, const std::optional<Loss>& loss) {
    const Sequential model({Input({.shape = {2}}), Dense({.units = 1, .activation = activation})});
    if (loss) model.compile({.loss = *loss});
    std::array<double, 4> found = {};
    std::vector<std::thread> threads;
    threads.reserve(found.size());
    for (double& each : found) threads.emplace_back([&] { each = detail::threshold_of(model, 0); });
    for (std::thread& thread : threads) thread.join();
    CHECK(std::ranges::count(found, found[0]) == 4);
    return found[0];
  };
  const Loss of_logits = BinaryCrossentropy({.from_logits = true});
  CHECK(threshold("linear", of_logits) == 0);
  CHECK(threshold("tanh", "hinge") == 0);
  CHECK(threshold("linear", std::nullopt) == 0);
  CHECK(threshold("sigmoid", of_logits) == 0.5);
  CHECK(threshold("sigmoid", "hinge") == 0.5);
  CHECK(threshold("sigmoid", std::nullopt) == 0.5);
  CHECK(threshold("linear", "mse") == 0.5);
}

TEST_CASE("fit refuses a cross-entropy on scores, which evaluate takes", "[output kinds]") {
  const Sequential model = ending_in([](const Tensor& x) { return x; });
  model.compile({.optimizer = "sgd", .loss = "sparse_categorical_crossentropy"});
  const Tensor x = ops::zeros({8, 2}), y = ops::zeros({8});
  CHECK_THAT(refusal([&] { model.fit(x, y, silently); }), Says("'head' has no activation") && Says("from_logits"));
  const federated::Averaging clients(model, 2, [&](int) { return Dataset(Data{x, y}); }, {});
  CHECK_THAT(refusal([&] { clients.fit(silently); }), Says("'head' has no activation"));
  CHECK(model.optimizer().iterations().item<int64_t>() == 0);
  CHECK(model.evaluate(x, y)["loss"] == Approx(std::log(4)));
}

TEST_CASE("fit refuses a loss that reaches no trainable weight, whatever the penalties", "[output kinds]") {
  const Layer dense = Dense({.units = 2, .kernel_regularizer = regularizers::L2()});
  const Sequential model({Input({.shape = {2}}), dense});
  const Tensor ones = ops::ones({8, 2});
  const Loss stepped("Stepped", [](const Tensor&, const Tensor& y) { return ops::cast(ops::argmax(y), y.dtype()); });
  model.compile({.optimizer = "adam", .loss = stepped});
  CHECK_THAT(refusal([&] { model.fit(ones, ones, silently); }), Says("gives no trainable weight a gradient"));

  model.compile({.optimizer = "adam", .loss = "mse"});
  model.fit(ones, ones, silently);
  dense.set_trainable(false);
  CHECK_THAT(refusal([&] { model.fit(ones, ones, silently); }), Says("no trainable weights"));
  CHECK(model.optimizer().iterations().item<int64_t>() == 1);
}

}  // namespace
}  // namespace lamina::test
