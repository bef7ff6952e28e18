#include <lamina/graph/control_flow.h>
#include <lamina/graph/device.h>
#include <lamina/graph/function.h>
#include <lamina/graph/gradient.h>
#include <lamina/graph/kernel.h>

#include "../support/catch.h"
#include "../support/scratch.h"
#include "../support/tensors.h"
#include "../support/threads.h"
#include "ir/tensor_state.h"

namespace lamina::test {
namespace {

using T = const Tensor&;
using Names = std::vector<std::string>;

/// A backend cannot be removed, so each use gets a name of its own.
std::string new_backend() {
  static int count = 0;
  return format_text("test_backend_{}", ++count);
}

/// A kernel that sets a scalar.
KernelPlanner giving(float value) {
  return
      [value](const KernelRequest&) { return Kernel{[value](const KernelArgs& args) { *args.out<float>() = value; }}; };
}

/// Registers a gradient while it lives.
class Registered {
 public:
  Registered(std::string op, GradientRule rule) : op_(std::move(op)) { register_gradient(op_, std::move(rule)); }
  ~Registered() {
    if (find_gradient(op_)) unregister_gradient(op_);
  }
  Registered(const Registered&) = delete;
  Registered& operator=(const Registered&) = delete;

 private:
  std::string op_;
};

GradientFunction times(double factor) {
  return [factor](const Backward& backward) { return Tensors{backward.dy() * factor}; };
}

TEST_CASE("kernels can be registered, found, listed, replaced and removed", "[registry]") {
  const std::string name = new_backend();
  KernelTable table(name), longer(name + "_a");
  CHECK(table.ops().empty());
  // Joined by an underscore, these two would be one key.
  CHECK(standard_error_of([&] {
          table.add("a_b", giving(1));
          longer.add("b", giving(2));
          table.add("_", giving(3));
        }) == "");
  CHECK(table.ops() == Names{"_", "a_b"});
  CHECK(longer.ops() == Names{"b"});
  CHECK(table.find("a_b") != nullptr);
  CHECK(table.find("b") == nullptr);
  CHECK_THAT(standard_error_of([&] { table.add("a_b", giving(4)); }), Says("warning") && Says("'a_b'") && Says(name));

  table.remove("a_b");
  CHECK(table.ops() == Names{"_"});
  CHECK_THROWS_AS(table.remove("a_b"), NotFoundError);
  CHECK_THROWS_AS(KernelTable("no_such_backend").remove("add"), NotFoundError);
}

TEST_CASE("a copied backend has the same kernels, and changes of its own", "[registry]") {
  const std::string name = new_backend();
  KernelTable copy = KernelTable("cpu").copy_to(name);
  CHECK(copy.ops() == KernelTable("cpu").ops());
  CHECK_THROWS_WITH(KernelTable("cpu").copy_to(name), Says("already"));
  standard_error_of([&] { copy.add("exp", giving(7)); });
  CHECK(ops::exp(tensor(0)).item<int>() == 1);
  const DeviceScope device(name);
  CHECK((ops::exp(tensor(0)) + 1).item<int>() == 8);
}

TEST_CASE("a change of kernel takes effect at the next call, in loops and callees too", "[registry]") {
  const std::string name = new_backend();
  KernelTable table = KernelTable("cpu").copy_to(name);
  const DeviceScope device(name);
  const auto inner = function([](T x) { return ops::exp(x); });
  const auto outer = function([&](T x) {
    return inner(x) * 2 + cond(
                              x < 1, [&] { return ops::exp(x); }, [&] { return x; });
  });
  CHECK(outer(tensor(0)).item<int>() == 3);
  standard_error_of([&] { table.add("exp", giving(7)); });
  CHECK(outer(tensor(0)).item<int>() == 21);
  table.remove("exp");
  CHECK(outer(tensor(0)).item<int>() == 3);
  CHECK(outer.trace_count() == 1);
}

TEST_CASE("a kernel's hooks run when its backend starts and ends", "[registry]") {
  const std::string name = new_backend();
  KernelTable table(name);
  Names events;
  const auto hooks = [&](const std::string& op) {
    return KernelHooks{[&events, op] { events.push_back("+" + op); }, [&events, op] { events.push_back("-" + op); }};
  };
  table.add("exp", giving(7), hooks("exp"));
  CHECK(events.empty());
  const DeviceScope device(name);
  const auto compiled = function([](T x) { return ops::exp(x); });
  compiled(tensor(0));
  ops::exp(tensor(0));
  table.add("sin", giving(1), hooks("sin"));
  table.remove("sin");
  table.shut_down();
  table.shut_down();
  CHECK(events == Names{"+exp", "+sin", "-sin", "-exp"});
  CHECK(compiled(tensor(0)).item<int>() == 7);
  table.remove("exp");
  CHECK(Names(events.begin() + 4, events.end()) == Names{"+exp", "-exp"});
}

TEST_CASE("a gradient can be registered, replaced and removed, also under compiled functions", "[registry]") {
  const auto model = function([](T x) { return ops::exp(x); });
  const std::function<Tensors(T)> derivatives = [&](T x) {
    const GradientTape tape;
    const Tensor y = model(x);
    return Tensors{tape.gradient(y, x), tape.jvp(y, Tensors{x}, tensor(1))[0]};
  };
  const auto compiled = function(derivatives);
  const ConcreteFunction kept = model.concrete(tensor(0));
  const auto check_gives = [&](double expected) {
    const Tensor x = tensor(0);
    CHECK(mismatch(derivatives(x), Tensors(2, tensor(expected))) == "");
    CHECK(mismatch(compiled(x), Tensors(2, tensor(expected))) == "");
    const GradientTape tape;
    CHECK(tape.gradient(kept(x), x).item<double>() == expected);
  };
  check_gives(1);
  const Registered rule("exp", {times(5)});
  check_gives(5);
  CHECK(compiled.last_retrace_reason() == "the gradient registry changed");
  CHECK_THAT(standard_error_of([] { register_gradient("exp", {times(6)}); }), Says("warning") && Says("'exp'"));
  check_gives(6);
  unregister_gradient("exp");
  check_gives(1);
  CHECK_THROWS_AS(unregister_gradient("exp"), NotFoundError);
}

TEST_CASE("a tape keeps only the inputs and outputs that a registered gradient uses", "[registry]") {
  const std::vector<size_t> none, first = {0};
  const Registered negative("negative", {times(-1), none, none});
  const Registered exp("exp",
                       {[](const Backward& backward) { return Tensors{backward.dy() * backward.y()}; }, none, first});
  const Tensor x = tensor({0, 0});
  const GradientTape tape;
  std::weak_ptr<std::byte> unused, used;
  const Tensor y = [&] {
    const Tensor negated = -x, raised = ops::exp(negated);
    unused = detail::buffer_of(negated);
    used = detail::buffer_of(raised);
    return -raised;
  }();
  CHECK(unused.expired());
  CHECK_FALSE(used.expired());
  CHECK(mismatch(tape.gradient(y, x), tensor({1, 1})) == "");

  const Registered lying("sin", {[](const Backward& backward) { return Tensors{ops::cos(backward.x())}; }, none, none});
  CHECK_THROWS_WITH(tape.gradient(ops::sin(x), x), Says("list it among those that the gradient uses"));
}

TEST_CASE("the registries can change while other threads run", "[registry][threads]") {
  const std::string name = new_backend();
  KernelTable table = KernelTable("reference").copy_to(name);
  table.remove("exp");
  const auto step = function([](T x) {
    const GradientTape tape;
    return ops::exp(x) + tape.gradient(ops::sin(x), x);
  });
  std::atomic<int> wrong = 0;
  on_threads(4, [&](int thread) {
    const DeviceScope device(name);
    for (int round = 0; round < 100; ++round) {
      if (thread == 0) {
        table.add("exp", giving(10));
        const Registered rule("sin", {times(100)});
        table.remove("exp");
      } else {
        const int found = step(tensor(0)).item<int>();
        if (found != 2 && found != 11 && found != 101 && found != 110) ++wrong;
      }
    }
  });
  CHECK(wrong == 0);
  const DeviceScope device(name);
  CHECK(step(tensor(0)).item<int>() == 2);
}

}  // namespace
}  // namespace lamina::test
