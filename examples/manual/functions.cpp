// The example of docs/reference/functions.md.

#include <lamina/lamina.h>

#include <cstdio>

using namespace lamina;

int main() {
  const Variable total(tensor(0), {.name = "total"});
  const auto add = function(
      [&](const Tensor& rows, double scale) {
        total.assign_add(ops::sum(rows) * scale);
        return total.read();
      },
      {.name = "add", .input_signature = Specs{{{unknown, 2}}}});

  add(tensor({{1, 2}}), 1);
  add(tensor({{1, 2}, {3, 4}}), 1);  // the same trace
  add(tensor({{1, 2}}), 10);         // a new one
  std::printf("%zu traces: %s\n", add.trace_count(), add.last_retrace_reason().c_str());

  save_function("add.json", add.concrete(tensor({{1, 2}}), 1));
  const ConcreteFunction loaded = load_function("add.json");
  std::printf("%s\n", loaded.stateful_ops()[0].c_str());
  std::printf("%g\n", loaded(tensor({{3, 4}}))[0].item<double>());
}
