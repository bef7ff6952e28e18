#pragma once

#include <lamina/federated/executor.h>

#include "core/fit/steps.h"
#include "federated/round_plan.h"

namespace lamina::detail {

struct FederatedClient {
  /// It must resolve lambdas.
  federated::Executor executor;
  int64_t rows;
};

/// The server's side of federated averaging. A training step is a round, and the rest is the model's own.
std::unique_ptr<Steps> server_steps(const Model& model, const RoundPlan& plan, const ClientStates& states,
                                    std::vector<FederatedClient> clients, int clients_per_round);

/// What those steps train on: one row, which is the round's seed. `identity` is that of the clients' data.
Dataset round_seeds(const Config& identity);

}  // namespace lamina::detail
