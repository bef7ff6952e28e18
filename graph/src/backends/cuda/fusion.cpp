// Deals the stored values out to kernels. A value joins a recent pass that makes or reads its inputs, or else gets a
// pass of its own, which may still share a launch with others. A reduction's kernel also takes what follows from its
// results, as far as each block has all that it needs.

#include "backends/cuda/fusion.h"

#include <algorithm>
#include <unordered_set>

#include "backends/cuda/fused_source.h"
#include "backends/cuda/settings.h"
#include "backends/cuda/terms.h"
#include "ops/arrange.h"

namespace lamina::cuda {
namespace {

using detail::Node;
using detail::TensorState;
using Expression = Expressions::Expression;

// How many kernels a value may move forward. The further it moves, the longer it takes up memory.
constexpr size_t window = 6;
// Registers bound a pass, and the time to compile it and its 4 KiB of arguments bound a launch.
constexpr size_t most_values_of_pass = 6, most_leaves_of_pass = 24, most_passes = 16, most_passes_in_turn = 4;
constexpr size_t small_bytes = 64 << 10;
// A pass of this size gains nothing from sharing a launch, and would get the registers of its neighbours.
constexpr int64_t many_elements = 1 << 22;

/// One step of the schedule: a node that stays as it is, or the passes of one launch.
struct Stage {
  const Node* node = nullptr;
  std::vector<Pass> passes = {};
  /// Whether all its large values follow from the function's inputs alone.
  bool is_prologue = true;

  bool reduces() const { return !passes.empty() && !passes[0].reductions.empty(); }
};

/// Where in a stage a value goes. The pass after the last is a new one.
struct Seat {
  size_t pass;
  bool is_epilogue = false;
};

bool makes(const std::vector<const Node*>& nodes, const Tensor& value) {
  return std::ranges::any_of(nodes, [&](const Node* node) { return node->outputs[0].identity() == value.identity(); });
}

const Leaf* leaf_of(const Pass& pass, const Tensor& value) {
  const auto found =
      std::ranges::find(pass.leaves, value.identity(), [](const Leaf& leaf) { return leaf.value.identity(); });
  return found != pass.leaves.end() ? &*found : nullptr;
}

class Scheduler {
 public:
  explicit Scheduler(const detail::Graph& graph) : graph_(graph), expressions_(graph) {
    for (const Tensor& input : graph.inputs) inputs_.insert(input.identity());
    std::vector<const Expression*> last;
    for (const Node& node : graph.nodes) {
      if (node.op->as<prim::Reshape>() != nullptr) {
        reshapes_[node.outputs[0].identity()] = &node;
        continue;
      }
      const Expression* expression = node.outputs.empty() ? nullptr : expressions_.find(node.outputs[0]);
      if (expression == nullptr) {
        add_node(node);
      } else if (expression->is_stored) {
        can_go_last(*expression) ? last.push_back(expression) : place(*expression);
      }
    }
    for (const Expression* expression : last) place(*expression);
  }

  detail::Graph finish() && {
    detail::Graph result{graph_.inputs, {}, graph_.outputs};
    for (Stage& stage : stages_) {
      for (Pass& pass : stage.passes) keep_in_registers(pass, stage);
      Node node = stage.node != nullptr ? *stage.node : fusion_of(stage.passes, expressions_);
      for (const Tensor& input : node.inputs) add_reshapes(input, result);
      result.nodes.push_back(std::move(node));
    }
    for (const Tensor& output : result.outputs) add_reshapes(output, result);
    return result;
  }

 private:
  /// A shared value need not be stored after all if its readers have all joined its pass.
  void keep_in_registers(Pass& pass, const Stage& stage) const {
    std::erase_if(pass.elementwise, [&](const Node* node) {
      const Tensor& value = node->outputs[0];
      const auto last = last_read_in_.find(value.identity());
      const auto reads_it = [&](const Pass& other) { return &other != &pass && leaf_of(other, value) != nullptr; };
      if (last == last_read_in_.end() || &stages_[last->second] != &stage || expressions_.is_graph_output(value) ||
          std::ranges::any_of(stage.passes, reads_it))
        return false;
      std::erase_if(pass.leaves, [&](const Leaf& leaf) { return leaf.value.identity() == value.identity(); });
      return true;
    });
  }

  void add_reshapes(const Tensor& value, detail::Graph& result) {
    const auto entry = reshapes_.extract(value.identity());
    if (entry.empty()) return;
    add_reshapes(entry.mapped()->inputs[0], result);
    result.nodes.push_back(*entry.mapped());
  }

