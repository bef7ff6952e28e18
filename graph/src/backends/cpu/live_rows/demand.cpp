#include "backends/cpu/live_rows/demand.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "backends/cpu/live_rows/packed_ops.h"
#include "backends/cpu/live_rows/support.h"
#include "backends/cpu/runtime/kernels.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/projected_cross_entropy.h"
#include "ops/recurrence.h"

namespace lamina::cpu {
namespace {

using detail::Node;

/// Copying a float costs about as much as 6 multiply-adds in a product. So a batch without padding loses at most a
/// fifth in its packed part, and the usual encoder 1%.
constexpr int64_t least_terms_per_copied_element = 32;
/// Finding the rows takes a few small kernels, about 5 µs: the time of this many multiply-adds.
constexpr int64_t least_packed_terms = int64_t{1} << 18;

/// Visits the nodes from the last to the first, so all readers of a value come before its producer.
class Demand {
 public:
  Demand(const detail::Graph& graph, const Producers& producers, RowMasks& masks)
      : producers_(producers), masks_(masks), supports_(graph, producers, masks) {
    for (const Tensor& output : graph.outputs) read(output, RowSet::all());
  }

  LiveRows visit(const Node& node) {
    if (is_any_of<prim::Reshape>(*node.op)) return {};
    LiveRows live;
    if (!masks_.is_hoisted(node)) live = attention_of(node) != nullptr ? of_attention(node) : of_row_wise(node);
    read_masks(live.rows);
    read_masks(live.keys);
    for (size_t input = 0; input < node.inputs.size(); ++input) {
      const RowSet taken = live.of_input(node, input), used = used_rows(node, input);
      read(node.inputs[input], taken.is_all() || taken.rows() == used.rows() ? taken & used : taken);
    }
    return live;
  }

 private:
  RowSet of(const Tensor& value) const {
    const auto found = sets_.find(value.identity());
    return found != sets_.end() ? found->second : RowSet::none();
  }

  void read(const Tensor& value, const RowSet& rows) {
    const Tensor root = producers_.root(value);
    sets_[root.identity()] = of(root) | rows;
  }

  void read_masks(const RowSet& set) {
    for (const RowSet::Term& term : set.terms()) {
      for (const RowSet::Literal literal : term) {
        for (const Tensor& source : masks_[literal].sources) read(source, RowSet::all());
        read_masks(masks_[literal].given);
      }
    }
  }

  /// The node that makes a value, if it is a `Definition`.
  template <class Definition>
  const Node* maker_of(const Tensor& value) const {
    const Node* node = producers_.of(producers_.root(value));
    return node != nullptr && is_any_of<Definition>(*node->op) ? node : nullptr;
  }

  /// Whether a recurrence reads a product with an embedding. That product and its gradients take each distinct token
  /// once, which saves the padding and more, but only if they are not packed.
  bool reads_embedding(const Node& recurrence) const {
    Tensor projected = recurrence.inputs[prim::Recurrence::projected];
    if (const Node* biased = maker_of<prim::Add>(projected)) projected = biased->inputs[0];
    const Node* product = maker_of<prim::MatMul>(projected);
    return product != nullptr && maker_of<prim::Gather>(product->inputs[0]) != nullptr;
  }

  bool is_gradient_of_embedding_product(const Node& node) const {
    const auto* product = node.op->as<prim::MatMul>();
    if (product == nullptr || maker_of<prim::Recurrence>(node.inputs[0]) != nullptr) return false;
    const Node* gradient = maker_of<prim::RecurrenceGrad>(node.inputs[product->transpose_a ? 1 : 0]);
    const Node* forward =
        gradient != nullptr ? maker_of<prim::Recurrence>(gradient->inputs[prim::RecurrenceGrad::gates]) : nullptr;
    return forward != nullptr && reads_embedding(*forward);
  }

  /// The rows of an input that a `where`, a slice, a masked recurrence or a cross-entropy uses.
  RowSet used_rows(const Node& node, size_t input) {
    if (const auto* slice = node.op->as<prim::Slice>()) return masks_.sliced(node.inputs[0].shape(), slice->range);
    if (is_any_of<prim::ProjectedCrossEntropy>(*node.op) && input == prim::ProjectedCrossEntropy::x)
      return supports_.of(node.inputs[prim::ProjectedCrossEntropy::counts]);
    if (is_any_of<prim::RecurrenceGrad>(*node.op) && input <= prim::RecurrenceGrad::inner)
      return supports_.steps_of(node);
    if (is_any_of<prim::Recurrence>(*node.op) && input == prim::Recurrence::projected && !reads_embedding(node))
      return supports_.steps_of(node) | of(node.outputs[prim::Recurrence::gates]);
    if (!is_any_of<prim::Where>(*node.op) || input == 0) return RowSet::all();
    RowSet set = supports_.selected(node, input == 1);
    const std::optional<RowForm> form = set.is_some() ? row_form(node, set.rows()) : std::nullopt;
    return form && form->reads_rows(input) ? set : RowSet::all();
  }

  LiveRows of_attention(const Node& node) {
    const bool is_gradient = is_any_of<prim::DotProductAttentionGrad>(*node.op);
    const auto is_empty = [](const Tensor& input) { return elements(input.spec()) == 0; };
    if (node.inputs[0].dtype() != DType::float32 || std::ranges::any_of(node.inputs, is_empty)) return {};
    RowSet queries =
        is_gradient ? supports_.queries_of(node) : masks_.usable(of(node.outputs[0]), producers_.position(node));
    if (queries.rows() != elements_between(node.inputs[0].shape(), 0, 2)) queries = RowSet::all();
    const RowSet keys = masks_.usable(masks_.attended(node, queries), producers_.position(node));
    return {queries, keys.is_some() ? keys : RowSet::all()};
  }

