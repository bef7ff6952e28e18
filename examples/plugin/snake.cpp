// A plugin that adds an op, its kernel and a layer: the activation Snake (Ziyin, Hartwig and Ueda, 2020).
//
//   lamina train examples/plugin/snake.yaml --plugin build/examples/snake.so

#include <lamina/lamina.h>

#include <cmath>

using namespace lamina;

namespace {

/// x + sin²(frequency · x) / frequency
struct SnakeOp {
  static constexpr auto name = "snake";
  static constexpr auto effect = Effect::pure;
  LAMINA_OPTIONS((double, frequency, 1, positive))

  Spec infer(const Specs& inputs) const { return inputs.at(0); }
  Tensors vjp(const Backward& backward) const { return {backward.dy() * (1 + ops::sin(2 * frequency * backward.x()))}; }
};

Kernel plan_snake(const SnakeOp& op, const KernelRequest& request) {
  const int64_t count = request.inputs[0].shape.elements();
  const auto frequency = static_cast<float>(op.frequency);
  const auto run = [count, frequency](const KernelArgs& args) {
    const float* x = args.in<float>(0);
    float* y = args.out<float>();
    for (int64_t i = 0; i < count; ++i) {
      const float sine = std::sin(frequency * x[i]);
      y[i] = x[i] + sine * sine / frequency;
    }
  };
  return {.run = run, .in_place = {{.output = 0, .input = 0}}};
}

struct SnakeOptions {
  LAMINA_LAYER_OPTIONS((double, frequency, 1, positive, "How fast the ripple on top of x oscillates."))
};

struct SnakeBody : LayerBody<SnakeOptions> {
  static constexpr auto class_name = "Snake";

  Tensor call(const Tensor& x, const CallArgs& /*args*/) override { return record(SnakeOp{options.frequency}, {x}); }
};

}  // namespace

void lamina_register_plugin() {
  register_ops<SnakeOp>();
  for (const char* backend : {"cpu", "reference"}) KernelTable(backend).add<SnakeOp>(DType::float32, plan_snake);
  register_layer<LayerOf<SnakeBody>>();
}
