// What the framework itself costs: an eager op, a call of a compiled function, and tracking the updates of many layers.

#include <lamina/lamina.h>

#include <algorithm>
#include <chrono>
#include <cstdio>

using namespace lamina;

namespace {

/// The median of several runs.
template <class Action>
double seconds_of(const Action& action) {
  std::vector<double> times;
  for (int run = 0; run < 9; ++run) {
    const auto start = std::chrono::steady_clock::now();
    action();
    times.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  std::sort(times.begin(), times.end());
  return times[times.size() / 2];
}

template <class Call>
void report_call(const char* name, const Call& call) {
  constexpr int calls = 100000;
  const double seconds = seconds_of([&] {
    for (int i = 0; i < calls; ++i) call();
  });
  std::printf("%-44s %5.2f µs a call, kernels included\n", name, seconds / calls * 1e6);
}

void report_calls() {
  const Tensor x = ops::ones({1, 8});
  report_call("a + b, eagerly", [&] { (void)(x + x); });
  report_call("exp(a * 2), eagerly", [&] { ops::exp(x * 2); });
  const Tensor weights = ops::ones({8, 8});
  report_call("a product of 8 by 8, eagerly", [&] { ops::matmul(x, weights); });
  const auto sum = function([](const Tensor& a, const Tensor& b) { return a + b; });
  report_call("a + b", [&] { sum(x, x); });

  const Dense dense({.units = 8, .activation = "relu"});
  const Variable calls(tensor(0));
  const auto layer = function([&](const Tensor& a) {
    calls.assign_add(1);
    return dense(a);
  });
  report_call("a Dense layer of 8 units, and a counter", [&] { layer(x); });
}

void report_tracking(int layer_count) {
  Tensor input = Input({.shape = {4}}), output = input;
  for (int i = 0; i < layer_count; ++i) output = BatchNormalization()(output);
  const Model model(input, output);
  const Tensor x = ops::ones({2, 4});
  size_t updates = 0;
  // For tensors other than the model's inputs, nothing is cached.
  const double seconds = seconds_of([&] { updates = model.updates_for(x).size(); });
  std::printf("tracing and tracking %5d layers, %5zu updates: %5.1f µs a layer\n", layer_count, updates,
              seconds / layer_count * 1e6);
}

}  // namespace

int main() {
  report_calls();
  for (const int layer_count : {1000, 10000, 20000}) report_tracking(layer_count);
}