  void add_node(const Node& node) {
    for (const Tensor& input : node.inputs) last_read_in_[expressions_.source_of(input).identity()] = stages_.size();
    for (const Tensor& output : node.outputs) made_in_[output.identity()] = stages_.size();
    stages_.push_back({&node});
  }

  /// Counters, statistics and metrics, which nothing waits for, can all share one launch at the end.
  bool can_go_last(const Expression& expression) const {
    return !is_reduction(*expression.node->op) && !expressions_.has_readers(expression.node->outputs[0]) &&
           std::ranges::all_of(expression.leaves, [&](const Leaf& leaf) {
             return leaf.value.spec().bytes() <= small_bytes && !expressions_.is_graph_output(leaf.value);
           });
  }

  /// Whether the value looks like the next one of the variable `leaf`. It should then not come before a reader of the
  /// old one, or the planner could not write it in place.
  bool may_replace(const Expression& expression, const Leaf& leaf) const {
    const Tensor& value = expression.node->outputs[0];
    return leaf.is_aligned() && inputs_.contains(leaf.value.identity()) && expressions_.is_graph_output(value) &&
           leaf.value.spec().bytes() == value.spec().bytes();
  }

  /// The first stage at which the value has its inputs.
  size_t ready_stage(const Expression& expression) const {
    size_t ready = 0;
    for (const Leaf& leaf : expression.leaves) {
      const auto& stages = may_replace(expression, leaf) ? last_read_in_ : made_in_;
      if (const auto found = stages.find(leaf.value.identity()); found != stages.end())
        ready = std::max(ready, found->second);
    }
    return ready;
  }

  /// What follows from the weights alone, such as cuDNN's layout of them, can all be made at the start.
  bool is_prologue(const Expression& expression) const {
    return !expression.leaves.empty() && std::ranges::all_of(expression.leaves, [&](const Leaf& leaf) {
      return inputs_.contains(leaf.value.identity()) && leaf.value.shape().elements() == expression.elements;
    });
  }

  size_t earliest_stage(const Expression& expression) const {
    const bool is_small_result = expression.follows_reduction && !is_reduction(*expression.node->op) &&
                                 expression.node->outputs[0].spec().bytes() <= 4 * small_bytes;
    const size_t ready = ready_stage(expression);
    return is_prologue(expression) || is_small_result
               ? ready
               : std::max(ready, stages_.size() - std::min(window, stages_.size()));
  }

  enum class Relation : uint8_t { unrelated, shares_inputs, inside_or_after, after };

  /// Where the value can be computed, as far as this pass goes, apart from its reductions.
  Relation relation(const Expression& expression, const Pass& pass) const {
    Relation found = Relation::unrelated;
    for (const Leaf& leaf : expression.leaves) {
      const Leaf* shared = leaf_of(pass, leaf.value);
      if (makes(pass.elementwise, leaf.value)) {
        found = std::max(found, leaf.is_aligned() ? Relation::inside_or_after : Relation::after);
      } else if (shared != nullptr && may_replace(expression, leaf)) {
        found = std::max(found, shared->is_aligned() ? Relation::inside_or_after : Relation::after);
      } else if (shared != nullptr && leaf.value.shape().elements() >= expression.elements) {
        found = std::max(found, Relation::shares_inputs);
      }
    }
    return found;
  }

  static bool has_room(const Pass& pass, const Expression& expression) {
    return pass.elements == expression.elements &&
           pass.elementwise.size() + pass.reductions.size() < most_values_of_pass &&
           pass.leaves.size() + expression.leaves.size() <= most_leaves_of_pass;
  }

  bool goes_beside(const Expression& expression, const Stage& stage) const {
    if (stage.passes.size() >= most_passes) return false;
    if (is_prologue(expression) && expression.node->outputs[0].spec().bytes() > small_bytes) return stage.is_prologue;
    const auto is_large = [](const Pass& pass) { return pass.elements >= many_elements; };
    return expression.elements < many_elements && (stage.is_prologue || std::ranges::none_of(stage.passes, is_large));
  }

  /// A seat among passes without reductions: one that the value has to do with, or else a new one beside them.
  std::optional<Seat> seat_in_loops(const Expression& expression, const Stage& stage) const {
    const bool reduces = is_reduction(*expression.node->op);
    if (reduces && stage.passes.size() > 1) return {};
    std::optional<Seat> seat;
    if (!reduces && goes_beside(expression, stage)) seat = Seat{stage.passes.size()};
    bool is_bound = false;
    for (size_t i = 0; i < stage.passes.size(); ++i) {
      const Relation found = relation(expression, stage.passes[i]);
      const bool fits = has_room(stage.passes[i], expression);
      if (found == Relation::after) return {};
      if (found == Relation::inside_or_after && (std::exchange(is_bound, true) || !fits)) return {};
      if (found == Relation::inside_or_after || (found == Relation::shares_inputs && !is_bound && fits)) seat = Seat{i};
    }
    return seat;
  }

