// A layer of your own, with state. Its moving mean is updated in training with no bookkeeping, and saved with the
// model.

#include <lamina/lamina.h>

#include <iostream>

using namespace lamina;

struct CenterOptions {
  LAMINA_LAYER_OPTIONS((double, momentum, 0.99, between(0, 1)))
};

struct CenterBody : LayerBody<CenterOptions> {
  static constexpr auto class_name = "Center";
  Variable mean;

  void build(const Shape& input) override {  // (batch, features)
    mean = add_weight({.shape = {input.back()}, .initializer = "zeros", .trainable = false, .name = "mean"});
  }
  Tensor call(const Tensor& x, const CallArgs& args) override {
    if (!args.training) return x - mean;
    Tensor batch_mean = ops::mean(x, {.axis = 0});
    // Depends on x, so the tracker files it as a conditional update.
    mean.assign(options.momentum * mean + (1 - options.momentum) * batch_mean);
    return x - batch_mean;
  }
};
using Center = LayerOf<CenterBody>;

int main() {
  // Features around 50, from which plain SGD would diverge at this learning rate.
  set_random_seed(1);
  Tensor x = random::normal({1024, 2}, SeedGenerator(), 50);
  Tensor y = ops::matmul(x - 50, tensor({{2}, {-1}}));

  Center center({.momentum = 0.9});
  Sequential model({Input({.shape = {2}}), center, Dense({.units = 1})});
  model.compile({.optimizer = SGD({.learning_rate = 0.1}), .loss = "mse"});
  model.fit(x, y, {.batch_size = 128, .epochs = 15});

  for (const Update& update : model.updates())
    std::cout << format_text("{} updates '{}': {}\n", update.layer, update.variables[0].name(), update.kind);
  std::cout << format_text("moving mean: {}\n", center->mean.to_vector<float>());

  model.save("center.keras");
  register_layer<Center>();  // so that load_model knows the class
  std::cout << format_text("loss after loading: {}\n", load_model("center.keras").evaluate(x, y)["loss"]);
}
