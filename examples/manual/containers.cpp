// The example of docs/reference/containers.md.

#include <lamina/lamina.h>

#include <cstdio>

using namespace lamina;

int main() {
  const auto count = function([] {
    const Variable calls(tensor(0), {.name = "calls", .shared = true});
    calls.assign_add(1);
    return calls.read();
  });
  for (const char* trial : {"a", "a", "b"}) {
    const ContainerScope scope(trial);
    std::printf("%s: %g\n", trial, Runner().run(count).item<double>());
  }

  const Variable weight(tensor(1), {.name = "weight", .container = "a"});
  reset(local_target, {"a"});
  try {
    weight.read();
  } catch (const NotInitializedError& error) {
    std::puts(error.what());
  }

  federated::serve({}, [&] {
    if (process_rank() != 0) return;
    const std::string target = rank_target(process_count() - 1);
    const ContainerScope scope("c");
    Runner(target).run(count);
    reset(target, {"c"}, std::chrono::seconds(5));
  });
}
