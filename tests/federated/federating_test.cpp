#include <array>
#include <atomic>
#include <cmath>

#include "../cpu/oracle.h"
#include "../support/catch.h"
#include "../support/tensors.h"
#include "../support/threads.h"
#include "samples.h"

using namespace lamina;
using namespace lamina::test;
using cpu_test::ThreadCountScope;

namespace {

Executor child(LocalOptions options = {}) { return resolving_executor(local_executor(std::move(options))); }
Executor stack_over(const std::vector<Executor>& clients) {
  return resolving_executor(federating_executor(child(), clients));
}

Executor stack_of(size_t clients) {
  std::vector<Executor> children;
  while (children.size() < clients) children.push_back(child());
  return stack_over(children);
}

Computation given(const Value& value) { return Computation::constant(value, type_of(value)); }
Computation at_clients(const std::vector<double>& numbers) { return given(numbers_at_clients(numbers)); }

Computation own_work() { return Computation::host("work", Type::function(scalar(), scalar())); }
Executor client_that(const std::function<double(double)>& work) {
  const auto run = [=](const Value& x) { return number(work(number_in(x))); };
  return child({.functions = {{"work", {own_work().type(), run}}}});
}

}  // namespace

TEST_CASE("each intrinsic gives what its name says", "[federated]") {
  const Executor executor = stack_of(3);
  const Computation each = at_clients({1, 2, 3}), central = federated_value(constant(5), Placement::server);
  const auto gives = [&](const Computation& computation, const std::string& type, const std::vector<double>& numbers) {
    const Value value = evaluate(executor, computation);
    CHECK(to_text(computation.type()) == type);
    CHECK(to_text(type_of(value)) == type);
    CHECK(numbers_in(value) == numbers);
  };
  gives(central, "float32@server", {5});
  gives(federated_value(constant(5), Placement::clients), "float32@clients", {5});
  gives(federated_broadcast(central), "float32@clients", {5});
  gives(federated_map(times(2), central), "float32@server", {10});
  gives(federated_map(times(2), each), "{float32}@clients", {2, 4, 6});
  gives(federated_zip(Computation::structure({each, federated_broadcast(central)}, {"own", "shared"})),
        "{<own=float32, shared=float32>}@clients", {1, 5, 2, 5, 3, 5});
  gives(federated_zip(Computation::structure({central, federated_sum(each)})), "<float32, float32>@server", {5, 6});
  gives(federated_sum(federated_broadcast(central)), "float32@server", {15});
  gives(federated_weighted_mean(each, at_clients({4, 3, 1})), "float32@server", {13.0 / 8});

  // Each step appends a digit, so the order shows.
  const Computation append =
      Computation::trace(Type::structure({scalar(), scalar()}, {"total", "next"}),
                         [](const Value& step) { return step["total"].tensor() * 10 + step["next"].tensor(); });
  gives(federated_aggregate(each, constant(9), append, times(-1)), "float32@server", {-9123});
}

TEST_CASE("sums and means go through structs, and lose nothing on the way", "[federated]") {
  const Executor executor = stack_of(3);
  const auto member = [](double real, int64_t whole) {
    return Value::structure({tensor({real, 1}), Value(), tensor<int64_t>({whole}, {})}, {"real", "none", "whole"});
  };
  const int64_t large = int64_t{1} << 60;
  const Value sum =
      evaluate(executor, federated_sum(given(Value::at_clients({member(1e8, large), member(1, 1), member(-1e8, 2)}))));
  CHECK(numbers_in(sum.member()["real"]) == std::vector<double>{1, 3});
  CHECK(sum.member()["whole"].tensor().item<int64_t>() == large + 3);

  const Value rows = Value::at_clients({tensor(1, DType::int32), tensor(0, DType::int32), tensor(3, DType::int32)});
  CHECK(number_in(evaluate(executor, federated_weighted_mean(at_clients({2, NAN, 6}), given(rows))).member()) == 5);
}

TEST_CASE("intrinsics refuse what they cannot do", "[federated]") {
  const Executor executor = stack_of(2);
  const Computation each = at_clients({1, 2}), central = given(Value::at_server(number(1)));
  const auto at_both = [](const Tensor& a, const Tensor& b) { return given(Value::at_clients({a, b})); };
  const Computation most = at_both(tensor(2e9, DType::int32), tensor(2e9, DType::int32));
  CHECK_THROWS_WITH(federated_broadcast(each),
                    "federated_broadcast takes a value at the server, got {float32}@clients.");
  CHECK_THROWS_WITH(federated_value(each, Placement::server), Says("federated_value takes tensors"));
  CHECK_THROWS_WITH(federated_sum(central), Says("federated_sum takes numbers at the clients"));
  CHECK_THROWS_WITH(federated_sum(given(Value::at_all_clients(tensor(1, DType::boolean)))), Says("takes numbers"));
  CHECK_THROWS_WITH(federated_zip(Computation::structure({each, central})), Says("federated_zip takes"));
  CHECK_THROWS_WITH(federated_zip(Computation::structure({})), Says("federated_zip takes"));
  CHECK_THROWS_WITH(federated_map(times(2), most),
                    Says("federated_map: the function (float32 -> float32) cannot take int32"));
  CHECK_THROWS_WITH(federated_weighted_mean(most, each), Says("takes floats at the clients"));
  CHECK_THROWS_WITH(federated_weighted_mean(each, at_both(tensor({1, 2}), tensor({1, 2}))), Says("one number at each"));
  CHECK_THROWS_WITH(federated_aggregate(each, constant(0), times(2), times(2)),
                    Says("federated_aggregate: the function"));

  const auto fails = [&](const Computation& computation, const std::string& cause) {
    CHECK_THROWS_WITH(evaluate(executor, computation), Says(cause));
  };
  fails(at_clients({1, 2, 3}), "has 3 members, but there are 2 clients");
  fails(federated_sum(most), "too large for int32");
  fails(federated_sum(at_both(tensor({1, 2}), tensor({1, 2, 3}))), "client 0 has (2,) and client 1 has (3,)");
  fails(federated_weighted_mean(each, at_clients({1, -1})), "client 1 has -1");
  fails(federated_weighted_mean(each, at_clients({NAN, 1})), "client 0 has nan");
  fails(federated_weighted_mean(each, at_clients({0, 0})), "sum, which is 0");
  fails(Computation::constant(Value::intrinsic("federated_sum"), Type::function(each.type(), each.type())),
        "federated_sum of {float32}@clients gives float32@server, not {float32}@clients");
  fails(Computation::constant(Value::intrinsic("federated_summ"), Type::function({}, {})),
        "Did you mean 'federated_sum'?");
  CHECK_THROWS_WITH(federating_executor(child(), {}), Says("at least one client"));
}

