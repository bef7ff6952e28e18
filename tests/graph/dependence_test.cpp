#include <lamina/graph/internal/ir.h>
#include <lamina/graph/random.h>

#include "../support/catch.h"

namespace lamina::test {
namespace {

using detail::Sources;

/// The sources of a write of `value(x)`, where x has an open number of rows.
Sources sources_of_write(const std::function<Tensor(const Tensor&)>& value) {
  const Variable written(tensor(0));
  detail::Trace trace;
  written.assign(value(trace.add_input({{unknown, 2}})));
  const detail::Graph graph = trace.finish({});
  return sources_of_nodes(graph, graph.inputs).back();
}

TEST_CASE("the tracker gives each write its sources", "[tracker]") {
  const Variable shared(tensor(1)), carried(tensor(1), {.role = Role::carried_state});
  const SeedGenerator seed(1);
  using T = const Tensor&;
  CHECK(sources_of_write([&](T) { return shared + 1; }) == Sources{});
  CHECK(sources_of_write([&](T x) { return ops::sum(x); }) == Sources{.inputs = true});
  CHECK(sources_of_write([&](T x) { return ops::sum(ops::ones(x.shape())); }) == Sources{.inputs = true});
  CHECK(sources_of_write([&](T) { return random::uniform({}, seed); }) == Sources{.random = true});
  CHECK(sources_of_write([&](T) { return carried + shared; }) == Sources{.replica = true});
  CHECK(sources_of_write([&](T x) { return ops::sum(x) + carried + random::uniform({}, seed); }) ==
        Sources{true, true, true});
}

TEST_CASE("a read has the sources of the last write before it", "[tracker]") {
  const Variable between(tensor(0));
  const auto write_and_read = [&](const Tensor& x, bool overwrites) {
    between.assign(ops::sum(x));
    if (overwrites) between.assign(2);
    return between.read();
  };
  CHECK(sources_of_write([&](const Tensor& x) { return write_and_read(x, false); }) == Sources{.inputs = true});
  CHECK(sources_of_write([&](const Tensor& x) { return write_and_read(x, true); }) == Sources{});
}

}  // namespace
}  // namespace lamina::test
