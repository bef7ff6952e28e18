// Futures, and what the local, caching, transforming and resolving executors do beyond the contract.

#include <lamina/graph/container.h>
#include <lamina/graph/device.h>
#include <lamina/graph/function.h>

#include <atomic>
#include <random>

#include "../cpu/oracle.h"
#include "../support/catch.h"
#include "../support/threads.h"
#include "samples.h"

using namespace lamina;
using namespace lamina::test;
using cpu_test::ThreadCountScope;

namespace {

/// Passes all on to a local executor. It counts the values and calls that reach it, and can hold up or fail the calls.
class Probe : public ExecutorBody {
 public:
  std::atomic<int> values = 0, calls = 0;
  std::function<void()> in_call = [] {};

  Future<Token> create_value(const Value& value, const Type& type) override {
    ++values;
    return target_.create_value(value, type).then(token_of);
  }
  Future<Token> create_call(const Held& function, const Held& argument) override {
    ++calls;
    return Future<Token>::start([this, function, argument] {
      in_call();
      return token_of(target_.create_call(inner(function), inner(argument)).get());
    });
  }
  Future<Token> create_struct(const std::vector<Held>& items, const std::vector<std::string>& names) override {
    std::vector<Held> inner_items;
    std::transform(items.begin(), items.end(), std::back_inserter(inner_items), inner);
    return target_.create_struct(inner_items, names).then(token_of);
  }
  Future<Token> create_selection(const Held& source, size_t index) override {
    return target_.create_selection(inner(source), index).then(token_of);
  }
  Future<Value> compute(const Held& value) override { return inner(value).compute(); }

 private:
  static Token token_of(const Held& value) { return std::make_shared<const Held>(value); }
  static Held inner(const Held& value) { return *static_cast<const Held*>(value.token().get()); }

  Executor target_ = resolving_executor(local_executor());
};

bool comes(const std::shared_future<void>& signal) {
  return signal.wait_for(std::chrono::seconds(60)) == std::future_status::ready;
}

void check_tree_of_futures(int callers) {
  std::atomic<int> runs = 0;
  const Future<int> shared = Future<int>::start([&] { return ++runs; });
  const std::function<Future<int>(int)> tree = [&](int depth) {
    return depth == 0 ? shared.then(std::identity()) : Future<int>::start([&, depth] {
      const std::vector<int> parts = Future<int>::get_all({tree(depth - 1), tree(depth - 1), tree(depth - 1)});
      return parts[0] + parts[1] + parts[2];
    });
  };
  const Future<int> root = tree(6);
  std::vector<int> leaves(callers);
  on_threads(callers, [&](int caller) { leaves[caller] = root.get(); });
  CHECK(leaves == std::vector(callers, 729));
  CHECK(runs == 1);
}

Computation reference(const std::string& name) { return Computation::reference(name, scalar()); }

/// A random expression over the names a and b, and what C++'s own lexical scope makes of it.
struct Expression {
  Computation computation;
  std::function<double(double a, double b)> value;
};

Expression random_expression(std::mt19937& random, int depth) {
  const unsigned kind = random() % (depth == 0 ? 3 : 6);
  const double number = random() % 100;
  if (kind == 0) return {constant(number), [=](double, double) { return number; }};
  if (kind == 1) return {reference("a"), [](double a, double) { return a; }};
  if (kind == 2) return {reference("b"), [](double, double b) { return b; }};
  const Expression x = random_expression(random, depth - 1), y = random_expression(random, depth - 1);
  if (kind == 3)
    return {minus(x.computation, y.computation), [=](double a, double b) { return x.value(a, b) - y.value(a, b); }};
  const Expression z = random_expression(random, depth - 1);
  if (kind == 4) {
    return {Computation::block({{"a", x.computation}, {"b", y.computation}}, z.computation),
            [=](double a, double b) { return z.value(x.value(a, b), y.value(x.value(a, b), b)); }};
  }
  // The lambda is called after the b that it saw has been hidden.
  const Computation lambda = Computation::lambda(reference("a"), x.computation);
  return {Computation::block({{"f", lambda}, {"b", y.computation}},
                             Computation::reference("f", lambda.type())(z.computation)),
          [=](double a, double b) { return x.value(z.value(a, y.value(a, b)), b); }};
}

}  // namespace

