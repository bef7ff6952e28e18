// Seeded random graphs. All values are small whole numbers, so any order of a sum gives the same result.

#include <lamina/graph/function.h>
#include <lamina/graph/variable.h>

#include "../cpu/cases.h"
#include "../support/catch.h"
#include "../support/tensors.h"
#include "gpu.h"

namespace lamina::cuda_test {
namespace {

using cpu_test::Dice;

/// From -8 to 7, and different for neighbouring numbers, so that no error is lost.
Tensor wrapped(const Tensor& x) { return x - ops::floor(x / 16) * 16 - 8; }

/// Each value has three axes, whose lengths are either 1 or those of `shape`.
class RandomGraph {
 public:
  RandomGraph(uint32_t seed, const Tensors& inputs, Variables variables)
      : dice_(seed), shape_(inputs[0].shape()), variables_(std::move(variables)) {
    for (const Tensor& input : inputs) values_.push_back({input, 8});
  }

  Tensors outputs(int steps) {
    for (int step = 0; step < steps; ++step) {
      const Value made = draw();
      values_.push_back(made.bound > most_bound ? Value{wrapped(made.tensor), 8} : made);
      if (dice_.between(0, 6) == 0) write_variable();
    }
    Tensors results = {values_.back().tensor};
    for (int64_t more = dice_.between(1, 4); more > 0; --more) results.push_back(pick().tensor);
    results.push_back(ops::sum(pick().tensor));
    return results;
  }

 private:
  /// Keeps the sum of a whole tensor below 2^24.
  static constexpr double most_bound = 200;

  struct Value {
    Tensor tensor;
    double bound;
  };

  /// Often a recent one, which makes chains, and else any, which shares values.
  Value pick() {
    const int64_t last = std::ssize(values_) - 1;
    return values_[dice_.between(dice_.coin() ? last - 2 : 0, last)];
  }
  const Variable& pick_variable() { return variables_[dice_.between(0, std::ssize(variables_) - 1)]; }
  int pick_axis() { return static_cast<int>(dice_.between(0, 2)); }

  Value draw() {
    const Value a = pick(), b = pick();
    const int64_t kind = dice_.between(0, 9);
    if (kind < 4) return elementwise(a, b);
    if (kind < 7) return rearranged(a, b);
    return kind < 9 ? reduced(a) : Value{pick_variable().read(), 8};
  }

  Value elementwise(const Value& a, const Value& b) {
    const Tensor &x = a.tensor, &y = b.tensor;
    switch (dice_.between(0, 6)) {
      case 0: return {x + y, a.bound + b.bound};
      case 1: return {x * y, a.bound * b.bound};
      case 2: return {ops::maximum(-x, y), std::max(a.bound, b.bound)};
      case 3: return {ops::where(x < y, x, y + 1), a.bound + b.bound + 1};
      case 4: return {ops::floor(ops::sqrt(ops::abs(x))), a.bound};
      case 5:
        return {ops::cast(ops::cast(x, DType::int32) - ops::cast(y, DType::int64), DType::float32), a.bound + b.bound};
      default: return {ops::relu(x) - 3, a.bound + 3};
    }
  }

  Value rearranged(const Value& a, const Value& b) {
    const Tensor& x = a.tensor;
    const int axis = pick_axis();
    const int64_t length = x.shape()[axis], cut = dice_.between(0, length);
    switch (dice_.between(0, 5)) {
      case 0: return {ops::reshape(ops::moveaxis(x, axis, pick_axis()), x.shape()), a.bound};
      case 1:
        return {ops::concatenate(
                    {ops::slice(x, {.axis = axis, .start = cut}), ops::slice(x, {.axis = axis, .stop = cut})}, axis),
                a.bound};
      case 2: return {ops::slice(x, {.axis = axis, .start = cut % length, .stop = cut % length + 1}), a.bound};
      case 3: return {ops::gather(x, dice_.integers({x.shape()[0]}, 0, x.shape()[0] - 1)), a.bound};
      case 4: return {ops::broadcast_to(x, shape_), a.bound};
      default:
        const Tensor both = ops::concatenate({ops::broadcast_to(x, shape_), ops::broadcast_to(b.tensor, shape_)}, axis);
        return {ops::slice(both, {.axis = axis, .start = cut % 2, .step = 2}), std::max(a.bound, b.bound)};
    }
  }

