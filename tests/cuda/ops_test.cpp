// Each op against the reference backend.

#include <lamina/graph/function.h>
#include <lamina/graph/internal/ir.h>

#include <map>
#include <set>

#include "../cpu/oracle.h"
#include "../support/catch.h"
#include "../support/tensors.h"
#include "gpu.h"
#include "ops/conv.h"
#include "ops/elementwise.h"
#include "ops/layer_norm.h"
#include "ops/matmul.h"
#include "ops/pass_through.h"
#include "ops/pool.h"
#include "ops/reduce.h"
#include "ops/round_to.h"
#include "ops/sparse_gradients.h"
#include "ops/stored_products.h"

namespace lamina::cuda_test {
namespace {

using cpu_test::Case;
using cpu_test::Cases;
using cpu_test::Dice;
using gpu_double::Fault;
using Calls = std::vector<Case>;
using Names = std::set<std::string_view>;

constexpr size_t all = SIZE_MAX, cases_of_function = 64;
const Names products = {"matmul"},
            convolutions = {prim::Conv::name, prim::ConvInputGrad::name, prim::ConvKernelGrad::name};

prim::Window square(int64_t size, int64_t stride) { return {{size, size}, {stride, stride}, {1, 1}, true}; }

/// The ops that have no kernel on the cpu, and the sizes at which a GPU's kernels change their ways.
Cases own_cases() {
  Cases cases;
  Dice dice(7);
  const Tensor x = dice.floats({3, 5}), picture = dice.integers({2, 7, 6, 3}, -3, 3, DType::float32);
  cases.add(prim::Reshape{{5, 3}}, {x});
  cases.add(prim::Snapshot{}, {x, dice.floats({3, 5})});
  cases.add(prim::EnsureShape{{3, 5}, "x"}, {x});
  cases.add(prim::Barrier{}, {x});
  cases.add(prim::StopGradient{}, {x});
  cases.add(prim::Split{1, {2, 3}}, {x});
  cases.add(prim::Arange{{6}}, {});
  cases.add(prim::Size{{1}}, {x});
  cases.add(prim::SumTo{{1, 5}}, {x}, 3);
  cases.add(prim::ConvTranspose{{{3, 3}, {2, 2}, {1, 1}, false, {1, 1, 0, 1}}, {1, 0}},
            {dice.floats({2, 3, 4, 5}), dice.floats({3, 3, 2, 5})}, 45);
  cases.add(prim::MaxPoolSelect{square(3, 2)}, {picture, dice.floats(picture.shape())});
  for (const int64_t count : {1, 2049, 9000})
    cases.add(prim::ScatterAdd{{37, 3}},
              {dice.integers({count, 3}, -9, 9, DType::float32), dice.integers({count}, 0, 36)});
  const Tensor places = dice.integers({2, 50}, 0, 36);
  cases.add(prim::SetRows{}, {dice.floats({37, 3}), places, ops::gather(dice.floats({37, 3}), places)});
  for (const auto& [shape, axes] : {std::pair(Shape{200003}, Ints{0}),
                                    {Shape{40001, 3}, {0}},
                                    {Shape{3, 40001}, {1}},
                                    {Shape{61, 5, 333}, {0, 2}}}) {
    const Tensor large = dice.integers(shape, -99, 99, DType::float32);
    cases.add(prim::Sum{axes}, {large});
    cases.add(prim::Max{axes}, {large + dice.floats(shape)});
  }
  cases.add(prim::ArgMax{}, {dice.integers({2, 70001}, -9999, 9999, DType::float32)});
  const Tensor far_from_zero = dice.floats({5, 300}, 1e5 - 1, 1e5 + 1), gamma = dice.floats({300});
  cases.add(prim::LayerNorm{0.25, true}, {far_from_zero, gamma, dice.floats({300})}, 4);
  cases.add(prim::LayerNormGrad{0.25, true}, {far_from_zero, gamma, dice.floats({5, 300})}, 9);
  cases.add(prim::Int8MatMul{}, {cpu_test::quantizable_rows(dice, 3, 1100),
                                 dice.integers({1100, 5}, -128, 127, DType::int8), dice.floats({5}, 100, 200)});
  return cases;
}

int64_t elements_of(const Case& call) {
  int64_t count = 0;
  for (const Tensor& input : call.inputs) count += input.shape().elements();
  return count;
}

/// At most `most` of the cpu's cases for each op, evenly spread. Unless all are asked for, large ones are left out.
Calls spread_cases(const std::function<bool(std::string_view)>& is_wanted, size_t most) {
  std::map<std::string, Calls> by_op;
  for (const Case& call : cpu_test::all_cases()) {
    const std::string name(call.op->name());
    if (op_registry().contains(name) && is_wanted(name) && (most == all || elements_of(call) < 20000))
      by_op[name].push_back(call);
  }
  Calls chosen;
  for (const auto& [name, calls] : by_op) {
    const size_t count = std::min(most, calls.size());
    for (size_t i = 0; i < count; ++i) chosen.push_back(calls[(2 * i + 1) * calls.size() / (2 * count)]);
  }
  return chosen;
}

Calls cases_of(const Names& ops, size_t most) {
  return spread_cases([&](std::string_view name) { return ops.contains(name); }, most);
}
Calls other_cases(size_t most) {
  return spread_cases([](std::string_view name) { return !products.contains(name) && !convolutions.contains(name); },
                      most);
}

/// The results of each call, all from one compiled function.
std::vector<Tensors> run_together(std::span<const Case> calls) {
  std::vector<Tensors> inputs;
  for (const Case& call : calls) inputs.push_back(call.inputs);
  const auto compiled = function([&](const std::vector<Tensors>& given) {
    std::vector<Tensors> results;
    for (size_t i = 0; i < calls.size(); ++i) results.push_back(record_op(calls[i].op, given[i]));
    return results;
  });
  const int64_t downloads = counts().downloads;
  std::vector<Tensors> results = compiled(inputs);
  INFO("a trip to the host, among the cases from " << describe(calls[0]) << " to " << describe(calls.back()));
  CHECK(counts().downloads == downloads);
  for (Tensors& result : results) result = on_host(result);
  return results;
}

std::string error_of(const Case& call, const Tensors& found) {
  const Tensors expected = cpu_test::run_reference(call);
  const auto is_wide = [](const Tensor& output) { return output.dtype() == DType::float64; };
  if (std::ranges::none_of(found, is_wide)) return cpu_test::difference(found, expected, call.terms);
  // Roots and logarithms get negative numbers too.
  return test::mismatch(found, expected, 1e-14 * static_cast<double>(8 + call.terms), test::NaNs::match);
}

void check_cases(std::span<const Case> calls) {
  REQUIRE(!calls.empty());
  for (size_t first = 0; first < calls.size(); first += cases_of_function) {
    const auto some = calls.subspan(first, std::min(cases_of_function, calls.size() - first));
    const std::vector<Tensors> results = run_together(some);
    for (size_t i = 0; i < some.size(); ++i) {
      INFO(describe(some[i]));
      CHECK(error_of(some[i], results[i]) == "");
    }
  }
}

/// The real NVRTC compiles these kernels too.
struct Ops : OnGpu {
  Ops() { double_options().checks_with_nvrtc = true; }
};

TEST_CASE("the cuda cases cover every registered op", "[cuda]") {
  Names covered = {prim::RoundTo::name};
  for (const Calls& calls : {Calls(own_cases()), spread_cases([](std::string_view) { return true; }, 1)}) {
    for (const Case& call : calls) covered.insert(call.op->name());
  }
  for (const std::string& name : op_registry().names()) {
    CAPTURE(name);
    CHECK(covered.contains(name));
  }
}

TEST_CASE_METHOD(Ops, "ops on cuda agree with the reference backend and stay on the device", "[cuda]") {
  check_cases(other_cases(share(all, 4, 1)));
}

TEST_CASE_METHOD(Ops, "long reductions and scatters on cuda are right in both orders of the threads", "[cuda]") {
  double_options().runs_backward = GENERATE(false, true);
  check_cases(own_cases());
}

TEST_CASE_METHOD(Ops, "ops on cuda do not depend on the order of the threads", "[cuda]") {
  if (lacks_double()) return;
  double_options().runs_backward = true;
  check_cases(other_cases(share(all, 4, 1)));
}

TEST_CASE_METHOD(Ops, "products on cuda agree with the reference backend with and without cuBLASLt", "[cuda]") {
  const bool uses_library = cuda::settings().cublaslt = GENERATE(true, false);
  const int64_t before = counts().products;
  check_cases(cases_of(products, uses_library ? all : share(all, 8, 3)));
  if (!has_real_gpu()) CHECK((counts().products > before) == uses_library);
}

TEST_CASE_METHOD(Ops, "convolutions through cuDNN agree with the reference backend", "[cuda]") {
  const int64_t before = counts().convolutions;
  check_cases(cases_of(convolutions, share(all, 24, 6)));
  if (!has_real_gpu()) CHECK(counts().convolutions > before);
}

TEST_CASE_METHOD(Ops, "convolutions without cuDNN agree with the reference backend", "[cuda]") {
  cuda::settings().cudnn = false;
  const int64_t before = counts().convolutions;
  check_cases(cases_of(convolutions, share(all, 7, 2)));
  CHECK(counts().convolutions == before);
}

TEST_CASE_METHOD(OnGpu, "ops on cuda agree with the reference backend without fusion", "[cuda]") {
  cuda::settings().fusion = false;
  check_cases(other_cases(share(6, 1, 1)));
}

TEST_CASE_METHOD(Ops, "ops on cuda compute in float64", "[cuda]") {
  Calls wide;
  for (const Case& call : spread_cases([](std::string_view) { return true; }, share(8, 1, 1))) {
    const Tensors inputs = cpu_test::widened(call.inputs);
    if (specs_of(inputs) != specs_of(call.inputs)) wide.push_back({call.op, inputs, call.terms});
  }
  check_cases(wide);
}

TEST_CASE_METHOD(Ops, "cuda rounds to 16 bits as the reference backend does", "[cuda]") {
  const auto precision = GENERATE(detail::Precision::float16, detail::Precision::bfloat16);
  Dice dice(8);
  const Tensors inputs = {tensor({0, 1e-8, 3e-8, 6e-5, -2049, 2051, 257, 259, 65519, 65520, 3.4e38, -INFINITY, NAN}),
                          dice.floats({999}, -9, 9)};
  const auto body = [&](const Tensors& x) {
    return Tensors{detail::rounded(x[0], precision), detail::rounded(x[1], precision)};
  };
  CHECK(test::mismatch(run_compiled(body, inputs), run_reference(body, inputs), 0, test::NaNs::match) == "");
}

TEST_CASE_METHOD(Ops, "cuda casts and moves storage types as the reference backend does", "[cuda]") {
  const DType dtype = GENERATE(DType::uint8, DType::int8, DType::float16, DType::bfloat16);
  const Tensor x = tensor({{-300, -1.9, 1.9, 127}, {200, 259, 2051, 65520}});
  const auto body = [&](const Tensors& in) {
    const Tensor rows = ops::gather(in[1], tensor({1, 1, 0}, DType::int32));
    return Tensors{ops::cast(in[0], dtype), ops::transpose(rows), ops::cast(rows, DType::int8),
                   rows + ops::broadcast_to(tensor(3, dtype), {3, 4})};
  };
  const Tensors inputs = {x, detail::converted(x, dtype)};
  CHECK(test::mismatch(run_compiled(body, inputs), run_reference(body, inputs)) == "");
}

TEST_CASE_METHOD(Ops, "16-bit products and convolutions on cuda give the reference backend's values", "[cuda]") {
  const auto precision = GENERATE(detail::Precision::float16, detail::Precision::bfloat16);
  Calls calls = cases_of(convolutions, share(16, 3, 1));
  for (const Case& call : cases_of(products, share(24, 4, 2))) calls.push_back(call);
  Dice dice(9);
  // With whole numbers, sums in float32 are exact in any order, and only the results are rounded.
  for (Case& call : calls) {
    for (Tensor& input : call.inputs) input = dice.integers(input.shape(), -40, 40, DType::float32);
  }
  const detail::PrecisionScope scope(precision);
  const std::vector<Tensors> results = run_together(calls);
  for (size_t i = 0; i < calls.size(); ++i) {
    INFO(describe(calls[i]));
    const auto body = [&](const Tensors& x) -> Tensors { return record_op(calls[i].op, x); };
    CHECK(test::mismatch(results[i], run_reference(body, calls[i].inputs)) == "");
  }
}

TEST_CASE_METHOD(OnGpu, "TF32 is one setting for products and convolutions", "[cuda]") {
  Dice dice(10);
  Cases cases;
  cases.add(prim::MatMul{}, {dice.floats({256, 128}), dice.floats({128, 256})}, 128);
  cases.add(prim::Conv{square(3, 1)}, {dice.floats({4, 16, 16, 32}), dice.floats({3, 3, 32, 32})}, 288);
  check_cases(cases);
  cuda::settings().tf32 = true;
  const std::vector<Tensors> results = run_together(cases);
  for (size_t i = 0; i < cases.size(); ++i) {
    INFO(describe(cases[i]));
    // A real library may do without tensor cores.
    if (!has_real_gpu()) CHECK(error_of(cases[i], results[i]) != "");
    CHECK(test::mismatch(cpu_test::widened(results[i]), cpu_test::run_reference(cases[i]), 0.05) == "");
  }
}

TEST_CASE_METHOD(OnGpu, "swapped pads and a wrong filter layout are caught in each direction", "[cuda]") {
  if (lacks_double()) return;
  Dice dice(11);
  const Tensor x = dice.floats({2, 6, 8, 3}), kernel = dice.floats({3, 3, 3, 5}), dy = dice.floats({2, 3, 4, 5});
  Cases cases;
  cases.add(prim::Conv{square(3, 2)}, {x, kernel}, 27);
  cases.add(prim::ConvInputGrad{square(3, 2), x.shape()}, {dy, kernel}, 45);
  cases.add(prim::ConvKernelGrad{square(3, 2), kernel.shape()}, {x, dy}, 24);
  const Fault fault = double_options().fault = GENERATE(Fault::none, Fault::swapped_pads, Fault::filter_layout);
  const std::vector<Tensors> results = run_together(cases);
  for (size_t i = 0; i < cases.size(); ++i) CHECK(error_of(cases[i], results[i]).empty() == (fault == Fault::none));
}

TEST_CASE_METHOD(OnGpu, "a missing barrier is caught", "[cuda]") {
  if (lacks_double()) return;
  const Fault fault = double_options().fault = GENERATE(Fault::none, Fault::missing_barrier);
  Cases cases;
  // A loaded kernel is used again, so the faulty one has a shape that nothing else has.
  cases.add(prim::Sum{{0}}, {Dice(12).floats({fault == Fault::none ? 1236 : 1237})}, 1237);
  CHECK(error_of(cases[0], run_together(cases)[0]).empty() == (fault == Fault::none));
}

}  // namespace
}  // namespace lamina::cuda_test
