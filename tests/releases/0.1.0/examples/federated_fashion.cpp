// federated_fashion [ROUNDS [IMAGES]]: federated averaging on Fashion-MNIST, dealt to 20 clients whose pictures differ
// in brightness and contrast. It prints the test accuracy with averaged and with local statistics.

#include <lamina/graph/processes.h>

#include <algorithm>
#include <numeric>

#include "fashion.h"

using namespace lamina;
using fashion::side;

constexpr int clients = 20;

struct Pictures {
  Pictures(const std::string& set, int64_t rows)
      : images(ops::slice(load_array(fashion::folder + set + "-images-idx3-ubyte.gz"), {.stop = rows})),
        labels(ops::slice(load_array(fashion::folder + set + "-labels-idx1-ubyte.gz"), {.stop = rows})) {}

  /// Every 20th picture, as this client's camera takes it: one of 5 contrasts with one of 4 brightnesses.
  Data of_client(int client) const {
    const int contrast_step = client % 5, brightness_step = client / 5;
    const double contrast = 0.4 + 0.2 * contrast_step, brightness = -0.15 + 0.1 * brightness_step;
    const auto share = [&](const Tensor& all) { return ops::slice(all, {.start = client, .step = clients}); };
    const Tensor pixels = ops::cast(share(images), DType::float32) / 255;
    return {ops::clip((pixels - 0.5) * contrast + 0.5 + brightness, 0, 1), share(labels)};
  }

  Tensor images, labels;
};

Model make_model() {
  Sequential model({Input({.shape = {side, side, 1}})});
  for (const int filters : {16, 32}) {
    model.add(Conv2D({.filters = filters, .kernel_size = 3, .strides = 2, .padding = "same", .use_bias = false}));
    model.add(BatchNormalization({.momentum = 0.9}));
    model.add(ReLU());
  }
  model.add(Flatten());
  model.add(Dense({.units = 10, .activation = "softmax"}));
  model.compile(
      {.optimizer = SGD({.learning_rate = 0.02}), .loss = "sparse_categorical_crossentropy", .metrics = {"accuracy"}});
  return model;
}

void report(const char* conditional_state, int rounds, const Pictures& train, const Pictures& test) {
  set_random_seed(1);
  const Model model = make_model();
  const federated::Averaging averaging(model, clients, [&](int client) { return train.of_client(client); },
                                       {.rounds = rounds, .conditional_state = conditional_state});
  averaging.fit();
  if (process_rank() != 0) return;

  std::vector<double> percents;
  for (int client = 0; client < clients; ++client)
    averaging.as_client(client, [&] { percents.push_back(100 * model.evaluate(test.of_client(client))["accuracy"]); });
  std::printf("%s: mean %.1f%%, worst client %.1f%%, best client %.1f%%\n", conditional_state,
              std::accumulate(percents.begin(), percents.end(), 0.0) / clients, std::ranges::min(percents),
              std::ranges::max(percents));
}

int main(int argc, char** argv) {
  try {
    const fashion::Arguments arguments = fashion::arguments_of(argc, argv, "ROUNDS", 20);
    require(arguments.images >= clients, "{} clients need as many images, got {}.", clients, arguments.images);
    const Pictures train("train", arguments.images), test("t10k", arguments.images);
    for (const char* conditional_state : {"average", "local"}) report(conditional_state, arguments.passes, train, test);
  } catch (const Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
