// Exports models with layers of a user's own into the working folder, for onnx_models.py. Beside NAME.onnx, NAME.h5 has
// the input and then lamina's outputs.

#include <lamina/lamina.h>

#include <fstream>

namespace {

using namespace lamina;

struct FormulaOptions {
  LAMINA_LAYER_OPTIONS()
};

using Formula = std::function<Tensors(const Tensor&)>;

struct FormulaBody : LayerBody<FormulaOptions> {
  static constexpr auto class_name = "Formula";
  Formula formula;

  Tensors call_many(const Tensors& inputs, const CallArgs& /*args*/) override { return formula(inputs[0]); }
};

struct TotalBody : LayerBody<FormulaOptions> {
  static constexpr auto class_name = "Total";
  Variable total;

  void build(const Shape& /*input*/) override {
    total = add_weight({.initializer = "ones", .trainable = false, .name = "sum", .role = Role::carried_state});
  }
  Tensor call(const Tensor& x, const CallArgs& /*args*/) override {
    total.assign(total + ops::sum(x));
    return x * total;
  }
};

struct Unknown {
  static constexpr auto name = "unknown_op";
  static constexpr auto effect = Effect::pure;
  static Spec infer(const Specs& inputs) { return inputs[0]; }
};

Model model_of(const Layer& layer) {
  const Tensor input = Input({.shape = {unknown, 4}, .name = "x"});
  return {input, layer(Tensors{input})};
}

Model model_of(const Formula& formula) {
  const LayerOf<FormulaBody> layer({.name = "own"});
  static_cast<FormulaBody&>(layer.body()).formula = formula;
  return model_of(layer);
}

void save_case(const std::string& name, const Formula& formula) {
  const Model model = model_of(formula);
  model.save(name + ".onnx");
  Tensors arrays = {random::normal({3, 5, 4}, SeedGenerator(1))};
  for (const Tensor& output : model(Tensors(arrays))) arrays.push_back(ops::cast(output, DType::float64));
  save_arrays(name + ".h5", arrays);
}

Tensors branches(const Tensor& x) {
  const auto branch = [&](const Tensor& holds) {
    return cond(
        holds,
        [&] {
          return ops::matmul(x, ops::ones({4, 4})) / ops::size(x, 1, DType::float32);
        },
        [&] { return x; });
  };
  return {branch(ops::max(x) > 0), branch(ops::max(x) < 0)};
}

Tensors loops(const Tensor& x) {
  const Tensor grown = while_loop([](const Tensor& y) { return ops::max(y) < 100; },
                                  [&](const Tensor& y) { return y * 2 + ops::abs(x); }, x);
  const auto step = [&](const Tensor& sum, const Tensor& row) {
    const Tensor next = cond(
        ops::sum(row) > 0, [&] { return sum + row; }, [&] { return sum * ops::mean(x); });
    return std::pair(next, next * row);
  };
  const auto [last, all] = scan(step, ops::sum(x, {.axis = 1}), ops::moveaxis(x, 1, 0), {.reverse = true});
  return {grown, last, ops::moveaxis(all, 0, 1)};
}

Tensors orders(const Tensor& x) {
  const Tensor ties = ops::round(x);
  return {ops::sort(x, 1),
          ops::argsort(ties, 1),
          ops::top_k(ties, 2).indices,
          ops::argmax(ties, 1),
          ops::cumsum(x, 1),
          ops::flip(x, 1),
          ops::take_along_axis(x, ops::argsort(x, 2), 2)};
}

Tensors types(const Tensor& x) {
  const Tensor is_high = x > 0.5, is_low = x < 0, wild = ops::where(is_low, ops::sqrt(x), x * 1e10);
  return {ops::where(is_high, is_low, ops::logical_not(is_low)),
          ops::any(is_high, {.axis = 1}),
          ops::argmax(is_high),
          ops::cast(wild, DType::int32) < INT32_MAX,
          ops::cast(-wild, DType::int32),
          ops::cast(wild * 1e10, DType::int64) > 0,
          ops::cast(x * 300, DType::uint8),
          ops::relu(ops::cast(x * 3, DType::int64)),
          ops::softplus(ops::cast(x, DType::float64)),
          ops::log1p(x * 1e-9),
          ops::expm1(x * 1e-9)};
}

Tensors slopes(const Tensor& x) {
  const GradientTape tape;
  const Tensor part = ops::slice(x, {.axis = 1, .start = 1, .step = 2});
  return {tape.gradient(ops::sum(ops::square(ops::relu(part))), x)};
}

}  // namespace

int main() {
  save_case("branches", branches);
  save_case("loops", loops);
  save_case("orders", orders);
  save_case("types", types);
  save_case("slopes", slopes);
  model_of(LayerOf<TotalBody>({.name = "total"})).save("total.onnx");
  try {
    model_of([](const Tensor& x) -> Tensors { return record(Unknown{}, {x}); }).save("unknown.onnx");
  } catch (const InputError& error) {
    std::ofstream("refusal.txt") << error.what();
  }
}
