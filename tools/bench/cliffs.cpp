// Looks for sizes at which a layer is far slower than at the sizes around them: cliffs [LAYER…] [--threads N].
// It times the forward pass with the gradients of the input and the weights, and prints a Markdown table.

#include <lamina/graph/function.h>
#include <lamina/graph/gradient.h>
#include <lamina/graph/random.h>
#include <lamina/io/yaml.h>
#include <lamina/layers/layer.h>
#include <lamina/training/internal/report.h>

#include "harness.h"

namespace {

using namespace lamina;
using namespace lamina::bench;

constexpr double seconds_a_size = 0.05;
/// A size is a cliff below this part of the speed on both its sides.
constexpr double cliff_ratio = 0.75;

/// Each N in the layer and in the input's shape takes the sizes in turn.
struct SizeSweep {
  std::string family, varied, layer, input;
  Ints sizes;
};

std::vector<SizeSweep> all_sweeps() {
  const Ints widths = {30,  32,  33,  48,  63,  64,  65,  100, 127,  128, 129,
                       200, 255, 256, 257, 384, 500, 512, 513, 1000, 1024};
  const Ints channels = {3, 4, 7, 8, 12, 16, 17, 24, 31, 32, 33, 40, 48, 63, 64, 65, 80, 96, 100, 127, 128, 129};
  const Ints sides = {4, 5, 7, 8, 9, 13, 14, 16, 17, 23, 28, 31, 32, 33, 48, 56};
  const Ints units = {15, 16, 17, 31, 32, 33, 50, 63, 64, 65, 100, 127, 128, 129, 200, 255, 256, 257};
  const Ints batches = {1, 2, 3, 4, 7, 8, 12, 13, 16, 25, 31, 32, 33, 50, 64, 65, 100, 128};
  const Ints lengths = {15, 16, 17, 31, 32, 33, 49, 64, 65, 77, 100, 127, 128, 129, 197, 256, 257, 500, 512};
  const Ints head_widths = {7, 8, 12, 16, 17, 20, 24, 31, 32, 33, 40, 48, 63, 64, 65, 80};

  std::vector<SizeSweep> sweeps = {{"dense", "units", "Dense: {units: N}", "[128, 512]", widths},
                                   {"dense", "inputs", "Dense: {units: 512}", "[128, N]", widths},
                                   {"dense", "batch", "Dense: {units: 512}", "[N, 512]", batches}};
  for (const int size : {1, 3, 5}) {
    const std::string family = format_text("conv{}x{}", size, size);
    const std::string layer = "Conv2D: {padding: same, kernel_size: " + to_text(size);
    sweeps.push_back({family, "channels", layer + ", filters: N}", "[16, 16, 16, N]", channels});
    sweeps.push_back({family, "side", layer + ", filters: 32}", "[16, N, N, 32]", sides});
  }
  const std::string depthwise = "DepthwiseConv2D: {padding: same, kernel_size: 3}";
  sweeps.push_back({"depthwise", "channels", depthwise, "[32, 16, 16, N]", channels});
  sweeps.push_back({"depthwise", "side", depthwise, "[32, N, N, 64]", sides});
  for (const auto& [family, name] : {std::pair<std::string, std::string>{"lstm", "LSTM"}, {"gru", "GRU"}}) {
    sweeps.push_back({family, "units", name + ": {units: N}", "[32, 40, 64]", units});
    sweeps.push_back({family, "batch", name + ": {units: 128}", "[N, 40, 64]", batches});
  }
  sweeps.push_back({"attention", "length", "MultiHeadAttention: {num_heads: 4, key_dim: 32}", "[4, N, 128]", lengths});
  sweeps.push_back(
      {"attention", "key_dim", "MultiHeadAttention: {num_heads: 4, key_dim: N}", "[8, 128, 64]", head_widths});
  return sweeps;
}

Config with_size(const std::string& pattern, int64_t size) {
  std::string text;
  for (const char letter : pattern) text += letter == 'N' ? to_text(size) : std::string(1, letter);
  return parse_yaml(text);
}

/// In the fastest sample, since only slowness that never goes away is a cliff.
double gigaflops(const SizeSweep& sweep, int64_t size) {
  const Layer layer = layer_registry().make(with_size(sweep.layer, size));
  const auto call = [&](const Tensor& x) -> Tensor {
    return layer(Tensors(sweep.family == "attention" ? 2 : 1, x), {});
  };
  const SeedGenerator seed(0);
  Shape shape;
  read_value(with_size(sweep.input, size), shape);
  const Variable x(random::uniform(shape, seed, -1, 1));
  const Variable y(call(x));
  const Tensor dy = random::uniform(y.shape(), seed, -1, 1);

  // Results go to variables, so that they are neither dropped nor allocated.
  Variables sources = layer.trainable_weights(), sinks;
  sources.push_back(x);
  for (const Variable& source : sources) sinks.emplace_back(ops::zeros(source.shape()));
  const auto step = function([&](const Tensor& incoming) {
    const GradientTape tape;
    const Tensor output = call(x);
    const Tensors gradients = tape.gradients(output, sources, {.output_gradients = {incoming}});
    y.assign(output);
    for (size_t i = 0; i < sinks.size(); ++i) sinks[i].assign(gradients[i]);
  });

  const double seconds = sample_calls([&] { step(dy); }, seconds_a_size).front();
  const detail::Profile profile;
  {
    const detail::ProfiledStep profiled;
    step(dy);
  }
  return detail::ProfileReport(profile).operations_a_step() / seconds / 1e9;
}

/// The best speed of the two sizes before, or of the two after, whichever is less.
double speed_around(const std::vector<double>& speeds, size_t index) {
  if (index == 0) return speeds[0];
  const double before = std::max(speeds[index - 1], speeds[std::max<size_t>(index, 2) - 2]);
  if (index + 1 == speeds.size()) return before;
  return std::min(before, std::max(speeds[index + 1], speeds[std::min(index + 2, speeds.size() - 1)]));
}

/// Prints the sweep's row, and gives its number of cliffs.
int report(const SizeSweep& sweep) {
  std::vector<double> speeds;
  for (const int64_t size : sweep.sizes) speeds.push_back(gigaflops(sweep, size));
  const auto is_cliff = [&](size_t i) { return speeds[i] < cliff_ratio * speed_around(speeds, i); };
  // Another process may have been the cause.
  for (size_t i = 0; i < speeds.size(); ++i) {
    if (is_cliff(i)) speeds[i] = std::max(speeds[i], gigaflops(sweep, sweep.sizes[i]));
  }
  int cliffs = 0;
  std::printf("| %s | %s | `%s` |", sweep.family.c_str(), sweep.varied.c_str(), sweep.input.c_str());
  for (size_t i = 0; i < speeds.size(); ++i) {
    const char* mark = is_cliff(i) ? "**" : "";
    cliffs += is_cliff(i) ? 1 : 0;
    std::printf("%s %s%s: %.0f%s", i > 0 ? "," : "", mark, to_text(sweep.sizes[i]).c_str(), speeds[i], mark);
  }
  std::printf(" |\n");
  std::fflush(stdout);
  return cliffs;
}

void run(Words families) {
  const std::vector<SizeSweep> sweeps = all_sweeps();
  Words known;
  for (const SizeSweep& sweep : sweeps) {
    if (known.empty() || known.back() != sweep.family) known.push_back(sweep.family);
  }
  for (const std::string& family : families)
    require(std::ranges::count(known, family) > 0, "there is no sweep of '{}'.{}", family, suggest(family, known));
  if (families.empty()) families = known;

  std::printf("| layer | N | input | N: GFLOP/s |\n| --- | --- | --- | --- |\n");
  int cliffs = 0;
  size_t sizes = 0;
  for (const SizeSweep& sweep : sweeps) {
    if (std::ranges::count(families, sweep.family) == 0) continue;
    cliffs += report(sweep);
    sizes += sweep.sizes.size();
  }
  std::printf("\nCliffs, in bold, run at under %.0f%% of the speed on both their sides: %d of %zu sizes.\n",
              100 * cliff_ratio, cliffs, sizes);
}

}  // namespace

int main(int argc, char** argv) { return run_main({argv + 1, argv + argc}, run); }
