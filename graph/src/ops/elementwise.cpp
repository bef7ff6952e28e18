#include "ops/elementwise.h"

#include <lamina/graph/ops.h>

#include <map>

#include "ops/checks.h"
#include "ops/elementwise_facts.h"
#include "ops/reduce.h"

namespace lamina::prim {
namespace {

Spec infer_binary(const Specs& inputs) {
  require_count(inputs, 2, "an elementwise op");
  require(inputs[0].dtype == inputs[1].dtype, "an elementwise op needs operands of one type, got {}.", inputs);
  return {broadcast_shapes(inputs[0].shape, inputs[1].shape, "an elementwise op"), inputs[0].dtype};
}

/// The gradients of two operands that broadcast, from `first` on. Each is computed only if it is needed.
template <class First, class Second>
Tensors broadcast_gradients(const Backward& backward, First&& of_first, Second&& of_second, size_t first = 0) {
  Tensors gradients(first + 2);
  if (backward.needs[first]) gradients[first] = sum_to(of_first(), backward.x(first).shape());
  if (backward.needs[first + 1]) gradients[first + 1] = sum_to(of_second(), backward.x(first + 1).shape());
  return gradients;
}

Tensors select_gradients(const Backward& b, const Tensor& takes_first, size_t first = 0) {
  return broadcast_gradients(
      b, [&] { return ops::where(takes_first, b.dy(), 0); }, [&] { return ops::where(takes_first, 0, b.dy()); }, first);
}

}  // namespace

Shape broadcast_shapes(const Shape& a, const Shape& b, std::string_view op) {
  Shape result(std::max(a.size(), b.size()));
  for (size_t back = 1; back <= result.size(); ++back) {
    const Dim x = back <= a.size() ? a[a.size() - back] : Dim(1), y = back <= b.size() ? b[b.size() - back] : Dim(1);
    Dim& dim = result[result.size() - back];
    if (x == y || y == 1) {
      dim = x;
    } else if (x == 1) {
      dim = y;
    } else {
      require(compatible(x, y), "{} needs shapes that broadcast, got {} and {}.", op, a, b);
      // Either of two different symbols may turn out to be 1.
      dim = x.known() ? x : (y.known() ? y : unknown);
    }
  }
  return result;
}

Spec Unary::infer(const Specs& inputs) {
  require(inputs.size() == 1 && inputs[0].dtype != DType::boolean, "an elementwise op needs numbers, got {}.", inputs);
  return inputs[0];
}
Spec FloatUnary::infer(const Specs& inputs) {
  common_float(inputs, 1, "an elementwise op");
  return inputs[0];
}
Spec Binary::infer(const Specs& inputs) { return infer_binary(inputs); }
Spec FloatBinary::infer(const Specs& inputs) {
  common_float(inputs, 2, "an elementwise op");
  return infer_binary(inputs);
}
Spec Comparison::infer(const Specs& inputs) { return {infer_binary(inputs).shape, DType::boolean}; }

Tensors Negative::vjp(const Backward& backward) { return {-backward.dy()}; }
Tensors Abs::vjp(const Backward& backward) { return {backward.dy() * ops::sign(backward.x())}; }
Tensors Sign::vjp(const Backward& /*backward*/) { return {}; }
Tensors Relu::vjp(const Backward& backward) { return record(ReluGrad{}, {backward.y(), backward.dy()}); }

#define LAMINA_DEFINE(Name, text, cost, low, high, formula, gradient)                        \
  Tensors Name::vjp(const Backward& backward) {                                              \
    [[maybe_unused]] const Tensor &x = backward.x(), &y = backward.y(), &dy = backward.dy(); \
    return {gradient};                                                                       \
  }
LAMINA_FLOAT_FUNCTIONS(LAMINA_DEFINE)
#undef LAMINA_DEFINE

Tensors Add::vjp(const Backward& backward) {
  const auto same = [&] { return backward.dy(); };
  return broadcast_gradients(backward, same, same);
}

Tensors Subtract::vjp(const Backward& backward) {
  return broadcast_gradients(
      backward, [&] { return backward.dy(); }, [&] { return -backward.dy(); });
}

Tensors Multiply::vjp(const Backward& backward) {
  return broadcast_gradients(
      backward, [&] { return backward.dy() * backward.x(1); }, [&] { return backward.dy() * backward.x(0); });
}

Tensors Divide::vjp(const Backward& backward) {
  Tensor quotient = backward.dy() / backward.x(1);
  return broadcast_gradients(
      backward, [&] { return quotient; }, [&] { return -quotient * backward.y(); });
}

Tensors Power::vjp(const Backward& backward) {
  const Tensor &base = backward.x(0), &exponent = backward.x(1);
  // The two `where` keep 0 * infinity out, at an exponent of 0 and at a base of 0.
  return broadcast_gradients(
      backward,
      [&] { return backward.dy() * exponent * ops::power(base, ops::where(ops::equal(exponent, 0), 1, exponent - 1)); },
      [&] { return backward.dy() * backward.y() * ops::log(ops::where(base > 0, base, 1)); });
}

// A tie goes to the first operand, so that `clip` passes the gradient at its bounds.
Tensors Maximum::vjp(const Backward& backward) { return select_gradients(backward, backward.x(0) >= backward.x(1)); }
Tensors Minimum::vjp(const Backward& backward) { return select_gradients(backward, backward.x(0) <= backward.x(1)); }

Tensors ReluGrad::vjp(const Backward& backward) {
  return {{}, sum_to(record(ReluGrad{}, {backward.x(0), backward.dy()}), backward.x(1).shape())};
}

Spec Where::infer(const Specs& inputs) {
  require_count(inputs, 3, name);
  require(inputs[0].dtype == DType::boolean, "where needs a condition of bool, got {}.", inputs[0].dtype);
  const Spec values = infer_binary({inputs[1], inputs[2]});
  return {broadcast_shapes(inputs[0].shape, values.shape, name), values.dtype};
}
Tensors Where::vjp(const Backward& backward) { return select_gradients(backward, backward.x(0), 1); }

Spec Cast::infer(const Specs& inputs) const { return {inputs.at(0).shape, dtype}; }
Tensors Cast::vjp(const Backward& backward) { return {ops::cast(backward.dy(), backward.x().dtype())}; }

Spec StopGradient::infer(const Specs& inputs) { return inputs.at(0); }
Tensors StopGradient::vjp(const Backward& /*backward*/) { return {}; }
Tensors StopGradient::decompose(const Tensors& inputs) { return inputs; }

const ElementwiseFacts* elementwise_facts(const Op& op) {
#define LAMINA_ARITHMETIC_FACTS(Name, Base, text, cost) {Name::name, {cost}},
#define LAMINA_FUNCTION_FACTS(Name, text, cost, low, high, ...) {Name::name, {cost, low, high}},
  static const std::map<std::string_view, ElementwiseFacts> all = {
      {Equal::name, {}},
      {Less::name, {}},
      {LessEqual::name, {}},
      {Where::name, {}},
      {Cast::name, {}},
      LAMINA_ARITHMETIC_OPS(LAMINA_ARITHMETIC_FACTS) LAMINA_FLOAT_FUNCTIONS(LAMINA_FUNCTION_FACTS)};
#undef LAMINA_ARITHMETIC_FACTS
#undef LAMINA_FUNCTION_FACTS
  const auto found = all.find(op.name());
  return found != all.end() ? &found->second : nullptr;
}

void add_elementwise_ops(Registry<OpPtr>& registry) {
#define LAMINA_REGISTER(Name, ...) register_ops<Name>(registry);
  LAMINA_ARITHMETIC_OPS(LAMINA_REGISTER)
  LAMINA_FLOAT_FUNCTIONS(LAMINA_REGISTER)
#undef LAMINA_REGISTER
  register_ops<Equal, Less, LessEqual, Where, Cast, StopGradient>(registry);
}

}  // namespace lamina::prim
