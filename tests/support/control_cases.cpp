// Gradient cases for calls, branches, loops, recomputation and custom gradients.

#include <lamina/graph/control_flow.h>
#include <lamina/graph/function.h>
#include <lamina/graph/gradient.h>
#include <lamina/graph/internal/ops.h>

#include "gradient_cases.h"

namespace lamina::test {
namespace {

using namespace ops;
using X = const Tensors&;
using T = const Tensor&;

Tensor count(int value) { return tensor(value, DType::int32); }

/// `x` after `rounds` rounds of `step`.
Tensor repeated(const Tensor& x, int rounds, const std::function<Tensor(T)>& step) {
  return while_loop([&](X state) { return state[0] < rounds; },
                    [&](X state) {
                      return Tensors{state[0] + 1, step(state[1])};
                    },
                    Tensors{count(0), x})[1];
}

Tensors recurrence(X x, bool reverse) {
  const auto step = [&](T state, T row) {
    const Tensor next = tanh(state * x[2] + row);
    return std::pair(next, next * row);
  };
  const auto [last, all] = scan(step, x[0], x[1], {.reverse = reverse});
  return {last, all};
}

Tensors calls(X x) {
  const auto inner = function([](T a, T b) { return std::pair(sin(a) * b, a); });
  const auto outer = function([&](T a) { return inner(inner(a, x[1]).first, a).first + x[1]; });
  const auto [product, same] = inner(x[0], x[0]);
  return {outer(x[0]), product * same};
}

Tensors branches(X x) {
  const auto choose = [&](T predicate) {
    return cond(
        predicate, [&] { return sin(x[0]) * x[1]; }, [&] { return x[0] * x[0]; });
  };
  const Tensor positive = sum(square(x[0])) > 0;
  return {choose(positive), choose(logical_not(positive))};
}

/// The first carry gets its gradient through the two others, and only from the third round on.
Tensors rotating(X x) {
  const auto round = [](X state) {
    return Tensors{state[0] + 1, zeros_like(state[1]), sin(state[1]), state[2] * state[2] + state[3]};
  };
  return {while_loop([](X state) { return state[0] < 3; }, round,
                     Tensors{count(0), x[0], ones_like(x[0]), ones_like(x[0])})[3]};
}

Tensors nested(X x) {
  const auto step = [&](T state, T row) {
    const Tensor next = cond(
        sum(row) > 0, [&] { return repeated(state, 2, [&](T now) { return sin(now + row); }); },
        [&] { return remat([&](T now) { return tanh(now * x[2]); })(state); });
    return std::pair(next, sum(next));
  };
  const auto [last, sums] = scan(step, x[0], x[1]);
  return {last, sums};
}

/// Its lengths are worked out inside and outside of bodies, and some are used where no value is.
Tensors open_lengths(X x) {
  const Tensor twice = concatenate({x[0], x[0]});
  const auto doubled = function([](T a) { return concatenate({a, sin(a)}); });
  const Tensor ramp = cond(
      sum(x[0]) < 100, [&] { return arange(twice.shape()[0], DType::float64); }, [&] { return zeros_like(twice); });
  return {doubled(x[0]) * ramp};
}

/// In reverse it is masked, and gives only its last states.
TensorFunction gated(const char* cell, bool reverse) {
  return [=](Tensors x) {
    if (reverse) x.push_back(tensor({{1, 0, 1}, {0, 1, 1}}, DType::boolean));
    Tensors outputs = record(prim::Recurrence{cell, reverse}, x);
    outputs.erase(outputs.begin() + (reverse ? 0 : 1), outputs.begin() + prim::Recurrence::last_state);
    return outputs;
  };
}

Tensors custom(X x) {
  const auto scaled_exp =
      custom_gradient([&](const TensorList& a) -> TensorList { return exp(a[0]) * x[1]; },
                      [](const Backward& backward) { return Tensors{backward.dy() * backward.y()}; });
  return scaled_exp(x[0]);
}

}  // namespace

void add_control_cases(std::vector<GradientCase>& cases) {
  const auto add = [&](const char* name, const std::vector<Ints>& shapes, const TensorFunction& body, int orders = 2) {
    cases.push_back({name, shapes, body, -1, 1, orders});
  };
  add("calls", {{-3}, {-3}}, calls, 3);
  add("cond", {{-3}, {-3}}, branches, 3);
  add(
      "while", {{-3}, {-3}}, [](X x) { return Tensors{repeated(x[0], 3, [&](T now) { return sin(now * x[1]); })}; }, 3);
  add("while without rounds", {{-3}}, [](X x) { return Tensors{repeated(x[0], 0, sin)}; });
  add("while with rotating carries", {{-2}}, rotating);
  add("while in a while", {{2}, {2}}, [](X x) {
    return Tensors{
        repeated(x[0], 2, [&](T outer) { return repeated(x[1], 2, [&](T now) { return sin(now + outer); }); })};
  });
  add(
      "scan", {{-2}, {-3, -2}, {-2}}, [](X x) { return recurrence(x, false); }, 3);
  add("scan in reverse", {{2}, {-3, 2}, {}}, [](X x) { return recurrence(x, true); });
  add("scan's last state alone", {{2}, {3, 2}, {2}}, [](X x) { return Tensors{recurrence(x, false)[0]}; });
  add("scan's outputs alone", {{2}, {3, 2}, {2}}, [](X x) { return Tensors{recurrence(x, false)[1]}; });
  add(
      "remat", {{-3}, {-3}}, [](X x) { return Tensors{remat([&](T a) { return sin(exp(a) * x[1]); })(x[0])}; }, 3);
  add("control flow in a scan", {{2}, {-5, 2}, {2}}, nested);
  add("open lengths in bodies", {{-3}}, open_lengths);
  add("reverse_time", {{-2, -3, 2}}, [](X x) -> Tensors { return record(prim::ReverseTime{}, x); });
  for (const bool reverse : {false, true}) {
    add(reverse ? "masked lstm in reverse" : "lstm", {{-2, -3, 4}, {1, 4}, {-2, 1}, {-2, 1}}, gated("lstm", reverse));
    add(reverse ? "masked gru in reverse" : "gru", {{-2, -3, 6}, {2, 6}, {-2, 2}, {6}}, gated("gru", reverse));
  }
  add("custom_gradient", {{-3}, {-3}}, custom, 3);
}

}  // namespace lamina::test
