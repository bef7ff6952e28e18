// The example of docs/reference/recurrent.md.

#include <lamina/lamina.h>

#include <cstdio>

using namespace lamina;

struct PeakOptions {
  LAMINA_LAYER_OPTIONS()
};

struct PeakBody : LayerBody<PeakOptions>, Cell {
  static constexpr auto class_name = "Peak";
  Shape features;

  void build(const Shape& step) override { features = {step.back()}; }
  std::vector<Shape> state_shapes() const override { return {features}; }
  Tensors call_many(const Tensors& inputs, const CallArgs& /*args*/) override {
    const Tensor peak = ops::maximum(inputs[0], inputs[1]);
    return {peak, peak};  // the output, then the next states
  }
};

int main() {
  const RNN peaks({.cell = LayerOf<PeakBody>(), .return_sequences = true});
  const Tensor y = peaks(tensor({{{2}, {9}, {1}, {4}}}), {.mask = tensor({{1, 0, 1, 1}}, DType::boolean)});
  std::puts(to_text(y.to_vector<int>()).c_str());
}
