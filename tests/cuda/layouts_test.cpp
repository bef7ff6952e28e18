// Tensors that are large enough for kernels to take them in packs, and the launches that common layers need.

#include <lamina/graph/function.h>
#include <lamina/graph/gradient.h>
#include <lamina/graph/internal/ir.h>
#include <lamina/graph/network_ops.h>

#include "../cpu/oracle.h"
#include "../support/catch.h"
#include "../support/tensors.h"
#include "gpu.h"
#include "ops/batch_norm.h"
#include "ops/layer_norm.h"

namespace lamina::cuda_test {
namespace {

using cpu_test::Dice;
using detail::Precision;

/// The real NVRTC compiles these kernels too.
struct Packs : OnGpu {
  Packs() { double_options().checks_with_nvrtc = true; }

  Tensor whole_numbers(const Shape& shape) { return dice.integers(shape, -8, 8, DType::float32); }

  Dice dice{21};
};

/// The result of `forward`, and the gradients that the last input, as that of the result, gives the others.
TensorFunction with_gradients(const std::function<Tensor(const Tensors&)>& forward) {
  return [forward](const Tensors& in) {
    const GradientTape tape;
    const Tensor y = forward(in);
    Tensors results = tape.gradients(ops::sum(y * in.back()), Tensors(in.begin(), in.end() - 1));
    results.push_back(y);
    return results;
  };
}

int64_t launches_of(const TensorFunction& body, const Tensors& inputs) {
  const int64_t before = counts().kernel_launches;
  run_compiled(body, inputs);
  return counts().kernel_launches - before;
}

/// Relative to each tensor's largest value.
void check_against_float64(const TensorFunction& body, const Tensors& inputs, double share_of_largest) {
  const Tensors found = run_compiled(body, inputs), exact = run_reference(body, cpu_test::widened(inputs));
  const DeviceScope host("reference");
  for (size_t i = 0; i < found.size(); ++i) {
    CAPTURE(i);
    const Tensor error = ops::max(ops::abs(ops::cast(found[i], DType::float64) - exact[i]));
    CHECK(error.item<double>() <= share_of_largest * ops::max(ops::abs(exact[i])).item<double>());
  }
}

TEST_CASE_METHOD(Packs, "pooling and depthwise convolutions in packs give the reference backend's values", "[cuda]") {
  const int64_t channels = GENERATE(16, 6), size = GENERATE(2, 3), stride = size == 2 ? 2 : GENERATE(1, 2);
  const Precision precision = channels == 16 && size == 3 ? Precision::bfloat16 : Precision::full;
  CAPTURE(channels, size, stride);
  const Shape pooled = {4, (37 + stride - 1) / stride, (36 + stride - 1) / stride, channels};
  const TensorFunction body = with_gradients([&](const Tensors& in) {
    const Tensor x = detail::rounded(in[0], precision);
    return ops::max_pool(x, {.pool_size = size, .strides = stride, .padding = ops::Padding::same}) +
           ops::conv(x, in[1], {.strides = stride, .padding = ops::Padding::same});
  });
  const Tensors inputs = {whole_numbers({4, 37, 36, channels}), whole_numbers({size, size, 1, channels}),
                          whole_numbers(pooled)};
  CHECK(test::mismatch(run_compiled(body, inputs), run_reference(body, inputs)) == "");
}

TEST_CASE_METHOD(Packs, "a pooling window of more than 256 taps finds its winner, also in a constant", "[cuda]") {
  const Tensor constant = whole_numbers({1, 40, 2});
  const TensorFunction body = with_gradients([&](const Tensors& in) {
    return ops::max_pool(in[0], {.pool_size = 300}) + ops::max_pool(constant, {.pool_size = 20});
  });
  const Tensors inputs = {dice.floats({3, 600, 2}), whole_numbers({3, 2, 2})};
  CHECK(test::mismatch(run_compiled(body, inputs), run_reference(body, inputs)) == "");
}

TEST_CASE_METHOD(Packs, "batch norm and its gradient are right in all layouts", "[cuda]") {
  const Shape shape = GENERATE(Shape{32, 64}, Shape{8, 9, 9, 64}, Shape{3001, 12}, Shape{5, 4096}, Shape{20001, 1});
  double_options().runs_backward = shape[0] % 2 == 1;
  CAPTURE(format_text("{}", shape));
  const Shape channels = {shape.back()};
  check_against_float64(
      with_gradients([](const Tensors& in) { return ops::batch_norm(in[0], in[1], in[2], 0.01).output; }),
      {dice.floats(shape), dice.floats(channels), dice.floats(channels), dice.floats(shape)}, 2e-6);
}

TEST_CASE_METHOD(Packs, "batch norm's variance is right beside an outlier, and zero for a constant", "[cuda]") {
  const auto variance = [](const Tensors& x) {
    return Tensors{ops::batch_norm(x[0], ops::ones({8}, x[0].dtype()), ops::zeros({8}, x[0].dtype()), 1e-3).variance};
  };
  check_against_float64(variance, {ops::concatenate({dice.floats({1, 8}) + 1e4, dice.floats({40000, 8})}, 0)}, 2e-6);
  CHECK(ops::max(run_compiled(variance, {ops::ones({7001, 8}) * 1234567.9})[0]).item<double>() == 0);
}

TEST_CASE_METHOD(Packs, "layer norm and its gradient are right in all layouts", "[cuda]") {
  const Shape shape = GENERATE(Shape{37, 1024}, Shape{1001, 20}, Shape{2, 9000}, Shape{2, 40002});
  double_options().runs_backward = shape[0] % 2 == 1;
  CAPTURE(format_text("{}", shape));
  const Shape row = {shape.back()};
  check_against_float64(with_gradients([](const Tensors& in) { return ops::layer_norm(in[0], in[1], in[2], 0.01); }),
                        {dice.floats(shape), dice.floats(row), dice.floats(row), dice.floats(shape)}, 2e-6);
}

TEST_CASE_METHOD(OnGpu, "a layer norm is one kernel, and a batch norm three or, if small, one", "[cuda]") {
  if (lacks_double()) return;
  const auto of_shape = [](const Shape& shape) {
    return Tensors{test::seeded(shape, 1), test::seeded({shape.back()}, 2), test::seeded({shape.back()}, 3)};
  };
  const auto layer = [](const Tensors& in) { return Tensors{ops::layer_norm(in[0] + in[1], in[1], in[2], 1e-3)}; };
  const auto batch = [](const Tensors& in) {
    return Tensors{ops::relu(ops::batch_norm(in[0], in[1], in[2], 1e-3).output)};
  };
  CHECK(launches_of(layer, of_shape({40, 1024})) == 1);
  CHECK(launches_of(batch, of_shape({9000, 16})) == 3);
  CHECK(launches_of(batch, of_shape({32, 64})) == 1);
}

TEST_CASE_METHOD(OnGpu, "loops over windows do not nest, even in small tensors", "[cuda]") {
  const auto body = [](const Tensors& in) {
    Tensor x = in[0];
    for (int layer = 0; layer < 4; ++layer) x = ops::conv(x, in[1], {.padding = ops::Padding::same});
    return Tensors{x};
  };
  CHECK(lowered_for_gpu(body, {{{1, 8, 8, 16}, DType::float32}, {{3, 3, 1, 16}, DType::float32}}).nodes.size() == 4);
}

TEST_CASE_METHOD(Packs, "four kinds of reduction in one kernel fit its shared memory", "[cuda]") {
  const auto body = [](const Tensors& in) {
    const Tensor x = ops::cast(in[0], DType::float32);
    const Tensor mean = ops::batch_norm(x, ops::ones({1024}), ops::zeros({1024}), 1e-3).mean;
    const Tensor above = ops::sum(ops::where(x > mean + 0.01, x, 0), {.axis = 0}),
                 top = ops::max(x + above, {.axis = 0});
    return Tensors{ops::sum(ops::cast(x + top, DType::int32), {.axis = 0})};
  };
  const Tensors inputs = {ops::cast(whole_numbers({32, 1024}), DType::bfloat16)};
  CHECK(test::mismatch(run_compiled(body, inputs), run_reference(body, inputs)) == "");
}

TEST_CASE_METHOD(Packs, "cuBLASLt adds a bias that no other kernel would", "[cuda]") {
  const Precision precision = GENERATE(Precision::full, Precision::bfloat16);
  const auto body = [&](const Tensors& in) {
    const detail::PrecisionScope scope(precision);
    return Tensors{detail::rounded(ops::reshape(ops::matmul(in[0], in[1]), {5, 3, 8}) + in[2], precision)};
  };
  // These sums are exact in bfloat16.
  const Tensors inputs = {whole_numbers({5, 3}), whole_numbers({3, 24}), whole_numbers({3, 8})};
  CHECK(test::mismatch(run_compiled(body, inputs), run_reference(body, inputs)) == "");
  const detail::Graph graph = lowered_for_gpu(body, specs_of(inputs));
  CHECK(std::ranges::count_if(graph.nodes, [](const detail::Node& node) {
          return node.op->name() == "cublas_matmul" && node.inputs.size() == 3;
        }) == 1);
}

TEST_CASE_METHOD(OnGpu, "cuBLASLt plans common products, and one that it declines is still right", "[cuda]") {
  const Precision precision = GENERATE(Precision::full, Precision::float16, Precision::bfloat16);
  const TensorFunction body = with_gradients([&](const Tensors& in) {
    const detail::PrecisionScope scope(precision);
    return ops::matmul(in[0], in[1]);
  });
  const auto planned = [&](int64_t rows, int64_t depth, int64_t columns) {
    const Specs specs = {
        {{rows, depth}, DType::float32}, {{depth, columns}, DType::float32}, {{rows, columns}, DType::float32}};
    return std::ranges::count(lowered_for_gpu(body, specs).nodes, "cublas_matmul",
                              [](const auto& node) { return node.op->name(); });
  };
  for (const auto& [rows, depth, columns] :
       {std::array{16384, 1024, 4096}, {131072, 64, 256}, {128, 784, 10}, {3, 7, 1}})
    CHECK(planned(rows, depth, columns) == 3);
  if (has_real_gpu()) return;
  double_options().declines_products = true;
  CHECK(planned(4, 5, 6) == 0);
  Dice dice(22);
  Tensors inputs;
  for (const Shape& shape : {Shape{4, 5}, {5, 6}, {4, 6}})
    inputs.push_back(dice.integers(shape, -8, 8, DType::float32));
  CHECK(test::mismatch(run_compiled(body, inputs), run_reference(body, inputs)) == "");
}

TEST_CASE_METHOD(OnGpu, "weights' gradients run beside the backward pass, and change no bit", "[cuda]") {
  const TensorFunction body = with_gradients([](const Tensors& in) {
    Tensor x = in[0];
    for (size_t i = 1; i + 1 < in.size(); ++i) x = ops::tanh(ops::matmul(x, in[i]));
    return x;
  });
  const TensorFunction step = [&](const Tensors& in) {
    Tensors results = body(in);
    for (Tensor& result : results) result = result * 0.5;
    return results;
  };
  const auto size = static_cast<int64_t>(share(1024, 16, 16));
  Tensors inputs;
  for (uint32_t seed = 0; seed < 14; ++seed) inputs.push_back(test::seeded({size, size}, seed));
  if (!has_real_gpu())
    CHECK(std::ranges::count(lowered_for_gpu(step, specs_of(inputs)).nodes, "join",
                             [](const auto& node) { return node.op->name(); }) >= 8);
  const auto overlapped = function(step);
  overlapped(inputs);
  cuda::settings().overlap = false;
  const Tensors expected = run_compiled(step, inputs);
  for (size_t run = 0; run < share(20, 2, 2); ++run) CHECK(cpu_test::same_bits(on_host(overlapped(inputs)), expected));
}

}  // namespace
}  // namespace lamina::cuda_test
