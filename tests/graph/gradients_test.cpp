#include <lamina/graph/device.h>
#include <lamina/graph/function.h>
#include <lamina/graph/gradient.h>
#include <lamina/graph/internal/ir.h>

#include <set>

#include "../support/catch.h"
#include "../support/finite_differences.h"
#include "../support/tensors.h"

namespace lamina::test {
namespace {

TEST_CASE("gradients of each order agree with finite differences, eager and compiled", "[autodiff]") {
  const DeviceScope device("reference");
  for (const GradientCase& each : gradient_cases()) {
    DYNAMIC_SECTION(each.name) {
      const Tensors inputs = each.inputs();
      TensorFunction derivative = each.body;
      for (int order = 1; order <= each.orders; ++order) {
        CAPTURE(order);
        const Tensors expected = numeric_gradients(derivative, inputs);
        derivative = reverse_gradients(derivative);
        CHECK(mismatch(derivative(inputs), expected, difference_tolerance) == "");
        const auto compiled = function(derivative, {.input_signature = each.signature()});
        CHECK(mismatch(compiled(inputs), expected, difference_tolerance) == "");
      }
    }
  }
}

TEST_CASE("every op is differentiated by some case or listed as having no gradient", "[autodiff]") {
  std::set<std::string> covered(ops_without_gradient().begin(), ops_without_gradient().end());
  for (const std::string& name : covered) CHECK(op_registry().contains(name));
  // Its gradient passes through its steps, which finite differences would not: see rounding_test.cpp.
  covered.insert("round_to");
  // These take kernels that have no finite differences: see stored_products_test.cpp.
  covered.insert({"int8_matmul", "quantize_rows", "quantized_matmul", "widening_matmul"});
  for (const GradientCase& each : gradient_cases()) {
    TensorFunction differentiated = each.body;
    for (int order = 1; order < each.orders; ++order) differentiated = reverse_gradients(differentiated);
    detail::Trace trace;
    const detail::Graph graph = trace.finish(differentiated(trace.add_inputs(each.signature())));
    for (const detail::Node& node : graph.nodes) covered.emplace(node.op->name());
  }
  for (const std::string& name : op_registry().names()) {
    CAPTURE(name);
    CHECK(covered.contains(name));
  }
}

Tensor gradient_at(const Tensor& x, const std::function<Tensor(const Tensor&)>& body) {
  const GradientTape tape;
  return tape.gradient(body(x), x);
}

TEST_CASE("gradients at kinks and ties are finite and add up", "[autodiff]") {
  using X = const Tensor&;
  const Tensor x = tensor({-1, 0, 1, 1});
  CHECK(mismatch(gradient_at(x, ops::relu), tensor({0, 0, 1, 1})) == "");
  CHECK(mismatch(gradient_at(x, [](X v) { return ops::max(v); }), tensor({0, 0, 0.5, 0.5})) == "");
  CHECK(mismatch(gradient_at(x, [](X v) { return ops::maximum(v, v); }), tensor({1, 1, 1, 1})) == "");
  CHECK(mismatch(gradient_at(x, [](X v) { return ops::power(v, 2); }), tensor({-2, 0, 2, 2})) == "");
  CHECK(mismatch(gradient_at(x, [](X v) { return ops::power(v, 0); }), tensor({0, 0, 0, 0})) == "");
}

TEST_CASE("a gradient has its source's type, and stops at stop_gradient and at integers", "[autodiff]") {
  using X = const Tensor&;
  const Tensor x = tensor({2, 3});
  CHECK(mismatch(gradient_at(x, [](X v) { return ops::cast(v, DType::float64) * 5; }), tensor({5, 5})) == "");
  CHECK(mismatch(gradient_at(x, [](X v) { return v * ops::stop_gradient(v); }), x) == "");
  CHECK_FALSE(gradient_at(x, [](X v) { return ops::cast(v, DType::int32) * 0.5; }).defined());
}

}  // namespace
}  // namespace lamina::test
