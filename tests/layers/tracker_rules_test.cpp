// One test for each rule of the update tracker.

#include <lamina/graph/control_flow.h>
#include <lamina/graph/function.h>
#include <lamina/graph/internal/ir.h>

#include "../support/catch.h"
#include "../support/center.h"
#include "../support/lambda_layer.h"
#include "../support/probe_ops.h"
#include "core/tracker.h"

namespace lamina::test {
namespace {

using T = const Tensor&;
using Texts = std::vector<std::string>;

/// "layer: op variables kind" for each.
Texts texts(const Updates& updates) {
  Texts all;
  for (const Update& update : updates) {
    std::string text = update.layer + ": " + update.op;
    for (const Variable& variable : update.variables) text += " " + variable.name();
    all.push_back(text + " " + to_text(update.kind));
  }
  return all;
}

struct State {
  Variable a{tensor(0), {.name = "a"}}, b{tensor(0), {.name = "b"}};
  Tensor row = tensor({{2}});

  /// Built without being run.
  Layer layer(const std::function<Tensor(T)>& action, const std::vector<Layer>& inner = {},
              const char* name = "own") const {
    Layer made = lambda_layer(name, action, inner);
    function([&](T x) { return made(x); }).prepare(row);
    return made;
  }
  void step(const Layer& layer) const {
    function([&](T x) { layer(x, {.training = true}); })(row);
  }
};

TEST_CASE_METHOD(State, "a plain read is no update", "[tracker]") {
  CHECK(layer([&](T x) { return b.read(), x + a; }).writes().empty());
}

TEST_CASE_METHOD(State, "an op that declares nothing is an update, and a pure one is none", "[tracker]") {
  const Layer noting = layer([](T x) { return noted(x), noted<PureNote>(x + 1), noted(tensor(7)), x; });
  CHECK(texts(noting.updates()) == Texts{"own: test_note conditional", "own: test_note unconditional"});
  take_notes();
  step(noting);
  CHECK(take_notes() == std::vector<float>{2, 7});
}

TEST_CASE_METHOD(State, "writes that the output or another write consume are left out, and run all the same",
                 "[tracker]") {
  const Layer by_output = layer([&](T x) { return a.assign_add(ops::sum(x)), x + a; });
  CHECK(by_output.updates().empty());
  CHECK(texts(by_output.writes()) == Texts{"own: assign a conditional"});
  step(by_output);
  CHECK(a.item<int>() == 2);

  const Layer by_write = layer([&](T x) { return a.assign_add(1), b.assign(a * 10), x; });
  CHECK(texts(by_write.updates()) == Texts{"own: assign b unconditional"});
  step(by_write);
  CHECK(b.item<int>() == 30);

  CHECK(layer([](T x) { return noted(x); }).updates().empty());
  const Layer by_add_update = layer([&](T x) {
    a.assign(1);
    LambdaBody::add_update([&] { b.assign(a); });
    return x + b;
  });
  CHECK(texts(by_add_update.updates()) == Texts{"own: assign b unconditional"});
}

TEST_CASE_METHOD(State, "a read in a later call consumes no write", "[tracker]") {
  const Layer writer = layer([&](T x) { return a.assign(1), x; }, {}, "writer"),
              reader = layer([&](T x) { return x + a; });
  CHECK(texts(layer([&](T x) { return reader(writer(x)); }, {writer, reader}).updates()) ==
        Texts{"writer: assign a unconditional"});
}

TEST_CASE_METHOD(State, "nothing is registered twice", "[tracker]") {
  const Layer inner = layer([&](T x) { return LambdaBody::add_update([&] { a.assign_add(1); }), x; }, {}, "inner");
  const Layer middle = layer([&](T x) { return LambdaBody::add_update([&] { inner(x); }), x; }, {inner}, "middle");
  const Layer outer = layer([&](T x) { return middle(x); }, {middle});
  CHECK(texts(outer.updates()) == Texts{"middle/inner: assign a unconditional"});
  step(outer);
  CHECK(a.item<int>() == 1);
}

TEST_CASE_METHOD(State, "a frozen sublayer's writes do not become its caller's", "[tracker]") {
  const Center center;
  const Layer outer = layer([&](T x) { return a.assign_add(1), center(x); }, {center});
  CHECK(outer.updates().size() == 2);
  center.set_trainable(false);
  CHECK(texts(outer.updates()) == Texts{"own: assign a unconditional"});
}

TEST_CASE_METHOD(State, "an exception registers nothing, and the scopes are sound afterwards", "[tracker]") {
  const Layer failing = lambda_layer("failing", [&](T x) {
    a.assign(ops::sum(x));
    cond(
        ops::sum(x) > 0, [] { refuse("it fails."); }, [] {});
    return x;
  });
  const Layer sound = lambda_layer("sound", [&](T x) { return b.assign(ops::sum(x)), x; });
  {
    detail::Trace trace;
    const detail::RegisteredWrites& registered = detail::register_writes(trace);
    const Tensor x = trace.add_input(row.spec());
    CHECK_THROWS_WITH(failing(x), Says("it fails."));
    CHECK(registered.empty());
    CHECK(detail::Trace::active() == &trace);
    CHECK_FALSE(detail::inside_layer_call());
    sound(x);
    REQUIRE(registered.size() == 1);
    CHECK(to_text(*trace.nodes().at(*registered.begin()).origin) == "layer 'sound'");
  }
  CHECK_THROWS_WITH(step(failing), Says("it fails."));
  CHECK(detail::Trace::active() == nullptr);
  step(sound);
  CHECK(a.item<int>() == 0);
  CHECK(b.item<int>() == 2);
}

TEST_CASE_METHOD(State, "an eager call writes at once and registers nothing", "[tracker]") {
  const Layer counter = lambda_layer("counter", [&](T x) { return a.assign_add(1), x; });
  detail::Trace trace;
  const detail::RegisteredWrites& registered = detail::register_writes(trace);
  {
    const detail::EagerScope eager;
    for (int call = 0; call < 3; ++call) counter(row);
    CHECK(a.item<int>() == 3);
    CHECK(counter.updates().size() == 1);
  }
  CHECK(trace.nodes().empty());
  CHECK(registered.empty());
}

TEST_CASE_METHOD(State, "a call, branch or loop is one update if its body is stateful", "[tracker]") {
  const auto both = [&] { a.assign_add(1), b.assign_add(1); };
  const auto compiled = function(both);
  const Layer flow = layer([&](T x) {
    cond(
        ops::sum(x) > 0, [&] { return x + a; }, [&] { return x; });
    compiled();
    return x;
  });
  CHECK(texts(flow.writes()) == Texts{"own: call a b unconditional"});
  const auto scanning = [&](T x) { return scan([&](T state, T) { return both(), std::pair(state, 0); }, x, x).first; };
  CHECK(texts(layer(scanning).updates()) == Texts{"own: scan a b conditional"});
  const auto noting = [&](T x) {
    return cond(
               a > 0, [&] { noted(a), both(); }, [] {}),
           x;
  };
  CHECK(texts(layer(noting).updates()) == Texts{"own: cond a b unconditional"});
}

TEST_CASE_METHOD(State, "a predicate from the inputs makes the writes in its branch conditional", "[tracker]") {
  const auto count_if = [&](T predicate, const Variable& count) {
    cond(
        predicate, [&] { count.assign_add(1); }, [] {});
  };
  const Layer counting = layer([&](T x) { return count_if(ops::sum(x) > 0, a), count_if(b < 2, b), x; });
  CHECK(texts(counting.updates()) == Texts{"own: cond a conditional", "own: cond b unconditional"});
  for (int round = 0; round < 3; ++round) counting.run_unconditional_updates();
  CHECK(a.item<int>() == 0);
  CHECK(b.item<int>() == 2);
}

}  // namespace
}  // namespace lamina::test
