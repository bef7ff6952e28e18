// Deals the stored values out to kernels. A value joins a recent pass that makes or reads its inputs, or else gets a
// pass of its own, which may still share a launch with others.

#include "backends/cuda/fusion.h"

#include <algorithm>
#include <unordered_set>

#include "backends/cuda/fused_source.h"
#include "backends/cuda/settings.h"
#include "ops/arrange.h"

namespace lamina::cuda {
namespace {

using detail::Node;
using detail::TensorState;
using Expression = Expressions::Expression;

// How many kernels a value may move forward. The further it moves, the longer it takes up memory.
constexpr size_t window = 6;
// Registers bound a pass, and the time to compile it and its 4 KiB of arguments bound a launch.
constexpr size_t most_values_of_pass = 6, most_leaves_of_pass = 24, most_passes = 16;
constexpr size_t small_bytes = 64 << 10;

/// One step of the schedule: a node that stays as it is, or the passes of one launch.
struct Stage {
  const Node* node = nullptr;
  std::vector<Pass> passes = {};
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
    for (const Stage& stage : stages_) {
      Node node = stage.node != nullptr ? *stage.node : fusion_of(stage.passes, expressions_);
      for (const Tensor& input : node.inputs) add_reshapes(input, result);
      result.nodes.push_back(std::move(node));
    }
    for (const Tensor& output : result.outputs) add_reshapes(output, result);
    return result;
  }

 private:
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
    return leaf.is_aligned && inputs_.contains(leaf.value.identity()) && expressions_.is_graph_output(value) &&
           leaf.value.spec().bytes() == value.spec().bytes();
  }

  size_t earliest_stage(const Expression& expression) const {
    size_t earliest = 0;
    for (const Leaf& leaf : expression.leaves) {
      const auto& stages = may_replace(expression, leaf) ? last_read_in_ : made_in_;
      if (const auto found = stages.find(leaf.value.identity()); found != stages.end())
        earliest = std::max(earliest, found->second);
    }
    // What follows from the weights alone, such as cuDNN's layout of them, can all be made at the start.
    const bool is_prologue =
        !expression.leaves.empty() && std::ranges::all_of(expression.leaves, [&](const Leaf& leaf) {
          return inputs_.contains(leaf.value.identity()) && leaf.value.shape().elements() == expression.elements;
        });
    return is_prologue ? earliest : std::max(earliest, stages_.size() - std::min(window, stages_.size()));
  }

  enum class Relation : uint8_t { unrelated, shares_inputs, inside_or_after, after };

  /// Where the value can be computed, as far as this pass goes.
  Relation relation(const Expression& expression, const Pass& pass) const {
    Relation found = Relation::unrelated;
    for (const Leaf& leaf : expression.leaves) {
      const Leaf* shared = leaf_of(pass, leaf.value);
      if (makes(pass.reductions, leaf.value)) return Relation::after;
      if (makes(pass.elementwise, leaf.value)) {
        found = std::max(found, leaf.is_aligned ? Relation::inside_or_after : Relation::after);
      } else if (shared != nullptr && may_replace(expression, leaf)) {
        found = std::max(found, shared->is_aligned ? Relation::inside_or_after : Relation::after);
      } else if (shared != nullptr && leaf.value.shape().elements() >= expression.elements) {
        found = std::max(found, Relation::shares_inputs);
      }
    }
    return found;
  }

  static bool fits(const Expression& expression, const Pass& pass, const Stage& stage) {
    if (pass.elements != expression.elements ||
        pass.elementwise.size() + pass.reductions.size() >= most_values_of_pass ||
        pass.leaves.size() + expression.leaves.size() > most_leaves_of_pass)
      return false;
    if (!is_reduction(*expression.node->op)) return true;
    return pass.reductions.empty() ? stage.passes.size() == 1 : reduce_alike(*pass.reductions[0], *expression.node);
  }

  struct Chances {
    Pass* inside = nullptr;
    bool beside = false;
  };
  Chances chances_in(Stage& stage, const Expression& expression) const {
    if (stage.node != nullptr) return {};
    Chances chances{.beside = !is_reduction(*expression.node->op) && stage.passes[0].reductions.empty() &&
                              stage.passes.size() < most_passes};
    bool is_bound = false;
    for (Pass& pass : stage.passes) {
      const Relation found = relation(expression, pass);
      if (found == Relation::after) return {};
      if (found == Relation::inside_or_after) {
        if (std::exchange(is_bound, true) || !fits(expression, pass, stage)) return {};
        chances = {&pass, false};
      }
      if (found == Relation::shares_inputs && !is_bound && fits(expression, pass, stage)) chances.inside = &pass;
    }
    return chances;
  }

  void place(const Expression& expression) {
    const size_t earliest = settings().fusion ? earliest_stage(expression) : stages_.size();
    size_t beside = stages_.size();
    for (size_t stage = stages_.size(); stage-- > earliest;) {
      const Chances chances = chances_in(stages_[stage], expression);
      if (chances.inside != nullptr) return add(expression, *chances.inside, stage);
      // The latest, unless the value is free to go to the start.
      if (chances.beside && (beside == stages_.size() || earliest == 0)) beside = stage;
    }
    if (beside == stages_.size()) stages_.emplace_back();
    add(expression, stages_[beside].passes.emplace_back(Pass{expression.elements}), beside);
  }

  void add(const Expression& expression, Pass& pass, size_t stage) {
    (is_reduction(*expression.node->op) ? pass.reductions : pass.elementwise).push_back(expression.node);
    made_in_[expression.node->outputs[0].identity()] = stage;
    for (const Leaf& leaf : expression.leaves) {
      add_leaf(pass.leaves, leaf);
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