  std::optional<Seat> seat_in_epilogue(const Expression& expression, const Stage& stage) const {
    std::optional<Seat> seat;
    for (size_t i = 0; i < stage.passes.size(); ++i) {
      const Pass& pass = stage.passes[i];
      for (const Leaf& leaf : expression.leaves) {
        if (makes(pass.elementwise, leaf.value) || may_replace(expression, leaf)) return {};
        if (!makes(pass.reductions, leaf.value) && !makes(pass.epilogue, leaf.value)) continue;
        if (!leaf.is_aligned() || pass.epilogue.size() >= most_values_of_pass) return {};
        seat = Seat{i, true};
      }
    }
    return seat;
  }

  /// A seat in the first pass that has room, once the results that the value reads are there.
  std::optional<Seat> seat_in_reductions(const Expression& expression, const Stage& stage) const {
    const Terms terms(*stage.passes[0].reductions[0]);
    const bool reduces = is_reduction(*expression.node->op);
    if (expression.elements != stage.passes[0].elements)
      return !reduces && expression.elements == terms.results() ? seat_in_epilogue(expression, stage) : std::nullopt;
    if (reduces && Terms(*expression.node) != terms) return {};
    size_t first = 0;
    bool is_related = false;
    for (size_t i = 0; i < stage.passes.size(); ++i) {
      const Pass& pass = stage.passes[i];
      const Relation found = relation(expression, pass);
      if (found == Relation::after) return {};
      if (found == Relation::inside_or_after) first = std::max(first, i);
      is_related |= found != Relation::unrelated;
      for (const Leaf& leaf : expression.leaves) {
        if (!makes(pass.reductions, leaf.value) && !makes(pass.epilogue, leaf.value)) continue;
        if (leaf.access != terms.result_of_term()) return {};
        first = i + 1;
        is_related = true;
      }
    }
    if (!is_related) return {};
    if (first == stage.passes.size())
      return first < most_passes_in_turn && terms.suits_one_block() ? std::optional(Seat{first}) : std::nullopt;
    for (size_t i = first; i < stage.passes.size(); ++i) {
      const Pass& pass = stage.passes[i];
      const bool is_alike = !reduces || pass.reductions.empty() || reduce_alike(*pass.reductions[0], *expression.node);
      if (is_alike && has_room(pass, expression)) return Seat{i};
    }
    return {};
  }

  void place(const Expression& expression) {
    const size_t earliest = settings().fusion ? earliest_stage(expression) : stages_.size();
    size_t beside = stages_.size();
    for (size_t number = stages_.size(); number-- > earliest;) {
      const Stage& stage = stages_[number];
      if (stage.node != nullptr) continue;
      const auto seat = stage.reduces() ? seat_in_reductions(expression, stage) : seat_in_loops(expression, stage);
      if (!seat) continue;
      if (stage.reduces() || seat->pass < stage.passes.size()) return add(expression, number, *seat);
      // The latest, unless the value is free to go to the start.
      if (beside == stages_.size() || earliest == 0) beside = number;
    }
    if (beside == stages_.size()) stages_.emplace_back();
    add(expression, beside, {stages_[beside].passes.size()});
  }

  void add(const Expression& expression, size_t stage, Seat seat) {
    std::vector<Pass>& passes = stages_[stage].passes;
    if (seat.pass == passes.size() && expression.node->outputs[0].spec().bytes() > small_bytes)
      stages_[stage].is_prologue &= is_prologue(expression);
    Pass& pass = seat.pass < passes.size() ? passes[seat.pass] : passes.emplace_back(Pass{expression.elements});
    (seat.is_epilogue ? pass.epilogue : (is_reduction(*expression.node->op) ? pass.reductions : pass.elementwise))
        .push_back(expression.node);
    made_in_[expression.node->outputs[0].identity()] = stage;
    for (const Leaf& leaf : expression.leaves) {
      add_leaf(pass.leaves, seat.is_epilogue ? Leaf{leaf.value, ""} : leaf);
      size_t& last = last_read_in_[leaf.value.identity()];
      last = std::max(last, stage);
    }
  }

  const detail::Graph& graph_;
  Expressions expressions_;
  std::vector<Stage> stages_;
  std::unordered_set<const TensorState*> inputs_;
  std::unordered_map<const TensorState*, const Node*> reshapes_;
  std::unordered_map<const TensorState*, size_t> made_in_, last_read_in_;
};

}  // namespace

detail::Graph fused(const detail::Graph& graph) { return Scheduler(graph).finish(); }

}  // namespace lamina::cuda
