// What a profile counts and times on cuda.

#include <lamina/graph/function.h>
#include <lamina/graph/internal/compiler.h>
#include <lamina/graph/internal/functions.h>
#include <lamina/graph/ops.h>

#include "../cpu/oracle.h"
#include "../support/catch.h"
#include "gpu.h"
#include "ops/attention.h"
#include "ops/conv.h"

namespace lamina::cuda_test {
namespace {

struct Profiled : OnGpu {
  cpu_test::Dice dice{3};

  static std::vector<detail::KernelProfile> kernels_of(const TensorFunction& body, const Tensors& inputs) {
    const detail::Profile profile;
    {
      const detail::ProfiledStep step;
      run_compiled(body, inputs);
    }
    return profile.kernels();
  }

  /// Of the kernels whose op has this in its name.
  static double operations_of(const std::vector<detail::KernelProfile>& kernels, std::string_view part) {
    double total = 0;
    for (const detail::KernelProfile& kernel : kernels) {
      if (kernel.op->name().find(part) != std::string_view::npos)
        total += detail::operation_count(kernel.op, kernel.inputs);
    }
    return total;
  }

  Tensor halves(const Shape& shape) { return ops::cast(dice.floats(shape), DType::bfloat16); }
};

/// The op on 16-bit inputs, as a mixed policy records it.
template <class Definition>
Tensors in_halves(const Definition& op, const Tensors& inputs) {
  Tensors wide, results;
  for (const Tensor& input : inputs) wide.push_back(ops::cast(input, DType::float32));
  for (const Tensor& result : Tensors(record_op(std::make_shared<OpOf<Definition>>(op), wide)))
    results.push_back(ops::cast(result, DType::bfloat16));
  return results;
}

TEST_CASE_METHOD(Profiled, "a profile on cuda counts a library's product or convolution by its terms", "[cuda]") {
  const prim::Window window{{3, 3}, {1, 1}, {1, 1}, true};
  const auto kernels = kernels_of(
      [&](const Tensors& x) {
        const Tensor product = ops::matmul(ops::cast(x[0], DType::float32), ops::cast(x[1], DType::float32));
        return Tensors{ops::cast(product, DType::bfloat16), record(prim::Conv{window}, {x[2], x[3]})};
      },
      {halves({16, 32}), halves({32, 8}), dice.floats({2, 6, 5, 8}), dice.floats({3, 3, 8, 16})});
  CHECK(operations_of(kernels, "_matmul") == 2 * 16 * 32 * 8);
  CHECK(operations_of(kernels, "cudnn_conv") == 2 * (2 * 6 * 5 * 16) * (3 * 3 * 8));
}

TEST_CASE_METHOD(Profiled, "a profile on cuda counts cuDNN's attention as the op that it stands for", "[cuda]") {
  const Tensor heads = halves({1, 16, 2, 64});
  const prim::DotProductAttentionGrad gradient;
  const auto kernels =
      kernels_of([&](const Tensors& x) { return in_halves(gradient, x); }, {heads, heads, heads, heads});
  // The forward pass has two products and the backward pass five. The softmax adds a few operations for each score.
  const double scores = 2 * 16 * 16, product = 2 * scores * 64;
  const double backward = operations_of(kernels, "cudnn_attention_grad");
  const double forward = operations_of(kernels, "cudnn_attention") - backward;
  CHECK((forward > 2 * product && forward < 2.25 * product));
  CHECK((backward > 5 * product && backward < 5.5 * product));
}

TEST_CASE_METHOD(Profiled, "a profile on cuda counts each op of a fusion once", "[cuda]") {
  const auto kernels = kernels_of(
      [](const Tensors& x) {
        const Tensor product = x[0] * x[1];
        return Tensors{(product + x[0]) * product};
      },
      {dice.floats({100}), dice.floats({100})});
  CHECK(operations_of(kernels, "fusion") == 300);
}

TEST_CASE_METHOD(Profiled, "a profile on cuda has each kernel's time by the GPU's clock", "[cuda]") {
  const auto kernels =
      kernels_of([](const Tensors& x) { return Tensors{ops::matmul(x[0] * x[0], x[0])}; }, {dice.floats({8, 8})});
  REQUIRE(kernels.size() == 2);
  for (const detail::KernelProfile& kernel : kernels) {
    // On the double's clock, each launch takes a second.
    CHECK((has_real_gpu() ? kernel.times.measured > 0 : kernel.times.measured == 1));
  }
}

}  // namespace
}  // namespace lamina::cuda_test
