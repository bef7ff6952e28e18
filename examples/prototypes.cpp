// A layer and a loss of your own, on Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017). See docs/guides/custom-layer.md.

#include <lamina/lamina.h>

#include <iostream>

using namespace lamina;

struct PrototypesOptions {
  LAMINA_LAYER_OPTIONS((int, classes, {}, required, positive), (int, per_class, 4, positive))
};

struct PrototypesBody : LayerBody<PrototypesOptions> {
  static constexpr auto class_name = "Prototypes";
  Variable points;

  void build(const Shape& input) override {  // (batch, pixels)
    points = add_weight({.shape = {options.per_class * options.classes, input.back()}, .name = "points"});
  }
  Tensor call(const Tensor& x, const CallArgs& /*args*/) override {
    Tensor distances = ops::sum(ops::square(x), {.axis = 1, .keepdims = true});
    distances += ops::sum(ops::square(points), {.axis = 1}) - 2 * ops::matmul(x, ops::transpose(points));
    const Tensor scores = ops::reshape(distances / -4, {-1, options.per_class, options.classes});
    return ops::logsumexp(scores, {.axis = 1});  // (batch, classes)
  }
};
using Prototypes = LayerOf<PrototypesBody>;

int main() {
  set_random_seed(1);
  const std::string folder = "/usr/share/datasets/fashion-mnist/";
  const Tensor x = load_array(folder + "train-images-idx3-ubyte.gz") / 255;
  const Tensor y = load_array(folder + "train-labels-idx1-ubyte.gz");

  const auto loss = [](const Tensor& labels, const Tensor& scores) {
    const Tensor own = ops::take_along_axis(scores, labels[{Slice{}, newaxis}], 1)[{Slice{}, 0}];
    const Tensor cross_entropy = ops::logsumexp(scores, {.axis = 1}) - own;
    return cross_entropy - 0.5 * own;  // one value for each row
  };
  Prototypes prototypes({.classes = 10});
  Sequential model({Input({.shape = {28, 28}}), Flatten(), prototypes});
  model.compile({.optimizer = Adam({.learning_rate = 0.01}), .loss = loss, .metrics = {"sparse_categorical_accuracy"}});
  model.fit(x, y, {.batch_size = 128, .epochs = 3});
  model.save("prototypes.keras");

  register_layer<Prototypes>();
  const Tensor scores = load_model("prototypes.keras").predict(load_array(folder + "t10k-images-idx3-ubyte.gz") / 255);
  const Tensor is_right = ops::equal(ops::argmax(scores), load_array(folder + "t10k-labels-idx1-ubyte.gz"));
  std::cout << "test accuracy: " << ops::mean(is_right) << '\n';

  const Tensor tiles = ops::swapaxes(ops::reshape(prototypes->points, {4, 10, 28, 28}), 1, 2);
  save_png("prototypes.png", ops::reshape(ops::clip(tiles, 0, 1), {4 * 28, 10 * 28}) * 255);
}
