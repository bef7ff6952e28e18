// Control flow, state and errors on the device.

#include <lamina/graph/array_ops.h>
#include <lamina/graph/control_flow.h>
#include <lamina/graph/function.h>
#include <lamina/graph/streams.h>
#include <lamina/graph/variable.h>

#include <future>

#include "../support/catch.h"
#include "../support/finite_differences.h"
#include "../support/gradient_cases.h"
#include "../support/scratch.h"
#include "../support/tensors.h"
#include "gpu.h"

namespace lamina::cuda_test {
namespace {

using test::mismatch;
using test::refusal;
using test::seeded;
using T = const Tensor&;

Tensor on_gpu(T x) {
  return function([](T given) { return given * 1 + 0; })(x);
}

/// Of `most` cases, evenly spread, the values and the gradients: kernel by kernel, and then captured if that can be.
void check_gradients(const std::vector<test::GradientCase>& cases, size_t most) {
  const size_t count = std::min(most, cases.size());
  for (size_t i = 0; i < count; ++i) {
    const test::GradientCase& each = cases[i * cases.size() / count];
    CAPTURE(each.name);
    const auto body = [&](const Tensors& x) {
      Tensors results = each.body(x);
      for (const Tensor& gradient : test::reverse_gradients(each.body)(x)) results.push_back(gradient);
      return results;
    };
    const Tensors inputs = each.inputs(), expected = run_reference(body, inputs);
    const auto compiled = function(body);
    for (int call = 0; call < 2; ++call) CHECK(mismatch(on_host(compiled(inputs)), expected, 1e-10) == "");
  }
}

TEST_CASE_METHOD(OnGpu, "branches and loops on cuda have the reference backend's values and gradients", "[cuda]") {
  std::vector<test::GradientCase> cases;
  test::add_control_cases(cases);
  check_gradients(cases, share(SIZE_MAX, SIZE_MAX, 4));
}

TEST_CASE_METHOD(OnGpu, "composed functions on cuda have the reference backend's values and gradients", "[cuda]") {
  std::vector<test::GradientCase> cases;
  test::add_composed_cases(cases);
  cases.push_back({"a row that the host sorts", {{2, 300}}, [](const Tensors& x) { return ops::sort(x[0] * 2); }});
  check_gradients(cases, share(SIZE_MAX, SIZE_MAX, 2));
}

TEST_CASE_METHOD(OnGpu, "gradients on cuda are the reference backend's", "[cuda]") {
  check_gradients(test::gradient_cases(), share(SIZE_MAX, 12, 3));
}

TEST_CASE_METHOD(OnGpu, "a branch and a loop on cuda follow the data of each call", "[cuda]") {
  const Variable calls(tensor(0));
  const auto halve = function([&](T x) {
    cond(
        x > 4, [&] { calls.assign_add(1); }, [] {});
    return while_loop([](T now) { return now > 1; }, [](T now) { return now / 2; }, x);
  });
  for (const auto& [x, y] : {std::pair(1.0, 1.0), {12, 0.75}, {0.5, 0.5}, {40, 0.625}, {3, 0.75}})
    CHECK(halve(tensor(x)).item<double>() == y);
  CHECK(calls.item<int>() == 2);
}

TEST_CASE_METHOD(OnGpu, "calls that are queued on cuda keep their own arguments and results", "[cuda]") {
  const auto twice = function([](T x) { return x * 2; });
  const auto larger = function([](T x) { return ops::sum(ops::matmul(x, x)); });
  Tensors results;
  for (int i = 0; i < 9; ++i) {
    results.push_back(twice(ops::full({5}, i)));
    // The arena moves, under a step that has been captured.
    if (i == 4) results.back() = results.back() + larger(ops::zeros({300, 300}));
  }
  for (int i = 0; i < 9; ++i) CHECK(results[i].to_vector<int>() == std::vector(5, 2 * i));
}

TEST_CASE_METHOD(OnGpu, "threads pass tensors on cuda through a queue", "[cuda]") {
  const FifoQueue queue({{{2}}}, {.capacity = 2});
  const auto put = function([&](T x) { queue.enqueue(x * 3); });
  const auto take = function([&] { return ops::sum(queue.dequeue()[0]); });
  auto producer = std::async(std::launch::async, [&] {
    const DeviceScope device("cuda");
    for (int i = 0; i < 8; ++i) put(tensor({1.0 * i, 1}));
    queue.close();
  });
  for (int i = 0; i < 8; ++i) CHECK(take().item<int>() == 3 * i + 3);
  producer.get();
  CHECK_THROWS_AS(take(), OutOfRangeError);
}

TEST_CASE_METHOD(OnGpu, "a variable moves between devices with its value", "[cuda]") {
  const Variable total(tensor({1, 2}));
  const auto add = function([&](T x) { total.assign_add(x); });
  int expected = 1;
  for (const char* name : {"cuda", "cuda", "cuda", "cpu", "cuda", "reference", "cpu", "cuda", "cuda"}) {
    const DeviceScope device(name);
    const Tensor before = total.read();
    add(tensor({10, 10}));
    CHECK(before.to_vector<int>() == std::vector{expected, expected + 1});
    expected += 10;
  }
  total.assign(tensor({5, 6}));
  add(tensor({1, 1}));
  CHECK(total.to_vector<int>() == std::vector{6, 7});
}

TEST_CASE_METHOD(OnGpu, "a cuda tensor given to the cpu is refused with both names", "[cuda]") {
  const Tensor x = on_gpu(tensor({1, 2}));
  CHECK((x + 1).to_vector<int>() == std::vector{2, 3});
  const DeviceScope device("cpu");
  const auto twice = function([](T given) { return given * 2; });
  CHECK_THAT(refusal([&] { twice(x); }), Says("'cuda'") && Says("'cpu'"));
  CHECK_THAT(refusal([&] { ops::exp(x); }), Says("'cuda'") && Says("'cpu'"));
  CHECK(twice(to_host(x)).to_vector<int>() == std::vector{2, 4});
}

TEST_CASE_METHOD(OnGpu, "a bad label or index on cuda is refused at the next read of a value", "[cuda]") {
  const auto loss = function([](T labels) {
    return ops::sum(ops::sparse_softmax_cross_entropy(ops::zeros({3, 3}), labels));
  });
  const auto rows = function([](T table, T indices) { return ops::sum(ops::gather(table, indices) + 1); });
  const Tensor good = tensor({0, 2, 1}, DType::int32), table = ops::ones({3, 2});
  for (const double bad : {3, -1, 3}) {
    const Tensor labels = tensor({0, bad, 1}, DType::int32);
    CHECK_THAT(refusal([&] { loss(labels).item<double>(); }), Says(format_text("row 1 is {}", static_cast<int>(bad))));
    CHECK(loss(good).item<double>() == Approx(3 * std::log(3)));
    CHECK_THAT(refusal([&] { rows(table, labels).item<double>(); }),
               Says(format_text("index {} is out of range", static_cast<int>(bad))));
    CHECK(rows(table, good).item<int>() == 12);
  }
}

TEST_CASE_METHOD(OnGpu, "batch norm on cuda keeps its variance when the mean dwarfs the deviation", "[cuda]") {
  const auto statistics = [](const Tensors& x) {
    const ops::Normalized found =
        ops::batch_norm(x[0], ops::ones({19}, x[0].dtype()), ops::zeros({19}, x[0].dtype()), 1e-3);
    return Tensors{ops::cast(found.mean, DType::float32), ops::cast(found.variance, DType::float32)};
  };
  const Tensor x = seeded({GENERATE(7, 5000), 19}, 1, 1e5, 1e5 + 2);
  CHECK(mismatch(run_compiled(statistics, {x}), run_reference(statistics, {ops::cast(x, DType::float64)}), 1e-5) == "");
}

TEST_CASE_METHOD(OnGpu, "a plan that is too large for the GPU is refused and the device works on", "[cuda]") {
  const auto outer = function([](T x) { return ops::sum(ops::matmul(x, ops::transpose(x))); });
  CHECK_THAT(refusal([&] {
               outer(ops::ones({1 << 19, 2})).item<double>();
             }),
             Says("too little memory") && Says("batch_size"));
  CHECK(outer(ops::ones({3, 2})).item<int>() == 18);
}

}  // namespace
}  // namespace lamina::cuda_test
