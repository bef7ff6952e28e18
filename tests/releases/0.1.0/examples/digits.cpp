// clang-format off
#include <lamina/lamina.h>
using namespace lamina;

int main() {
  Tensor x = load_array("digits.npz:x"), y = load_array("digits.npz:y");

  Conv2D refine({.filters = 32, .kernel_size = 3, .padding = "same"});
  Sequential model({
      Input({.shape = {28, 28, 1}}),
      Conv2D({.filters = 32, .kernel_size = 3, .activation = "relu"}),
      refine, ReLU(), refine,  // two calls, one set of weights
      GlobalAveragePooling2D(),
      Dense({.units = 10, .activation = "softmax", .name = "head"}),
  });
  model.compile({.optimizer = Adam({.learning_rate = 1e-3}),
                 .loss = "sparse_categorical_crossentropy",
                 .metrics = {"accuracy"}});
  model.fit(x, y, {.batch_size = 128, .epochs = 5});
  model.save("digits.keras");
}
