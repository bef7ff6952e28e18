// The example of docs/reference/processes.md.

#include <lamina/lamina.h>

#include <cstdio>

using namespace lamina;

int main() {
  const DataParallel parallel({.sync_batch_norm = true});
  set_random_seed(1);
  const Tensor x = random::normal({512, 4}, SeedGenerator()), y = ops::sum(x, {.axis = 1});
  const Sequential model({Input({.shape = {4}}), BatchNormalization({.momentum = 0.9}), Dense({.units = 1})});
  model.compile({.optimizer = SGD({.learning_rate = 0.05}), .loss = "mse"});
  model.fit(x, y, {.batch_size = 128, .epochs = 20, .verbose = false});
  const double loss = model.evaluate(x, y)["loss"];
  if (process_rank() == 0) std::printf("loss %.2f\n", loss);
}
