#include "backends/cuda/expressions.h"

#include <algorithm>

#include "backends/cuda/fusible_ops.h"
#include "backends/cuda/settings.h"
#include "backends/cuda/source.h"
#include "backends/cuda/window.h"
#include "ops/arrange.h"
#include "ops/elementwise.h"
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
  /// How many of an input's elements it takes for one of its own.
  int64_t reads = 1;
};

std::optional<Traits> traits_of(const Op& op) {
  if (const prim::ElementwiseFacts* facts = prim::elementwise_facts(op)) return Traits{facts->cost};
  if (op.as<prim::BroadcastTo>() || is_reduction(op)) return Traits{1};
  if (op.as<prim::Transpose>() || op.as<prim::Slice>() || op.as<prim::Unslice>() || op.as<prim::Concatenate>() ||
      op.as<prim::Gather>())
    return Traits{8, true};
  if (op.as<prim::RandomUniform>()) return Traits{70, true};
  if (const auto* over = op.as<OverWindow>())
    return Traits{2 * most_repeated_cost, true, over->is_backward() ? readers_of(over->window) : taps_of(over->window)};
  return {};
}

int64_t elements_of(const Tensor& value) { return value.shape().elements(); }

int64_t computed_elements(const Node& node) {
  return elements_of(is_reduction(*node.op) ? node.inputs[0] : node.outputs[0]);
}

bool can_fuse(const Node& node) { return is_fusible(*node.op) && elements_of(node.outputs[0]) > 0; }

/// Whether the node makes float32 of 16-bit values, which costs nothing and doubles their size.
bool widens(const Node& node) { return node.op->as<prim::Cast>() != nullptr && is_half(node.inputs[0].dtype()); }

/// The access of a leaf that is reached through an input with the access `outer`.
std::string chained(const std::string& outer, const std::string& inner) {
  if (outer == "i" || inner == "0") return inner;
  return inner == "i" ? outer : "";
}

std::string access_of(const Node& node, size_t input, const Traits& traits) {
  const Shape &from = node.inputs[input].shape(), &to = node.outputs[0].shape();
  const auto* over = node.op->as<OverWindow>();
  if (over != nullptr && over->job == "select" && input == 1) return "i";
  if (traits.moves) return "";
  return from.elements() == computed_elements(node) ? "i"
                                                    : offset_text("i", lengths_of(to), broadcast_strides(from, to));
}

}  // namespace

bool is_fusible(const Op& op) { return traits_of(op).has_value(); }
bool is_reduction(const Op& op) {
  return op.as<prim::Sum>() || op.as<prim::Max>() || op.as<prim::ArgMax>() || op.as<ChannelMoment>();
}

void add_leaf(std::vector<Leaf>& leaves, const Leaf& leaf) {
  const auto known =
      std::ranges::find(leaves, leaf.value.identity(), [](const Leaf& each) { return each.value.identity(); });
  if (known == leaves.end()) return leaves.push_back(leaf);
  if (known->access != leaf.access) known->access.clear();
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
  made.follows_reduction = is_reduction(*node.op);
  made.is_masked = node.op->as<prim::ReluGrad>() != nullptr;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const Tensor& source = source_of(node.inputs[i]);
    if (is_literal(source) || elements_of(source) == 0) continue;
    const std::string access = access_of(node, i, traits);
    const Expression* inner = find(source);
    made.follows_reduction |= access == "i" && inner != nullptr && inner->follows_reduction;
    if (inner == nullptr || inner->is_stored) {
      add_leaf(made.leaves, {source, access});
      made.cost += access == "i" ? 1 : 2;
      continue;
    }
    for (const Leaf& leaf : inner->leaves) add_leaf(made.leaves, {leaf.value, chained(access, leaf.access)});
    made.cost += inner->cost;
    made.is_masked |= inner->is_masked;
  }
  made.is_stored = is_worth_storing(made);
  expressions_.emplace(node.outputs[0].identity(), std::move(made));
}

// What reads a widened value reads the narrow one, which is the one to store.
void Expressions::add_readers(const Tensor& value, std::vector<const Node*>& readers) const {
  for (const Node* reader : uses_of(value).readers) {
    const Uses& further = uses_of(reader->outputs.empty() ? value : reader->outputs[0]);
    const bool is_seen_through = widens(*reader) && !further.is_output &&
                                 std::ranges::all_of(further.readers, [](const Node* next) { return can_fuse(*next); });
    is_seen_through ? add_readers(reader->outputs[0], readers) : readers.push_back(reader);
  }
}

bool Expressions::is_worth_storing(const Expression& expression) const {
  const Tensor& value = expression.node->outputs[0];
  if (uses_of(value).is_output || is_reduction(*expression.node->op) || !settings().fusion) return true;
  if (expression.cost > most_cost || expression.leaves.size() > most_leaves) return true;
  std::vector<const Node*> readers;
  add_readers(value, readers);
  int64_t most_computed = 0;
  for (const Node* reader : readers) {
    if (!can_fuse(*reader)) return true;
    most_computed = std::max(most_computed, computed_elements(*reader) * traits_of(*reader->op)->reads);
  }
  if (widens(*expression.node)) return false;
  const bool is_shared = readers.size() > 1, is_spread = most_computed > 2 * expression.elements;
  if (most_computed <= few_elements) return (is_shared || is_spread) && expression.cost > 2 * most_repeated_cost;
  if (is_spread)
    return expression.follows_reduction || expression.cost > most_repeated_cost / 2 || expression.leaves.size() > 3;
  if (!is_shared) return false;
  // Storing it takes a write and a read, and computing it again a second reading of its large leaves.
  const auto elements = static_cast<size_t>(expression.elements);
  size_t read_bytes = 0;
  for (const Leaf& leaf : expression.leaves) {
    if (16 * elements_of(leaf.value) > expression.elements)
      read_bytes += std::min(leaf.value.spec().bytes(), elements * sizeof(double));
  }
  const bool is_widened = read_bytes < value.spec().bytes();
  return expression.cost > (is_widened ? 2 : 1) * most_repeated_cost ||
         2 * read_bytes > (expression.is_masked ? 4 : 3) * value.spec().bytes();
}

}  // namespace lamina::cuda
