// The planner's passes that save memory, on against off.

#include <lamina/graph/gradient.h>
#include <lamina/graph/internal/ir.h>
#include <lamina/graph/internal/ops.h>
#include <lamina/graph/network_ops.h>
#include <lamina/graph/random.h>

#include <algorithm>
#include <cstring>
#include <random>

#include "../support/catch.h"
#include "../support/tensors.h"
#include "compiler/executable.h"
#include "compiler/lower.h"

namespace lamina::test {
namespace {

constexpr detail::PlanOptions in_program_order = {.updates_early_above_bytes = SIZE_MAX,
                                                  .recomputes_above_bytes = SIZE_MAX};
constexpr detail::PlanOptions with_early_updates = {.updates_early_above_bytes = 0, .recomputes_above_bytes = SIZE_MAX};
constexpr detail::PlanOptions with_recomputation = {.updates_early_above_bytes = 0, .recomputes_above_bytes = 0};

struct PlannedRun {
  /// The results, and then the variables' new values.
  Tensors values;
  size_t arena_bytes;
  std::vector<std::string> ops;

  int64_t calls_of(const std::string& name) const {
    return std::ranges::count_if(ops, [&](const std::string& op) { return op.ends_with(name); });
  }
};

/// Runs `body` once, on copies of its variables.
PlannedRun run_planned(const std::function<Tensors()>& body, const detail::PlanOptions& options) {
  const detail::Program program = detail::functionalize([&] {
    detail::Trace trace;
    return trace.finish(body());
  }());
  Tensors variables;
  std::vector<void*> inputs, results;
  for (const Variable& variable : program.variables) {
    inputs.push_back(detail::bytes_of(variables.emplace_back(detail::allocate_tensor(variable.spec()))));
    std::memcpy(inputs.back(), detail::bytes_of(variable.read()), variable.spec().bytes());
  }
  const detail::Plan plan =
      detail::make_plan(detail::lower(program.graph, specs_of(variables), "cpu"), program.written, "cpu", options);
  PlannedRun run = {{}, plan.arena_bytes, {}};
  for (const Spec& spec : plan.results)
    results.push_back(detail::bytes_of(run.values.emplace_back(detail::allocate_tensor(spec))));
  detail::run_in_own_arena(plan, inputs, results);
  run.values.insert(run.values.end(), variables.begin(), variables.end());
  for (const detail::Plan::Step& step : plan.steps) run.ops.emplace_back(step.op->name());
  return run;
}

Variables seeded_weights(const std::vector<Shape>& shapes) {
  Variables weights;
  for (const Shape& shape : shapes) weights.emplace_back(seeded(shape, weights.size(), -0.1, 0.1));
  return weights;
}

/// A step of gradient descent with weight decay, recorded as an optimizer does it: after the whole backward pass.
std::function<Tensors()> descending(const Variables& weights, const std::function<Tensor()>& forward) {
  return [=] {
    const GradientTape tape;
    const Tensor loss = ops::mean(ops::square(forward()));
    const Tensors gradients = tape.gradients(loss, weights);
    for (size_t i = 0; i < weights.size(); ++i) weights[i].assign(weights[i] * 0.99 - gradients[i] * 0.5);
    return Tensors{loss};
  };
}

TEST_CASE("a weight is updated before the next gradients take memory", "[compiler]") {
  constexpr size_t layers = 8, kernel_bytes = sizeof(float) * 256 * 256;
  const Variables weights = seeded_weights(std::vector<Shape>(layers, {256, 256}));
  // With 256 rows, activations and gradients have the weights' shape.
  const int rows = GENERATE(4, 256);
  const Variable x(seeded({rows, 256}, 9));
  const auto step = descending(weights, [&] {
    Tensor y = x;
    for (const Variable& kernel : weights) y = ops::tanh(ops::matmul(y, kernel));
    return y;
  });
  const PlannedRun late = run_planned(step, in_program_order), early = run_planned(step, with_early_updates);
  CHECK(mismatch(early.values, late.values) == "");
  CHECK(early.ops.size() == late.ops.size());
  CHECK(early.arena_bytes <= late.arena_bytes);
  if (rows == 4) CHECK(early.arena_bytes + (layers - 2) * kernel_bytes <= late.arena_bytes);
}

TEST_CASE("a write does not pass an op that may refuse its indices", "[compiler]") {
  const Variable x(seeded({128, 128}, 1)), sums(seeded({128, 128}, 2)), indices(ops::zeros({3}, DType::int32));
  const auto step = [&] {
    const Tensor turned = ops::transpose(x), rows = ops::gather(turned, indices), most = ops::max(turned);
    sums.assign_add(turned);
    return Tensors{rows, most};
  };
  CHECK(run_planned(step, with_early_updates).ops == std::vector<std::string>{"transpose", "gather", "add", "max"});
}

TEST_CASE("cheap values are computed again, and products are not", "[compiler]") {
  constexpr size_t blocks = 3, hidden_bytes = sizeof(float) * 512 * 1024;
  std::vector<Shape> shapes;
  for (size_t i = 0; i < blocks; ++i) shapes.insert(shapes.end(), {{512}, {512}, {512, 1024}, {1024, 512}});
  const Variables weights = seeded_weights(shapes);
  const Variable x(seeded({512, 512}, 9));
  const SeedGenerator seed(1);
  const auto step = descending(weights, [&] {
    Tensor y = x;
    for (size_t i = 0; i < weights.size(); i += 4) {
      const Tensor hidden = detail::gelu(ops::matmul(random::dropout(y, 0.1, seed), weights[i + 2]));
      y = ops::layer_norm(y, weights[i], weights[i + 1], 1e-3) + ops::matmul(hidden, weights[i + 3]);
    }
    return y;
  });
  const PlannedRun kept = run_planned(step, with_early_updates), recomputed = run_planned(step, with_recomputation);
  CHECK(mismatch(recomputed.values, kept.values) == "");
  // The last block's values are needed at the peak.
  CHECK(recomputed.arena_bytes + (blocks - 1) * hidden_bytes <= kept.arena_bytes);
  CHECK(recomputed.calls_of("dropout") > kept.calls_of("dropout"));
  CHECK(recomputed.calls_of("matmul") == kept.calls_of("matmul"));
  CHECK(run_planned(step, {}).ops == run_planned(step, in_program_order).ops);
}

TEST_CASE("a residual network normalizes again in the backward pass", "[compiler]") {
  constexpr size_t blocks = 6, picture_bytes = sizeof(float) * 8 * 16 * 16 * 128;
  std::vector<Shape> shapes;
  for (size_t i = 0; i < blocks; ++i) shapes.insert(shapes.end(), {{3, 3, 128, 128}, {128}, {128}});
  const Variables weights = seeded_weights(shapes);
  const Variable x(seeded({8, 16, 16, 128}, 9));
  const auto step = descending(weights, [&] {
    Tensor y = x;
    for (size_t i = 0; i < weights.size(); i += 3) {
      const Tensor product = ops::conv(y, weights[i], {.padding = ops::Padding::same});
      const Tensor normal = ops::batch_norm(product, weights[i + 1], weights[i + 2], 1e-3).output;
      y = ops::relu(i % 2 == 1 ? normal + y : normal);
    }
    return y;
  });
  const PlannedRun kept = run_planned(step, in_program_order), recomputed = run_planned(step, with_recomputation);
  CHECK(mismatch(recomputed.values, kept.values) == "");
  CHECK(recomputed.arena_bytes + (blocks - 3) * picture_bytes <= kept.arena_bytes);
}

TEST_CASE("a plan of cheap ops computes nothing twice, since that would cost too much of its time", "[compiler]") {
  const Variables weights = seeded_weights(std::vector<Shape>(8, {64}));
  const Variable x(seeded({512, 64}, 9));
  const auto step = descending(weights, [&] {
    Tensor y = x;
    for (size_t i = 0; i < weights.size(); i += 2)
      y = detail::gelu(ops::layer_norm(y, weights[i], weights[i + 1], 1e-3));
    return y;
  });
  CHECK(run_planned(step, with_recomputation).ops == run_planned(step, with_early_updates).ops);
}

/// Values are read again long after they were made, and variables are written in between.
Tensors tangled_program(uint64_t seed, const Variables& variables) {
  std::mt19937_64 dice(seed);
  // Products without a use for memory make the time of other ops cheap.
  const Tensor mean = ops::full({64, 64}, 1.0 / 64);
  Tensor ballast = variables[0];
  for (int i = 0; i < 200; ++i) ballast = ops::matmul(ballast, mean);
  Tensors values = {ballast};
  for (int step = 0; step < 40; ++step) {
    const Tensor a = values[dice() % values.size()], b = values[dice() % values.size()];
    const Variable& variable = variables[dice() % variables.size()];
    switch (dice() % 7) {
      case 0: variable.assign(ops::tanh(a - variable)); break;
      case 1: variable.assign(a); break;
      case 2: values.push_back(ops::transpose(variable)); break;
      case 3: values.push_back(ops::reshape(ops::softmax(ops::reshape(a, {32, -1})), {64, 64})); break;
      case 4: values.push_back(ops::transpose(a)); break;
      case 5: values.push_back(ops::tanh(a + b * variable)); break;
      default: values.push_back(ops::matmul(a, b) / 64);
    }
  }
  Tensor total = values.back();
  for (size_t i = values.size(); i-- > 0;) total = ops::matmul(total, values[i]) / 64 + values[i];
  return {total, values[dice() % values.size()]};
}

TEST_CASE("random programs keep their bits in any order of the plan", "[compiler]") {
  const Variables variables = seeded_weights(std::vector<Shape>(4, {64, 64}));
  int reordered = 0, recomputed = 0;
  for (uint64_t seed = 0; seed < 20; ++seed) {
    CAPTURE(seed);
    const auto body = [&] { return tangled_program(seed, variables); };
    const PlannedRun plain = run_planned(body, in_program_order), early = run_planned(body, with_early_updates),
                     lean = run_planned(body, with_recomputation);
    REQUIRE(mismatch(early.values, plain.values) == "");
    REQUIRE(mismatch(lean.values, plain.values) == "");
    reordered += early.ops != plain.ops ? 1 : 0;
    recomputed += lean.ops.size() > early.ops.size() ? 1 : 0;
  }
  CHECK(reordered >= 5);
  CHECK(recomputed >= 5);
}

}  // namespace
}  // namespace lamina::test
