// The program of docs/guides/getting-started.md. The data is Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017).

#include <lamina/lamina.h>

#include <iostream>

using namespace lamina;

int main() {
  set_random_seed(7);
  const Tensor x = load_array("data/train-images-idx3-ubyte.gz"), y = load_array("data/train-labels-idx1-ubyte.gz");

  const Sequential model({
      Input({.shape = {28, 28}}),
      Rescaling({.scale = 0.004}),
      Flatten(),
      Dense({.units = 128, .activation = "relu"}),
      Dense({.units = 10, .activation = "softmax"}),
  });
  model.compile({.optimizer = Adam(), .loss = "sparse_categorical_crossentropy", .metrics = {"accuracy"}});
  model.fit(x, y, {.batch_size = 128, .epochs = 3, .validation_split = 0.1});
  model.save("clothes.keras");

  const Logs logs =
      model.evaluate(load_array("data/t10k-images-idx3-ubyte.gz"), load_array("data/t10k-labels-idx1-ubyte.gz"));
  std::cout << "accuracy " << logs["accuracy"] << '\n';
}