  /// The rows that give terms to a sum over rows: those of the gradient that a norm gets, or of all factors.
  RowSet terms_of(const Node& node) const {
    const RowSet last = supports_.of(node.inputs.back());
    return is_any_of<prim::MatMul>(*node.op) ? last & supports_.of(node.inputs[0]) : last;
  }

  LiveRows of_row_wise(const Node& node) {
    if (node.inputs.empty() || node.outputs.empty() || is_gradient_of_embedding_product(node)) return {};
    const size_t position = producers_.position(node);
    if (const RowSet terms = masks_.usable(terms_of(node), position); terms.is_some()) {
      std::optional<RowForm> form = row_form(node, terms.rows());
      for (size_t i = 0; form && i < node.outputs.size(); ++i) {
        if (form->sums[i] && !of(node.outputs[i]).is_none()) return {terms, {}, std::move(form)};
      }
    }
    RowSet needed = RowSet::none();
    // A mask's own support is the mask, which cannot choose the rows that compute it.
    for (const Tensor& output : node.outputs)
      needed = needed | (output.dtype() == DType::boolean ? of(output) : of(output) & supports_.of(output));
    needed = masks_.usable(needed, position);
    std::optional<RowForm> form = needed.is_some() ? row_form(node, needed.rows()) : std::nullopt;
    for (size_t i = 0; form && i < node.outputs.size(); ++i) {
      if (form->sums[i] && !of(node.outputs[i]).is_none()) return {};
    }
    return form ? LiveRows{needed, {}, std::move(form)} : LiveRows{};
  }

  const Producers& producers_;
  RowMasks& masks_;
  Supports supports_;
  std::unordered_map<const detail::TensorState*, RowSet> sets_;
};

/// The packed nodes that pass values to each other. Nothing outside a region relies on its being packed.
class Regions {
 public:
  Regions(const detail::Graph& graph, const Producers& producers, const std::vector<LiveRows>& live)
      : producers_(producers), live_(live), parents_(live.size()), terms_(live.size()), copied_(live.size()) {
    std::iota(parents_.begin(), parents_.end(), 0);
    for (size_t index = 0; index < live.size(); ++index) {
      if (!live[index].is_packed()) continue;
      for (const Tensor& input : graph.nodes[index].inputs) {
        const Node* maker = producers.of(producers.root(input));
        if (maker != nullptr && live[producers.position(*maker)].is_packed())
          parents_[region_of(producers.position(*maker))] = region_of(index);
      }
    }
    for (size_t index = 0; index < live.size(); ++index) count(graph.nodes[index], index);
    for (const Tensor& output : graph.outputs) count_copy(output, RowSet::all(), 0);
  }

  bool is_worth_packing(size_t node) {
    const size_t region = region_of(node);
    return terms_[region] >= std::max(least_packed_terms, least_terms_per_copied_element * copied_[region]);
  }

 private:
  size_t region_of(size_t node) {
    while (parents_[node] != node) node = parents_[node] = parents_[parents_[node]];
    return node;
  }

  void count(const Node& node, size_t index) {
    if (is_any_of<prim::Reshape>(*node.op)) return;
    for (size_t input = 0; input < node.inputs.size(); ++input)
      count_copy(node.inputs[input], live_[index].of_input(node, input), index);
    if (live_[index].is_packed() && is_dense_product(*node.op) && node.outputs[0].dtype() == DType::float32)
      terms_[region_of(index)] += elements(node.inputs[0].spec()) * node.outputs[0].shape()[1];
  }

  void count_copy(const Tensor& value, const RowSet& taken, size_t reader) {
    const Tensor root = producers_.root(value);
    RowSet given;
    size_t owner = reader;
    if (const Node* maker = producers_.of(root)) {
      const auto output = std::ranges::find(maker->outputs, root.identity(), &Tensor::identity);
      given = live_[producers_.position(*maker)].of_output(output - maker->outputs.begin());
      if (given.is_some()) owner = producers_.position(*maker);
    }
    if (given != taken && copies_.emplace(root.identity(), taken).second)
      copied_[region_of(owner)] += elements(root.spec());
  }

  const Producers& producers_;
  const std::vector<LiveRows>& live_;
  std::vector<size_t> parents_;
  std::vector<int64_t> terms_, copied_;
  std::set<std::pair<const void*, RowSet>> copies_;
};

}  // namespace

RowSet LiveRows::of_input(const Node& node, size_t input) const {
  if (form) return form->reads_rows(input) ? rows : RowSet::all();
  if (input == 1 || input == 2) return keys;
  const bool is_gradient = input + 1 == node.inputs.size() && is_any_of<prim::DotProductAttentionGrad>(*node.op);
  return input == 0 || is_gradient ? rows : RowSet::all();
}

RowSet LiveRows::of_output(size_t output) const {
  if (form) return form->sums[output] ? RowSet::all() : rows;
  return output == 0 ? rows : keys;
}

std::vector<LiveRows> find_live_rows(const detail::Graph& graph, const Producers& producers, RowMasks& masks) {
  std::vector<LiveRows> live(graph.nodes.size());
  Demand demand(graph, producers, masks);
  for (size_t index = live.size(); index-- > 0;) live[index] = demand.visit(graph.nodes[index]);
  Regions regions(graph, producers, live);
  for (size_t index = 0; index < live.size(); ++index) {
    if (!regions.is_worth_packing(index)) live[index] = {};
  }
  return live;
}

}  // namespace lamina::cpu
