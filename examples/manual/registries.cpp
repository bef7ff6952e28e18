// The example of docs/reference/registries.md.

#include <lamina/lamina.h>

#include <cstdio>

using namespace lamina;

struct Twice {
  static constexpr auto name = "twice";
  static constexpr auto effect = Effect::pure;
  static Spec infer(const Specs& inputs) { return inputs.at(0); }
  static Tensors decompose(const Tensors& inputs) { return {inputs[0] * 2}; }
};

Kernel plan_twice(const Twice& /*op*/, const KernelRequest& request) {
  return {[count = int64_t{request.inputs[0].shape.elements()}](const KernelArgs& args) {
    for (int64_t i = 0; i < count; ++i) args.out<float>()[i] = 2 * args.in<float>(0)[i];
  }};
}

int main() {
  const auto step = function([](const Tensor& x) {
    const GradientTape tape;
    const Tensor y = record(Twice{}, {x});
    return y + tape.gradient(y, x);
  });
  std::printf("%g\n", step(tensor(10)).item<double>());  // by its decomposition

  KernelTable("cpu").add<Twice>(DType::float32, plan_twice);
  register_gradient("twice", {.vjp = [](const Backward& backward) { return Tensors{backward.dy() * 5}; }});
  std::printf("%g\n", step(tensor(10)).item<double>());
}
