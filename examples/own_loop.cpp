// A training loop of your own, on Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017). See docs/guides/own-loop.md.

#include <lamina/lamina.h>

#include <iostream>

using namespace lamina;

/// Moves each pixel a little in the direction that raises the model's loss.
Tensor disturbed(const Model& model, const Tensor& images, const Tensor& labels) {
  const GradientTape tape;
  const Tensor loss = ops::sum(ops::sparse_softmax_cross_entropy(model(images), labels));
  return ops::clip(images + 0.05 * ops::sign(tape.gradient(loss, images)), 0, 1);
}

int main() {
  set_random_seed(1);
  const std::string folder = "/usr/share/datasets/fashion-mnist/";
  const Tensor x = load_array(folder + "train-images-idx3-ubyte.gz") / 255;
  const Tensor y = load_array(folder + "train-labels-idx1-ubyte.gz");

  const Model plain = Sequential(
      {Input({.shape = {28, 28}}), Flatten(), Dense({.units = 128, .activation = "relu"}), Dense({.units = 10})});
  const Model robust = clone_model(plain);
  robust.set_weights(plain.get_weights());  // Both start from the same point.
  for (const Model& model : {plain, robust}) {
    model.compile(
        {.optimizer = Adam(), .loss = SparseCategoricalCrossentropy({.from_logits = true}), .metrics = {"accuracy"}});
  }

  const SeedGenerator seed;
  for (int epoch = 0; epoch < 2; ++epoch) {
    const Tensor order = random::shuffle(ops::arange(x.shape()[0]), seed);
    for (int64_t first = 0; first < x.shape()[0]; first += 100) {
      const Tensor rows = order[Slice{first, first + 100}];
      plain.train_on_batch(x[rows], y[rows]);
      robust.train_on_batch(disturbed(robust, x[rows], y[rows]), y[rows]);
    }
  }

  const Tensor images = load_array(folder + "t10k-images-idx3-ubyte.gz") / 255;
  const Tensor labels = load_array(folder + "t10k-labels-idx1-ubyte.gz");
  for (const auto& [name, model] : {std::pair("plain", plain), std::pair("robust", robust)}) {
    std::cout << name << ": clean " << model.test_on_batch(images, labels)["accuracy"] << ", disturbed "
              << model.test_on_batch(disturbed(model, images, labels), labels)["accuracy"] << '\n';
  }

  const Tensor pairs = ops::stack({images, disturbed(plain, images, labels)})[{Slice{}, Slice{0, 10}}];
  save_png("disturbed.png", ops::reshape(ops::swapaxes(pairs, 1, 2), {2 * 28, 10 * 28}) * 255);
}
