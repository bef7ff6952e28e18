#include <lamina/graph/container.h>
#include <lamina/graph/control_flow.h>
#include <lamina/graph/function.h>
#include <lamina/graph/internal/ir.h>
#include <lamina/graph/kernel.h>
#include <lamina/graph/streams.h>
#include <lamina/layers/dense.h>
#include <lamina/training/optimizers.h>

#include "../support/catch.h"
#include "../support/tensors.h"
#include "../support/threads.h"

namespace lamina::test {
namespace {

using T = const Tensor&;
using namespace std::chrono_literals;

/// Each test starts with the containers "a" and "b" empty.
struct Containers {
  Containers() { reset(local_target, {"a", "b"}); }
};

Variable named(const std::string& name, double first = 0) {
  return Variable(tensor(first), {.name = name, .shared = true});
}
Specs scalar() { return {{}}; }

TEST_CASE_METHOD(Containers, "container scopes nest and restore, and a named container wins", "[container]") {
  CHECK(current_container() == default_container);
  {
    const ContainerScope outer("a");
    CHECK_THROWS([] {
      const ContainerScope inner("b");
      refuse("in {}", Variable(tensor(0)).container());
    }());
    CHECK(Variable(tensor(0)).container() == "a");
    CHECK(Variable(tensor(0), {.container = "b"}).container() == "b");
    CHECK(in_thread([] { return current_container(); }).get() == default_container);
  }
  CHECK(Variable(tensor(0)).container() == default_container);
}

TEST_CASE_METHOD(Containers, "equal names in different containers are different state", "[container]") {
  const std::function<Tensor(T)> count = [](T x) {
    cond(
        x > 0, [] { named("count").assign_add(1); }, [] {});
    while_loop([](T i) { return i < 2; }, [](T i) { return named("count").assign_add(10), i + 1; }, x);
    return named("count").read();
  };
  const std::function<Tensor(T)> call = GENERATE(false, true) ? function(count) : count;
  const auto in = [&](const char* container) {
    const ContainerScope scope(container);
    return call(tensor(1)).item<int>();
  };
  CHECK(in("a") == 11);
  CHECK(in("a") == 22);
  CHECK(in("b") == 11);
  const ContainerScope scope("a");
  CHECK(named("count", 99).item<int>() == 22);
  CHECK_THROWS_WITH(Variable(tensor({1, 2}), {.name = "count", .shared = true}),
                    Says("'count' in the container 'a' holds"));
}

TEST_CASE_METHOD(Containers, "a layer builds into the container in which it was made", "[container]") {
  const Layer dense = [] {
    const ContainerScope scope("a");
    return Dense({.units = 1});
  }();
  const ContainerScope scope("b");
  function([&](T x) { return dense(x); })(tensor({{1}}));
  CHECK(dense.weights().at(0).container() == "a");
  CHECK(Adam().slots(dense.weights()[0]).at(0).container() == "a");
}

TEST_CASE_METHOD(Containers, "a reset frees just the named containers, and state can be initialized again",
                 "[container]") {
  const Variable gone(ops::ones({2}), {.name = "w", .container = "a"}), kept(tensor(2), {.container = "b"});
  const auto sum = function([&] { return gone + kept; });
  const auto initialize = function([&](T x) { gone.assign(x); });
  sum();
  const std::weak_ptr<std::byte> memory = detail::buffer_of(gone.read());
  reset(local_target, {"a", "never made"});
  CHECK(memory.expired());
  CHECK_FALSE(gone.initialized());
  CHECK(kept.item<int>() == 2);
  CHECK_THROWS_AS(gone.read(), NotInitializedError);
  CHECK_THROWS_WITH(sum(), Says("the variable 'w' in the container 'a' is not initialized"));
  initialize(tensor({5, 6}));
  CHECK(mismatch(sum(), tensor({7, 8})) == "");
}

TEST_CASE_METHOD(Containers, "a queue is first in, first out, bounded and closable", "[container][threads]") {
  const FifoQueue queue({{{}}, {{2}, DType::int32}}, {.capacity = 2});
  const auto put = function([&](T x) { queue.enqueue({x, ops::full({2}, 7, DType::int32)}); });
  put(tensor(1));
  put(tensor(2));
  auto third = in_thread([&] { put(tensor(3)); });
  CHECK(still_waits(third));
  CHECK(queue.size().item<int>() == 2);
  CHECK(mismatch(queue.dequeue(), {tensor(1), tensor({7, 7}, DType::int32)}) == "");
  third.get();

  auto fourth = in_thread([&] { put(tensor(4)); });
  CHECK(still_waits(fourth));
  queue.close();
  CHECK_THROWS_AS(fourth.get(), CancelledError);
  CHECK(function([&] {
          const Tensor first = queue.dequeue()[0];
          return first * 10 + queue.dequeue()[0];
        })()
            .item<int>() == 23);
  CHECK_THROWS_AS(queue.dequeue(), OutOfRangeError);
  CHECK_THROWS_WITH(queue.enqueue(tensor(1)), Says("takes 2 tensors an item, got 1"));
}

TEST_CASE_METHOD(Containers, "threads pass every item through a queue once", "[container][threads]") {
  const OneShotIterator numbers(ops::arange(200, DType::float32));
  const FifoQueue queue(scalar(), {.capacity = 3});
  const Variable total(tensor(0));
  const auto produce = function([&] { queue.enqueue(numbers.next()); });
  const auto consume = function([&] { total.assign_add(queue.dequeue()[0]); });
  on_threads(4, [&](int thread) {
    for (int i = 0; i < 100; ++i) thread < 2 ? produce() : consume();
  });
  CHECK(total.item<int>() == 199 * 100);
  CHECK_THROWS_AS(produce(), OutOfRangeError);
}

TEST_CASE_METHOD(Containers, "named queues and iterators are found again, and freed by a reset", "[container]") {
  const auto queue_in = [](const char* container) {
    return FifoQueue(scalar(), {.name = "q", .container = container});
  };
  const auto rows_in = [](const char* container) {
    return OneShotIterator(tensor({{1, 2}, {3, 4}}), {.name = "rows", .container = container});
  };
  queue_in("a").enqueue(tensor(1));
  rows_in("a").next();
  CHECK(queue_in("a").size().item<int>() == 1);
  CHECK(queue_in("b").size().item<int>() == 0);
  CHECK(mismatch(rows_in("a").next()[0], tensor({3, 4})) == "");
  CHECK_THROWS_AS(rows_in("a").next(), OutOfRangeError);
  CHECK(mismatch(rows_in("b").next()[0], tensor({1, 2})) == "");

  const FifoQueue queue = queue_in("a");
  const OneShotIterator rows = rows_in("a");
  reset(local_target, {"a"});
  CHECK_THROWS_WITH(queue.dequeue(), Says("the queue 'q' in the container 'a' is not initialized"));
  CHECK_THROWS_AS(rows.next(), NotInitializedError);
  queue.initialize();
  rows.initialize(tensor({{5, 6}}));
  CHECK(queue.size().item<int>() == 0);
  CHECK(mismatch(rows.next()[0], tensor({5, 6})) == "");
}

TEST_CASE_METHOD(Containers, "state outlives a runner", "[container]") {
  const ContainerScope scope("a");
  const auto count = function([](T x) { return named("count").assign_add(x), named("count").read(); });
  const Runner first;
  CHECK(first.run(count, tensor(1)).item<int>() == 1);
  first.close();
  CHECK_THROWS_AS(first.run(count, tensor(1)), AbortedError);
  CHECK(Runner().run(count, tensor(2)).item<int>() == 3);
}

TEST_CASE_METHOD(Containers, "any reset aborts the open runners, and wakes their blocked calls",
                 "[container][threads]") {
  const FifoQueue empty(scalar(), {.container = "b"}), full(scalar(), {.capacity = 1, .container = "b"});
  full.enqueue(tensor(1));
  const Runner runner, idle;
  auto taking = in_thread([&] { runner.run(function([&] { empty.dequeue(); })); });
  auto putting = in_thread([&] { runner.run([&] { full.enqueue(tensor(2)); }); });
  auto looping = in_thread(
      [&] { runner.run(function([](T x) { return while_loop([](T y) { return y < 2; }, ops::sin, x); }), tensor(1)); });
  CHECK((still_waits(taking) && still_waits(putting) && still_waits(looping)));
  reset(local_target, {"a"});
  for (auto* call : {&taking, &putting, &looping}) CHECK_THROWS_AS(call->get(), AbortedError);
  CHECK_FALSE(idle.is_open());
  CHECK(Runner().run([&] { return full.dequeue(); })[0].item<int>() == 1);
}

TEST_CASE_METHOD(Containers, "an unknown target is not found, and a busy one exceeds the deadline",
                 "[container][threads]") {
  CHECK_THROWS_AS(Runner("elsewhere"), NotFoundError);
  CHECK_THROWS_AS(reset("elsewhere", {"a"}), NotFoundError);
  CHECK_THROWS_WITH(reset("elsewhere", {"a"}), Says("'elsewhere' is not found"));

  const Variable weight(tensor(1), {.container = "a"});
  std::promise<void> started, released;
  auto deaf = in_thread([&] {
    Runner().run([&] {
      started.set_value();
      released.get_future().wait();
    });
  });
  started.get_future().wait();
  CHECK_THROWS_AS(reset(local_target, {"a"}, 10ms), DeadlineExceededError);
  CHECK(weight.initialized());
  released.set_value();
  deaf.get();
  reset(local_target, {"a"});
  CHECK_FALSE(weight.initialized());
}

TEST_CASE_METHOD(Containers, "a reset during other threads' calls leaves nothing dangling", "[container][threads]") {
  const Variable weight(ops::ones({1000}), {.container = "a"});
  const auto step = function([&] { return weight.assign(weight * weight), ops::sum(weight); });
  std::atomic<int> wrong = 0;
  on_threads(3, [&](int thread) {
    for (int round = 0; round < 200; ++round) {
      try {
        if (thread == 0) reset(local_target, {"a"}), weight.assign(1);
        if (step().item<int>() != 1000) ++wrong;
      } catch (const NotInitializedError&) {
        if (thread == 0) ++wrong;
      }
    }
  });
  CHECK(wrong == 0);
}

}  // namespace
}  // namespace lamina::test
