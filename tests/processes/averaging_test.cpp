#include <lamina/graph/internal/distributed.h>
#include <lamina/graph/internal/ir.h>
#include <lamina/graph/processes.h>

#include <atomic>

#include "core/parallel/strategy.h"
#include "federated/clients.h"
#include "support/catch.h"
#include "support/scratch.h"

using namespace lamina;
using federated::Averaging;

TEST_CASE("each rank opens only its own clients, and all get the server's results", "[processes][averaging]") {
  constexpr int clients = 5;
  std::vector<int> opened;
  const auto data_of = [&](int client) {
    opened.push_back(client);
    return test::rows_of_client(client);
  };
  // Only the server's first weights count.
  const Model model = test::model_with_state(1 + process_rank());
  const Averaging averaging(model, clients, data_of, {.rounds = 3, .conditional_state = "local"});
  const History history = averaging.fit({.batch_size = 4, .verbose = false, .validation_data = data_of(0)});

  CHECK(opened == std::vector<std::vector<int>>{{0, 0, 3}, {0, 1, 4}, {0, 2}}.at(process_rank()));
  CHECK(history.size() == 3);
  Tensors results = test::all_weights(model, averaging, clients);
  for (const Logs& logs : history) results.push_back(tensor({logs["loss"], logs["val_mae"]}, DType::float64));
  const std::string own = detail::encoded(results);
  detail::together([&] { CHECK((detail::from_first_rank(own) == own)); });
}

TEST_CASE("an error in a client's round is thrown on all ranks", "[processes][averaging]") {
  std::atomic<int> reads = 0;
  const auto data_of = [&](int client) {
    return Dataset(test::rows_of_client(client)).map([&, client](const Data& rows) {
      require(client != 2 || ++reads < 10, "the sensor is gone.");
      return rows;
    });
  };
  const Averaging averaging(test::model_with_state(), 3, data_of, {.rounds = 20});
  CHECK_THAT(test::refusal([&] { averaging.fit({.verbose = false}); }), Says("client 2: the sensor is gone."));
}
