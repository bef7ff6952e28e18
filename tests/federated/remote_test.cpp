// These run under mpirun, and in a process alone, which then serves itself.

#include <lamina/federated/remote.h>
#include <lamina/graph/device.h>
#include <lamina/graph/processes.h>
#include <lamina/training/model.h>

#include <condition_variable>

#include "contract.h"

using namespace lamina;
using namespace lamina::test;
using namespace std::chrono_literals;

namespace {

/// ThreadSanitizer sees the process that is alone, and cannot see how oneTBB hands a task to a worker.
struct FewThreads {
  FewThreads() { set_thread_count(process_count() == 1 ? 1 : 2); }
  ~FewThreads() { set_thread_count(0); }
};

int last_rank() { return process_count() - 1; }

void on_first_rank(const std::map<std::string, Executor>& served, const std::function<void()>& work) {
  serve(served, process_rank() == 0 ? work : nullptr);
}

Executor local() { return local_executor({.functions = contract_functions()}); }

/// Its one host function is `act()`.
Executor acting(const std::function<double()>& action) {
  const auto run = [action](const Value&) { return number(action()); };
  return local_executor({.functions = {{"act", {Type::function({}, scalar()), run}}}});
}
Computation act() { return Computation::host("act", Type::function({}, scalar())); }
Future<Held> start_acting(const Executor& executor) {
  return executor.create_call(executor.create_value(act()).get(), executor.create_struct({}).get());
}

/// All its values share one token, whose copies so count them.
struct CountingBody final : ExecutorBody {
  Token token = std::make_shared<int>();

  Future<Token> create_value(const Value&, const Type&) override { return Future<Token>::ready(token); }
  Future<Token> create_call(const Held&, const Held&) override { throw Error("it calls nothing"); }
  Future<Token> create_struct(const std::vector<Held>&, const std::vector<std::string>&) override {
    return Future<Token>::ready(token);
  }
  Future<Token> create_selection(const Held&, size_t) override { return Future<Token>::ready(token); }
  Future<Value> compute(const Held&) override { return Future<Value>::ready(number(0)); }
  double values() const { return static_cast<double>(token.use_count() - 1); }
};

template <class Class>
void check_arrives(const Class& error) {
  on_first_rank({{"it", acting([&]() -> double { throw Class(error); })}}, [&] {
    try {
      remote_executor(last_rank(), "it").run(act());
      FAIL_CHECK("nothing was thrown");
    } catch (const std::exception& arrived) {
      CHECK(typeid(arrived) == typeid(error));
      CHECK_THAT(arrived.what(), Says(error.what()));
    }
  });
}

}  // namespace

TEST_CASE_METHOD(FewThreads, "a remote executor keeps the contract", "[federated][remote][threads]") {
  on_first_rank({{"local", local()}, {"resolving", resolving_executor(local())}}, [] {
    check_executor_contract(remote_executor(last_rank(), "local"));
    check_executor_contract(remote_executor(last_rank(), "resolving"), {.resolves = true});
  });
}

TEST_CASE_METHOD(FewThreads, "a stack with remote clients keeps the contract", "[federated][remote][threads]") {
  std::map<std::string, Executor> served;
  for (int client = process_rank(); client < 4; client += process_count())
    served.emplace(std::to_string(client), resolving_executor(local()));
  on_first_rank(served, [] {
    std::vector<Executor> clients;
    clients.reserve(4);
    for (int client = 0; client < 4; ++client)
      clients.push_back(caching_executor(remote_executor(client % process_count(), std::to_string(client))));
    const Executor federating = federating_executor(resolving_executor(local()), clients);
    check_executor_contract(resolving_executor(caching_executor(federating)), {.resolves = true, .clients = 4});
  });
}

TEST_CASE_METHOD(FewThreads, "all ranks call each other at once, with values of many parts",
                 "[federated][remote][threads]") {
  serve({{"rank", acting(process_rank)}}, [] {
    for (int rank = 0; rank < process_count(); ++rank) {
      const Executor remote = remote_executor(rank, "rank");
      CHECK(number_in(remote.run(act())) == rank);
      const Value large = seeded({700, 1000}, process_rank());
      CHECK((to_bytes(create(remote, large).compute().get()) == to_bytes(large)));
    }
  });
}

