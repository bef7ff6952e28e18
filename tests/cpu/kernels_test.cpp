#include <lamina/graph/device.h>
#include <lamina/graph/internal/ir.h>
#include <lamina/graph/kernel.h>
#include <lamina/graph/ops.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "../support/catch.h"
#include "../support/tensors.h"
#include "backends/cpu/elementwise/random.h"
#include "backends/cpu/rules/fused_ops.h"
#include "backends/cpu/rules/packed_attention.h"
#include "ops/arrange.h"
#include "ops/batch_norm.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/random.h"
#include "ops/softmax.h"
#include "oracle.h"

namespace lamina::cpu_test {
namespace {

void check_against_reference(const Case& call) {
  INFO(describe(call));
  const Tensors expected = run_reference(call);
  for_each_instruction_set([&](const std::string& instruction_set) {
    INFO(instruction_set);
    CHECK(difference(run_cpu_kernel(call), expected, call.terms) == "");
  });
}

int64_t input_elements(const Case& call) {
  int64_t count = 0;
  for (const Tensor& input : call.inputs) count += input.shape().elements();
  return count;
}

TEST_CASE("the cpu cases cover every op that has a cpu kernel", "[cpu]") {
  // The reference backend shares this kernel, so the optimizers' tests compare it with dense steps.
  std::set<std::string> covered = {"sparse_step"};
  for (const Case& call : all_cases()) covered.emplace(call.op->name());
  CHECK(std::vector(covered.begin(), covered.end()) == KernelTable("cpu").ops());
}

TEST_CASE("cpu kernels agree with the reference backend on each instruction set", "[cpu]") {
  for (const Case& call : all_cases()) check_against_reference(call);
}

/// Attention's gradient skips the keys that a query does not see, where the reference multiplies the query by 0.
bool skips_terms_of_first_input(const Case& call) {
  if (const auto* grad = call.op->as<prim::DotProductAttentionGrad>())
    return grad->attention.is_causal || grad->attention.window > 0 || call.inputs[3].dtype() == DType::boolean;
  return call.op->as<cpu::PackedAttentionGrad>() != nullptr;
}

TEST_CASE("a NaN reaches the same results on the cpu as on the reference backend", "[cpu]") {
  Dice dice(2);
  for (Case call : all_cases()) {
    Tensor& first = call.inputs[0];
    if (first.dtype() != DType::float32 || first.shape().elements() == 0 || input_elements(call) > 4000) continue;
    if (skips_terms_of_first_input(call)) continue;
    std::vector<float> values = first.to_vector<float>();
    values[dice.between(0, std::ssize(values) - 1)] = std::numeric_limits<float>::quiet_NaN();
    first = tensor(values, first.shape());
    check_against_reference(call);
  }
}

TEST_CASE("cpu kernels give the same bits on 1, 2 and 5 threads, in place, and with constant weights", "[cpu]") {
  for_each_instruction_set([](const std::string& instruction_set) {
    INFO(instruction_set);
    std::vector<Tensors> expected;
    for (const int threads : {1, 2, 5}) {
      const ThreadCountScope scope(threads);
      for (size_t index = 0; index < all_cases().size(); ++index) {
        const Case& call = all_cases()[index];
        if (threads == 1) expected.push_back(run_cpu_kernel(call));
        const bool agrees = same_bits(run_cpu_kernel(call, true), expected[index]);
        INFO((agrees ? "" : format_text("{} on {} threads", describe(call), threads)));
        CHECK(agrees);
      }
    }
  });
}

TEST_CASE("a convolution is exactly 0 where its window holds only zeros", "[cpu]") {
  Dice dice(6);
  const Tensor x = dice.floats({4, 24, 24, 32}) * ops::cast(dice.floats({4, 24, 24, 1}) > 0.94, DType::float32);
  Cases cases;
  for (const int64_t size : {3, 5}) {
    const prim::Conv conv{{{size, size}, {1, 1}, {1, 1}, size == 3}};
    const Tensor kernel = dice.floats({size, size, 32, 32}), bias = ops::zeros({32});
    const int64_t side = size == 3 ? 24 : 20;
    cases.add(conv, {x, kernel});
    cases.add(cpu::Fused<prim::Conv>{conv, {.bias = true}}, {x, kernel, bias});
    cases.add(cpu::Fused<prim::Conv>{conv, {.bias = true, .relu = true}}, {x, kernel, bias});
    cases.add(cpu::Fused<prim::Conv>{conv, {.bias = true, .addend = true, .relu = true}},
              {x, kernel, bias, ops::zeros({4, side, side, 32})});
  }
  // A large kernel on few tiles goes another way.
  cases.add(prim::Conv{{{3, 3}, {1, 1}, {1, 1}, true}},
            {dice.floats({4, 16, 16, 160}) * ops::cast(dice.floats({4, 16, 16, 1}) > 0.94, DType::float32),
             dice.floats({3, 3, 160, 160})});
  for (const Case& call : cases) {
    const std::vector<double> expected = run_reference(call)[0].to_vector<double>();
    for_each_instruction_set([&](const std::string&) {
      const std::vector<float> found = run_cpu_kernel(call)[0].to_vector<float>();
      int64_t opened = 0;
      for (size_t point = 0; point < found.size(); point += 32) {
        const auto is_zero = [point](const auto& values) {
          return std::all_of(&values[point], &values[point] + 32, [](double value) { return value == 0; });
        };
        opened += is_zero(expected) != is_zero(found) ? 1 : 0;
      }
      CHECK(opened == 0);
    });
  }
}

TEST_CASE("the cpu draws exactly the reference backend's random numbers", "[cpu]") {
  Cases cases;
  cases.add(prim::RandomUniform{{1000}}, {tensor(Ints{-5, int64_t{3} << 35}, {2})});
  const Tensors expected = run_reference(cases[0]);
  for_each_instruction_set([&](const std::string&) { CHECK(same_bits(run_cpu_kernel(cases[0]), expected)); });
}

TEST_CASE("dropout of a run of elements draws their bits of the whole array", "[cpu]") {
  const Tensor key = tensor(Ints{11, 4}, {2}), x = Dice(5).floats({300});
  Cases cases;
  cases.add(prim::Dropout{0.5}, {x, key});
  const std::vector<float> whole = run_reference(cases[0])[0].to_vector<float>();
  for_each_instruction_set([&](const std::string&) {
    for (const int64_t first : {0, 5, 63, 64, 130}) {
      std::vector<float> run(157);
      cpu::drop_out(key.values<int64_t>().data(), first, std::ssize(run), 0.5, x.values<float>().data() + first,
                    run.data());
      CHECK(std::equal(run.begin(), run.end(), whole.begin() + first));
    }
  });
}

TEST_CASE("a query's NaN reaches the gradients of the keys that it sees, and padded keys are never read", "[cpu]") {
  constexpr double nan = std::numeric_limits<double>::quiet_NaN();
  const auto column = [](const Tensor& values) { return ops::reshape(values, {1, 3, 1, 1}); };
  const Tensor mask = ops::reshape(tensor({1, 1, 0}, DType::boolean), {1, 1, 1, 3});
  const Tensor padded = column(tensor({2, 2, nan})), ones = ops::ones({1, 3, 1, 1});
  Cases cases;
  cases.add(prim::DotProductAttention{}, {ones, padded, padded, mask});
  cases.add(prim::DotProductAttentionGrad{}, {column(tensor({1, nan, 1})), padded, padded, mask, ones});
  const Tensor of_keys = column(tensor({nan, nan, 0}));
  for_each_instruction_set([&](const std::string&) {
    CHECK(difference(run_cpu_kernel(cases[0]), {ones * 2}, 0) == "");
    CHECK(difference(run_cpu_kernel(cases[1]), {column(tensor({0, nan, 0})), of_keys, of_keys}, 0) == "");
  });
}

TEST_CASE("batch norm on the cpu keeps its variance when the mean dwarfs the deviation", "[cpu]") {
  Dice dice(3);
  Cases cases;
  for (const int64_t rows : {7, 5000}) {
    cases.add(prim::BatchNorm{.epsilon = 1e-3},
              {dice.floats({rows, 19}, 1e5, 1e5 + 2), ops::ones({19}), ops::zeros({19})});
  }
  for (const Case& call : cases) {
    const Tensors expected = run_reference(call);
    for_each_instruction_set([&](const std::string&) {
      const Tensors found = run_cpu_kernel(call);
      CHECK(difference({found[1], found[2]}, {expected[1], expected[2]}, 1) == "");
    });
  }
}

TEST_CASE("batch norm on the cpu gives a single value the variance 0 and the output beta", "[cpu]") {
  Cases cases;
  cases.add(prim::BatchNorm{.epsilon = 1e-3}, {tensor({{4.3}}), tensor({2.0}), tensor({0.5})});
  CHECK(same_bits(run_cpu_kernel(cases[0]), {tensor({{0.5}}), tensor({4.3}), tensor({0.0})}));
}

TEST_CASE("a pool after batch norm finds its winners whatever the sign of gamma", "[cpu]") {
  Dice dice(7);
  const prim::Window pool{{2, 2}, {2, 2}, {1, 1}, false};
  const Tensor x = dice.floats({2, 4, 6, 3}), gamma = tensor({-0.5, 0.0, 0.5}), half = tensor({0.5, 0.5, 0.5});
  Cases cases;
  cases.add(cpu::Normalize{.relu = true, .pool = pool}, {x, half, gamma, half}, 2);
  cases.add(cpu::BatchNormReluGrad{.epsilon = 0.5, .pool = pool},
            {x, gamma, half, half, dice.floats({2, 2, 3, 3}), half}, 52);
  for (const Case& call : cases) check_against_reference(call);
}

TEST_CASE("a power on the cpu is exact if a float can hold it", "[cpu]") {
  Cases cases;
  cases.add(prim::Power{},
            {tensor({3.0, -7, 10, 2, 81, 0.5, 4095, 0, 0}), tensor({2.0, 3, 7, -20, 0.25, -3, 2, 0, 1e-37})});
  const Tensor expected = tensor({9.0, -343, 1e7, 0x1p-20, 3, 8, 4095 * 4095, 1, 0});
  for_each_instruction_set([&](const std::string&) { CHECK(same_bits(run_cpu_kernel(cases[0]), {expected})); });
}

TEST_CASE("softmax on the cpu takes huge and infinite logits", "[cpu]") {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const Tensor logits = tensor({{1000, 999, -infinity}, {-1000, -1001, -3000}});
  Cases cases;
  cases.add(prim::Softmax{}, {logits});
  cases.add(prim::SoftmaxCrossEntropy{}, {logits, tensor({{0.5, 0.5, 0}, {0, 0, 1}})});
  cases.add(prim::SparseSoftmaxCrossEntropy{}, {logits, tensor({1, 2}, DType::int32)});
  for (const Case& call : cases) check_against_reference(call);
}

TEST_CASE("the cpu refuses the first bad label or index, on any number of threads", "[cpu]") {
  const ThreadCountScope scope(GENERATE(1, 5));
  std::vector<int32_t> labels(4000, 0);
  labels[1500] = 3;
  labels[3900] = -1;
  const Tensor indices = tensor(labels, {4000});
  Cases cases;
  cases.add(prim::SparseSoftmaxCrossEntropy{}, {ops::zeros({4000, 3}), indices});
  cases.add(prim::Gather{}, {ops::zeros({3, 50}), indices});
  cases.add(prim::ScatterAdd{{3, 50}}, {ops::zeros({4000, 50}), indices});
  CHECK_THROWS_WITH(run_cpu_kernel(cases[0]), Says("row 1500 is 3"));
  CHECK_THROWS_WITH(run_cpu_kernel(cases[1]), Says("index 3 is out of range"));
  CHECK_THROWS_WITH(run_cpu_kernel(cases[2]), Says("index 3 is out of range"));
}

TEST_CASE("a convolution with a vast dilation runs without storing its padding", "[cpu]") {
  const DeviceScope device("cpu");
  const Tensor x = Dice(5).floats({1, 4, 4, 1});
  const Tensor y = ops::conv(x, ops::ones({3, 3, 1, 1}), {.padding = ops::Padding::same, .dilation_rate = 1 << 30});
  CHECK(same_bits({y}, {x}));
}

TEST_CASE("the cpu sorts and accumulates in float64 too", "[cpu]") {
  int checked = 0;
  for (const Case& call : all_cases()) {
    if (call.op->name() != "sort" && call.op->name() != "cumulative_sum") continue;
    const Case wide{call.op, widened(call.inputs), 0};
    INFO(describe(wide));
    CHECK(test::mismatch(run_cpu_kernel(wide), run_reference(wide), 1e-12, test::NaNs::match) == "");
    ++checked;
  }
  CHECK(checked > 0);
}

TEST_CASE("the cpu backend declines float64", "[cpu]") {
  // The first two only copy bytes, and the others are written once for all types.
  std::set<std::string_view> seen = {"take_rows", "write_cache", "sort", "cumulative_sum"};
  for (const Case& call : all_cases()) {
    const Case wide{call.op, widened(call.inputs), 0};
    if (specs_of(wide.inputs) == specs_of(call.inputs) || !seen.insert(call.op->name()).second) continue;
    INFO(describe(wide));
    CHECK_THROWS_WITH(run_cpu_kernel(wide), Says("declines"));
  }
}

}  // namespace
}  // namespace lamina::cpu_test
