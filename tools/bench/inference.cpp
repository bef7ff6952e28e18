// Times a Predictor on random inputs. For each batch size it prints that and the median milliseconds of a call.

#include <lamina/graph/random.h>
#include <lamina/training/internal/report.h>
#include <lamina/training/model.h>
#include <lamina/training/predictor.h>

#include "harness.h"

namespace {

using namespace lamina;
using namespace lamina::bench;

constexpr double seconds_a_size = 1;

/// The rows of the model's embedding, so that ids reach all over its table.
int64_t id_count(const Model& model) {
  for (const Variable& weight : model.weights()) {
    if (weight.name() == "embeddings") return weight.shape()[0];
  }
  return 1;
}

void time_batch(const Predictor& predictor, int batch_size, int64_t ids, bool profiles) {
  Spec spec = predictor.inputs()[0];
  spec.shape[0] = batch_size;
  require(spec.shape.known(), "the model's input, {}, may be open only in its batch size.", spec);
  const SeedGenerator seed(0);
  const auto values = random::normal(spec.shape, seed).to_vector<float>();
  const auto indices = random::uniform(spec.shape, seed, 0, static_cast<double>(ids) - 0.5).to_vector<int32_t>();
  const InputBuffer input = is_floating(spec.dtype) ? InputBuffer(values) : InputBuffer(indices);
  std::vector<float> output(int64_t{predictor.outputs_for({spec.shape})[0].shape.elements()});

  const std::vector<double> samples = sample_calls([&] { predictor.run(input, output); }, seconds_a_size);
  std::printf("%d %.6f\n", batch_size, 1e3 * samples[samples.size() / 2]);
  if (!profiles) return;

  const detail::Profile profile;
  while (profile.seconds() < seconds_a_size || profile.steps() < 2) {
    const detail::ProfiledStep step;
    predictor.run(input, output);
  }
  const detail::ProfileReport report(profile);
  std::printf("%s%s\n", report.by_kernel().c_str(), report.totals().c_str());
}

void run(Words arguments) {
  const bool profiles = std::erase(arguments, "--profile") > 0;
  require(arguments.size() >= 2, "usage: inference MODEL BATCH_SIZE… [--threads N] [--profile]");
  std::vector<int> batch_sizes;
  for (size_t i = 1; i < arguments.size(); ++i) batch_sizes.push_back(positive_number(arguments[i]));
  const Model model = load_model(arguments[0]);
  require(model.inputs().size() == 1 && model.outputs().size() == 1, "the model must have one input and one output.");
  const Predictor predictor(model);
  for (const int batch_size : batch_sizes) time_batch(predictor, batch_size, id_count(model), profiles);
}

}  // namespace

int main(int argc, char** argv) { return run_main({argv + 1, argv + argc}, run); }
