#include <lamina/graph/ops.h>

#include <algorithm>
#include <limits>
#include <numbers>
#include <numeric>

#include "backends/cpu/rules/chain.h"
#include "cases.h"
#include "ops/along_last.h"
#include "ops/arrange.h"
#include "ops/elementwise.h"
#include "ops/gelu.h"
#include "ops/hash_bucket.h"
#include "ops/reduce.h"

namespace lamina::cpu_test {
namespace {

constexpr DType all_dtypes[] = {DType::float32, DType::int32, DType::int64, DType::boolean};

template <class... Definitions>
void add_each(Cases& cases, const Tensors& inputs) {
  (cases.add(Definitions{}, inputs), ...);
}

/// A shape that broadcasts to `shape`.
Shape thinned(Dice& dice, const Shape& shape) {
  Shape result(shape.begin() + dice.between(0, 1) * dice.between(0, shape.rank()), shape.end());
  for (Dim& length : result) {
    if (dice.between(0, 2) == 0) length = 1;
  }
  return result;
}

void add_unary(Cases& cases, const Tensor& x) {
  using namespace prim;
  if (x.dtype() != DType::boolean) add_each<Negative, Abs, Sign, Relu>(cases, {x});
  if (x.dtype() != DType::float32) return;
  add_each<Floor, Sqrt, Rsqrt, Exp, Expm1, Erf, Log, Log1p, Sin, Cos, Tanh, Sigmoid, Softplus>(cases, {x});
  cases.add(Gelu{}, {x}, 1);
  cases.add(GeluGrad{}, {x, ops::ones_like(x)}, 1);
}

void add_binary(Cases& cases, const Tensors& inputs) {
  using namespace prim;
  add_each<Maximum, Minimum, Equal, Less, LessEqual>(cases, inputs);
  if (inputs[0].dtype() != DType::boolean) add_each<Add, Subtract, Multiply>(cases, inputs);
  if (inputs[0].dtype() == DType::float32) add_each<Divide, Power, ReluGrad>(cases, inputs);
}

void add_casts(Cases& cases, const Tensor& x) {
  for (const DType dtype : all_dtypes) cases.add(prim::Cast{dtype}, {x});
}

void add_rows_of_last_axis(Cases& cases) {
  Dice dice(21);
  for (const Shape& shape : {Shape{1}, Shape{3, 2, 13}, Shape{150, 100}}) {
    for (const DType dtype : all_dtypes) {
      const Tensor x = dice.values(shape, dtype);
      cases.add(prim::Sort{}, {x});
      cases.add(prim::Sort{true, dice.between(1, shape.back())}, {x});
      if (dtype != DType::boolean) cases.add(prim::CumulativeSum{dice.coin()}, {x}, shape.back());
    }
  }
}

template <class Element>
void add_edge_values(Cases& cases, const std::vector<Element>& values) {
  const Tensor row = tensor(values, {values.size()});
  add_unary(cases, row);
  add_binary(cases, {tensor(values, {values.size(), 1}), row});
  add_casts(cases, row);
}

void add_reductions(Cases& cases, const Tensor& x, const Ints& axes) {
  int64_t terms = 1;
  for (const int64_t axis : axes) terms *= x.shape()[axis];
  if (x.dtype() != DType::boolean) cases.add(prim::Sum{axes}, {x}, terms);
  if (terms == 0) return;
  cases.add(prim::Max{axes}, {x});
  if (x.rank() > 0) cases.add(prim::ArgMax{}, {x});
}

void add_arrangements(Cases& cases, Dice& dice, const Tensor& x) {
  const Shape& shape = x.shape();
  Ints order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  for (int axis = 1; axis < x.rank(); ++axis) std::swap(order[axis], order[dice.between(0, axis)]);
  cases.add(prim::Transpose{order}, {x});
  cases.add(prim::BroadcastTo{shape}, {dice.values(thinned(dice, shape), x.dtype())});
  if (x.rank() == 0) return;

  const auto axis = static_cast<int>(dice.between(0, x.rank() - 1));
  const int64_t start = dice.between(0, shape[axis] - 1);
  const prim::Range range{axis, start, dice.between(start + 1, shape[axis] + 1), dice.between(1, 3)};
  cases.add(prim::Slice{range}, {x});
  Shape part = shape;
  part[axis] = range.count(shape[axis]);
  cases.add(prim::Unslice{range, shape}, {dice.values(part, x.dtype())});
  Shape empty = shape;
  empty[axis] = 0;
  cases.add(prim::Concatenate{axis}, {dice.values(part, x.dtype()), dice.values(empty, x.dtype()), x});

  Shape rows = shape;
  rows[0] = dice.between(1, 2 * shape[0]);
  const Tensor indices = dice.integers({rows[0]}, 0, shape[0] - 1);
  cases.add(prim::Gather{}, {x, indices});
  if (x.dtype() == DType::float32) cases.add(prim::ScatterAdd{shape}, {dice.floats(rows), indices}, rows[0]);
}

/// Random steps on inputs that broadcast. Each result is at most 1, so that errors only add up.
void add_chain(Cases& cases, Dice& dice, const Shape& shape) {
  // Whole numbers make comparisons exact.
  const Tensors inputs = {dice.floats(shape), dice.floats(thinned(dice, shape)), dice.floats({}),
                          dice.integers(thinned(dice, shape), -1, 1, DType::float32),
                          dice.values(thinned(dice, shape), DType::boolean)};
  cpu::Chain chain{.shape = shape, .gives_bool = dice.between(0, 3) == 0};
  Ints floats = {0, 1, 2, 3}, truths = {4};
  const auto add = [&](Ints& results, const char* op, const Ints& operands) {
    results.push_back(std::ssize(inputs) + std::ssize(chain.ops));
    chain.ops.emplace_back(op);
    chain.operands.insert(chain.operands.end(), operands.begin(), operands.end());
    chain.operands.resize(chain.ops.size() * cpu::Chain::max_operands, -1);
  };
  for (int64_t round = dice.between(1, 4); round > 0; --round) {
    add(truths, dice.coin() ? "less" : "less_equal", {dice.between(0, 3), 3});
    add(truths, dice.coin() ? "equal" : "minimum", {truths.back(), dice.one_of(truths)});
    if (dice.coin()) add(floats, "cast", {truths.back()});
    add(floats, dice.coin() ? "tanh" : "negative", {dice.one_of(floats)});
    add(floats, dice.coin() ? "multiply" : "maximum", {floats.back(), dice.one_of(floats)});
    add(floats, "where", {dice.one_of(truths), dice.one_of(floats), floats.back()});
  }
  if (chain.gives_bool) add(truths, "maximum", {dice.one_of(truths), truths.back()});
  cases.add(chain, inputs, 4);
}

void add_all_ops(Cases& cases, Dice& dice, const Shape& shape, DType dtype) {
  const Tensor x = dice.values(shape, dtype);
  const auto operand = [&](DType type) { return dice.values(thinned(dice, shape), type); };
  add_unary(cases, x);
  add_casts(cases, x);
  add_binary(cases, {operand(dtype), operand(dtype)});
  cases.add(prim::Where{}, {operand(DType::boolean), operand(dtype), operand(dtype)});
  Ints axes;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (dice.coin()) axes.push_back(axis);
  }
  add_reductions(cases, x, axes);
  add_arrangements(cases, dice, x);
  if (dtype == DType::float32) add_chain(cases, dice, shape);
}

}  // namespace

