#include "contract.h"

#include "../cpu/oracle.h"

using namespace lamina;
using namespace lamina::test;

namespace {

Executor local() { return local_executor({.functions = contract_functions()}); }
Executor resolving() { return resolving_executor(local()); }

/// What a remote executor does to a computation.
Computation through_bytes(const Computation& computation) {
  return value_from_bytes(to_bytes(computation)).computation();
}

Executor whole_stack() {
  const auto child = [] { return resolving_executor(caching_executor(transforming_executor(local(), through_bytes))); };
  const Executor federating = federating_executor(child(), {child(), child(), child()});
  return transforming_executor(resolving_executor(caching_executor(federating)), through_bytes);
}

void check_every_executor() {
  SECTION("local") { check_executor_contract(local()); }
  SECTION("local, on the reference device") {
    check_executor_contract(local_executor({.device = "reference", .functions = contract_functions()}));
  }
  SECTION("caching") { check_executor_contract(caching_executor(local())); }
  SECTION("caching, with little room") { check_executor_contract(caching_executor(local(), {.max_entries = 2})); }
  SECTION("transforming") { check_executor_contract(transforming_executor(local(), through_bytes)); }
  SECTION("resolving") { check_executor_contract(resolving(), {.resolves = true}); }
  SECTION("federating") {
    check_executor_contract(federating_executor(resolving(), {resolving(), resolving()}), {.clients = 2});
  }
  SECTION("federating, with one child for all") {
    const Executor child = resolving();
    check_executor_contract(federating_executor(child, {child, child, child}), {.clients = 3});
  }
  SECTION("the whole stack") { check_executor_contract(whole_stack(), {.resolves = true, .clients = 3}); }
}

}  // namespace

TEST_CASE("every executor keeps the contract", "[federated]") {
  const cpu_test::ThreadCountScope threads(3);
  check_every_executor();
}

// ThreadSanitizer cannot see how oneTBB hands a task to a worker, so it gets the case in which callers do all the work.
TEST_CASE("every executor keeps the contract without workers", "[federated][threads]") {
  const cpu_test::ThreadCountScope threads(1);
  check_every_executor();
}
