#pragma once

// What every executor must do. It has no sections, so it also runs where a test case can be entered only once.

#include <lamina/graph/function.h>

#include <atomic>

#include "../support/catch.h"
#include "../support/tensors.h"
#include "../support/threads.h"
#include "samples.h"

namespace lamina::test {

/// What an executor can do beyond a local one. What it cannot do, it must refuse.
struct Abilities {
  bool resolves = false;
  /// If it federates, over children that resolve.
  int clients = 0;
};

/// The local executors beneath the one under test must each have these.
inline std::map<std::string, HostFunction> contract_functions() {
  const auto calls = std::make_shared<std::atomic<int>>(0);
  const auto length = [](const Value& sequence) { return number(static_cast<double>(sequence.items().size())); };
  return {
      {"next", {Type::function({}, scalar()), [calls](const Value&) { return number(++*calls); }}},
      {"length", {Type::function(Type::sequence(scalar()), scalar()), length}},
      {"fail", {Type::function({}, scalar()), [](const Value&) -> Value { throw OutOfRangeError("no rows left"); }}},
      {"misfit",
       {Type::function({}, scalar()),
        [](const Value&) {
          return tensor({1, 2});
        }}},
  };
}

namespace contract {

inline Computation host(const std::string& name) { return Computation::host(name, contract_functions().at(name).type); }

inline void values_come_back(const Executor& executor) {
  const Value pair = Value::structure({number(1), tensor({2, 3}, DType::int64)}, {"a", "b"});
  const std::vector<Value> values = {
      seeded({300, 300}, 1),
      seeded({2, 0}, 2, -1, 1, DType::float64),
      tensor({1, 0}, DType::boolean),
      Value(),
      pair,
      Value::structure({pair, Value(), Value::sequence({pair, pair})}),
      Value::sequence({tensor({1, 2}), tensor({3, 4, 5})}),
      Placement::clients,
      times(2),
      Value::structure({times(2), pair}, {"f", "x"}),
  };
  for (const Value& value : values) {
    INFO(to_text(value));
    const Held held = create(executor, value);
    CHECK(held.type() == type_of(value));
    CHECK((to_bytes(held.compute().get()) == to_bytes(value)));
  }
  const Value unnamed = Value::structure(pair.items());
  CHECK(executor.create_value(unnamed, type_of(pair)).get().compute().get().names() == pair.names());
  CHECK(executor.create_value(Value::sequence({}), Type::sequence(scalar())).get().compute().get().items().empty());
  CHECK(executor.create_value(times(2)).get().type() == Type::function(scalar(), scalar()));
}

inline void misfits_are_refused(const Executor& executor) {
  const Future<Held> untyped = executor.create_value(number(1));
  CHECK_THROWS_WITH(untyped.get(), Says("the value float32 needs a type"));
  CHECK_THROWS_WITH(executor.create_value(tensor({1, 2}), Type::tensor({3}, DType::int32)).get(),
                    Says("the value float32[2] does not fit the type int32[3]"));
  CHECK_THROWS_WITH(executor.create_value(times(2), scalar()).get(),
                    Says("the value (float32 -> float32) does not fit the type float32"));
  const Held twice = create(executor, times(2)), list = create(executor, tensor({1, 2}));
  CHECK_THROWS_WITH(executor.create_call(twice, list).get(), Says("(float32 -> float32) cannot take float32[2]"));
  CHECK_THROWS_WITH(executor.create_call(twice).get(), Says("cannot take <>"));
  CHECK_THROWS_WITH(executor.create_call(list, list).get(), Says("only a function can be called"));
  CHECK_THROWS_WITH(executor.create_value(Computation::reference("x", scalar())).get(),
                    Says("binds the reference 'x'"));
}

inline void strangers_are_refused(const Executor& executor) {
  const Executor other = local_executor();
  const Held function = create(other, times(2)), pair = create(other, Value::structure({number(1), number(2)}));
  const auto refusal = Says("belongs to another executor");
  CHECK_THROWS_WITH(executor.create_call(function, create(executor, number(1))).get(), refusal);
  CHECK_THROWS_WITH(executor.create_call(create(executor, times(2)), create(other, number(1))).get(), refusal);
  CHECK_THROWS_WITH(executor.create_struct({pair}).get(), refusal);
  CHECK_THROWS_WITH(executor.create_selection(pair, 0).get(), refusal);
}

inline void structs_are_made_and_taken_apart(const Executor& executor) {
  const Held five = create(executor, number(5)), triple = create(executor, times(3));
  const Held inner = create(executor, Value::structure({number(6), number(7)}, {"x", "y"}));
  const Held whole = executor.create_struct({five, triple, inner}, {"n", "f", "inner"}).get();
  CHECK(to_text(whole.type()) == "<n=float32, f=(float32 -> float32), inner=<x=float32, y=float32>>");
  CHECK(number_in(whole.compute().get()["inner"]["y"]) == 7);
  const Held y = executor.create_selection(executor.create_selection(whole, 2).get(), "y").get();
  CHECK(number_in(call(executor, executor.create_selection(whole, "f").get(), y)) == 21);
  CHECK(executor.create_struct({}).get().compute().get().items().empty());

  CHECK_THROWS_WITH(executor.create_selection(whole, 3).get(), Says("has no item 3"));
  CHECK_THROWS_WITH(executor.create_selection(whole, "iner").get(), Says("Did you mean 'inner'?"));
  CHECK_THROWS_WITH(executor.create_selection(five, 0).get(), Says("float32 is not a struct"));
  CHECK_THROWS_WITH(executor.create_struct({five, five}, {"a", "a"}).get(), Says("the name 'a' twice"));
}

inline void graphs_run(const Executor& executor) {
  const Type rows = Type::structure({Type::tensor({unknown}), scalar()}, {"rows", "shift"});
  const Computation shift = Computation::trace(rows, [](const Value& given) {
    const Tensor shifted = given["rows"].tensor() + given["shift"].tensor();
    return Value::structure({shifted, ops::sum(shifted)}, {"rows", "sum"});
  });
  CHECK(numbers_in(executor.run(shift, Value::structure({tensor({1, 2}), number(10)}))) ==
        std::vector<double>{11, 12, 23});
  const Held argument =
      executor.create_struct({create(executor, tensor({1, 2, 3})), create(executor, number(1))}).get();
  const Held result = executor.create_call(create(executor, shift), argument).get();
  CHECK(number_in(call(executor, create(executor, times(2)), executor.create_selection(result, "sum").get())) == 18);

  const auto product = function([](const Tensor& a, const Tensor& b) { return a * b; });
  const Computation graph = Computation::graph(product.concrete(tensor(0), tensor(0)));
  CHECK(number_in(executor.run(graph, Value::structure({number(3), number(4)}))) == 12);
  CHECK(number_in(executor.run(Computation::trace({}, [](const Value&) { return number(8); }))) == 8);
}

inline void state_goes_on(const Executor& executor) {
  const Computation total = running_total();
  const Held first = create(executor, total), two = create(executor, number(2));
  CHECK(number_in(call(executor, first, two)) == 2);
  CHECK(number_in(call(executor, first, two)) == 4);
  CHECK(number_in(call(executor, create(executor, total), two)) == 2);

  const Held next = create(executor, host("next"));
  const Held once = executor.create_call(next).get();
  const double before = number_in(once.compute().get());
  CHECK(number_in(executor.create_call(next).get().compute().get()) == before + 1);
  CHECK(number_in(once.compute().get()) == before);
}

inline void host_functions_run_and_fail(const Executor& executor) {
  CHECK_THROWS_AS(executor.run(host("fail")), OutOfRangeError);
  CHECK_THROWS_WITH(executor.run(host("fail")), Says("no rows left"));
  CHECK_THROWS_WITH(executor.run(host("misfit")), Says("'misfit': the value float32[2] does not fit the type float32"));
  CHECK_THROWS_AS(executor.run(Computation::host("absent", Type::function({}, {}))), NotFoundError);
  CHECK_THROWS_WITH(executor.run(Computation::host("next", Type::function({}, {}))),
                    Says("'next' has the type (<> -> float32), not (<> -> <>)"));
  CHECK(number_in(executor.run(host("length"), Value::sequence({number(7), number(7), number(7)}))) == 3);
}

inline void many_requests_are_under_way(const Executor& executor) {
  constexpr int threads = 3, requests = 8;
  const Held triple = create(executor, times(3));
  std::vector<std::vector<double>> results(threads);
  on_threads(threads, [&](int thread) {
    std::vector<Future<Held>> calls;
    calls.reserve(requests);
    for (int i = 0; i < requests; ++i)
      calls.push_back(executor.create_call(triple, create(executor, number(thread + i))));
    for (int i = requests - 1; i >= 0; --i) results[thread].push_back(number_in(calls[i].get().compute().get()));
  });
  for (int thread = 0; thread < threads; ++thread) {
    for (int i = 0; i < requests; ++i) CHECK(results[thread][requests - 1 - i] == 3 * (thread + i));
  }
  // A future that nobody waits for does no harm.
  executor.create_call(triple, create(executor, number(-1)));
  CHECK(number_in(call(executor, triple, create(executor, number(-1)))) == -3);
}

inline void lambdas_resolve(const Executor& executor, const Abilities& abilities) {
  const Computation x = Computation::reference("x", scalar()), y = Computation::reference("y", scalar());
  const Computation curried = Computation::lambda(x, Computation::lambda(y, minus(x, y)));
  // A federating executor passes what has no placed values on to its server.
  if (!abilities.resolves && abilities.clients == 0) {
    CHECK_THROWS_WITH(executor.run(curried, number(1)), Says("needs a resolving one"));
    return;
  }
  const Held from_ten = executor.create_call(create(executor, curried), create(executor, number(10))).get();
  CHECK(number_in(call(executor, from_ten, create(executor, number(3)))) == 7);
  CHECK(number_in(executor.run(from_ten.compute().get().computation(), number(4))) == 6);
  CHECK(number_in(evaluate(executor, Computation::block({{"x", constant(5)}, {"y", times(3)(x)}}, minus(y, x)))) == 10);
}

inline void placed_values_federate(const Executor& executor, const Abilities& abilities) {
  if (abilities.clients == 0) {
    CHECK_THROWS_WITH(create(executor, Value::at_server(number(1))), Says("needs a federating one"));
    return;
  }
  std::vector<double> numbers, doubled;
  for (int i = 1; i <= abilities.clients; ++i) {
    numbers.push_back(i);
    doubled.push_back(2 * i);
  }
  const Value each = numbers_at_clients(numbers);
  for (const Value& value : {each, Value::at_server(number(1)), Value::at_all_clients(number(2))})
    CHECK(to_bytes(create(executor, value).compute().get()) == to_bytes(value));

  const Type clients = Type::at_clients(scalar()), server = Type::at_server(scalar());
  const auto intrinsic = [&](const char* name, const Type& parameter, const Type& result) {
    return executor.create_value(Value::intrinsic(name), Type::function(parameter, result)).get();
  };
  const Held argument = executor.create_struct({create(executor, times(2)), create(executor, each)}).get();
  const Held mapped = executor.create_call(intrinsic("federated_map", argument.type(), clients), argument).get();
  CHECK(numbers_in(mapped.compute().get()) == doubled);
  CHECK(number_in(call(executor, intrinsic("federated_sum", clients, server), mapped).member()) ==
        abilities.clients * (abilities.clients + 1));
  CHECK_THROWS_WITH(intrinsic("federated_secure_sum", clients, server), Says("no intrinsic 'federated_secure_sum'"));
  if (!abilities.resolves) return;

  // The mean of shift - i, weighted by i.
  const Computation given = Computation::reference("given", Type::structure({server, clients}));
  const Computation pair = Computation::reference("pair", Type::structure({scalar(), scalar()}));
  const Computation zipped = federated_zip(Computation::structure({federated_broadcast(given[0]), given[1]}));
  const Computation differences = federated_map(Computation::lambda(pair, minus(pair[0], pair[1])), zipped);
  const Value mean = executor.run(Computation::lambda(given, federated_weighted_mean(differences, given[1])),
                                  Value::structure({Value::at_server(number(100)), each}));
  CHECK(number_in(mean.member()) == static_cast<float>(100 - (2 * abilities.clients + 1) / 3.0));
}

}  // namespace contract

inline void check_executor_contract(const Executor& executor, const Abilities& abilities = {}) {
  contract::values_come_back(executor);
  contract::misfits_are_refused(executor);
  contract::strangers_are_refused(executor);
  contract::structs_are_made_and_taken_apart(executor);
  contract::graphs_run(executor);
  contract::state_goes_on(executor);
  contract::host_functions_run_and_fail(executor);
  contract::many_requests_are_under_way(executor);
  contract::lambdas_resolve(executor, abilities);
  contract::placed_values_federate(executor, abilities);
}

}  // namespace lamina::test
