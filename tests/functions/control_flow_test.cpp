#include <lamina/graph/control_flow.h>
#include <lamina/graph/function.h>
#include <lamina/graph/gradient.h>
#include <lamina/layers/dense.h>
#include <lamina/layers/network.h>
#include <lamina/layers/normalization.h>
#include <lamina/training/model.h>

#include <map>

#include "../support/catch.h"
#include "../support/lambda_layer.h"
#include "../support/probe_ops.h"
#include "../support/tensors.h"

namespace lamina::test {
namespace {

using T = const Tensor&;
using X = const Tensors&;
using Numbers = std::vector<double>;
using Floats = std::vector<float>;

/// Runs the test twice: on `callable` as it is, and compiled.
template <class Callable>
auto eager_and_compiled(Callable callable) {
  std::function eager(std::move(callable));
  return GENERATE(false, true) ? decltype(eager)(function(eager)) : eager;
}

Tensor batch_b() { return tensor({{10}, {14}}); }
Numbers statistics(const Layer& bn) { return {bn.weights().at(2).item<double>(), bn.weights().at(3).item<double>()}; }

/// One step of `fit` on B.
Model stepped(const Layer& layer) {
  Sequential model({Input({.shape = {1}}), layer, Dense({.units = 1, .kernel_initializer = "ones"})});
  model.compile({.optimizer = SGD({.learning_rate = 0.25}), .loss = "mse"});
  model.fit(batch_b(), ops::full({2, 1}, 100), {.verbose = false, .shuffle = false});
  return model;
}

TEST_CASE("a while's body updates batch normalization once a round", "[tracker]") {
  const auto [rounds, expected] = GENERATE(table<int, Numbers>({{2, {9, 3.25}}, {0, {0, 1}}}));
  const BatchNormalization bn({.momentum = 0.5});
  const Variable limit(tensor(rounds));
  const auto loop = [&](T x) {
    return while_loop([&](X state) { return state[0] < limit; },
                      [&](X state) {
                        return Tensors{state[0] + 1, bn(x)};
                      },
                      Tensors{tensor(0), x})[1];
  };
  const Model model = stepped(lambda_layer("loop", loop, {bn}));
  CHECK(statistics(bn) == expected);
  REQUIRE(model.updates().size() == 1);
  CHECK(model.updates()[0].op == "while");
  CHECK(model.updates()[0].variables == Variables{bn.weights()[2], bn.weights()[3]});
  CHECK(model.updates()[0].kind == UpdateKind::conditional);
}

TEST_CASE("a branch updates only when it is taken, and the optimizer steps either way", "[tracker]") {
  const auto [threshold, expected] = GENERATE(table<int, Numbers>({{0, {6, 2.5}}, {99, {0, 1}}}));
  const BatchNormalization bn({.momentum = 0.5});
  const auto branch = [&, least = threshold](T x) {
    return cond(
        ops::sum(x) > least, [&] { return bn(x); }, [&] { return x; });
  };
  const Model model = stepped(lambda_layer("branch", branch, {bn}));
  CHECK(statistics(bn) == expected);
  // The mean output is 0 or 12, and the bias moves by half of what that lacks to 100.
  CHECK(model.weights().back().item<double>() == Approx(threshold == 0 ? 50 : 44));
}

TEST_CASE("a block that is run again for the backward pass updates once", "[tracker]") {
  const BatchNormalization bn({.momentum = 0.5});
  stepped(lambda_layer("block", [&](T x) { return remat([&](T y) { return bn(y); })(x); }, {bn}));
  CHECK(statistics(bn) == Numbers{6, 2.5});
  CHECK(bn.weights()[1].item<double>() == Approx(50));
}

TEST_CASE("remat computes again, with the same random numbers and no effect twice", "[tracker]") {
  const SeedGenerator seed(1);
  const auto block = [&](T x) {
    return noted(x), random::dropout(x * noted<PureNote>(ops::stop_gradient(x + 1)), 0.5, seed);
  };
  const auto step = eager_and_compiled([&](T x, bool recomputes) {
    const GradientTape tape;
    const Tensor y = recomputes ? remat(block)(x) : block(x);
    return Tensors{y, tape.gradient(y, x)};
  });
  for (const bool recomputes : {false, true}) {
    take_notes();
    const Tensors results = step(ops::ones({100}), recomputes);
    CHECK(take_notes() == (recomputes ? Floats{1, 2, 2} : Floats{1, 2}));
    CHECK(mismatch(results[1], results[0]) == "");
    CHECK(ops::min(results[0]).item<int>() == 0);
  }
  CHECK(seed.state().to_vector<int64_t>()[1] == 2);
}

TEST_CASE("remat lowers the memory of a step", "[tracker]") {
  const auto block = [](Tensor x) {
    for (int i = 0; i < 10; ++i) x = ops::sin(x);
    return x;
  };
  const auto step = function([&](T x, bool recomputes) {
    const GradientTape tape;
    Tensor y = x;
    for (int i = 0; i < 10; ++i) y = recomputes ? remat(block)(y) : block(y);
    return tape.gradient(y, x);
  });
  const Tensor x = seeded({4096}, 0);
  CHECK(step.prepare(x, true) < step.prepare(x, false) / 3);
  CHECK(mismatch(step(x, true), step(x, false)) == "");
}

TEST_CASE("scan carries a tree, writes once a slice and stacks its outputs", "[tracker]") {
  using State = std::map<std::string, Tensor>;
  const bool reverse = GENERATE(false, true);
  const Variable digits(tensor(0));
  const auto run = eager_and_compiled([&](T xs) {
    const auto step = [&](const State& state, T x) {
      digits.assign(digits * 10 + x);
      return std::pair(State{{"a", state.at("b")}, {"b", state.at("a") + x}},
                       std::tuple(digits.read(), ops::stack({x, x})));
    };
    return scan(step, State{{"a", tensor(0)}, {"b", tensor(100)}}, xs, {.reverse = reverse});
  });
  const auto [state, ys] = run(tensor({1, 2, 3}));
  CHECK(mismatch({state.at("a"), state.at("b")}, {tensor(102), tensor(4)}) == "");
  CHECK(mismatch(std::get<0>(ys), reverse ? tensor({321, 32, 3}) : tensor({1, 12, 123})) == "");
  CHECK(mismatch(std::get<1>(ys), tensor({{1, 1}, {2, 2}, {3, 3}})) == "");

  const auto [first, none] = run(ops::zeros({0}));
  CHECK(first.at("b").item<int>() == 100);
  CHECK(std::get<1>(none).shape() == Shape{0, 2});
  CHECK(digits.item<int>() == (reverse ? 321 : 123));
}

TEST_CASE("a while's condition runs once more than its body, with its writes and effects", "[tracker]") {
  const Variable checks(tensor(0));
  const auto run = eager_and_compiled([&](T limit) {
    while_loop([&](T i) { return checks.assign_add(1), noted(-i) > -limit; }, [](T i) { return noted(i + 1); },
               tensor(0));
  });
  take_notes();
  run(tensor(2));
  CHECK(take_notes() == Floats{0, 1, -1, 2, -2});
  CHECK(checks.item<int>() == 3);
}

TEST_CASE("a loop leaves its first state and earlier reads alone", "[tracker]") {
  const Variable weight(tensor({1, 1}));
  const auto run = eager_and_compiled([&](T x) {
    const Tensor before = weight, start = x + 1;
    const auto round = [&](T now) { return weight.assign(weight + before), now + start; };
    return Tensors{while_loop([](T now) { return ops::max(now) < 7; }, round, start), start, before};
  });
  CHECK(mismatch(run(tensor({0, 1})), {tensor({4, 8}), tensor({1, 2}), tensor({1, 1})}) == "");
  CHECK(mismatch(weight.read(), tensor({4, 4})) == "");
}

TEST_CASE("control flow refuses what does not fit, and says what differs", "[tracker]") {
  const auto refusal_of = [](const std::function<void(T)>& body, bool is_compiled) -> std::string {
    try {
      is_compiled ? function(body)(tensor({1, 2})) : body(tensor({1, 2}));
    } catch (const InputError& error) {
      return error.what();
    }
    return "";
  };
  const auto always = [](T x) { return ops::sum(x) > 0; };
  for (const bool is_compiled : {false, true}) {
    const auto refused = [&](const std::function<void(T)>& body) { return refusal_of(body, is_compiled); };
    CHECK(refused([](T x) {
            cond(
                x > 0, [] {}, [] {});
          }) == "cond needs one bool to decide by, got bool (2,).");
    CHECK_THAT(refused([](T x) { while_loop([](T y) { return ops::sum(y); }, ops::sin, x); }),
               Says("while_loop needs one bool"));
    CHECK_THAT(refused([&](T x) {
                 while_loop(
                     always,
                     [](T y) {
                       return ops::concatenate({y, y});
                     },
                     x);
               }),
               Says("must be alike, but have float32 (2,) and float32 (4,)"));
    CHECK_THAT(refused([](T x) { scan([](int n, T y) { return std::pair(n + 1, y); }, 0, x); }), Says("plain values"));
    CHECK_THAT(refused([](T x) {
                 scan([](T y, X) { return std::pair(y, y); }, x, Tensors{x, ops::ones({3})});
               }),
               Says("scan needs inputs of one length"));
  }
  CHECK_THAT(refusal_of(
                 [&](T x) {
                   cond(
                       always(x), [&] { return x; }, [&] { return x > 0; });
                 },
                 true),
             Says("cond's branches must be alike, but have float32 (2,) and bool (2,)"));
  Tensor leaked;
  CHECK_THAT(refusal_of(
                 [&](T x) {
                   cond(
                       always(x), [&] { leaked = x * 2; }, [] {}),
                       ops::sin(leaked);
                 },
                 true),
             Says("comes from outside this trace"));
  CHECK_THROWS_WITH(cond(
                        always(Input({.shape = {1}})), [] {}, [] {}),
                    Says("only inside a layer"));
}

TEST_CASE("branches whose open lengths turn out to differ are refused", "[tracker]") {
  const auto choose = function(
      [](T a, T b) {
        return cond(
            ops::sum(a) > 0, [&] { return a; }, [&] { return b; });
      },
      {.input_signature = Specs(2, {{unknown}})});
  CHECK(mismatch(choose(tensor({-1, 0}), tensor({3, 4})), tensor({3, 4})) == "");
  CHECK_THROWS_WITH(choose(ops::ones({2}), ops::ones({3})), Says("float32 (2,) and float32 (3,)"));
}

}  // namespace
}  // namespace lamina::test
