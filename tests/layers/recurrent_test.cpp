#include <lamina/graph/function.h>
#include <lamina/graph/gradient.h>
#include <lamina/io/yaml.h>
#include <lamina/layers/dense.h>
#include <lamina/layers/normalization.h>
#include <lamina/layers/recurrent.h>
#include <lamina/training/model.h>

#include "../support/catch.h"
#include "../support/lambda_layer.h"
#include "../support/scratch.h"
#include "../support/tensors.h"

namespace lamina::test {
namespace {

using T = const Tensor&;
using Numbers = std::vector<double>;

struct SumCellOptions {
  LAMINA_LAYER_OPTIONS()
};

/// A user's own cell. Its state is the sum so far, its output ten times that, and it counts its steps.
struct SumCellBody : LayerBody<SumCellOptions>, Cell {
  static constexpr auto class_name = "SumCell";
  Variable steps;

  void build(const Shape& /*input*/) override {
    steps = add_weight({.shape = {}, .initializer = "zeros", .trainable = false, .name = "steps"});
  }
  std::vector<Shape> state_shapes() const override { return {{1}}; }
  Tensors call_many(const Tensors& inputs, const CallArgs& args) override {
    if (args.training) steps.assign_add(1);
    const Tensor sum = inputs[1] + inputs[0];
    return {sum * 10, sum};
  }
};
using SumCell = LayerOf<SumCellBody>;

Tensor steps_of(const std::vector<float>& values) { return tensor(values, {1, values.size(), 1}); }
Tensor mask_of(const NestedValues& values) { return tensor(values, DType::boolean); }
Layer layer_of(const std::string& yaml) { return Layer::from_config(parse_yaml(yaml)); }

TEST_CASE("RNN runs a user's cell, in both directions and past masked steps", "[recurrent]") {
  const Tensor x = steps_of({1, 2, 4, 8}), mask = mask_of({{0, 1, 0, 1}});
  const auto run = [&](RNNOptions options, const CallArgs& args) {
    options.cell = SumCell();
    const RNN rnn(options);
    Tensors eager = rnn({x}, args);
    CHECK(mismatch(function([&](T y) -> Tensors { return rnn({y}, args); })(x), eager) == "");
    return eager;
  };
  CHECK(mismatch(run({.return_state = true}, {}), {tensor({{150}}), tensor({{15}})}) == "");
  CHECK(mismatch(run({.return_sequences = true, .go_backwards = true}, {})[0], steps_of({80, 120, 140, 150})) == "");
  CHECK(mismatch(run({.return_sequences = true}, {.mask = mask, .initial_state = tensor({{100}})})[0],
                 steps_of({0, 1020, 1020, 1100})) == "");
  CHECK(mismatch(run({.return_sequences = true, .zero_output_for_mask = true}, {.mask = mask})[0],
                 steps_of({0, 20, 0, 100})) == "");
  CHECK(mismatch(run({.go_backwards = true}, {.mask = mask})[0], tensor({{100}})) == "");

  const SumCell first, second;
  const RNN stacked({.cell = StackedRNNCells({.cells = {first, second}}), .return_state = true});
  CHECK(mismatch(function([&](T y) -> Tensors { return stacked({y}, {.training = true}); })(x),
                 {tensor({{2600}}), tensor({{15}}), tensor({{260}})}) == "");
  CHECK(first->steps.item<int>() == 4);
  CHECK(stacked.updates().size() == 2);
}

TEST_CASE("a whole pass of a built-in cell gives what its single steps give", "[recurrent]") {
  const std::string yaml =
      GENERATE("LSTMCell: {units: 5}", "GRUCell: {units: 5}", "GRUCell: {units: 5, use_bias: false}",
               "GRUCell: {units: 5, reset_after: false}", "SimpleRNNCell: {units: 5}");
  CAPTURE(yaml);
  const Layer cell = layer_of(yaml);
  const RNN rnn({.cell = cell, .return_state = true});
  const Tensor x = seeded({2, 3, 4}, 1);
  Tensors states(rnn({x}).size() - 1, seeded({2, 5}, 2));
  const Tensors whole = rnn({x}, {.mask = mask_of({{1, 0, 1}, {1, 0, 1}}), .initial_state = states});
  Tensors results;
  for (const int time : {0, 2}) {
    states.insert(states.begin(), ops::squeeze(ops::slice(x, {.axis = 1, .start = time, .stop = time + 1}), 1));
    results = cell(states);
    states.assign(results.begin() + 1, results.end());
  }
  CHECK(mismatch(whole, results, 1e-6) == "");
}

TEST_CASE("a recurrent layer's dropout masks last for the whole sequence", "[recurrent]") {
  const std::string name = GENERATE("SimpleRNN", "LSTM", "GRU");
  const bool is_recurrent = GENERATE(false, true);
  CAPTURE(name, is_recurrent);
  const Layer rnn = layer_of(
      format_text("{}: {{units: 40, seed: 1, dropout: 0.5, recurrent_dropout: {}}}", name, is_recurrent ? 0.5 : 0.0));
  const Tensor x = seeded({1, 4, 400}, 1) / 10;
  const auto step = function([&](T y, bool training) {
    const GradientTape tape;
    return ops::cast(ops::equal(tape.gradient(rnn(y, {.training = training}), y), 0), DType::float32);
  });
  const Tensor dropped = step(x, true);
  CHECK(ops::max(ops::var(ops::slice(dropped, {.axis = 1, .start = 1}), {.axis = 1})).item<double>() == 0);
  // With a mask for each gate, a feature is lost only where all of them drop it.
  const double expected = !is_recurrent || name == "SimpleRNN" ? 0.5 : (name == "GRU" ? 0.125 : 0.0625);
  CHECK(ops::mean(ops::slice(dropped, {.axis = 1, .start = -1})).item<double>() ==
        Approx(expected).margin(expected * 0.6));
  CHECK(mismatch(step(x, true), dropped) != "");
  CHECK(ops::max(step(x, false)).item<double>() == 0);
}

TEST_CASE("a stateful layer goes on from its last call until it is reset", "[recurrent]") {
  const RNN rnn({.cell = SumCell(), .stateful = true});
  const Sequential model({Input({.shape = {unknown, 1}, .batch_size = 1}), rnn});
  CHECK(model(steps_of({1, 2})).item<int>() == 30);
  CHECK(model.predict(steps_of({4}))[0].item<int>() == 70);
  model.reset_state();
  CHECK(model(steps_of({4})).item<int>() == 40);
  CHECK_THAT(refusal([&] { rnn(ops::zeros({2, 1, 1})); }), Says("every batch must have 1 rows, got 2"));
  CHECK_THAT(refusal([] {
               Sequential({Input({.shape = {3, 1}}), GRU({.units = 1, .stateful = true})});
             }),
             Says("'batch_size'"));
}

TEST_CASE("an LSTM predicts on 200 lengths, and its second pass traces nothing", "[recurrent][function]") {
  const LSTM lstm({.units = 2});
  int calls = 0;
  const Sequential model(
      {Input({.shape = {unknown, 3}}), lambda_layer("counted", [&](T x) { return ++calls, lstm(x); }, {lstm})});
  const Tensor x = seeded({1, 200, 3}, 1);
  const LSTM all_steps({.units = 2, .return_sequences = true});
  all_steps(x);
  for (size_t i = 0; i < 3; ++i) all_steps.weights()[i].assign(lstm.weights()[i]);
  const Tensor expected = ops::squeeze(all_steps(x), 0);
  for (int pass = 0; pass < 2; ++pass) {
    const int before = calls;
    Tensors found;
    for (int length = 1; length <= 200; ++length)
      found.push_back(model.predict(ops::slice(x, {.axis = 1, .stop = length}))[0]);
    CHECK(mismatch(ops::concatenate(found), expected, 1e-6) == "");
    CHECK(calls - before <= (pass == 0 ? 3 : 0));
  }
}

TEST_CASE("TimeDistributed updates batch normalization once for each time step", "[recurrent][tracker]") {
  const Dim length = GENERATE(Dim(2), unknown);
  const BatchNormalization bn({.momentum = 0.5});
  const Sequential model({Input({.shape = {length, 1}}), TimeDistributed({.layer = bn})});
  const auto step = function([&](T x) { model(x, {.training = true}); }, {.input_signature = Specs{{{2, length, 1}}}});
  step(tensor({{{1}, {10}}, {{3}, {14}}}));
  CHECK(Numbers{bn.weights()[2].item<double>(), bn.weights()[3].item<double>()} == Numbers{6.5, 2.5});
  // A loop is one update, of both statistics.
  CHECK(model.updates(UpdateKind::conditional).size() == (length.known() ? 4 : 1));
}

TEST_CASE("recurrent layers refuse what does not fit, by name", "[recurrent]") {
  const Tensor x = ops::zeros({2, 3, 4});
  const LSTM lstm({.units = 5, .name = "memory"});
  CHECK_THAT(refusal([&] {
               lstm(ops::zeros({2, 4}));
             }),
             Says("LSTM 'memory': it needs inputs of shape (batch, time, features)"));
  CHECK_THAT(refusal([&] {
               lstm(x, {.initial_state = ops::zeros({2, 5})});
             }),
             Says("it has 2 states, but 'initial_state' has 1"));
  CHECK_THAT(refusal([&] {
               lstm(x, {.initial_state = Tensors(2, ops::zeros({2, 4}))});
             }),
             Says("(2, 5), but 'initial_state' has (2, 4)"));
  CHECK_THAT(refusal([&] { lstm(x, {.mask = mask_of({{1, 1}, {1, 1}})}); }), Says("mask of shape (batch, time)"));
  CHECK_THAT(refusal([&] { lstm(x, {.use_causal_mask = true}); }), Says("its call takes no 'use_causal_mask'"));
  CHECK_THAT(refusal([&] { lstm(ops::zeros({2, 0, 4})); }), Says("at least one time step"));
  CHECK_THAT(refusal([&] { lstm(ops::zeros({2, 3, 7})); }), Says("was built for inputs"));
  CHECK_THAT(refusal([] { RNN({.cell = Dense({.units = 1})}); }), Says("is no cell"));
  CHECK_THAT(refusal([] { Bidirectional({.layer = Dense({.units = 1})}); }), Says("needs a recurrent layer"));
  CHECK_THAT(refusal([&] { Bidirectional({.layer = lstm, .backward_layer = GRU({.units = 5})}); }),
             Says("'go_backwards'"));
}

}  // namespace
}  // namespace lamina::test