TEST_CASE("a mapped lambda takes along what it refers to, but nothing that is placed", "[federated]") {
  const Executor executor = stack_of(2);
  const Computation x = Computation::reference("x", scalar()), shift = Computation::reference("shift", scalar());
  const Computation shifted = federated_map(Computation::lambda(x, minus(x, shift)), at_clients({10, 20}));
  CHECK(numbers_in(executor.run(Computation::lambda(shift, shifted), number(1))) == std::vector<double>{9, 19});

  const Computation all = Computation::reference("all", Type::at_clients(scalar()));
  const Computation peeking = Computation::lambda(x, Computation::structure({x, all})[0]);
  CHECK_THROWS_WITH(executor.run(Computation::lambda(all, federated_map(peeking, all)), numbers_at_clients({1, 2})),
                    Says("has placed values in it"));
}

TEST_CASE("each client has its own state, and runs only in its own rounds", "[federated]") {
  std::vector<double> totals(3);
  std::vector<Executor> clients;
  clients.reserve(totals.size());
  for (double& total : totals) clients.push_back(client_that([&total](double x) { return total += x; }));
  const Computation x = Computation::reference("x", Type::at_server(scalar()));
  const Computation round = Computation::lambda(x, federated_map(own_work(), federated_broadcast(x)));
  CHECK(numbers_in(stack_over({clients[0], clients[1]}).run(round, Value::at_server(number(1)))) ==
        std::vector<double>{1, 1});
  CHECK(numbers_in(stack_over({clients[2], clients[0]}).run(round, Value::at_server(number(10)))) ==
        std::vector<double>{10, 11});
  CHECK(totals == std::vector<double>{11, 1, 10});

  // A graph that is created once keeps its variables at each client, even where one executor stands for both.
  const Computation f = Computation::reference("f", own_work().type()), mapped = federated_map(f, at_clients({1, 2}));
  const Computation twice = Computation::block({{"f", running_total()}, {"first", mapped}}, mapped);
  CHECK(numbers_in(evaluate(stack_over({clients[0], clients[0]}), twice)) == std::vector<double>{2, 4});
}

TEST_CASE("clients work at the same time", "[federated]") {
  const ThreadCountScope threads(2);
  // Whichever of the two threads gets the outer work, the other must come to help.
  for (int round = 0; round < 20; ++round) {
    std::array<std::promise<void>, 2> arrived;
    const auto meeting = [&](int own) {
      return client_that([&, own](double) {
        arrived.at(own).set_value();
        return arrived.at(1 - own).get_future().wait_for(std::chrono::seconds(60)) == std::future_status::ready;
      });
    };
    const Future<Held> met =
        stack_over({meeting(0), meeting(1)}).create_value(federated_map(own_work(), at_clients({0, 0})));
    if (round % 2 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(2));
    REQUIRE(numbers_in(met.get().compute().get()) == std::vector<double>{1, 1});
  }
}

TEST_CASE("a failed map ends all clients' work, and gives the first client's error", "[federated]") {
  const ThreadCountScope threads(GENERATE(1, 2));
  std::atomic<int> ended = 0;
  const Executor client = client_that([&](double x) {
    ++ended;
    require(x >= 0, "{} is negative", x);
    return x;
  });
  const Executor executor = stack_over({client, client, client, client});
  CHECK_THROWS_WITH(evaluate(executor, federated_map(own_work(), at_clients({1, -2, -3, 4}))), "-2 is negative");
  CHECK(ended == 4);
}

TEST_CASE("a reduction adds in the clients' order, on any number of threads", "[federated]") {
  const ThreadCountScope threads(GENERATE(1, 2, 4));
  std::vector<Value> members;
  std::vector<double> expected(500);
  for (int client = 0; client < 7; ++client) {
    members.emplace_back(seeded({500}, client, -1, 1, DType::float64));
    for (size_t i = 0; i < expected.size(); ++i) expected[i] += members.back().tensor().values<double>()[i];
  }
  const Computation copy = Computation::trace(type_of(members[0]), [](const Value& x) { return x; });
  const Computation sum = federated_sum(federated_map(copy, given(Value::at_clients(members))));
  CHECK((numbers_in(evaluate(stack_of(7), sum)) == expected));
}