TEST_CASE("work goes on while nobody waits, and never outlives its future", "[federated]") {
  const ThreadCountScope threads(2);
  std::promise<void> begun, released;
  std::atomic<bool> has_ended = false;
  std::optional future = Future<bool>::start([&, release = released.get_future().share()] {
    begun.set_value();
    return has_ended = comes(release);
  });
  REQUIRE(comes(begun.get_future()));
  auto dropping = in_thread([&] { future.reset(); });
  CHECK(still_waits(dropping));
  released.set_value();
  dropping.get();
  CHECK(has_ended);
}

TEST_CASE("futures that wait for futures end on any number of threads", "[federated]") {
  const ThreadCountScope threads(GENERATE(1, 2, 4));
  check_tree_of_futures(GENERATE(1, 3));
}

TEST_CASE("callers that wait for one future share its work", "[federated][threads]") {
  const ThreadCountScope threads(1);
  check_tree_of_futures(4);
}

TEST_CASE("waiting for several futures ends them all, and gives the first error", "[federated]") {
  const ThreadCountScope threads(1);
  int runs = 0;
  const auto failing = [&](const char* cause) { return [&, cause]() -> int { refuse("{} {}", cause, ++runs); }; };
  const std::vector futures = {Future<int>::deferred(failing("first")), Future<int>::start(failing("second"))};
  const Future<int> later = futures[1].then(std::identity());
  CHECK_FALSE(later.has_failed());
  CHECK_THROWS_WITH(Future<int>::get_all(futures), Says("first"));
  CHECK(later.has_failed());
  Future<int>::start(failing("dropped"));
  CHECK(runs == 2);
}

TEST_CASE("a local executor keeps to its device and container", "[federated]") {
  std::string seen;
  const Type type = Type::function({}, scalar());
  const auto look = [&](const Value&) {
    seen = current_device() + " " + current_container();
    return tensor(1) + 1;
  };
  const Executor executor =
      local_executor({.device = "reference", .container = "client", .functions = {{"look", {type, look}}}});
  // Even a thread that is tracing may do its work.
  const auto traced = function([&] { return executor.run(Computation::host("look", type)).tensor(); });
  CHECK(traced().item<double>() == 2);
  CHECK(seen == "reference client");
  CHECK(current_container() == default_container);

  CHECK_THROWS_WITH(local_executor({.device = "tpu"}), Says("tpu"));
  CHECK_THROWS_WITH(local_executor({.functions = {{"look", {type, nullptr}}}}), Says("'look' has nothing to run"));
  CHECK_THROWS_WITH(function([&](const Tensor& x) { create(executor, x); })(tensor(1)), Says("a symbolic tensor"));
}

TEST_CASE("a graph's shared variables stay in each executor's container until it is reset", "[federated]") {
  const ContainerScope author("author");
  const Computation count = Computation::trace({}, [](const Value&) {
    const Variable calls(tensor(0), {.name = "calls", .shared = true});
    calls.assign_add(1);
    return calls.read();
  });
  const Executor a = local_executor({.container = "a"}), b = local_executor({.container = "b"});
  CHECK(number_in(a.run(count)) == 1);
  CHECK(number_in(a.run(count)) == 2);
  CHECK(number_in(b.run(count)) == 1);
  reset(local_target, {"a"});
  CHECK(number_in(a.run(count)) == 1);
  CHECK(number_in(b.run(count)) == 2);
  reset(local_target, {"author", "a", "b"});
}

