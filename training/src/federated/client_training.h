#pragma once

#include "federated/round_plan.h"

namespace lamina::detail {

struct LocalTraining {
  int epochs, batch_size;
  bool shuffles;
};

/// A client's part of a round: it trains copies of the step's variables, on a checked dataset. Any number of clients
/// may do so at once, since the model itself is only read.
federated::Value train_client(const Model& model, const RoundPlan& plan, const LocalTraining& training, int client,
                              const Dataset& data, const federated::Value& given);

}  // namespace lamina::detail
