// Ranks that fail, end or stop while others wait for them.

#include <lamina/federated/remote.h>
#include <lamina/graph/container.h>
#include <lamina/graph/internal/distributed.h>
#include <lamina/graph/processes.h>
#include <lamina/graph/variable.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <thread>

#include "support/catch.h"
#include "support/scratch.h"

namespace lamina::test {
namespace {

using namespace federated;
using namespace std::chrono_literals;

/// Rank 1 does `action` when the first rank calls it, and the first gives the call to `check`.
void call_rank_1(const std::function<void()>& action, const std::function<void(const std::function<void()>&)>& check,
                 const ServeOptions& options = {}) {
  const Type type = Type::function({}, {});
  const auto run = [&](const Value&) { return action(), Value(); };
  const auto work = [&] {
    if (process_rank() == 0) check([&] { remote_executor(1, "it").run(Computation::host("act", type)); });
  };
  serve({{"it", local_executor({.functions = {{"act", {type, run}}}})}}, work, options);
}

TEST_CASE("an error in one rank's work is an error of all requests to it, and of all ranks", "[remote]") {
  const std::string message = refusal([] {
    serve({{"it", local_executor()}}, [] {
      require(process_rank() != 1, "row 7 is wrong.");
      const Executor failing = remote_executor(1, "it");
      CHECK(refusal([&] {
              for (;;) failing.create_struct({}).get();
            }) == "rank 1: row 7 is wrong.");
    });
  });
  CHECK(message == (process_rank() == 1 ? "row 7 is wrong." : "rank 1: row 7 is wrong."));
  serve({{"it", local_executor()}}, [] { CHECK(remote_executor(1, "it").create_struct({}).get().type() == Type()); });
}

TEST_CASE("a rank that fails before it serves leaves nobody waiting", "[remote]") {
  const std::string message = refusal([] {
    detail::together([] {
      require(process_rank() != 2, "its file is missing.");
      serve({}, [] { const Runner runner(rank_target(2)); });
    });
  });
  CHECK(message.ends_with("its file is missing."));
}

TEST_CASE("a computation that is longer than the time-out is no silence", "[remote]") {
  call_rank_1([] { std::this_thread::sleep_for(2500ms); }, [](const auto& call) { CHECK_NOTHROW(call()); },
              {.timeout = 2s});
}

TEST_CASE("a reset of a rank that does not answer exceeds its deadline, and frees nothing later", "[remote]") {
  const Variable weight(tensor(1), {.container = "a"});
  pid_t last = 0;
  detail::together([&] { last = std::stoi(detail::from_all_ranks(std::to_string(getpid())).back()); });
  serve({}, [&] {
    if (process_rank() != 0) return;
    const std::string target = rank_target(process_count() - 1);
    kill(last, SIGSTOP);
    // A signal takes a moment.
    const auto until_it_stops = [&] {
      for (;;) reset(target, {}, 0ms);
    };
    CHECK_THROWS_AS(until_it_stops(), DeadlineExceededError);
    CHECK_THROWS_WITH(reset(target, {"a"}, 10ms), "deadline exceeded: the target '" + target +
                                                      "' does not answer after 10 ms, so nothing was freed.");
    kill(last, SIGCONT);
    reset(target, {});
  });
  CHECK(weight.initialized());
}

// Each of these ends its job, so the script `endings` runs them one by one.

TEST_CASE("a rank exits", "[.]") {
  const auto check = [](const auto& call) {
    CHECK_THROWS_WITH(call(), "rank 1: the process has ended, while the others need it.");
  };
  CHECK_THROWS_WITH(call_rank_1([] { std::exit(0); }, check), "rank 1 has ended, while the others need it.");
}

TEST_CASE("a rank freezes", "[.]") {
  const auto check = [](const auto& call) { CHECK_THROWS_AS(call(), DeadlineExceededError); };
  CHECK_THROWS_WITH(call_rank_1([] { std::raise(SIGSTOP); }, check, {.timeout = 1s}),
                    "deadline exceeded: rank 1 has given no sign of life for 1000 ms.");
}

TEST_CASE("a rank is killed", "[.]") {
  call_rank_1([] { std::raise(SIGKILL); }, [](const auto& call) { call(); });
}

}  // namespace
}  // namespace lamina::test