TEST_CASE("the cache keys by value and type", "[federated]") {
  const auto probe = std::make_shared<Probe>();
  const Executor cache = caching_executor(Executor(probe));
  create(cache, tensor({1, 2}));
  create(cache, tensor({1, 2}));
  CHECK(probe->values == 1);
  create(cache, tensor({1, 3}));
  create(cache, tensor({1, 2}, DType::int32));
  cache.create_value(tensor({1, 2}), Type::tensor({unknown})).get();
  CHECK(probe->values == 4);

  const auto six_minus = [&](double subtrahend) {
    const Computation both = Computation::reference("both", Type::structure({scalar(), scalar()}));
    const Held pair = cache.create_struct({create(cache, number(subtrahend)), create(cache, number(6))}).get();
    const Held swapped =
        cache.create_struct({cache.create_selection(pair, 1).get(), cache.create_selection(pair, 0).get()}).get();
    return number_in(call(cache, create(cache, Computation::lambda(both, minus(both[0], both[1]))), swapped));
  };
  CHECK(six_minus(1) == 5);
  CHECK(six_minus(2) == 4);
  CHECK(six_minus(1) == 5);
  CHECK(probe->calls == 2);
}

TEST_CASE("the cache runs each call that involves state, however it is wrapped", "[federated]") {
  const Executor cache = caching_executor(resolving_executor(local_executor()));
  const Held one = create(cache, number(1));
  const Held wrapped = cache.create_struct({create(cache, running_total())}).get();
  const Computation f = Computation::reference("f", Type::function(scalar(), scalar()));
  const Held total =
      cache.create_call(create(cache, Computation::lambda(f, f)), cache.create_selection(wrapped, 0).get()).get();
  const Held apply = create(cache, Computation::lambda(f, f(constant(1))));
  CHECK(number_in(call(cache, total, one)) == 1);
  CHECK(number_in(call(cache, total, one)) == 2);
  CHECK(number_in(call(cache, apply, total)) == 3);
  CHECK(number_in(call(cache, apply, total)) == 4);
}

TEST_CASE("the cache shares work in flight, and forgets a failure", "[federated]") {
  const ThreadCountScope threads(GENERATE(1, 2));
  const auto probe = std::make_shared<Probe>();
  const Executor cache = caching_executor(Executor(probe));
  const Held triple = create(cache, times(3)), two = create(cache, number(2));
  std::promise<void> begun, released;
  probe->in_call = [&, release = released.get_future().share()] {
    begun.set_value();
    comes(release);
    refuse("not this time");
  };
  auto first = in_thread([&] { return call(cache, triple, two); });
  REQUIRE(comes(begun.get_future()));
  const Future<Held> second = cache.create_call(triple, two);
  released.set_value();
  CHECK_THROWS_AS(first.get(), InputError);
  CHECK_THROWS_WITH(second.get(), "not this time");
  CHECK(probe->calls == 1);

  probe->in_call = [] {};
  CHECK(number_in(call(cache, triple, two)) == 6);
  CHECK(number_in(call(cache, triple, two)) == 6);
  CHECK(probe->calls == 2);
}

