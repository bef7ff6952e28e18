// Random nests of stateful layers, calls, branches and loops.

#include <lamina/graph/control_flow.h>
#include <lamina/graph/device.h>
#include <lamina/graph/function.h>
#include <lamina/graph/gradient.h>
#include <lamina/graph/internal/ir.h>
#include <lamina/layers/dropout.h>
#include <lamina/layers/normalization.h>

#include <random>
#include <set>

#include "../support/catch.h"
#include "../support/lambda_layer.h"
#include "../support/tensors.h"

namespace lamina::test {
namespace {

using T = const Tensor&;
using X = const Tensors&;

constexpr int nest_count = 150;
Tensor batch(uint64_t seed) { return seeded({4, 2}, seed); }

/// One seed gives the same nest each time, with state of its own. Every layer keeps the shape (4, 2).
class Nest {
 public:
  explicit Nest(uint64_t seed) : random_(seed) {
    for (int i = 0; i < 3; ++i) variables.emplace_back(seeded({2}, seed + i));
    root = composite(0, 4);
  }

  Variables variables;
  Layer root;

 private:
  int below(int limit) { return static_cast<int>(random_() % limit); }
  Layer layer(const std::function<Tensor(T)>& action, const std::vector<Layer>& inner = {}) {
    return made_.emplace_back(lambda_layer(format_text("layer_{}", made_.size()), action, inner));
  }

  Layer leaf() {
    const Variable v = variables[below(3)], w = variables[below(3)];
    switch (below(9)) {
      case 0: return layer([=](T x) { return v.assign(ops::mean(x, {.axis = 0}) + v / 2), x; });
      case 1: return layer([=](T x) { return v.assign_add(0.25), x; });
      case 2: return layer([=](T x) { return v.assign(ops::sin(w * 3)), ops::tanh(x + v); });
      case 3: return layer([=](T x) { return ops::sin(x * v + w); });
      case 4: return layer([=](T) { return ops::broadcast_to(v, {4, 2}); });
      case 5: return BatchNormalization({.momentum = 0.5, .epsilon = 0.5});
      case 6: return Dropout({.rate = 0.25, .seed = below(100)});
      default: return made_.empty() ? leaf() : made_[below(static_cast<int>(made_.size()))];
    }
  }

  Layer any(int depth) { return depth == 0 || below(4) == 0 ? leaf() : composite(below(8), depth); }

  Layer composite(int kind, int depth) {
    const Layer first = any(depth - 1), second = any(depth - 1);
    const Variable v = variables[below(3)];
    const int rounds = below(3);
    const bool asks_input = below(2) == 0;
    const auto branch = [=](T x) {
      return cond(
          ops::sum(asks_input ? x : v.read()) > 0, [&] { return first(x); }, [&] { return second(x); });
    };
    const auto loop = [=](T x) {
      const auto round = [&](X state) { return Tensors{state[0] + 1, first(state[1])}; };
      return second(while_loop([&](X state) { return state[0] < rounds; }, round, Tensors{tensor(0), x})[1]);
    };
    const auto over_rows = [=](T x) {
      const auto step = [&](T state, T row) { return std::pair(first(state + row), ops::sum(state, {.axis = 0})); };
      const auto [last, sums] = scan(step, second(x), ops::slice(x, {.stop = rounds}), {.reverse = asks_input});
      return ops::tanh(last + ops::sum(sums, {.axis = 0}));
    };
    const auto chain = [=](T x) { return second(first(x)); };
    const std::array<std::function<Tensor(T)>, 8> actions = {chain,
                                                             chain,
                                                             [=](T x) { return first(x), second(x); },
                                                             branch,
                                                             loop,
                                                             over_rows,
                                                             remat(chain),
                                                             compiled_in_traces(chain)};
    return layer(actions.at(kind), {first, second});
  }

  /// So that the eager run has nothing compiled in it.
  static std::function<Tensor(T)> compiled_in_traces(const std::function<Tensor(T)>& action) {
    return [action, compiled = function(action)](T x) {
      return detail::Trace::active() != nullptr ? compiled(x) : action(x);
    };
  }

