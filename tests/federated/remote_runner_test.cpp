// The first rank calls the last. These run under mpirun, and in a process alone, which is then its own target.

#include <lamina/federated/remote.h>
#include <lamina/graph/container.h>
#include <lamina/graph/control_flow.h>
#include <lamina/graph/function.h>
#include <lamina/graph/gradient.h>
#include <lamina/graph/processes.h>
#include <lamina/graph/streams.h>

#include "../support/catch.h"
#include "../support/scratch.h"
#include "../support/threads.h"

namespace lamina::test {
namespace {

using T = const Tensor&;
using namespace std::chrono_literals;

int last_rank() { return process_count() - 1; }
std::string target() { return rank_target(last_rank()); }

void on_first_rank(const std::function<void()>& work) {
  reset(local_target, {"a", "b"});
  federated::serve({}, process_rank() == 0 ? work : nullptr);
}

Variable named(const std::string& name, const std::string& container, double first = 0) {
  return Variable(tensor(first), {.name = name, .container = container, .shared = true});
}

auto counter(const std::string& container) {
  return function([container](T step) {
    const Variable total = named("total", container, 10);
    total.assign_add(step);
    return total.read();
  });
}

auto endless() {
  return function([](T x) { return while_loop([](T y) { return y < 2; }, ops::sin, x); });
}

TEST_CASE("a rank keeps the shared state of the functions that it runs", "[container][remote][threads]") {
  on_first_rank([] {
    const auto in_a = counter("a"), in_b = counter("b");
    CHECK(Runner(target()).run(in_a, tensor(1)).item<int>() == 11);
    CHECK(Runner(target()).run(in_a, tensor(2)).item<int>() == 13);
    CHECK(Runner(target()).run(in_b, tensor(5)).item<int>() == 15);
    CHECK(Runner(target()).run(counter("a").concrete(tensor(0)), TensorList(tensor(4)))[0].item<int>() == 17);
  });
  CHECK(named("total", "a", 10).item<int>() == (process_rank() == last_rank() ? 17 : 10));
}

TEST_CASE("a rank takes and gives nested values, and the caller keeps its own variables",
          "[container][remote][threads]") {
  on_first_rank([] {
    const Variable before(tensor(1)), second = named("second", "a", 2), between(tensor(3)), unwritten(tensor(4));
    const Variable first = named("first", "a", 5);
    const Tensor captured = tensor({10, 20});
    const auto inner = function([&](T x) { return between.assign_add(x), x * captured; });
    const auto step = function([&](const std::map<std::string, Tensor>& given, int factor) {
      before.assign(before * factor);
      first.assign_add(unwritten * second);
      const Tensor chosen = cond(
          given.at("x") > 0, [&] { return inner(given.at("x")); }, [&] { return -captured; });
      return std::tuple(chosen, std::vector{first.read(), given.at("n") + 1}, factor);
    });
    const Runner runner(target());
    // So that the variables are older in another order on the target.
    runner.run(function([&] { return first.read(); }));
    const std::map<std::string, Tensor> given = {{"x", tensor(2)}, {"n", tensor(7, DType::int64)}};
    runner.run(step, given, 3);
    unwritten.assign(100);
    const auto [chosen, numbers, factor] = runner.run(step, given, 3);
    CHECK(chosen.to_vector<float>() == std::vector<float>{20, 40});
    CHECK(numbers[0].item<int>() == 5 + 4 * 2 + 100 * 2);
    CHECK(numbers[1].to_vector<int64_t>() == std::vector<int64_t>{8});
    CHECK(factor == 3);
    CHECK(before.item<int>() == 9);
    CHECK(between.item<int>() == 7);
  });
}

TEST_CASE("calls on a rank from several threads lose no update", "[container][remote][threads]") {
  on_first_rank([] {
    const Variable own(tensor(0)), shared = named("shared", "a");
    const auto count = function([&] { return own.assign_add(1), shared.assign_add(2), shared.read(); });
    on_threads(4, [&](int) {
      const Runner runner(target());
      for (int round = 0; round < 10; ++round) runner.run(count);
    });
    CHECK(Runner(target()).run(count).item<int>() == 82);
    CHECK(own.item<int>() == 41);
  });
}

TEST_CASE("a rank's reset frees just the named containers, whose state can be made again",
          "[container][remote][threads]") {
  on_first_rank([] {
    const auto in_a = counter("a"), in_b = counter("b");
    const Variable total = named("total", "a", 10);
    const Runner runner(target());
    runner.run(in_a, tensor(1));
    runner.run(in_b, tensor(1));
    reset(target(), {"a", "unknown"});
    CHECK_FALSE(runner.is_open());
    CHECK_THROWS_AS(runner.run(in_b, tensor(1)), AbortedError);

    const Runner next(target());
    CHECK(next.is_open());
    CHECK(next.run(in_b, tensor(1)).item<int>() == 12);
    CHECK_THROWS_AS(next.run(in_a, tensor(1)), NotInitializedError);
    CHECK_THROWS_WITH(next.run(function([&] { return total.read(); })),
                      "the variable 'total' in the container 'a' is not initialized: the container was reset.");
    next.run(function([&] { total.assign(30); }));
    CHECK(next.run(in_a, tensor(1)).item<int>() == 31);
    reset(target(), {"a"});
    CHECK(Runner(target()).run(counter("a"), tensor(2)).item<int>() == 12);
  });
}

TEST_CASE("closing, cancelling and resetting end a call on a rank", "[container][remote][threads]") {
  on_first_rank([] {
    const auto closed = endless(), cancelled = endless(), aborted = endless();
    const Runner first(target()), second(target());
    auto closing = in_thread([&] { first.run(closed, tensor(1)); });
    auto cancelling = in_thread([&] { second.run(cancelled, tensor(1)); });
    auto aborting = in_thread([&] { second.run(aborted, tensor(1)); });
    CHECK((still_waits(closing) && still_waits(cancelling) && still_waits(aborting)));
    first.close();
    CHECK_THROWS_AS(closing.get(), AbortedError);
    CHECK_FALSE(first.is_open());
    while (still_waits(cancelling)) cancelled.cancel();
    CHECK_THROWS_AS(cancelling.get(), CancelledError);
    CHECK((second.is_open() && still_waits(aborting)));
    reset(target(), {});
    CHECK_THROWS_AS(aborting.get(), AbortedError);
  });
}

TEST_CASE("a closed runner's call lets go of the rank's state", "[container][remote][threads]") {
  on_first_rank([] {
    const Variable total = named("total", "a", 1);
    const auto holding = function([&] { total.assign(endless()(total)); });
    const Runner runner(target());
    auto call = in_thread([&] { runner.run(holding); });
    for (int moment = 0; moment < 5; ++moment) CHECK(still_waits(call));
    runner.close();
    CHECK_THROWS_AS(call.get(), AbortedError);
    CHECK(Runner(target()).run(function([&] { return total.assign(5), total.read(); })).item<int>() == 5);
  });
}

TEST_CASE("a rank whose calls go on exceeds the deadline of a reset", "[container][remote][threads]") {
  reset(local_target, {"a"});
  const Variable weight(tensor(1), {.container = "a"});
  std::promise<void> started, released;
  auto deaf = in_thread([&] { Runner().run([&] { started.set_value(), released.get_future().wait(); }); });
  started.get_future().wait();
  federated::serve({}, [] {
    CHECK_THROWS_AS(reset(target(), {"a"}, 10ms), DeadlineExceededError);
    CHECK_THROWS_WITH(reset(target(), {"a"}, 10ms), "deadline exceeded: the target '" + target() +
                                                        "' still has calls running after 10 ms, so nothing was freed.");
  });
  released.set_value();
  CHECK(weight.initialized());
}

TEST_CASE("a rank is a target only while it serves", "[container][remote][threads]") {
  CHECK_THROWS_AS(Runner(target()), NotFoundError);
  std::optional<Runner> kept;
  federated::serve({}, [&] {
    kept.emplace(target());
    for (const std::string& unknown :
         std::vector<std::string>{rank_target(process_count()), "rank:-1", "rank:", "rank:0x", "0", ""}) {
      CHECK_THROWS_AS(Runner(unknown), NotFoundError);
      CHECK_THROWS_AS(reset(unknown, {"a"}), NotFoundError);
    }
  });
  CHECK_FALSE(kept->is_open());
  CHECK_THROWS_AS(kept->run(counter("a"), tensor(1)), AbortedError);
  CHECK_THROWS_AS(reset(target(), {"a"}), NotFoundError);
}

TEST_CASE("a rank refuses what cannot run there, and says what a local call would", "[container][remote][threads]") {
  on_first_rank([] {
    const Runner runner(target());
    const auto twice = function([](T x) { return 2 * x; });
    CHECK(refusal([&] { runner.run([] {}); }).starts_with("only a compiled function can run on another rank."));
    CHECK(refusal([&] {
            function([&](T x) { return runner.run(twice, x); })(tensor(1));
          }).find("cannot be traced or differentiated") != std::string::npos);
    const FifoQueue queue(Specs{{}});
    CHECK(refusal([&] { runner.run(function([&] { queue.dequeue(); })); }).starts_with("the op 'dequeue' cannot"));
    const auto pick = function([](T index) { return ops::gather(tensor({1, 2}), index); }, {.name = "pick"});
    const Tensor beyond = tensor({5}, DType::int32);
    CHECK(refusal([&] { runner.run(pick, beyond); }) == refusal([&] { pick(beyond); }));
    CHECK(runner.run(twice, tensor(4)).item<int>() == 8);
  });
}

}  // namespace
}  // namespace lamina::test
