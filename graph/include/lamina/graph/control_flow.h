#pragma once

// Control flow that depends on tensors. In eager code it is plain C++. In a trace each body is recorded once, with the
// layers and writes inside it, and may use the tensors around it. State and results are tensors, or vectors, tuples and
// maps of them; their structure, types and shapes must be the same on every path.

#include <lamina/graph/detail/tree.h>

#include <functional>

namespace lamina {

namespace detail {

using FlatBody = std::function<Tensors(const Tensors&)>;

Tensors flat_cond(const Tensor& predicate, const FlatBody& if_true, const FlatBody& if_false);
Tensors flat_while(const FlatBody& condition, const FlatBody& body, const Tensors& state);
/// `body` takes the state and then the slices, and gives the state and then its outputs. So does the result.
Tensors flat_scan(const FlatBody& body, const Tensors& state, const Tensors& xs, bool reverse);
Tensors flat_remat(const FlatBody& body, const Tensors& inputs);
void require_same_structure(const std::string& a, const std::string& b, const char* what);

/// The structure of the first tree that it takes apart, which `fill` puts tensors back into. Later trees must have the
/// same structure.
template <class Tree>
class TreeDef {
 public:
  explicit TreeDef(const char* what) : what_(what) {}

  Tensors take_apart(const Tree& tree) {
    Flattened flat = flatten(tree);
    if (!tree_) {
      tree_.emplace(tree);
      structure_ = flat.structure;
    }
    require_same_structure(structure_, flat.structure, what_);
    return std::move(flat.tensors);
  }
  Tree fill(const Tensors& tensors, size_t first = 0) const {
    return with_tensors(tree_.value(), tensors.begin() + first);
  }

 private:
  const char* what_;
  std::optional<Tree> tree_;
  std::string structure_;
};

}  // namespace detail

/// Runs one of two branches, which take no arguments and return the same type, or nothing.
template <class IfTrue, class IfFalse>
auto cond(const Tensor& predicate, IfTrue if_true, IfFalse if_false) {
  detail::TreeDef<decltype(detail::call_for_tree(if_true))> tree_def("the results of cond's branches");
  const Tensors results = detail::flat_cond(
      predicate, [&](const Tensors&) { return tree_def.take_apart(detail::call_for_tree(if_true)); },
      [&](const Tensors&) { return tree_def.take_apart(detail::call_for_tree(if_false)); });
  if constexpr (!std::is_void_v<std::invoke_result_t<IfTrue&>>) return tree_def.fill(results);
}

/// `while (condition(state)) state = body(state);`, where `condition` gives a tensor of one bool.
template <class Condition, class Body, class State>
State while_loop(Condition condition, Body body, const State& state) {
  detail::TreeDef<State> tree_def("while_loop's state and its body's result");
  const Tensors first = tree_def.take_apart(state);
  return tree_def.fill(
      detail::flat_while([&](const Tensors& now) { return Tensors{condition(tree_def.fill(now))}; },
                         [&](const Tensors& now) { return tree_def.take_apart(body(tree_def.fill(now))); }, first));
}

struct ScanOptions {
  /// Goes from the last slice to the first. Outputs keep the places of their slices.
  bool reverse = false;
};

/// Calls `body(state, x)` for each slice `x` of `xs` along the first axis. `body` returns a pair: the next state and an
/// output. The result is the pair of the last state and the outputs, stacked.
template <class Body, class State, class Xs>
auto scan(Body body, const State& state, const Xs& xs, const ScanOptions& options = {}) {
  using Ys = std::remove_cvref_t<std::tuple_element_t<1, std::invoke_result_t<Body&, State, Xs>>>;
  detail::TreeDef<State> states("scan's state and its body's result");
  detail::TreeDef<Xs> slices("scan's inputs");
  detail::TreeDef<Ys> outputs("the outputs of scan's body");
  const Tensors first = states.take_apart(state), sequences = slices.take_apart(xs);
  const auto step = [&](const Tensors& now) {
    const auto result = body(states.fill(now), slices.fill(now, first.size()));
    Tensors flat = states.take_apart(std::get<0>(result));
    for (const Tensor& y : outputs.take_apart(std::get<1>(result))) flat.push_back(y);
    return flat;
  };
  const Tensors results = detail::flat_scan(step, first, sequences, options.reverse);
  return std::pair<State, Ys>(states.fill(results), outputs.fill(results, first.size()));
}

/// `callable`, but its inner values are computed again in the backward pass instead of being kept. That repeats no
/// update, and draws the same random numbers.
template <class Callable>
auto remat(Callable callable) {
  return [callable]<class... Arguments>(const Arguments&... arguments) {
    using Inputs = std::tuple<Arguments...>;
    const auto run = [&](const Inputs& inputs) { return std::apply(callable, inputs); };
    detail::TreeDef<Inputs> inputs("remat's inputs");
    detail::TreeDef<decltype(run({arguments...}))> outputs("remat's results");
    const Tensors given = inputs.take_apart({arguments...});
    return outputs.fill(
        detail::flat_remat([&](const Tensors& now) { return outputs.take_apart(run(inputs.fill(now))); }, given));
  };
}

}  // namespace lamina
