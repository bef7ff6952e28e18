#include "backends/cuda/expressions.h"

#include <algorithm>

#include "backends/cuda/settings.h"
#include "ops/arrange.h"
#include "ops/elementwise_facts.h"
#include "ops/random.h"
#include "ops/reduce.h"

namespace lamina::cuda {
namespace {

using detail::Node;

// A GPU runs about 70 instructions in the time that it takes to read and write a float.
constexpr int most_repeated_cost = 40;
// These bound the text of a kernel and its arguments.
constexpr int most_cost = 300;
constexpr size_t most_leaves = 12;
// Up to this size, a launch takes longer than any reading or arithmetic.
constexpr int64_t few_elements = 1 << 14;

struct Traits {
  int cost;
  /// Whether an element comes from elsewhere than its own position.
  bool moves = false;
};

std::optional<Traits> traits_of(const Op& op) {
  if (const prim::ElementwiseFacts* facts = prim::elementwise_facts(op)) return Traits{facts->cost};
  if (op.as<prim::BroadcastTo>() || is_reduction(op)) return Traits{1};
  if (op.as<prim::Transpose>() || op.as<prim::Slice>() || op.as<prim::Unslice>() || op.as<prim::Concatenate>() ||
      op.as<prim::Gather>())
    return Traits{8, true};
  if (op.as<prim::RandomUniform>()) return Traits{70, true};
  return {};
}

int64_t elements_of(const Tensor& value) { return value.shape().elements(); }

int64_t computed_elements(const Node& node) {
  return elements_of(is_reduction(*node.op) ? node.inputs[0] : node.outputs[0]);
}

bool can_fuse(const Node& node) { return is_fusible(*node.op) && elements_of(node.outputs[0]) > 0; }

}  // namespace

bool is_fusible(const Op& op) { return traits_of(op).has_value(); }
bool is_reduction(const Op& op) { return op.as<prim::Sum>() || op.as<prim::Max>() || op.as<prim::ArgMax>(); }

void add_leaf(std::vector<Leaf>& leaves, const Leaf& leaf) {
  const auto known =
      std::ranges::find(leaves, leaf.value.identity(), [](const Leaf& each) { return each.value.identity(); });
  if (known == leaves.end()) return leaves.push_back(leaf);
  known->is_aligned &= leaf.is_aligned;
}

Expressions::Expressions(const detail::Graph& graph) {
  for (const Node& node : graph.nodes) {
    if (node.op->as<prim::Reshape>() != nullptr) {
      sources_.emplace(node.outputs[0].identity(), source_of(node.inputs[0]));
      continue;
    }
    for (const Tensor& input : node.inputs) {
      std::vector<const Node*>& readers = uses_[source_of(input).identity()].readers;
      if (readers.empty() || readers.back() != &node) readers.push_back(&node);
    }
  }
  for (const Tensor& output : graph.outputs) uses_[source_of(output).identity()].is_output = true;
  for (const Node& node : graph.nodes) {
    if (can_fuse(node)) add(node);
  }
}

const Tensor& Expressions::source_of(const Tensor& value) const {
  const auto found = sources_.find(value.identity());
  return found != sources_.end() ? found->second : value;
}

const Expressions::Expression* Expressions::find(const Tensor& value) const {
  const auto found = expressions_.find(source_of(value).identity());
  return found != expressions_.end() ? &found->second : nullptr;
}

const Expressions::Uses& Expressions::uses_of(const Tensor& value) const {
  static const Uses none;
  const auto found = uses_.find(source_of(value).identity());
  return found != uses_.end() ? found->second : none;
}

void Expressions::add(const Node& node) {
  const Traits traits = *traits_of(*node.op);
  Expression made{.node = &node, .elements = computed_elements(node), .cost = traits.cost};
  for (const Tensor& input : node.inputs) {
    const Tensor& source = source_of(input);
    if (is_literal(source) || elements_of(input) == 0) continue;
    const bool is_aligned = !traits.moves && elements_of(input) == made.elements;
    const Expression* inner = find(input);
    if (inner == nullptr || inner->is_stored) {
      add_leaf(made.leaves, {source, is_aligned});
      made.cost += is_aligned ? 1 : 3;
      continue;
    }
    for (const Leaf& leaf : inner->leaves) add_leaf(made.leaves, {leaf.value, leaf.is_aligned && is_aligned});
    made.cost += inner->cost;
  }
  made.is_stored = is_worth_storing(made);
  expressions_.emplace(node.outputs[0].identity(), std::move(made));
}

bool Expressions::is_worth_storing(const Expression& expression) const {
  const Tensor& value = expression.node->outputs[0];
  const Uses& uses = uses_of(value);
  if (uses.is_output || is_reduction(*expression.node->op) || !settings().fusion) return true;
  if (expression.cost > most_cost || expression.leaves.size() > most_leaves) return true;
  int64_t most_computed = 0;
  for (const Node* reader : uses.readers) {
    if (!can_fuse(*reader)) return true;
    most_computed = std::max(most_computed, computed_elements(*reader));
  }
  const bool is_shared = uses.readers.size() > 1, is_spread = most_computed > 2 * expression.elements;
  if (most_computed <= few_elements) return is_shared && expression.cost > 2 * most_repeated_cost;
  if (is_spread) return expression.cost > most_repeated_cost / 2 || expression.leaves.size() > 3;
  if (!is_shared) return false;
  size_t read_bytes = 0;
  for (const Leaf& leaf : expression.leaves)
    read_bytes += std::min(leaf.value.spec().bytes(), static_cast<size_t>(expression.elements) * sizeof(double));
  return expression.cost > most_repeated_cost || 2 * read_bytes > 3 * value.spec().bytes();
}

}  // namespace lamina::cuda
