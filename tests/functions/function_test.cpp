#include <lamina/graph/control_flow.h>
#include <lamina/graph/function.h>
#include <lamina/graph/gradient.h>
#include <lamina/graph/streams.h>
#include <lamina/layers/dense.h>
#include <lamina/layers/dropout.h>
#include <lamina/layers/network.h>

#include <map>

#include "../support/catch.h"
#include "../support/lambda_layer.h"
#include "../support/probe_ops.h"
#include "../support/tensors.h"
#include "../support/threads.h"

namespace lamina::test {
namespace {

using T = const Tensor&;
using Floats = std::vector<float>;

TEST_CASE("a function takes and returns nested tensors, variables and plain values", "[function]") {
  using Named = std::map<std::string, Tensors>;
  const auto combine = function([](const Named& named, const std::tuple<Variable, int>& scale, const std::string& key) {
    const auto& [variable, times] = scale;
    return std::tuple(Named{{key, {named.at("a")[0] * variable * times, named.at("b")[1]}}}, variable, times + 1);
  });
  const Variable scale(tensor(3));
  for (const double x : {1, 5}) {
    const auto [named, variable, more] =
        combine({{"a", {tensor(x)}}, {"b", {Tensor(), tensor({x, 2})}}}, {scale, 2}, "sum");
    CHECK(mismatch(named.at("sum"), {tensor(6 * x), tensor({x, 2})}) == "");
    CHECK(variable == scale);
    CHECK(more == 3);
  }
  CHECK(combine.trace_count() == 1);

  STATIC_REQUIRE(detail::is_tree<std::vector<std::optional<Named>>>());
  STATIC_REQUIRE_FALSE(detail::is_tree<const char*>());
  STATIC_REQUIRE_FALSE(detail::is_tree<std::string_view>());
  STATIC_REQUIRE_FALSE(detail::is_tree<std::vector<Layer>>());
  STATIC_REQUIRE_FALSE(std::invocable<decltype(combine), Named>);
}

TEST_CASE("a function traces once for each key, and says why it did again", "[function]") {
  const Dense dense({.units = 1});
  int runs = 0;
  const auto scaled = function([&](T x, const Variable& scale, int offset) {
    ++runs;
    return dense(x) * scale + (dense.trainable() ? offset : 0);
  });
  const Variable one(tensor(1)), other(tensor(1));
  const Tensor x = tensor({{1, 2}});
  const auto retraces = [&](const std::function<void()>& call) {
    const int before = runs;
    call();
    call();
    CHECK(runs == before + 1);
    CHECK(scaled.trace_count() == static_cast<size_t>(runs));
    return scaled.last_retrace_reason();
  };
  CHECK(retraces([&] { scaled(x, one, 0); }) == "");
  CHECK_THAT(retraces([&] { scaled(x, one, 1); }), Says("plain values"));
  CHECK_THAT(retraces([&] { scaled(x, other, 1); }), Says("variables"));
  CHECK(retraces([&] {
          scaled(ops::ones({3, 2}), other, 1);
        }) == "tensor 0 changed from float32 (1, 2) to float32 (3, 2)");
  CHECK_THAT(retraces([&] { scaled(ops::cast(x, DType::float64), other, 1); }), Says("to float64 (1, 2)"));
  dense.set_trainable(false);
  CHECK_THAT(retraces([&] { scaled(x, other, 1); }), Says("trainable"));
  const DeviceScope device("reference");
  CHECK_THAT(retraces([&] { scaled(x, other, 1); }), Says("device"));
}

TEST_CASE("a function inside a layer follows that layer's training mode", "[function]") {
  const Dropout dropout({.rate = 0.5});
  const auto drop = function([&](T x) { return dropout(x); });
  const Layer layer = lambda_layer("outer", [&](T x) { return drop(x); }, {dropout});
  const Tensor ones = ops::ones({1, 200});
  for (const bool training : {false, true, false})
    CHECK((ops::min(layer(ones, {.training = training})).item<float>() == 0) == training);
  CHECK(drop.trace_count() == 2);
}

TEST_CASE("an input signature fixes one trace, and refuses the rest with both shapes", "[function]") {
  const auto total = function([](const Tensors& x) { return ops::sum(x[0]); },
                              {.name = "total", .input_signature = Specs{{{unknown, 2}}}});
  for (const int rows : {1, 0, 7}) CHECK(total({ops::ones({rows, 2})}).item<int>() == 2 * rows);
  CHECK(total.trace_count() == 1);
  CHECK_THROWS_WITH(total({ops::ones({4, 3})}),
                    "the function 'total' takes float32 (None, 2) as tensor 0, got float32 (4, 3).");
  CHECK_THROWS_WITH(total({ops::ones({4, 2}, DType::int32)}), Says("got int32 (4, 2)"));
  CHECK_THROWS_WITH(total({}), "the function 'total' takes 1 tensors by its signature, got 0.");
}

TEST_CASE("shapes that keep changing are relaxed, unless the callable needs them", "[function]") {
  const auto mean = function([](T x) { return ops::mean(x, {.axis = 0}); });
  const auto counted = function([](T x) { return x * static_cast<double>(int64_t{x.shape()[0]}); });
  for (int rows = 1; rows <= 9; ++rows) {
    CHECK(mismatch(mean(ops::full({rows, 2}, 4)), tensor({4, 4})) == "");
    CHECK(ops::sum(counted(ops::ones({rows}))).item<int>() == rows * rows);
  }
  CHECK(mean.trace_count() == 3);
  CHECK(mean.concrete(ops::ones({50, 2})).inputs()[0].spec.shape == Shape{unknown, 2});
  CHECK(counted.trace_count() == 9);
}

TEST_CASE("an inner function is traced and stored once, and lives as long as its caller", "[function]") {
  auto inner = std::make_optional(function([](T x) { return x * 2; }, {.name = "twice"}));
  auto outer = std::make_optional(function([&](T x) { return (*inner)((*inner)((*inner)(x))); }));
  std::optional<ConcreteFunction> caller = outer->concrete(tensor(1));
  CHECK(inner->trace_count() == 1);
  CHECK(caller->callees() == std::vector{inner->concrete(tensor(1))});
  CHECK(caller->config().at("functions").items().size() == 2);

  const std::weak_ptr<const detail::Body> callee = caller->callees()[0].body();
  inner.reset();
  outer.reset();
  CHECK((*caller)(tensor(3))[0].item<int>() == 24);
  caller.reset();
  CHECK(callee.expired());
}

TEST_CASE("an inner function can use its caller's tensors, and no later trace's", "[function]") {
  Tensor around;
  const auto inner = function([&](T x) { return x + around; });
  const auto outer = function([&](T x, int times) {
    around = x * times;
    return inner(inner(x));
  });
  CHECK(outer(tensor(1), 2).item<int>() == 5);
  CHECK(outer(tensor(1), 3).item<int>() == 7);
  CHECK(inner.trace_count() == 2);
  CHECK_THROWS_WITH(inner(tensor(1)), Says("comes from outside this trace"));
}

TEST_CASE("a function that calls itself is refused", "[function]") {
  std::function<Tensor(T)> again;
  const auto endless = function([&](T x) { return again(x); }, {.name = "endless"});
  again = [&](T x) { return endless(x); };
  CHECK_THROWS_WITH(endless(tensor(1)), Says("'endless' calls itself"));
}

TEST_CASE("a function without variables can be part of a functional model", "[function]") {
  const auto twice = function([](T x) { return x * 2; });
  const Variable scale(tensor(1));
  const Tensor x = Input({.shape = {1}});
  CHECK(Network({x}, twice(x))(tensor({{4}})).item<int>() == 8);
  CHECK_THROWS_WITH(function([&](T y) { return y * scale; })(x), Says("only inside a layer"));
}

TEST_CASE("every stateful op runs, in program order, whether or not an output needs it", "[function]") {
  const Variable state(tensor(1));
  const auto inner = function([&](T x) {
    noted(state * x);
    state.assign_add(1);
  });
  const auto outer = function([&](T x) {
    noted(x);
    inner(x);
    noted<PureNote>(x);
    state.assign(state * 10);
    inner(x);
    noted(x);
  });
  std::optional<GradientTape> tape;
  if (GENERATE(false, true)) tape.emplace();
  take_notes();
  outer(tensor(3));
  CHECK(take_notes() == Floats{3, 3, 60, 3});
  CHECK(state.item<int>() == 21);
}

TEST_CASE("variables may be made in the first trace only", "[function]") {
  Variable total;
  const auto add = function([&](T x) {
    if (!total.defined()) {
      total = Variable(ops::zeros({}));
      total.assign(100);
    }
    total.assign_add(x);
    return total.read();
  });
  add.prepare(tensor(1));
  CHECK(add(tensor(1)).item<int>() == 101);
  CHECK(add(tensor(1)).item<int>() == 102);
  CHECK(add.trace_count() == 1);

  const auto always = function([](T x) { return x + Variable(tensor(1), {.name = "fresh"}); }, {.name = "always"});
  CHECK_THROWS_WITH(always(tensor(1)), Says("the function 'always' makes the variable 'fresh' after its first trace"));
  const auto late = function([](T x, bool makes) { return makes ? x + Variable(tensor(1)) : x; });
  late(tensor(1), false);
  CHECK_THROWS_WITH(late(tensor(1), true), Says("after its first trace"));
  const auto new_layer = function([](T x) { return Dense({.units = 1, .name = "anew"})(x); });
  CHECK_THROWS_WITH(new_layer(tensor({{1}})), Says("makes the state of Dense 'anew'"));
  const Layer maker = lambda_layer("maker", [](T x) { return x + Variable(tensor(1), {.name = "w"}); });
  CHECK_THROWS_WITH(function([&](T x) { return maker(x); })(tensor(1)), Says("the variable 'w' in layer 'maker'"));
}

TEST_CASE("an error while running names the op, its layer and the chain of functions", "[function]") {
  const Layer lookup = lambda_layer("lookup", [](T x) { return ops::gather(tensor({1, 2}), x); });
  const auto inner = function([&](T x) { return lookup(x); }, {.name = "inner"});
  const auto outer = function([&](T x) { return inner(x) + 1; }, {.name = "outer"});
  CHECK_THROWS_WITH(
      outer(tensor(5, DType::int32)),
      "gather in layer 'lookup', in function 'inner', in function 'outer': index 5 is out of range for 2 rows.");
  const auto branching = function(
      [&](T x) {
        return cond(
            x > 0, [&] { return inner(x); }, [] { return tensor(0); });
      },
      {.name = "branching"});
  CHECK_THROWS_WITH(branching(tensor(5, DType::int32)),
                    Says("cond in function 'branching': gather in layer 'lookup', in function 'inner': index 5"));
  CHECK(outer(tensor(1, DType::int32)).item<int>() == 3);
}

TEST_CASE("a running call can be cancelled, and later calls work", "[function][threads]") {
  const FifoQueue started(Specs{{}}), never(Specs{{}});
  const bool waits = GENERATE(false, true);
  const auto count_to = function([&](T limit) {
    started.enqueue(limit);
    if (waits)
      cond(
          limit < 0, [&] { never.dequeue(); }, [] {});
    return while_loop([&](T i) { return ops::not_equal(i, limit); }, [](T i) { return i + 1; }, tensor(0));
  });
  auto endless = in_thread([&] { count_to(tensor(-1)); });
  started.dequeue();
  CHECK(still_waits(endless));
  count_to.cancel();
  CHECK_THROWS_AS(endless.get(), CancelledError);
  CHECK(count_to(tensor(1000)).item<int>() == 1000);
}

TEST_CASE("threads that call one function share one trace and lose no update", "[function][threads]") {
  const Variable total(tensor(0));
  const auto add = function(
      [&](T x) { scan([&](T state, T each) { return total.assign_add(each), std::pair(state, each); }, x, x); });
  on_threads(4, [&](int) {
    for (int call = 0; call < 200; ++call) add(tensor({1, 2}));
  });
  CHECK(total.item<int>() == 4 * 200 * 3);
  CHECK(add.trace_count() == 1);
}

TEST_CASE("callbacks see each new function until they are removed", "[function]") {
  std::vector<std::string> names;
  const uint64_t number = add_function_callback([&](const ConcreteFunction& made) { names.push_back(made.name()); });
  const auto inner = function([](T x) { return x * x; });
  const auto outer = function([&](T x) { return inner(x); });
  outer(tensor(1));
  outer(tensor(2));
  remove_function_callback(number);
  outer(tensor({1, 2}));
  CHECK(names == std::vector{inner.concrete(tensor(1)).name(), outer.concrete(tensor(1)).name()});
  CHECK_THROWS_AS(remove_function_callback(number), NotFoundError);
}

}  // namespace
}  // namespace lamina::test
