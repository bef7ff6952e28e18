#pragma once

// A model and clients for the tests of federated averaging, in one process and on ranks.

#include <lamina/federated/averaging.h>
#include <lamina/layers/dense.h>
#include <lamina/layers/dropout.h>
#include <lamina/layers/normalization.h>

#include "../support/tensors.h"

namespace lamina::test {

inline Tensors values_of(const Variables& variables) { return {variables.begin(), variables.end()}; }

/// Clients differ in the number of their rows, and in where those lie.
inline Data rows_of_client(int client) {
  const int rows = 3 + 2 * client;
  return {seeded({rows, 3}, 10 + client, client, client + 2), seeded({rows, 1}, 50 + client)};
}

/// With all kinds of state: statistics, random draws, an optimizer's slots and metrics.
inline Model model_with_state(int64_t seed = 1) {
  set_random_seed(seed);
  Sequential model({Input({.shape = {3}}), Dense({.units = 4}), BatchNormalization({.momentum = 0.5}),
                    Dropout({.rate = 0.25}), Dense({.units = 1})});
  model.compile({.optimizer = Nadam({.learning_rate = 0.02}), .loss = "mse", .metrics = {"mae"}});
  return model;
}

/// The model's weights, and then those that each client sees.
inline Tensors all_weights(const Model& model, const federated::Averaging& averaging, int clients) {
  Tensors all = values_of(model.weights());
  for (int client = 0; client < clients; ++client) {
    averaging.as_client(client, [&] {
      for (const Variable& weight : model.weights()) all.push_back(weight);
    });
  }
  return all;
}

}  // namespace lamina::test
