// The example of docs/reference/federated.md.

#include <lamina/lamina.h>

#include <cstdio>

using namespace lamina;

int main() {
  const BatchNormalization normalization({.momentum = 0});
  const Sequential model({Input({.shape = {1}}), normalization, Dense({.units = 1})});
  model.compile({.optimizer = "sgd", .loss = "mse"});

  const auto data_of = [](int client) {
    return client == 0 ? Data{tensor({{1}, {3}}), tensor({0, 1})}
                       : Data{tensor({{9}, {10}, {11}, {13}, {14}, {15}}), tensor({0, 0, 0, 1, 1, 1})};
  };
  const federated::Averaging averaging(model, 2, data_of, {.rounds = 5, .conditional_state = "local"});
  averaging.fit({.batch_size = 8});

  const Variable moving_mean = normalization.weights()[2];
  std::printf("server: %g\n", moving_mean.item<double>());
  for (const int client : {0, 1})
    averaging.as_client(client, [&] { std::printf("client %d: %g\n", client, moving_mean.item<double>()); });
}