void add_small_op_cases(Cases& cases, Dice& dice) {
  for (const DType dtype : all_dtypes) {
    for (int round = 0; round < 15; ++round) {
      Shape shape = dice.shape(round % 5, 5);
      if (!shape.empty() && dice.coin()) shape.back() = dice.between(14, 70);
      add_all_ops(cases, dice, shape, dtype);
    }
  }

  // Large enough to be split.
  const Tensor large = dice.floats({3, 310, 141});
  for (const Ints& axes : {Ints{0, 1, 2}, Ints{0, 1}, Ints{1}, Ints{2}, Ints{0, 2}}) add_reductions(cases, large, axes);
  add_reductions(cases, dice.values({300, 530}, DType::int32), {0});
  add_arrangements(cases, dice, large);
  cases.add(prim::Transpose{{0, 2, 1}}, {large});
  cases.add(prim::Tanh{}, {large});
  for (const Shape& shape : {large.shape(), Shape{41, 9, 64}, Shape{5, 7, 200, 3}, Shape{2, 9001}}) {
    for (int round = 0; round < 3; ++round) add_chain(cases, dice, shape);
  }
  cases.add(prim::Cast{DType::boolean}, {large});
  cases.add(prim::Subtract{}, {dice.floats({310, 1}), large});
  add_reductions(cases, dice.floats({4, 0, 3}), {1});

  constexpr float infinity = std::numeric_limits<float>::infinity();
  add_edge_values<float>(cases, {0,         -0.0F,
                                 1,         -1,
                                 2,         0.5,
                                 1e-20F,    -1e-20F,
                                 1e-4F,     0.999F,
                                 9,         -17,
                                 80,        -80,
                                 200,       -200,
                                 1e6F,      3e30F,
                                 -3e30F,    infinity,
                                 -infinity, std::numeric_limits<float>::quiet_NaN()});
  add_edge_values<int32_t>(cases, {0, 1, -1, 70000, INT32_MAX, INT32_MIN});
  add_edge_values<int64_t>(cases, {0, 1, -1, int64_t{1} << 40, INT64_MAX, INT64_MIN});
  const Tensor ids = tensor(Ints{0, 7, -1, 1234, -7654321, 123456789, int64_t{1} << 55, INT64_MAX, INT64_MIN}, {3, 3});
  cases.add(prim::HashBucket{1000003}, {ids});
  cases.add(prim::HashBucket{INT64_MAX, {133, 137}}, {ids});
  for (const double limit : {2, 30}) add_unary(cases, dice.floats({2000}, -limit, limit));

  // The floats next to the roots of sine and cosine, on both sides of where the vector code ends.
  std::vector<float> roots;
  for (int64_t quarters = 1; quarters < 200000; quarters += 1 + quarters / 500)
    roots.push_back(static_cast<float>(static_cast<double>(quarters) * std::numbers::pi / 2));
  add_each<prim::Sin, prim::Cos>(cases, {tensor(roots, {roots.size()})});
  cases.add(prim::Power{}, {dice.floats({2000}, 0, 3), dice.floats({2000}, -80, 80)});
  cases.add(prim::Power{}, {dice.floats({2000}, 0.9999, 1.0001), dice.floats({2000}, -8e5, 8e5)});
  cases.add(prim::Power{}, {dice.floats({2000}, -9, 9), dice.integers({2000}, -30, 30, DType::float32)});
  cases.add(prim::GeluGrad{}, {dice.floats({3, 1}), dice.floats({3, 70})}, 1);
  cases.add(prim::GeluGrad{}, {dice.floats({3, 70}), dice.floats({3, 1})}, 1);
  add_rows_of_last_axis(cases);
}

}  // namespace lamina::cpu_test