TEST_CASE("a full cache drops what was used longest ago", "[federated]") {
  // A value of 1000 floats counts twice, as its key and as itself.
  const CacheOptions room_for_two = GENERATE(CacheOptions{.max_entries = 2}, CacheOptions{.max_bytes = 20'000});
  const auto probe = std::make_shared<Probe>();
  const Executor cache = caching_executor(Executor(probe), room_for_two);
  const auto is_new = [&](double fill) {
    const int before = probe->values;
    CHECK(numbers_in(create(cache, ops::full({1000}, fill)).compute().get()).back() == fill);
    return probe->values > before;
  };
  CHECK(std::vector{is_new(1), is_new(2), is_new(1), is_new(3), is_new(1), is_new(2)} ==
        std::vector{true, true, false, true, false, true});
}

TEST_CASE("a value too large for the cache passes by, and drops nothing", "[federated]") {
  const auto probe = std::make_shared<Probe>();
  const Executor cache = caching_executor(Executor(probe), {.max_bytes = 1000});
  for (int round = 0; round < 2; ++round) {
    create(cache, number(1));
    create(cache, ops::zeros({1000}));
  }
  CHECK(probe->values == 3);
}

TEST_CASE("a rewrite sees each computation that passes", "[federated]") {
  const Computation slow = Computation::host("slow", Type::function(scalar(), scalar()));
  int rewrites = 0;
  const Executor executor = transforming_executor(resolving_executor(local_executor()), [&](const Computation& whole) {
    ++rewrites;
    return whole.rewritten(
        [](const Computation& part) { return part.kind() == Computation::Kind::host ? times(5) : part; });
  });
  const Computation x = reference("x"), pair = Computation::structure({slow(x), x}, {"a", "b"});
  CHECK(number_in(executor.run(Computation::lambda(x, Computation::block({{"x", pair["a"]}}, slow(x))), number(2))) ==
        50);
  CHECK(rewrites == 1);
  const Held both = create(executor, Value::structure({number(1), slow}));
  CHECK(number_in(call(executor, executor.create_selection(both, 1).get(), create(executor, number(3)))) == 15);
  CHECK(rewrites == 2);

  const Executor careless = transforming_executor(local_executor(), [](const Computation&) { return constant(1); });
  CHECK_THROWS_WITH(create(careless, slow), Says("made float32 of (float32 -> float32)"));
}

TEST_CASE("random programs have lexical scope", "[federated]") {
  const Executor executor = resolving_executor(local_executor());
  std::mt19937 random(10);
  for (int round = 0; round < 100; ++round) {
    const Expression expression = random_expression(random, 3);
    INFO(to_text(expression.computation));
    const Computation curried =
        Computation::lambda(reference("a"), Computation::lambda(reference("b"), expression.computation));
    // The inner lambda leaves the executor with its a, and comes back.
    const Value inner = value_from_bytes(to_bytes(executor.run(curried, number(1000))));
    CHECK(number_in(executor.run(inner.computation(), number(20000))) == expression.value(1000, 20000));
  }
}

TEST_CASE("a block evaluates each local once, in order", "[federated]") {
  std::vector<double> seen;
  const Type type = Type::function(scalar(), scalar());
  const auto note = [&](const Value& x) {
    seen.push_back(number_in(x));
    return x;
  };
  const Executor executor = resolving_executor(local_executor({.functions = {{"note", {type, note}}}}));
  const Computation noted = Computation::host("note", type), x = reference("x");
  evaluate(executor, Computation::block({{"unused", noted(constant(1))}, {"x", noted(constant(2))}},
                                        Computation::structure({x, noted(constant(3)), x, noted(constant(4))})));
  CHECK(seen == std::vector<double>{1, 2, 3, 4});
}

TEST_CASE("a block may be long, but lambdas may not call each other without limit", "[federated]") {
  const Executor executor = resolving_executor(local_executor());
  const Computation x = reference("x"), f = Computation::reference("f", Type::function(scalar(), scalar()));
  std::vector<Computation::Local> locals(5000, {"x", x});
  CHECK(number_in(executor.run(Computation::lambda(x, Computation::block(locals, x)), number(7))) == 7);

  const auto chain = [&](size_t length, int calls_around) {
    Computation body = f(x);
    for (int i = 0; i < calls_around; ++i) body = Computation::lambda(x, x)(body);
    locals.assign(length, {"f", Computation::lambda(x, body)});
    locals[0].second = times(2);
    return Computation::block(locals, f(constant(1)));
  };
  CHECK(number_in(evaluate(executor, chain(100, 0))) == 2);
  CHECK_THROWS_WITH(evaluate(executor, chain(5000, 0)), Says("at most 200 levels"));
  CHECK_THROWS_WITH(evaluate(executor, chain(100, 100)), Says("at most 800 levels"));
}