TEST_CASE_METHOD(FewThreads, "a rank's executors work in parallel, but not all at once",
                 "[federated][remote][threads]") {
  std::mutex mutex;
  std::condition_variable changed;
  int running = 0, most = 0;
  const auto meet = [&] {
    std::unique_lock lock(mutex);
    most = std::max(most, ++running);
    changed.notify_all();
    changed.wait_for(lock, 20s, [&] { return most > 1; });
    changed.wait_for(lock, 30ms, [&] { return most > 3; });
    --running;
    return most;
  };
  std::map<std::string, Executor> served;
  for (const char* name : {"a", "b", "c", "d", "e", "f"}) served.emplace(name, acting(meet));
  on_first_rank(served, [&] {
    std::vector<Future<Held>> calls;
    calls.reserve(served.size());
    for (const auto& entry : served) calls.push_back(start_acting(remote_executor(last_rank(), entry.first)));
    // Two, and one more where the rank itself waits for an answer.
    for (const Held& result : Future<Held>::get_all(calls)) {
      const double seen = number_in(result.compute().get());
      CHECK((seen >= 2 && seen <= (process_count() == 1 ? 3 : 2)));
    }
  });
}

TEST_CASE_METHOD(FewThreads, "calls that come back to their rank do not wait for themselves",
                 "[federated][remote][threads]") {
  const auto forwarding = [] { return number_in(remote_executor(last_rank(), "inner").run(act())) + 1; };
  on_first_rank({{"outer", acting(forwarding)}, {"inner", acting([] { return 7; })}}, [] {
    std::vector<Future<Held>> calls;
    calls.reserve(6);
    for (int i = 0; i < 6; ++i) calls.push_back(start_acting(remote_executor(last_rank(), "outer")));
    for (const Held& result : Future<Held>::get_all(calls)) CHECK(number_in(result.compute().get()) == 8);
  });
}

TEST_CASE_METHOD(FewThreads, "a rank frees a value when its last handle ends, or its serving",
                 "[federated][remote][threads]") {
  const auto body = std::make_shared<CountingBody>();
  std::optional<Held> outliving;
  on_first_rank({{"counted", Executor(body)}, {"count", acting([&] { return body->values(); })}}, [&] {
    const Executor counted = remote_executor(last_rank(), "counted"), count = remote_executor(last_rank(), "count");
    const auto comes_to = [&](double expected) {
      const auto deadline = std::chrono::steady_clock::now() + 20s;
      while (number_in(count.run(act())) != expected) {
        if (std::chrono::steady_clock::now() > deadline) return false;
      }
      return true;
    };
    std::vector<Held> values = {create(counted, number(1)), create(counted, number(2))};
    values.push_back(counted.create_struct(values).get());
    CHECK(comes_to(3));
    outliving = values.back();
    values.clear();
    counted.create_value(number(3), scalar());
    CHECK(comes_to(1));
  });
  CHECK(body->values() == 0);
  if (outliving) CHECK_THROWS_AS(outliving->compute().get(), AbortedError);
}

TEST_CASE_METHOD(FewThreads, "an error on a rank arrives in its class, with its text and place",
                 "[federated][remote][threads]") {
  check_arrives(InputError("no column 'y'", {"client.csv", 7}));
  check_arrives(Error("plain"));
  check_arrives(NotInitializedError("reset"));
  check_arrives(InterruptedError("signal"));
  check_arrives(std::bad_alloc());
  check_arrives(std::runtime_error("broken"));
  check_arrives(std::out_of_range("beyond"));
}

TEST_CASE_METHOD(FewThreads, "what no rank serves is not found", "[federated][remote][threads]") {
  CHECK_THROWS_WITH(remote_executor(0, "client"), Says("only while the ranks are inside serve"));
  CHECK_THROWS_WITH(serve({}, {}, {.timeout = 0ms}), Says("a timeout above 0"));
  on_first_rank({{"client", local()}}, [] {
    CHECK_THROWS_AS(remote_executor(process_count(), "client"), NotFoundError);
    const Future<Held> misnamed = remote_executor(last_rank(), "cleint").create_struct({});
    CHECK_THROWS_AS(misnamed.get(), NotFoundError);
    CHECK_THROWS_WITH(misnamed.get(), Says("serves no executor 'cleint'. Did you mean 'client'?"));
    CHECK_THROWS_WITH(serve({}), Says("this process serves already"));
  });
}
