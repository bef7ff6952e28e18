// An op's list of planners, fallbacks, and the verifier of lowered graphs.

#include <lamina/graph/device.h>
#include <lamina/graph/function.h>
#include <lamina/graph/internal/compiler.h>
#include <lamina/graph/internal/ir.h>
#include <lamina/graph/internal/ops.h>
#include <lamina/graph/kernel.h>

#include "../support/catch.h"
#include "compiler/lower.h"
#include "compiler/verify.h"
#include "ops/arrange.h"
#include "ops/elementwise.h"

namespace lamina::test {
namespace {

/// A planner whose kernel gives `value` for a scalar, and which declines other shapes.
template <class Element>
auto giving(Element value) {
  return [value](const prim::Exp& /*op*/, const KernelRequest& request) -> std::optional<Kernel> {
    if (request.inputs[0].rank() > 0) return {};
    return Kernel{[value](const KernelArgs& args) { *args.out<Element>() = value; }};
  };
}

std::vector<std::string> lowered_ops(const std::string& backend, DType dtype) {
  const Specs specs = {{{64, 64}, dtype}};
  detail::Trace trace;
  const detail::Graph graph = trace.finish({ops::tanh(ops::exp(trace.add_inputs(specs)[0]) + 1)});
  std::vector<std::string> names;
  for (const detail::Node& node : detail::lower(graph, specs, backend).nodes) names.emplace_back(node.op->name());
  return names;
}

TEST_CASE("a kernel for a second dtype leaves the first one and its fusion as they are", "[registry]") {
  KernelTable table = KernelTable("cpu").copy_to("cpu with two dtypes");
  table.add<prim::Exp>(DType::float64, giving(7.0));
  const DeviceScope device("cpu with two dtypes");
  CHECK(ops::exp(tensor(0, DType::float64)).item<double>() == 7);
  CHECK(ops::exp(tensor(0)).item<double>() == 1);
  CHECK(lowered_ops(current_device(), DType::float32) == std::vector<std::string>{"elementwise_chain"});

  table.add<prim::Exp>(DType::float32, giving(5.0F));
  CHECK(ops::exp(tensor(0, DType::float64)).item<double>() == 7);
  CHECK(ops::exp(tensor(0)).item<double>() == 5);
  CHECK(lowered_ops(current_device(), DType::float32) == std::vector<std::string>{"exp", "add", "tanh"});
}

TEST_CASE("what a planner declines goes to the op's next one", "[registry]") {
  KernelTable table = KernelTable("reference").copy_to("reference with a scalar exp");
  table.add<prim::Exp>(DType::float32, giving(5.0F));
  const DeviceScope device("reference with a scalar exp");
  const detail::FallbackLog log;
  const auto exp = function([](const Tensor& x) { return ops::exp(x); });
  CHECK(exp(tensor(0)).item<double>() == 5);
  CHECK(exp(tensor({0, 0})).to_vector<double>() == std::vector<double>{1, 1});
  CHECK(log.fallbacks().empty());
}

TEST_CASE("a sparse step on a user's backend runs that backend's kernels", "[registry]") {
  KernelTable("only exp").add<prim::Exp>([](const prim::Exp& /*op*/, const KernelRequest& request) {
    return Kernel{[count = int64_t{request.outputs[0].shape.elements()}](const KernelArgs& args) {
      std::fill_n(args.out<float>(), count, 7.0F);
    }};
  });
  const DeviceScope device("only exp");
  const Tensor gradient = record(prim::ScatterAdd{{2, 1}}, {tensor({{0}}), tensor({1}, DType::int32)});
  const auto step = [](const Tensor& rows, const Tensors& state) { return Tensors{state[0] + ops::exp(rows)}; };
  const Tensors stepped = prim::step_by_rows(step, gradient, {ops::zeros({2, 1})}, true);
  CHECK(stepped.at(0).to_vector<double>() == std::vector<double>{0, 7});
}

TEST_CASE("a plan's fallbacks are noted once for each op and dtype", "[registry]") {
  const DeviceScope device("cpu");
  const detail::FallbackLog log;
  function([](const Tensor& x) { return ops::exp(ops::exp(x)); })(tensor({0, 1}, DType::float64));
  REQUIRE(log.fallbacks().size() == 1);
  CHECK_THAT(to_text(log.fallbacks()[0]), Says("'exp' of float64 (2,)") && Says("on the slower 'reference'"));
}

TEST_CASE("the verifier names the pass that has broken a graph", "[compiler]") {
  REQUIRE(detail::verifies_graphs());
  detail::Trace trace;
  detail::Graph graph = trace.finish({ops::tanh(ops::exp(trace.add_input({{3}})))});
  const Specs results = specs_of(graph.outputs);
  const auto verify = [&] { detail::verify(graph, results, "mine"); };
  CHECK_NOTHROW(verify());
  SECTION("a use before its value") {
    std::swap(graph.nodes[0], graph.nodes[1]);
    CHECK_THROWS_WITH(verify(), "after the pass 'mine', tanh uses a value that has not been made.");
  }
  SECTION("a value made twice") {
    graph.nodes.push_back(graph.nodes[0]);
    CHECK_THROWS_WITH(verify(), Says("exp makes a value that exists already"));
  }
  SECTION("an input of another shape") {
    graph.nodes[0].inputs[0] = tensor({1, 2});
    CHECK_THROWS_WITH(verify(), Says("exp has other outputs than it infers"));
  }
  SECTION("another result") {
    graph.outputs[0] = tensor(1);
    CHECK_THROWS_WITH(verify(), Says("the graph has results of other shapes or types"));
  }
}

TEST_CASE("lowering verifies the graph after a rewrite", "[compiler]") {
  const detail::RewriteRule leak = {"leak", [](detail::GraphEditor& editor, const detail::Node& node) {
                                      detail::Trace elsewhere;
                                      const Tensor stranger = elsewhere.add_input(node.outputs[0].spec());
                                      editor.replace(node.outputs[0], stranger);
                                    }};
  const Specs specs = {{{3}}};
  detail::Trace trace;
  const detail::Graph graph = trace.finish({ops::exp(trace.add_inputs(specs)[0])});
  CHECK_THROWS_WITH(detail::lower(graph, specs, "cpu", {leak}), Says("after the pass 'leak'"));
}

}  // namespace
}  // namespace lamina::test
