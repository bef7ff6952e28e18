#include <lamina/graph/control_flow.h>
#include <lamina/graph/function.h>
#include <lamina/graph/gradient.h>
#include <lamina/graph/streams.h>

#include "../support/catch.h"
#include "../support/finite_differences.h"
#include "../support/probe_ops.h"
#include "../support/tensors.h"
#include "../support/threads.h"

namespace lamina::test {
namespace {

using T = const Tensor&;
using X = const Tensors&;
using Floats = std::vector<float>;

TEST_CASE("forward mode agrees with finite differences, also over a backward pass", "[autodiff]") {
  const DeviceScope device("reference");
  for (const GradientCase& each : gradient_cases()) {
    DYNAMIC_SECTION(each.name) {
      const Tensors inputs = each.inputs();
      Tensors tangents;
      for (const Tensor& input : inputs)
        tangents.push_back(seeded(input.shape(), 9 + tangents.size(), -1, 1, DType::float64));
      const FunctionOptions open{.input_signature = each.signature()};
      for (const TensorFunction& body : {TensorFunction(each.body), reverse_gradients(each.body)}) {
        const Tensors expected = numeric_tangents(body, inputs, tangents);
        const TensorFunction along = [&](X x) -> Tensors { return jvp(body, x, tangents).tangents; };
        CHECK(mismatch(along(inputs), expected, difference_tolerance) == "");
        CHECK(mismatch(function(along, open)(inputs), expected, difference_tolerance) == "");
        CHECK(mismatch(jvp(function(body, open), inputs, tangents).tangents, expected, difference_tolerance) == "");
      }
    }
  }
}

TEST_CASE("an eager tape passes through a compiled call of every op, twice over", "[autodiff]") {
  const DeviceScope device("reference");
  for (const GradientCase& each : gradient_cases()) {
    DYNAMIC_SECTION(each.name) {
      const Tensors inputs = each.inputs();
      TensorFunction eager = each.body, compiled = function(eager, {.input_signature = each.signature()});
      for (int order = 1; order <= 2; ++order) {
        eager = reverse_gradients(eager);
        compiled = reverse_gradients(compiled);
        CHECK(mismatch(compiled(inputs), eager(inputs), 1e-12) == "");
      }
    }
  }
}

TEST_CASE("a call's forward and backward pair is made once, and each names the other", "[autodiff]") {
  const Variable weight(tensor(3));
  const auto model = function([&](T x) { return x * weight * noted<PureNote>(ops::stop_gradient(x)); });
  const ConcreteFunction concrete = model.concrete(tensor(2));
  CHECK(concrete.attributes().empty());
  std::vector<ConcreteFunction> made;
  const uint64_t callback = add_function_callback([&](const ConcreteFunction& each) { made.push_back(each); });
  take_notes();
  for (const double x : {2, 5}) {
    const GradientTape tape;
    CHECK(tape.gradient(model(tensor(x)), weight).item<double>() == x * x);
  }
  remove_function_callback(callback);
  // The backward function computes nothing of the forward pass again.
  CHECK(take_notes() == Floats{2, 5});

  const auto forward = std::get<ConcreteFunction>(concrete.attributes().at("forward_function"));
  const auto backward = std::get<ConcreteFunction>(forward.attributes().at("backward_function"));
  CHECK(made == std::vector{forward, backward});
  CHECK(std::get<std::string>(forward.attributes().at("backward_function_name")) == backward.name());
  CHECK(std::get<std::string>(backward.attributes().at("forward_function_name")) == forward.name());
}

TEST_CASE("a call inside a compiled step computes its forward pass once", "[autodiff]") {
  const auto inner = function([](T x) { return x * noted<PureNote>(ops::stop_gradient(x)); });
  const auto step = function([&](T x) {
    const GradientTape tape;
    const Tensor y = inner(x);
    return y + tape.gradient(y, x);
  });
  take_notes();
  CHECK(step(tensor(3)).item<int>() == 12);
  CHECK(take_notes() == Floats{3});
}

TEST_CASE("an unused output gives zeros, an integer no gradient, and an unconnected source none", "[autodiff]") {
  const auto split = function([](T a, T b, T whole, T) { return Tensors{a * whole, b * b, whole + 1}; });
  const TensorFunction gradients = [&](X x) {
    const GradientTape tape;
    const Tensor y = split(x[0], x[1], x[2], x[3])[0];
    const Tensors found = tape.gradients(y, x);
    CHECK((found[0].defined() && !found[1].defined() && !found[2].defined() && !found[3].defined()));
    return tape.gradients(y, x, {.unconnected_zeros = true});
  };
  const Tensors x = {tensor(1), tensor(2), tensor(5, DType::int32), tensor({1, 2})};
  const Tensors expected = {tensor(5), tensor(0), tensor(0, DType::int32), tensor({0, 0})};
  CHECK(mismatch(gradients(x), expected) == "");
  CHECK(mismatch(function(gradients)(x), expected) == "");
}

TEST_CASE("a variable's gradient sums over its reads, and none enters an assigned value", "[autodiff]") {
  const Variable weight(tensor(2));
  // Each round multiplies by the weight, and then sets it from the state: x * 2, and then times 6.
  const auto round = [&](T state) {
    Tensor next = state * weight;
    weight.assign(next);
    return next;
  };
  const std::vector<std::function<Tensor(T)>> forms = {
      [&](T x) { return round(round(x)); },
      [&](T x) { return function(round)(function(round)(x)); },
      [&](T x) { return remat([&](T y) { return round(round(y)); })(x); },
      [&](T x) {
        return cond(
            x > 0, [&] { return round(round(x)); }, [&] { return x; });
      },
      [&](T x) { return while_loop([](T y) { return y < 10; }, round, x); },
      [&](T x) { return scan([&](T y, T) { return std::pair(round(y), 0); }, x, ops::zeros({2})).first; }};
  for (const auto& form : forms) {
    const auto gradients = [&](const std::function<Tensor(T)>& body, T x) {
      const GradientTape tape;
      const Tensor y = body(x);
      weight.assign(weight + 1);
      return Tensors{tape.gradient(y, x), tape.gradient(y, weight), weight};
    };
    const std::vector<std::function<Tensors(T)>> ways = {[&](T x) { return gradients(form, x); },
                                                         [&](T x) { return gradients(function(form), x); },
                                                         function([&](T x) { return gradients(form, x); })};
    for (const auto& way : ways) {
      weight.assign(2);
      CHECK(mismatch(way(tensor(3)), {tensor(12), tensor(3 * 6 + 6), tensor(37)}) == "");
    }
  }
}

TEST_CASE("a Hessian-vector product works on variables", "[autodiff]") {
  const Variable w(tensor({1, 2}));
  const auto loss = function([&] { return ops::sum(w * w * w); });
  const GradientTape tape;
  const Tensor gradient = tape.gradient(loss(), w);
  CHECK(mismatch(tape.jvp(gradient, {w}, tensor({1, 10})), {tensor({6, 120})}) == "");
}

TEST_CASE("a derivative repeats no effect, and is refused where it would have to", "[autodiff]") {
  const FifoQueue queue(Specs{{}});
  const auto gradient_of = [](const std::function<Tensor(T)>& body) {
    return function([=](T x) {
             const GradientTape tape;
             return tape.gradient(body(x), x);
           })(tensor(3))
        .item<int>();
  };
  const auto small = [](T y) { return y < 50; };
  take_notes();
  CHECK(gradient_of([&](T x) {
          return while_loop(
              small, [](T y) { return noted(y), y * y; }, x);
        }) == 4 * 27);
  CHECK(gradient_of([](T x) {
          return cond(
              x > 0, [&] { return noted(x * x); }, [&] { return x; });
        }) == 6);
  CHECK(take_notes() == Floats{3, 9, 9});

  const auto scaled = function([&](T x) { return x * queue.dequeue()[0]; });
  queue.enqueue(tensor(7));
  CHECK(gradient_of(scaled) == 7);
  CHECK_THROWS_WITH(gradient_of([&](T x) { return while_loop(small, scaled, x); }),
                    Says("needs the result of dequeue"));
}

TEST_CASE("an op without a gradient matters only where one is taken through it", "[autodiff]") {
  const auto both = function([](T a, T b) { return a * noted<PureNote>(b); });
  const Tensor a = tensor(2), b = tensor(5);
  const GradientTape tape;
  const Tensor y = both(a, b);
  CHECK(tape.gradient(y, a).item<int>() == 5);
  CHECK_THROWS_WITH(tape.gradient(y, b), Says("the op 'test_pure_note' has no gradient"));
}

TEST_CASE("a custom gradient replaces the inputs' gradients, and leaves those of variables", "[autodiff]") {
  const Variable weight(tensor(3)), limit(tensor(2)), seen(tensor(0));
  const auto clipped = custom_gradient(
      [&](const TensorList& x) -> TensorList {
        return {x[0] * weight, x[1]};
      },
      [&](const Backward& backward) {
        seen.assign_add(backward.dy() + backward.gradients[1]);
        return Tensors{ops::minimum(backward.dy(), limit), {}};
      });
  const auto twice = [&](T x) { return clipped({clipped({x, x})[0], x})[0] * 10; };
  const auto gradients = [&](const std::function<Tensor(T)>& body, T x) {
    const GradientTape tape;
    const Tensor y = body(x);
    return Tensors{y, tape.gradient(y, x), tape.gradient(y, weight)};
  };
  const std::vector<std::function<Tensors(T)>> ways = {[&](T x) { return gradients(twice, x); },
                                                       [&](T x) { return gradients(function(twice), x); },
                                                       function([&](T x) { return gradients(twice, x); })};
  for (const auto& way : ways) {
    seen.assign(0);
    // The weight gets 10 * 15 from the second call, and the clipped gradient times 5 from the first.
    CHECK(mismatch(way(tensor(5)), {tensor(450), tensor(2), tensor(160)}) == "");
    // Only x's gradient passes through the first call's input.
    CHECK(seen.item<int>() == (10 + 2) + 10);
  }
  const auto wrong = custom_gradient([](const TensorList& x) { return x; },
                                     [](const Backward&) {
                                       return Tensors{tensor({1, 2})};
                                     });
  CHECK_THROWS_WITH(gradients([&](T x) { return wrong(x)[0]; }, tensor(1)),
                    Says("must be float32 (), got float32 (2,)"));
}

TEST_CASE("threads can differentiate one function at once", "[autodiff][threads]") {
  const auto cube = function([](T x) { return x * x * x; });
  std::array<float, 4> found{};
  on_threads(4, [&](int thread) {
    const Tensor x = tensor(thread);
    const GradientTape tape;
    found.at(thread) = tape.gradient(tape.gradient(cube(x), x), x).item<float>();
  });
  CHECK(found == std::array<float, 4>{0, 6, 12, 18});
}

}  // namespace
}  // namespace lamina::test
