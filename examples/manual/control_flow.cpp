// The example of docs/reference/control-flow.md.

#include <lamina/lamina.h>

#include <cstdio>

using namespace lamina;

int main() {
  const BatchNormalization bn({.momentum = 0.5});
  const auto step = function([&](const Tensor& batches) {
    const auto round = [&](const Tensor& seen, const Tensor& batch) {
      const Tensor y = cond(
          ops::min(batch) > 0, [&] { return bn(batch, {.training = true}); }, [&] { return batch; });
      return std::pair(seen + 1, y);
    };
    return scan(round, tensor(0), batches);
  });
  const auto [seen, outputs] = step(tensor({{{10}, {14}}, {{-1}, {3}}, {{10}, {14}}}));
  std::printf("%g batches, moving mean %g\n", seen.item<double>(), bn.weights()[2].item<double>());

  const auto halve = function([](const Tensor& x) {
    return while_loop([](const Tensor& now) { return now >= 1; }, [](const Tensor& now) { return now / 2; }, x);
  });
  std::printf("%g\n", halve(tensor(12)).item<double>());
}
