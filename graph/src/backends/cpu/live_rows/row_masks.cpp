#include "backends/cpu/live_rows/row_masks.h"

#include <lamina/graph/ops.h>

#include <algorithm>

#include "backends/cpu/live_rows/packed_ops.h"
#include "backends/cpu/live_rows/row_form.h"
#include "backends/cpu/runtime/kernels.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"

namespace lamina::cpu {
namespace {

using detail::Node;

bool keeps_order(const Node& node) {
  if (is_any_of<prim::Reshape>(*node.op)) return true;
  if (is_any_of<prim::BroadcastTo>(*node.op))
    return elements(node.inputs[0].spec()) == elements(node.outputs[0].spec());
  const auto* transpose = node.op->as<prim::Transpose>();
  if (transpose == nullptr) return false;
  Ints moved = transpose->axes;
  std::erase_if(moved, [&](int64_t axis) { return node.inputs[0].shape()[axis] == 1; });
  return std::ranges::is_sorted(moved);
}

/// `ops::logical_not` compares with a constant false.
bool is_negation(const Node& node) {
  if (!is_any_of<prim::Equal>(*node.op)) return false;
  const Tensor& other = node.inputs[1];
  return other.dtype() == DType::boolean && other.concrete() && other.rank() == 0 && !other.item<bool>();
}

/// Packing more than half of the rows, if that is known beforehand, is not worth the copies.
bool is_most(int64_t part, int64_t whole) { return 2 * part > whole; }

bool is_mask_of_keys(const Tensor& mask, const Shape& scores) {
  return mask.shape() == Shape{scores[0], 1, 1, scores[3]};
}
bool is_mask_of_queries(const Tensor& mask, const Shape& scores) {
  return mask.shape() == Shape{scores[0], 1, scores[2], 1};
}

}  // namespace

Producers::Producers(const detail::Graph& graph) : graph_(graph) {
  for (const Node& node : graph.nodes) {
    for (const Tensor& output : node.outputs) nodes_.emplace(output.identity(), &node);
  }
}

const Node* Producers::of(const Tensor& value) const {
  const auto found = nodes_.find(value.identity());
  return found != nodes_.end() ? found->second : nullptr;
}

Tensor Producers::root(Tensor value) const {
  for (const Node* node = of(value); node != nullptr && is_any_of<prim::Reshape>(*node->op); node = of(value))
    value = node->inputs[0];
  return value;
}

const prim::DotProductAttention* attention_of(const Node& node) {
  const auto* gradient = node.op->as<prim::DotProductAttentionGrad>();
  return gradient != nullptr ? &gradient->attention : node.op->as<prim::DotProductAttention>();
}

RowMasks::RowMasks(const detail::Graph& graph, const Producers& producers)
    : producers_(producers), is_hoisted_(graph.nodes.size(), false) {
  for (const Tensor& input : graph.inputs) widest_[input.identity()] = 0;
  for (const Node& node : graph.nodes) {
    if (is_dense_product(*node.op) && node.inputs[0].rank() == 2) row_counts_.insert(node.inputs[0].shape()[0]);
    if (attention_of(node) != nullptr) {
      for (const size_t input : {0, 1}) row_counts_.insert(elements_between(node.inputs[input].shape(), 0, 2));
    }
    int64_t widest = node.op->effect() == Effect::pure ? -1 : INT64_MAX;
    for (const Tensor& input : node.inputs) {
      if (const auto found = widest_.find(input.identity()); found != widest_.end())
        widest = std::max(widest, found->second);
    }
    if (widest < 0) continue;
    for (const Tensor& output : node.outputs) {
      if (is_floating(output.dtype())) widest = std::max(widest, elements(output.spec()));
    }
    for (const Tensor& output : node.outputs) widest_[output.identity()] = widest;
  }
  row_counts_.erase(0);
  row_counts_.erase(1);
}

void RowMasks::hoist(const Tensor& value) {
  for (Tensors pending = {value}; !pending.empty();) {
    const Node* node = producers_.of(pending.back());
    pending.pop_back();
    if (node == nullptr || is_hoisted(*node)) continue;
    is_hoisted_[producers_.position(*node)] = true;
    pending.insert(pending.end(), node->inputs.begin(), node->inputs.end());
  }
}

RowSet::Literal RowMasks::add(const std::string& name, RowMask mask) {
  Key key{name, {}};
  for (const Tensor& source : mask.sources) key.second.push_back(source.identity());
  const auto [entry, is_new] = literals_.try_emplace(std::move(key), 2 * static_cast<int>(masks_.size()));
  if (!is_new) return entry->second;
  for (const Tensor& source : mask.sources) {
    const auto found = widest_.find(source.identity());
    if (found == widest_.end() || found->second <= mask.rows) {
      hoist(source);
    } else {
      mask.ready = std::max(mask.ready, producers_.position(*producers_.of(source)) + 1);
    }
  }
  for (const RowSet::Term& term : mask.given.terms()) {
    for (const RowSet::Literal literal : term) mask.ready = std::max(mask.ready, (*this)[literal].ready);
  }
  masks_.push_back(std::move(mask));
  return entry->second;
}

Tensor RowMasks::in_same_order(const Tensor& flags) const {
  const Node* node = producers_.of(flags);
  return node != nullptr && keeps_order(*node) ? in_same_order(node->inputs[0]) : flags;
}

RowSet::Term RowMasks::exactly(const Tensor& flags) {
  const Tensor source = in_same_order(flags);
  const int64_t rows = elements(source.spec());
  if (const Node* node = producers_.of(source)) {
    const auto is_as_long = [&](const Tensor& input) { return elements(input.spec()) == rows; };
    if (is_any_of<prim::Minimum>(*node->op) && std::ranges::all_of(node->inputs, is_as_long))
      return both(exactly(node->inputs[0]), exactly(node->inputs[1]));
    if (is_negation(*node)) {
      if (const RowSet::Term inner = exactly(node->inputs[0]); inner.size() == 1) return {negated(inner[0])};
    }
  }
  return {add("flags", {rows, {source}, [](const Tensors& sources) { return sources[0]; }})};
}

RowSet RowMasks::where(const Tensor& flags, bool value) {
  const int64_t rows = elements(flags.spec());
  // A constant that is all true or nearly so is common, and saves nothing.
  if (!counts(rows) || in_same_order(flags).concrete()) return RowSet::all();
  const RowSet::Term term = exactly(flags);
  if (value) return {rows, {term}};
  std::vector<RowSet::Term> others;
  for (const RowSet::Literal literal : term) others.push_back({negated(literal)});
  return {rows, others};
}

RowSet RowMasks::sliced(const Shape& shape, const prim::Range& range) {
  const int64_t length = shape[range.axis], outer = elements_between(shape, 0, range.axis);
  const int64_t first = range.first(length), count = range.count(length), step = range.step;
  if (count == 0 || is_most(count, length)) return RowSet::all();
  for (int end = range.axis + 1; end <= shape.rank(); ++end) {
    const int64_t inner = elements_between(shape, range.axis + 1, end), rows = outer * length * inner;
    if (!counts(rows)) continue;
    const auto flags = [=](const Tensors& /*sources*/) {
      std::vector<int32_t> taken(length, 0);
      for (int64_t i = 0; i < count; ++i) taken[first + i * step] = 1;
      return ops::broadcast_to(ops::cast(tensor(taken, {length, 1}), DType::boolean), {outer, length, inner});
    };
    const std::string name = format_text("slice {}", Ints{outer, length, inner, first, count, step});
    return {rows, {{add(name, {.rows = rows, .sources = {}, .record = flags, .most = outer * count * inner})}}};
  }
  return RowSet::all();
}

// The band of a causal mask or a window always holds the query's own position.
bool RowMasks::sees_itself(const RowSet::Term& queries, const Tensors& masks, const Shape& scores) {
  return scores[2] == scores[3] && std::ranges::all_of(masks, [&](const Tensor& mask) {
           return (is_mask_of_keys(mask, scores) || is_mask_of_queries(mask, scores)) &&
                  implies(queries, exactly(mask));
         });
}

/// All keys of the sequences in which one of these queries sees no key.
RowSet::Term RowMasks::with_blind_query(const prim::DotProductAttention& op, const Tensors& masks, const Shape& scores,
                                        const RowSet::Term& queries) {
  const int64_t batch = scores[0], positions = scores[2], keys = scores[3];
  // Whole sequences give nothing but themselves, so the sets of a deep model stop growing.
  for (const RowSet::Literal literal : queries) {
    if (positions == keys && (*this)[literal].sequences == batch) return {literal};
  }
  const auto flags = [=, count = masks.size()](const Tensors& sources) {
    Tensor seen = op.band(ops::arange(positions), keys);
    for (size_t i = 0; i < count; ++i) seen = seen.defined() ? ops::logical_and(seen, sources[i]) : sources[i];
    Tensor is_blind = ops::max(ops::logical_not(ops::max(seen, {.axis = 3})), {.axis = 1});
    if (sources.size() > count) is_blind = ops::logical_and(is_blind, ops::reshape(sources.back(), {batch, positions}));
    return ops::broadcast_to(ops::max(is_blind, {.axis = 1, .keepdims = true}), {batch, keys});
  };
  const std::string name = format_text("blind {} {} {} {}", op.is_causal, op.window, Ints{batch, positions, keys},
                                       Ints(queries.begin(), queries.end()));
  return {add(name, {.rows = batch * keys,
                     .sources = masks,
                     .record = flags,
                     .given = RowSet(batch * positions, {queries}),
                     .sequences = batch})};
}

/// In each sequence, the rows up to its last of these queries.
RowSet RowMasks::up_to_last(const RowSet& queries, int64_t batch) {
  const int64_t rows = queries.rows(), positions = rows / batch;
  const auto flags = [=](const Tensors& sources) {
    const Tensor places = ops::arange(positions), is_query = ops::reshape(sources.back(), {batch, positions});
    return places <= ops::max(ops::where(is_query, places, -1), {.axis = 1, .keepdims = true});
  };
  // The queries stay among the terms, so that the sets of a deep model stop growing.
  std::vector<RowSet::Term> terms = queries.terms();
  for (const RowSet::Term& term : queries.terms()) {
    if (std::ranges::any_of(term, [&](RowSet::Literal each) { return (*this)[each].is_constant(); }))
      return RowSet::all();
    if (term.size() == 1 && term[0] % 2 == 0 && (*this)[term[0]].prefixes == batch) continue;
    const std::string name = format_text("prefix {} {}", batch, Ints(term.begin(), term.end()));
    terms.push_back(
        {add(name, {.rows = rows, .sources = {}, .record = flags, .given = RowSet(rows, {term}), .prefixes = batch})});
  }
  return {rows, terms};
}

RowSet RowMasks::attended(const Node& attention, const RowSet& queries) {
  const prim::DotProductAttention& op = *attention_of(attention);
  const Shape &query = attention.inputs[0].shape(),
              scores = {query[0], query[2], query[1], attention.inputs[1].shape()[1]};
  const int64_t rows = scores[0] * scores[3];
  if (!counts(rows)) return RowSet::all();
  Tensors masks;
  std::ranges::copy_if(attention.inputs, std::back_inserter(masks),
                       [](const Tensor& input) { return input.dtype() == DType::boolean; });
  // No query reads the rows after it, so padding at the end needs no mask.
  if (op.is_causal && masks.empty() && queries.rows() == rows) return up_to_last(queries, scores[0]);

  RowSet::Term seen;
  for (const Tensor& mask : masks) {
    if (mask.shape()[0] != scores[0] || mask.shape()[3] != scores[3] || mask.concrete()) continue;
    const auto by_any_query = [](const Tensors& sources) { return ops::max(sources[0], {.axis = {1, 2}}); };
    seen = both(
        seen, is_mask_of_keys(mask, scores) ? exactly(mask) : RowSet::Term{add("seen", {rows, {mask}, by_any_query})});
  }
  std::vector<RowSet::Term> terms = {seen};
  if (seen.empty() || op.zeroes_blind_queries) return {rows, terms};

  // A query that sees no key takes the mean of all values, hidden ones too.
  const auto hides_queries = [&](const Tensor& mask) { return is_mask_of_queries(mask, scores); };
  if (queries.is_all() && std::ranges::any_of(masks, hides_queries)) return RowSet::all();
  for (const RowSet::Term& term : queries.terms()) {
    if (!sees_itself(term, masks, scores)) terms.push_back(with_blind_query(op, masks, scores, term));
  }
  return {rows, terms};
}

RowSet RowMasks::usable(const RowSet& set, size_t position) const {
  if (!set.is_some()) return set;
  const auto is_early = [&](RowSet::Literal literal) {
    return (*this)[literal].ready == 0 && !(*this)[literal].is_constant();
  };
  std::vector<RowSet::Term> terms = set.terms();
  for (RowSet::Term& term : terms) {
    // A mask that is read off the results, as Masking's, mostly repeats the one that they were computed under. Without
    // it, both passes keep their rows in the same places.
    const size_t latest = std::ranges::any_of(term, is_early) ? 0 : position;
    std::erase_if(term, [&](RowSet::Literal literal) { return (*this)[literal].ready > latest; });
  }
  int64_t sliced_rows = 0;
  for (const RowSet::Term& term : terms) {
    if (term.size() == 1 && (*this)[term[0]].is_constant()) sliced_rows += (*this)[term[0]].most;
  }
  if (is_most(sliced_rows, set.rows())) return RowSet::all();
  return {set.rows(), terms};
}

int64_t RowMasks::capacity(const RowSet& set) const {
  int64_t total = 0;
  for (const RowSet::Term& term : set.terms()) {
    int64_t most = set.rows();
    for (const RowSet::Literal literal : term) {
      if (literal % 2 == 0) most = std::min(most, (*this)[literal].most);
    }
    total += most;
  }
  return std::min(total, set.rows());
}

}  // namespace lamina::cpu
