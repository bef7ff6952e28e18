#include "ir/graph.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

namespace lamina::detail {
namespace {

using Symbols = std::unordered_set<int64_t>;

Symbols symbols_in(const Tensors& values) {
  Symbols symbols;
  for (const Tensor& value : values) {
    for (const Dim dim : value.shape()) {
      if (!dim.known()) symbols.insert(dim.code());
    }
  }
  return symbols;
}

/// Whether one of these lengths first appears in the node's outputs.
bool works_out_any(const Node& node, const Symbols& symbols) {
  if (symbols.empty()) return false;
  Symbols taken = symbols_in(node.inputs);
  for (const Dim symbol : symbols_named_by(*node.op)) taken.insert(symbol.code());
  const Symbols made = symbols_in(node.outputs);
  return std::any_of(made.begin(), made.end(),
                     [&](int64_t symbol) { return symbols.contains(symbol) && !taken.contains(symbol); });
}

}  // namespace

std::string to_text(const Origin& origin) {
  const std::string own =
      format_text("{} '{}'", origin.kind == Origin::Kind::layer ? "layer" : "function", origin.name);
  return origin.outer == nullptr ? own : own + ", in " + to_text(*origin.outer);
}

void add_node_context(Error& error, const Op& op, const OriginPtr& origin) {
  error.add_context(origin == nullptr ? format_text("{}: ", op.name()) : format_text("{} in {}: ", op.name(), *origin));
}

std::vector<Dim> symbols_named_by(const Op& op) {
  std::vector<Dim> symbols;
  op.resolve([&](Dim dim) {
    if (dim != unknown) symbols.push_back(dim);
    return dim;
  });
  return symbols;
}

void prune(Graph& graph, size_t first_effect) {
  std::unordered_set<const TensorState*> needed;
  for (const Tensor& output : graph.outputs) needed.insert(output.identity());
  const Symbols given = symbols_in(graph.inputs);
  Symbols named;
  std::vector<Node> kept;
  for (size_t index = graph.nodes.size(); index-- > 0;) {
    Node& node = graph.nodes[index];
    const auto is_needed = [&](const Tensor& output) { return needed.contains(output.identity()); };
    const bool must_run = index >= first_effect && node.op->effect() == Effect::stateful;
    if (!must_run && std::none_of(node.outputs.begin(), node.outputs.end(), is_needed) && !works_out_any(node, named))
      continue;
    for (const Tensor& input : node.inputs) needed.insert(input.identity());
    for (const Dim symbol : symbols_named_by(*node.op)) {
      if (!given.contains(symbol.code())) named.insert(symbol.code());
    }
    kept.push_back(std::move(node));
  }
  std::reverse(kept.begin(), kept.end());
  graph.nodes = std::move(kept);
}

Tensors free_values(const Graph& graph, const std::function<bool(const Tensor&)>& also) {
  std::unordered_set<const TensorState*> known;
  Tensors found;
  const auto define = [&](const Tensors& values) {
    for (const Tensor& value : values) known.insert(value.identity());
  };
  const auto use = [&](const Tensors& values) {
    for (const Tensor& value : values) {
      if ((!value.concrete() || (also && also(value))) && known.insert(value.identity()).second) found.push_back(value);
    }
  };
  define(graph.inputs);
  for (const Node& node : graph.nodes) {
    use(node.inputs);
    define(node.outputs);
  }
  use(graph.outputs);
  return found;
}

std::string listing(const Graph& graph) {
  std::unordered_map<const TensorState*, size_t> numbers;
  const auto names = [&](const Tensors& values, bool with_specs) {
    std::vector<std::string> texts;
    for (const Tensor& value : values) {
      if (value.concrete()) {
        texts.push_back(value.rank() == 0 ? lamina::to_text(value.item<double>())
                                          : "constant " + to_text(value.spec()));
        continue;
      }
      const size_t number = numbers.try_emplace(value.identity(), numbers.size()).first->second;
      texts.push_back(with_specs ? format_text("%{}: {}", number, value.spec()) : format_text("%{}", number));
    }
    return lamina::to_text(texts);
  };
  std::string text = "inputs " + names(graph.inputs, true) + "\n";
  for (const Node& node : graph.nodes) {
    const Config attributes = node.op->attributes();
    text += node.outputs.empty() ? "  " : "  " + names(node.outputs, true) + " = ";
    text += format_text("{}{}({})", node.op->name(), attributes.keys().empty() ? "" : to_text(attributes),
                        names(node.inputs, false));
    if (node.origin != nullptr && node.origin->kind == Origin::Kind::layer) text += "  # " + node.origin->name;
    text += "\n";
  }
  return text + "return " + names(graph.outputs, false) + "\n";
}

}  // namespace lamina::detail
