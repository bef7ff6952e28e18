#include "compiler/editor.h"

#include <algorithm>
#include <queue>

#include "ir/trace.h"

namespace lamina::detail {
namespace {

/// A fused node belongs to the layer of the replaced node with which it shares most inputs: a convolution that takes
/// batch norm's statistics along is still the convolution's.
void inherit_origin(Node& fused, const Node& shown_to_rule, const std::vector<const Node*>& replaced) {
  const auto shared_inputs = [&](const Node& other) {
    return std::ranges::count_if(other.inputs, [&](const Tensor& input) {
      return std::ranges::count(fused.inputs, input.identity(), &Tensor::identity) > 0;
    });
  };
  const Node* nearest = &shown_to_rule;
  for (const Node* node : replaced) {
    if (shared_inputs(*node) > shared_inputs(*nearest)) nearest = node;
  }
  if (nearest != &shown_to_rule) fused.origin = nearest->origin;
}

}  // namespace

GraphEditor::GraphEditor(Graph graph) : inputs_(std::move(graph.inputs)), outputs_(std::move(graph.outputs)) {
  for (Node& node : graph.nodes) add(std::move(node), entries_.size());
  for (size_t i = 0; i < outputs_.size(); ++i) uses_[outputs_[i].identity()].output_positions.push_back(i);
}

void GraphEditor::add(Node node, size_t place) {
  Entry& entry = entries_.emplace_back(Entry{.node = std::move(node), .place = place});
  for (const Tensor& input : entry.node.inputs) uses_[input.identity()].readers.push_back(&entry);
  for (const Tensor& output : entry.node.outputs) uses_[output.identity()].producer = &entry;
}

const Node* GraphEditor::producer(const Tensor& value) const {
  const auto found = uses_.find(value.identity());
  return found == uses_.end() || found->second.producer == nullptr ? nullptr : &found->second.producer->node;
}

std::vector<const Node*> GraphEditor::readers(const Tensor& value) const {
  std::vector<const Node*> nodes;
  if (const auto found = uses_.find(value.identity()); found != uses_.end()) {
    for (const Entry* reader : found->second.readers) nodes.push_back(&reader->node);
  }
  return nodes;
}

size_t GraphEditor::use_count(const Tensor& value) const {
  const auto found = uses_.find(value.identity());
  return found == uses_.end() ? 0 : found->second.readers.size() + found->second.output_positions.size();
}

void GraphEditor::adopt_recorded_nodes() {
  for (Node& node : Trace::active()->take_nodes()) {
    add(std::move(node), current_place_);
    maybe_unused_.push_back(&entries_.back());
  }
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): the caller's tensors may be the very inputs that change here
void GraphEditor::replace(Tensor old_value, Tensor new_value) {
  if (old_value.spec() != new_value.spec()) {
    throw Error(format_text("a rewrite replaces {} by {}.", old_value.spec(), new_value.spec()));
  }
  if (old_value.identity() == new_value.identity()) return;
  ++replacements_;
  adopt_recorded_nodes();
  Uses& from = uses_[old_value.identity()];
  Uses& to = uses_[new_value.identity()];
  for (Entry* reader : std::exchange(from.readers, {})) {
    for (Tensor& input : reader->node.inputs) {
      if (input.identity() == old_value.identity()) input = new_value;
    }
    to.readers.push_back(reader);
  }
  for (const size_t position : std::exchange(from.output_positions, {})) {
    outputs_[position] = new_value;
    to.output_positions.push_back(position);
  }
  maybe_unused_.push_back(from.producer);
}

bool GraphEditor::remove_if_unused(Entry* entry) {
  if (entry == nullptr || !entry->alive || entry->node.op->effect() == Effect::stateful) return false;
  for (const Tensor& output : entry->node.outputs) {
    if (use_count(output) > 0) return false;
  }
  entry->alive = false;
  for (const Tensor& input : entry->node.inputs) {
    Uses& uses = uses_[input.identity()];
    std::erase(uses.readers, entry);
    maybe_unused_.push_back(uses.producer);
  }
  return true;
}

bool GraphEditor::apply(const RewriteRule& rule) {
  if (rule.rewrite != nullptr) {
    std::optional<Graph> rewritten = rule.rewrite(graph());
    if (rewritten) *this = GraphEditor(std::move(*rewritten));
    return rewritten.has_value();
  }
  const size_t replacements_before = replacements_;
  const Trace recorded(Trace::Kind::compiler);
  for (Entry* entry : sorted()) {
    if (!entry->alive) continue;
    current_place_ = entry->place;
    const OriginScope origin(entry->node.origin);
    const size_t first_recorded = entries_.size();
    rule.apply(*this, entry->node);
    adopt_recorded_nodes();
    std::vector<const Node*> removed;
    while (!maybe_unused_.empty()) {
      Entry* candidate = maybe_unused_.back();
      maybe_unused_.pop_back();
      if (remove_if_unused(candidate)) removed.push_back(&candidate->node);
    }
    for (size_t i = first_recorded; i < entries_.size(); ++i) inherit_origin(entries_[i].node, entry->node, removed);
  }
  return replacements_ > replacements_before;
}

// Each node runs at its own place or, if it has to wait for a replacement, as soon after that as it can.
std::vector<GraphEditor::Entry*> GraphEditor::sorted() {
  struct Waiting {
    size_t age = 0, missing = 0;
    std::vector<Entry*> followers;
  };
  std::unordered_map<const Entry*, Waiting> waiting;
  const auto order = [&](const Entry* before, Entry& after) {
    if (before == nullptr) return;
    waiting[before].followers.push_back(&after);
    ++waiting[&after].missing;
  };
  const Entry* last_effect = nullptr;
  size_t alive = 0;
  for (Entry& entry : entries_) {
    if (!entry.alive) continue;
    waiting[&entry].age = alive++;
    for (const Tensor& input : entry.node.inputs) order(uses_[input.identity()].producer, entry);
    if (entry.node.op->effect() != Effect::pure) order(std::exchange(last_effect, &entry), entry);
  }

  using Candidate = std::tuple<size_t, size_t, Entry*>;
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> ready;
  for (Entry& entry : entries_) {
    if (entry.alive && waiting[&entry].missing == 0) ready.emplace(entry.place, waiting[&entry].age, &entry);
  }
  std::vector<Entry*> result;
  while (!ready.empty()) {
    result.push_back(std::get<Entry*>(ready.top()));
    ready.pop();
    for (Entry* follower : waiting[result.back()].followers) {
      if (--waiting[follower].missing == 0) ready.emplace(follower->place, waiting[follower].age, follower);
    }
  }
  if (result.size() != alive) throw Error("a rewrite made a cycle in the graph.");
  return result;
}

Graph GraphEditor::graph() {
  Graph copy{.inputs = inputs_, .nodes = {}, .outputs = outputs_};
  for (const Entry* entry : sorted()) copy.nodes.push_back(entry->node);
  return copy;
}

Graph GraphEditor::finish() && {
  Graph graph{.inputs = std::move(inputs_), .nodes = {}, .outputs = std::move(outputs_)};
  for (Entry* entry : sorted()) graph.nodes.push_back(std::move(entry->node));
  return graph;
}

}  // namespace lamina::detail
