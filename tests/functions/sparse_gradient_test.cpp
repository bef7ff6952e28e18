#include <lamina/graph/device.h>
#include <lamina/graph/function.h>
#include <lamina/graph/gradient.h>
#include <lamina/training/optimizers.h>

#include "../support/catch.h"
#include "../support/tensors.h"
#include "ir/tensor_state.h"

namespace lamina::test {
namespace {

using T = const Tensor&;

Tensor indices(const NestedValues& values) { return tensor(values, DType::int32); }
bool has_dense_values(const Tensor& gradient) { return gradient.identity()->sparse->dense != nullptr; }

TEST_CASE("gather's gradient stays sparse through sums and across functions", "[autodiff]") {
  const Variable table(ops::ones({5, 2}));
  const auto lookup = function([&](T at) { return ops::gather(table, at); });
  const std::function<Tensor(T)> gradient_at = [&](T at) {
    const GradientTape tape;
    return tape.gradient({lookup(at) * 2, ops::gather(table, indices({3, 4}))}, table);
  };
  const auto passed_on = function([](T gradient) { return gradient; });
  for (const Tensor& gradient : {gradient_at(indices({{0, 3}})), passed_on(function(gradient_at)(indices({{0, 3}})))}) {
    const std::optional<SparseRows> sparse = sparse_rows(gradient);
    REQUIRE(sparse.has_value());
    CHECK(sparse.value_or(SparseRows{}).rows.shape() == Shape{4, 2});
    CHECK(ops::sum(sparse.value_or(SparseRows{}).indices).item<int>() == 10);
    CHECK_FALSE(has_dense_values(gradient));
    CHECK(mismatch(gradient, tensor({{2, 2}, {0, 0}, {0, 0}, {3, 3}, {1, 1}})) == "");
  }

  const GradientTape tape;
  const Tensor mixed = tape.gradient({lookup(indices({1, 1})), table.read()}, table);
  CHECK_FALSE(sparse_rows(mixed).has_value());
  CHECK(mismatch(mixed, tensor({{1, 1}, {3, 3}, {1, 1}, {1, 1}, {1, 1}})) == "");
}

Optimizer optimizer_of(int kind) {
  if (kind == 2) return Adam({.learning_rate = 0.1});
  return SGD({.learning_rate = 0.1, .momentum = kind * 0.9});
}

TEST_CASE("a step from a sparse gradient gives the numbers of the dense one", "[autodiff]") {
  const DeviceScope device(GENERATE(from_range(devices)));
  const int kind = GENERATE(0, 1, 2);
  // One block of rows, several with a short last one, and rows larger than a block.
  const Shape shape = GENERATE(Shape{7}, Shape{700, 5, 10}, Shape{7, 20000});
  const auto train = [&](bool is_sparse, bool is_compiled) {
    const Variable table(seeded(shape, 1));
    const Optimizer optimizer = optimizer_of(kind);
    const std::function<void(T)> step = [&](T at) {
      const GradientTape tape;
      const Tensor gradient = tape.gradient(ops::square(ops::gather(table, at)), table);
      optimizer.apply({is_sparse ? gradient : gradient + 0}, {table});
      if (is_sparse) CHECK_FALSE(has_dense_values(gradient));
    };
    const auto compiled = function(step);
    const auto last = static_cast<double>(shape[0] - 1);
    for (const Tensor& at : {indices({last, 2, 2, 0}), indices({3, 2, 5, 2}), ops::zeros({0}, DType::int32)})
      is_compiled ? compiled(at) : step(at);
    return table.read();
  };
  const Tensor expected = train(false, false);
  CHECK(mismatch(train(true, false), expected, 1e-6) == "");
  CHECK(mismatch(train(true, true), expected, 1e-6) == "");
}

TEST_CASE("Adam moves a row on by its momentum after it was last used, as Keras does", "[autodiff]") {
  const Variable table(ops::zeros({2}));
  const Adam adam({.learning_rate = 0.1});
  for (const int row : {0, 1}) {
    const GradientTape tape;
    adam.apply({tape.gradient(ops::gather(table, indices(row)), table)}, {table});
  }
  // The second step size is 0.1 * sqrt(1 - 0.999²) / (1 - 0.9²). The moments are 0.09 and 0.000999, or 0.1 and 0.001.
  CHECK(mismatch(table.read(), tensor({-0.1 - 0.0670058, -0.0744137}), 1e-5) == "");
}

TEST_CASE("an embedding's step has no room for a dense gradient", "[autodiff]") {
  const Variable table(ops::zeros({50000, 16}));
  const Optimizer optimizer = optimizer_of(GENERATE(0, 1, 2));
  const auto lookup = function([&](T at) { return ops::gather(table, at); });
  const auto step = function([&](T at) {
    const GradientTape tape;
    optimizer.apply(tape.gradients(lookup(at) * lookup(at + 1), {table}), {table});
  });
  CHECK(step.prepare(indices({4, 9})) < table.spec().bytes() / 20);
}

}  // namespace
}  // namespace lamina::test
