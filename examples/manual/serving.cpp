// The example of docs/guides/serving.md.

#include <lamina/lamina.h>

#include <array>
#include <cstdio>
#include <fstream>

using namespace lamina;

namespace {

void train_on_table() {
  std::ofstream("houses.csv") << "size,town,kind\n40,Bern,flat\n300,Basel,villa\n55,Basel,flat\n250,Bern,villa\n";
  const Sequential model({Dense({.units = 2, .activation = "softmax", .kernel_initializer = "zeros"})});
  model.compile({.optimizer = SGD(), .loss = "sparse_categorical_crossentropy"});
  model.fit(TrainingSource({.csv = "houses.csv", .target = "kind"}).prepare(model).train, {.verbose = false});
  model.save("houses.keras");
}

void serve_table() {
  const Model model = load_model("houses.keras");
  const Predictor predictor(model);
  for (const char* request : {"size,town\n35,Bern\n280,Basel\n", "size,town\nbig,Bern\n"}) {
    try {
      const Tensors scores = predictor.predict(encode_inputs(model, request));
      for (const std::string& label : labels_of(model, scores[0])) std::puts(label.c_str());
    } catch (const InputError&) {
      std::puts("bad request");
    }
  }
}

}  // namespace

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

  train_on_table();
  serve_table();
}