  Value reduced(const Value& a) {
    const int axis = pick_axis();
    Ints axes = {axis};
    for (int other = axis + 1; other < 3; ++other) {
      if (dice_.coin()) axes.push_back(other);
    }
    const int64_t kind = dice_.between(0, 4);
    if (kind == 0) return {ops::max(a.tensor, {.axis = axes, .keepdims = true}), a.bound};
    if (kind == 1)
      return {ops::expand_dims(ops::cast(ops::argmax(a.tensor, axis), DType::float32), axis),
              static_cast<double>(shape_[axis])};
    const Tensor sums = ops::sum(a.tensor, {.axis = axes, .keepdims = true});
    const int64_t terms = a.tensor.shape().elements() / sums.shape().elements();
    return {sums, a.bound * static_cast<double>(terms)};
  }

  void write_variable() {
    const Variable& variable = pick_variable();
    Tensor value = pick().tensor;
    for (int axis = 0; axis < 3; ++axis) {
      if (variable.shape()[axis] == 1 && value.shape()[axis] != 1)
        value = ops::sum(value, {.axis = axis, .keepdims = true});
    }
    const int64_t kind = dice_.between(0, 3);
    if (kind == 0) return variable.assign(ops::broadcast_to(wrapped(value), variable.shape()));
    // An update that reads other elements than it writes cannot be made in place.
    const Tensor old = kind == 1 ? ops::reshape(ops::transpose(variable), variable.shape()) : variable.read();
    variable.assign(wrapped(old + value));
  }

  Dice dice_;
  Shape shape_;
  Variables variables_;
  std::vector<Value> values_;
};

void check_graph(uint32_t seed, const Shape& shape) {
  CAPTURE(seed, format_text("{}", shape));
  Dice dice(seed);
  const auto draw_tensors = [&] {
    Tensors tensors;
    for (const Shape& each : {shape, shape, Shape{1, 1, shape[2]}, Shape{shape[0], 1, 1}})
      tensors.push_back(dice.integers(each, -8, 7, DType::float32));
    return tensors;
  };
  Variables on_gpu, on_reference;
  for (const Tensor& value : draw_tensors()) {
    on_gpu.emplace_back(value);
    on_reference.emplace_back(value);
  }
  const auto graph_over = [&](const Variables& variables) {
    return [=](const Tensors& inputs) {
      return RandomGraph(seed, inputs, variables).outputs(static_cast<int>(8 + seed % 17));
    };
  };
  const auto values_of = [](const Variables& variables) { return on_host({variables.begin(), variables.end()}); };
  const auto compiled = function(graph_over(on_gpu));
  // Kernel by kernel, as it is captured, and replayed.
  for (int call = 0; call < 3; ++call) {
    CAPTURE(call);
    double_options().runs_backward = call == 1;
    const Tensors inputs = draw_tensors();
    CHECK(test::mismatch(on_host(compiled(inputs)), run_reference(graph_over(on_reference), inputs)) == "");
    CHECK(test::mismatch(values_of(on_gpu), values_of(on_reference)) == "");
  }
}

TEST_CASE_METHOD(OnGpu, "random graphs of small tensors fuse to the reference backend's values", "[cuda]") {
  for (uint32_t seed = 0; seed < share(100, 40, 4); ++seed) check_graph(seed, Dice(seed + 1000).shape(3, 7));
}

TEST_CASE_METHOD(OnGpu, "random graphs of large tensors fuse to the reference backend's values", "[cuda]") {
  const std::vector<Shape> shapes = {{26, 26, 26}, {3, 700, 9}, {1100, 4, 4}, {2, 3, 3001},
                                     {16, 32, 40}, {520, 4, 8}, {2, 6, 1404}, {130, 65, 2}};
  for (uint32_t seed = 0; seed < share(96, 32, 5); ++seed) check_graph(seed + 500, shapes[seed % shapes.size()]);
}

TEST_CASE_METHOD(OnGpu, "random graphs give the reference backend's values without fusion", "[cuda]") {
  cuda::settings().fusion = false;
  for (uint32_t seed = 0; seed < share(8, 2, 1); ++seed) check_graph(seed, {4, 3, 5});
}

TEST_CASE_METHOD(OnGpu, "a chain of elementwise ops and its sum are one kernel", "[cuda]") {
  if (lacks_double()) return;
  const int64_t before = counts().kernel_launches;
  run_compiled([](const Tensors& x) { return Tensors{ops::sum(ops::tanh(x[0] * 2 + 1) * x[0], {.axis = 1})}; },
               {test::seeded({9, 33}, 1)});
  CHECK(counts().kernel_launches - before == 1);
}

}  // namespace
}  // namespace lamina::cuda_test
