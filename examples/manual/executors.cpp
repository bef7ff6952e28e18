// The example of docs/reference/executors.md.

#include <lamina/lamina.h>

#include <cstdio>

using namespace lamina;
using namespace lamina::federated;

int main() {
  // Each client answers to "fit" with its own rows, which never leave it.
  const Type number = Type::tensor();
  const Type fit = Type::function(number, Type::structure({number, number}, {"estimate", "rows"}));
  const auto client = [&](const Tensor& rows) {
    const auto move_halfway = [rows](const Value& estimate) {
      return Value::structure({(estimate.tensor() + ops::mean(rows)) / 2, ops::size(rows, {}, DType::float32)});
    };
    return resolving_executor(local_executor({.functions = {{"fit", {fit, move_halfway}}}}));
  };
  const Executor stack =
      resolving_executor(federating_executor(local_executor(), {client(tensor({1, 2, 3})), client(tensor({10}))}));

  const auto estimate = Computation::reference("estimate", Type::at_server(number));
  const auto results = Computation::reference("results", Type::at_clients(fit.result()));
  const auto result = Computation::reference("result", fit.result());
  const auto each = [&](const char* name) { return federated_map(Computation::lambda(result, result[name]), results); };
  const auto round = Computation::lambda(
      estimate,
      Computation::block({{"results", federated_map(Computation::host("fit", fit), federated_broadcast(estimate))}},
                         federated_weighted_mean(each("estimate"), each("rows"))));
  std::puts(to_text(round.type()).c_str());

  const Held function = stack.create_value(round).get();
  Held state = stack.create_value(Value::at_server(tensor(0)), estimate.type()).get();
  for (int i = 0; i < 3; ++i) {
    state = stack.create_call(function, state).get();
    std::printf("%g\n", state.compute().get().member().tensor().item<double>());
  }
  try {
    stack.run(round, tensor({1, 2}));
  } catch (const InputError& error) {
    std::puts(error.what());
  }

  const Type ask = Type::function({}, number);
  const auto own_rank = [](const Value&) { return tensor(process_rank()); };
  serve({{"client", local_executor({.functions = {{"rank", {ask, own_rank}}}})}}, [&] {
    if (process_rank() != 0) return;
    for (int rank = 0; rank < process_count(); ++rank) {
      const Value answer = remote_executor(rank, "client").run(Computation::host("rank", ask));
      require(answer.tensor().item<int>() == rank, "another rank has answered.");
    }
  });
}
