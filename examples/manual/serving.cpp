// The example of docs/serving.md.

#include <lamina/lamina.h>

#include <array>
#include <cstdio>

using namespace lamina;

int main() {
  const SimpleRNN running_sum(
      {.units = 1, .activation = "linear", .kernel_initializer = "ones", .recurrent_initializer = "ones"});
  Sequential({Input({.shape = {3, 1}}), running_sum}).save("sums.keras");

  const Predictor predictor("sums.keras");
  const std::array<float, 6> rows = {1, 2, 3, 10, 20, 30};
  std::array<float, 2> sums = {};
  predictor.run(rows, sums);
  std::printf("%g %g\n", sums[0], sums[1]);

  const Predictor stream("sums.keras", {.input_shapes = {{1, 1, 1}}, .stateful = true});
  for (const float value : {1.0F, 2.0F, 3.0F}) {
    stream.run(std::array{value}, sums);
    std::printf("%g\n", sums[0]);
  }
  stream.reset_state();
}
