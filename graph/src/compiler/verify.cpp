#include "compiler/verify.h"

#include <cstdlib>
#include <unordered_set>

namespace lamina::detail {

bool verifies_graphs() {
  static const bool is_on = std::getenv("LAMINA_VERIFY_GRAPHS") != nullptr;
  return is_on;
}

void verify(const Graph& graph, const Specs& results, std::string_view pass) {
  const auto expect = [&](bool holds, std::string_view subject, std::string_view fault) {
    if (!holds) throw Error(format_text("after the pass '{}', {} {}.", pass, subject, fault));
  };
  std::unordered_set<const TensorState*> made;
  const auto make = [&](const Tensors& values, std::string_view maker) {
    for (const Tensor& value : values)
      expect(!value.concrete() && made.insert(value.identity()).second, maker, "makes a value that exists already");
  };
  const auto use = [&](const Tensors& values, std::string_view user) {
    for (const Tensor& value : values)
      expect(value.concrete() || made.contains(value.identity()), user, "uses a value that has not been made");
  };

  make(graph.inputs, "the graph");
  for (const Node& node : graph.nodes) {
    use(node.inputs, node.op->name());
    expect(node.op->infer(specs_of(node.inputs)) == specs_of(node.outputs), node.op->name(),
           "has other outputs than it infers");
    make(node.outputs, node.op->name());
  }
  use(graph.outputs, "the graph");
  expect(specs_of(graph.outputs) == results, "the graph", "has results of other shapes or types");
}

}  // namespace lamina::detail
