// cuDNN chooses among dozens of engines by the shapes, so these tests draw many shapes.

#include <lamina/graph/function.h>
#include <lamina/graph/internal/ir.h>

#include "../cpu/oracle.h"
#include "../support/catch.h"
#include "../support/tensors.h"
#include "gpu.h"
#include "ops/conv.h"
#include "ops/round_to.h"

namespace lamina::cuda_test {
namespace {

using cpu_test::Cases;
using cpu_test::Dice;
using detail::Precision;

/// All three directions. Sums of small whole numbers are exact in any order, and in TF32.
void add_directions(Cases& cases, Dice& dice, const prim::Window& window, const Shape& input, int64_t filters,
                    int64_t groups = 1) {
  Shape weights(window.sizes.begin(), window.sizes.end());
  weights.push_back(input.back() / groups);
  weights.push_back(filters);
  const auto draw = [&](const Shape& shape) { return dice.integers(shape, -3, 3, DType::float32); };
  const Tensor x = draw(input), kernel = draw(weights), dy = draw(window.output_shape(input, filters, "conv"));
  cases.add(prim::Conv{window}, {x, kernel});
  cases.add(prim::ConvInputGrad{window, input}, {dy, kernel});
  cases.add(prim::ConvKernelGrad{window, weights}, {x, dy});
}

/// Many of these have unequal pads, and some are smaller than their window.
void add_drawn_convolution(Cases& cases, Dice& dice) {
  const int64_t rank = dice.one_of({1, 2, 2, 2, 3}), groups = dice.one_of({1, 1, 1, 1, 2, 4});
  const int64_t padding = dice.one_of({0, 1, 1, 2});
  const bool is_dilated = dice.between(0, 5) == 0;
  prim::Window window;
  window.same = padding == 1;
  Shape input = {dice.one_of({1, 2, 4, 8})};
  for (int64_t axis = 0; axis < rank; ++axis) {
    window.sizes.push_back(dice.between(1, rank == 3 ? 3 : 5));
    window.strides.push_back(is_dilated ? 1 : dice.one_of({1, 1, 1, 2, 2, 3}));
    window.dilations.push_back(is_dilated ? dice.between(1, 3) : 1);
    const int64_t extent = window.extent(axis);
    for (int side = 0; padding == 2 && side < 2; ++side) window.padding.push_back(dice.between(0, extent - 1));
    const int64_t least = window.same ? 1 : std::max<int64_t>(1, extent - window.given_padding(axis));
    input.push_back(least + dice.between(0, dice.coin() || rank == 3 ? 2 : 12));
  }
  const Ints widths = {1, 2, 3, 3, 4, 6, 8, 12, 16, 32 / groups};
  input.push_back(groups * dice.one_of(widths));
  add_directions(cases, dice, window, input, groups * dice.one_of(widths), groups);
}

void check_exactly(const Cases& cases, Precision precision) {
  const detail::PrecisionScope scope(precision);
  constexpr size_t cases_of_function = 48;
  for (size_t first = 0; first < cases.size(); first += cases_of_function) {
    const auto some = std::span(cases).subspan(first, std::min(cases_of_function, cases.size() - first));
    Tensors inputs;
    for (const cpu_test::Case& call : some) inputs.insert(inputs.end(), call.inputs.begin(), call.inputs.end());
    const auto body = [&](const Tensors& x) {
      Tensors results;
      for (size_t i = 0; i < some.size(); ++i) results.push_back(record_op(some[i].op, {x[2 * i], x[2 * i + 1]}));
      return results;
    };
    const Tensors found = run_compiled(body, inputs), expected = run_reference(body, inputs);
    for (size_t i = 0; i < some.size(); ++i) {
      INFO(describe(some[i]));
      CHECK(test::mismatch(found[i], expected[i]) == "");
    }
  }
}

void check_drawn_convolutions(Precision precision, bool tf32) {
  cuda::settings().tf32 = tf32;
  Dice dice(4 * static_cast<uint32_t>(precision) + (tf32 ? 1 : 0));
  Cases cases;
  for (size_t i = 0; i < share(400, 6, 2); ++i) add_drawn_convolution(cases, dice);
  // For these kernels' gradients, cuDNN's first choice on an H100 is among the errata.
  add_directions(cases, dice, {{2, 2}, {1, 2}, {1, 1}, true}, {2, 2, 7, 6}, 3);
  add_directions(cases, dice, {{2, 3}, {1, 2}, {1, 1}, true}, {1, 8, 1, 6}, 12);
  add_directions(cases, dice, {{5, 5}, {1, 1}, {1, 1}, true}, {4, 1, 1, 32}, 32);
  check_exactly(cases, precision);
}

TEST_CASE_METHOD(OnGpu, "drawn convolutions on cuda are exact in float32", "[cuda]") {
  check_drawn_convolutions(Precision::full, false);
}
TEST_CASE_METHOD(OnGpu, "drawn convolutions on cuda are exact in TF32", "[cuda]") {
  check_drawn_convolutions(Precision::full, true);
}
TEST_CASE_METHOD(OnGpu, "drawn convolutions on cuda are exact in bfloat16", "[cuda]") {
  check_drawn_convolutions(Precision::bfloat16, true);
}
TEST_CASE_METHOD(OnGpu, "drawn convolutions on cuda are exact in float16", "[cuda]") {
  check_drawn_convolutions(Precision::float16, true);
}

TEST_CASE_METHOD(OnGpu, "a large convolution of few channels is exact with its taps as channels", "[cuda]") {
  cuda::settings().tf32 = true;
  Dice dice(1);
  Cases cases;
  add_directions(cases, dice, {{2, 5}, {1, 2}, {1, 1}, true}, {2, 32, 128, 3}, 64);
  add_directions(cases, dice, {{3}, {1}, {2}, false, {1, 0}}, {2, 2051, 1}, 64);
  add_directions(cases, dice, {{1, 2}, {2, 3}, {1, 1}, false}, {1, 127, 193, 4}, 64);
  std::erase_if(cases, [](const cpu_test::Case& call) { return call.op->template as<prim::ConvInputGrad>(); });
  check_exactly(cases, GENERATE(Precision::full, Precision::bfloat16));
}

}  // namespace
}  // namespace lamina::cuda_test