  std::mt19937_64 random_;
  std::vector<Layer> made_;
};

/// The nest's output, and then all its state. Tracing first builds the layers of branches that eager code does not
/// take.
Tensors after_steps(const Nest& nest, bool is_compiled) {
  const std::function<Tensor(T)> eager = [&](T x) { return nest.root(x, {.training = true}); };
  const auto compiled = function(eager);
  const Variables state = compiled.concrete(batch(0)).variables();
  Tensors results;
  for (int step = 0; step < 3; ++step) results.push_back(is_compiled ? compiled(batch(step)) : eager(batch(step)));
  for (const Variables& variables : {state, nest.variables, nest.root.weights()})
    results.insert(results.end(), variables.begin(), variables.end());
  return results;
}

TEST_CASE("a compiled nest leaves every variable exactly as eager code does", "[tracker]") {
  const DeviceScope device("reference");
  for (int seed = 0; seed < nest_count; ++seed) {
    CAPTURE(seed);
    CHECK(mismatch(after_steps(Nest(seed), true), after_steps(Nest(seed), false)) == "");
  }
}

TEST_CASE("a compiled nest has the gradients of eager code", "[tracker][autodiff]") {
  for (int seed = 0; seed < nest_count; ++seed) {
    CAPTURE(seed);
    const auto gradients = [&](bool is_compiled) {
      const Nest nest(seed);
      const std::function<Tensors(T)> eager = [&](T x) {
        const GradientTape tape;
        const Tensor y = nest.root(x, {.training = true}) * batch(9);
        Tensors found = tape.gradients(y, nest.variables, {.unconnected_zeros = true});
        found.insert(found.end(), nest.variables.begin(), nest.variables.end());
        found.push_back(tape.gradient(y, x, {.unconnected_zeros = true}));
        return found;
      };
      return is_compiled ? function(eager)(batch(1)) : eager(batch(1));
    };
    // The two sum in different orders, in float32.
    CHECK(mismatch(gradients(true), gradients(false), 1e-4) == "");
  }
}

/// Searches back from one node for the graph's input: through values, and from a read to the last write before it.
bool reaches_input(const detail::Graph& graph, size_t index, std::set<size_t>& seen) {
  if (!seen.insert(index).second) return false;
  const detail::Node& node = graph.nodes[index];
  const auto feeds = [&](const Tensors& values) {
    return std::any_of(values.begin(), values.end(), [&](T value) {
      return std::any_of(node.inputs.begin(), node.inputs.end(),
                         [&](T input) { return input.identity() == value.identity(); });
    });
  };
  if (feeds(graph.inputs)) return true;
  const detail::ReadVariable* read = detail::as_read(*node.op);
  for (size_t earlier = index; earlier-- > 0;) {
    const detail::AssignVariables* assign = detail::as_assign(*graph.nodes[earlier].op);
    if (read != nullptr && assign != nullptr &&
        std::count(assign->variables.begin(), assign->variables.end(), read->variable) > 0)
      return reaches_input(graph, earlier, seen);
    if (feeds(graph.nodes[earlier].outputs) && reaches_input(graph, earlier, seen)) return true;
  }
  return false;
}

TEST_CASE("the classes of a nest's writes agree with a search from each", "[tracker]") {
  std::map<UpdateKind, int> counts;
  for (int seed = 0; seed < nest_count; ++seed) {
    CAPTURE(seed);
    const Nest nest(seed);
    detail::Trace trace;
    const detail::Graph graph = trace.finish({nest.root(trace.add_input(batch(0).spec()), {.training = true})});
    std::vector<UpdateKind> expected, found;
    for (size_t index = 0; index < graph.nodes.size(); ++index) {
      if (graph.nodes[index].op->effect() != Effect::stateful) continue;
      std::set<size_t> seen;
      ++counts[expected.emplace_back(reaches_input(graph, index, seen) ? UpdateKind::conditional
                                                                       : UpdateKind::unconditional)];
    }
    for (const Update& write : nest.root.writes()) found.push_back(write.kind);
    CHECK(found == expected);
  }
  CHECK(counts[UpdateKind::conditional] > nest_count / 2);
  CHECK(counts[UpdateKind::unconditional] > nest_count / 2);
}

}  // namespace
}  // namespace lamina::test
