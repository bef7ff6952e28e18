// Times a Predictor. For each batch size it prints that and the median milliseconds of a call. The inputs are random,
// or with `--ids FILE` all that file's rows of token ids, which are padded with 0. `--output FILE` saves the results.

#include <lamina/graph/random.h>
#include <lamina/io/arrays.h>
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

/// The buffers of one call. It has either values or ids.
struct Batch {
  Shape shape;
  std::vector<float> values = {};
  std::vector<int32_t> ids = {};
  std::vector<float> output = {};
};

Batch random_batch(Spec spec, int batch_size, int64_t ids) {
  spec.shape[0] = batch_size;
  require(spec.shape.known(), "the model's input, {}, may be open only in its batch size.", spec);
  const SeedGenerator seed(0);
  if (is_floating(spec.dtype)) return {spec.shape, random::normal(spec.shape, seed).to_vector<float>()};
  return {spec.shape, {}, random::uniform(spec.shape, seed, 0, static_cast<double>(ids) - 0.5).to_vector<int32_t>()};
}

/// Each is padded only to its own longest text.
std::vector<Batch> text_batches(const Tensor& padded, int64_t batch_size) {
  require(padded.rank() == 2, "the ids need a row for each text, got the shape {}.", padded.shape());
  const std::vector<int32_t> ids = padded.to_vector<int32_t>();
  const int64_t texts = padded.shape()[0], width = padded.shape()[1];
  std::vector<Batch> batches;
  for (int64_t first = 0; first < texts; first += batch_size) {
    const int64_t rows = std::min(batch_size, texts - first);
    int64_t length = 1;
    for (int64_t i = first * width; i < (first + rows) * width; ++i) {
      if (ids[i] != 0) length = std::max(length, i % width + 1);
    }
    Batch& batch = batches.emplace_back(Batch{{rows, length}});
    for (int64_t row = first; row < first + rows; ++row)
      std::copy_n(ids.begin() + row * width, length, std::back_inserter(batch.ids));
  }
  return batches;
}

void time_batches(const Predictor& predictor, std::vector<Batch>& batches, int batch_size, bool profiles) {
  for (Batch& batch : batches) batch.output.resize(int64_t{predictor.outputs_for({batch.shape})[0].shape.elements()});
  const auto run_all = [&] {
    for (Batch& batch : batches) {
      predictor.run(batch.ids.empty() ? InputBuffer(batch.values, batch.shape) : InputBuffer(batch.ids, batch.shape),
                    batch.output);
    }
  };
  const std::vector<double> samples = sample_calls(run_all, seconds_a_size);
  std::printf("%d %.6f\n", batch_size, 1e3 * samples[samples.size() / 2] / static_cast<double>(batches.size()));
  if (!profiles) return;

  const detail::Profile profile;
  while (profile.seconds() < seconds_a_size || profile.steps() < 2) {
    const detail::ProfiledStep step;
    run_all();
  }
  const detail::ProfileReport report(profile);
  std::printf("%s%s\n", report.by_kernel().c_str(), report.totals().c_str());
}

void save_outputs(const std::vector<Batch>& batches, const std::string& path) {
  std::vector<float> values;
  int64_t rows = 0;
  for (const Batch& batch : batches) {
    values.insert(values.end(), batch.output.begin(), batch.output.end());
    rows += int64_t{batch.shape[0]};
  }
  save_arrays(path, {tensor(values, {rows, std::ssize(values) / std::max<int64_t>(rows, 1)})});
}

void run(Words arguments) {
  const bool profiles = std::erase(arguments, "--profile") > 0;
  const std::optional<std::string> ids = take_option(arguments, "--ids"), output = take_option(arguments, "--output");
  require(arguments.size() >= 2,
          "usage: inference MODEL BATCH_SIZE… [--ids FILE] [--output FILE] [--threads N] [--profile]");
  std::vector<int> batch_sizes;
  for (size_t i = 1; i < arguments.size(); ++i) batch_sizes.push_back(positive_number(arguments[i]));
  const Model model = load_model(arguments[0]);
  require(model.inputs().size() == 1 && model.outputs().size() == 1, "the model must have one input and one output.");
  const Predictor predictor(model);
  for (const int batch_size : batch_sizes) {
    std::vector<Batch> batches = ids ? text_batches(load_array(*ids), batch_size)
                                     : std::vector{random_batch(predictor.inputs()[0], batch_size, id_count(model))};
    time_batches(predictor, batches, batch_size, profiles);
    if (output) save_outputs(batches, *output);
  }
}

}  // namespace

int main(int argc, char** argv) { return run_main({argv + 1, argv + argc}, run); }
