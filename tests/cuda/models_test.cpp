// Whole models on the device.

#include <lamina/graph/array_ops.h>
#include <lamina/graph/detail/precision.h>
#include <lamina/graph/function.h>
#include <lamina/graph/random.h>
#include <lamina/io/yaml.h>
#include <lamina/training/model.h>
#include <lamina/training/predictor.h>

#include <csignal>

#include "../cpu/oracle.h"
#include "../federated/clients.h"
#include "../support/catch.h"
#include "../support/scratch.h"
#include "../support/tensors.h"
#include "gpu.h"

namespace lamina::cuda_test {
namespace {

using cpu_test::same_bits;
using test::mismatch;
using test::seeded;

constexpr int batch_size = 6, rows = 4 * batch_size, classes = 3, words = 20;
// Adam would blow up the rounding errors in gradients that are zero.
constexpr auto momentum = "{SGD: {learning_rate: 0.05, momentum: 0.9}}";

const std::vector<std::string> architectures = {R"(
input: {shape: [7]}
layers:
  - Dense: {units: 16, activation: tanh}
  - BatchNormalization
  - Dropout: {rate: 0.2}
  - Dense: {units: 3})",
                                                R"(
input: {shape: [8, 6, 3]}
layers:
  - Conv2D: {filters: 8, kernel_size: 3, strides: 2, padding: same, use_bias: false}
  - BatchNormalization
  - Activation: {activation: tanh, name: stem}
  - Conv2D: {filters: 8, kernel_size: 2, padding: same}
  - DepthwiseConv2D: {kernel_size: 3, padding: same, name: main}
  - Add: {inputs: [main, stem]}
  - AveragePooling2D
  - Flatten
  - Dense: {units: 3})",
                                                R"(
input: {shape: [5], dtype: int32}
layers:
  - Embedding: {input_dim: 20, output_dim: 8}
  - LSTM: {units: 8, return_sequences: true, name: x}
  - MultiHeadAttention: {num_heads: 2, key_dim: 4, inputs: [x, x]}
  - LayerNormalization
  - GRU: {units: 5}
  - Dense: {units: 3})"};

std::vector<std::string> some_architectures(size_t on_double) {
  return {architectures.begin(), architectures.begin() + share(architectures.size(), on_double, 1)};
}

Model new_model(const std::string& architecture, const std::string& optimizer) {
  set_random_seed(3);
  Model model(Network::from_config(parse_yaml(architecture)));
  model.compile(CompileOptions::from_config(parse_yaml(
      "loss: {SparseCategoricalCrossentropy: {from_logits: true}}\nmetrics: [accuracy]\noptimizer: " + optimizer)));
  return model;
}

Tensor samples_for(const Model& model) {
  Spec input = model.inputs()[0].spec();
  input.shape[0] = rows;
  return is_floating(input.dtype) ? seeded(input.shape, 1)
                                  : ops::cast(seeded(input.shape, 1, 0, words - 1), input.dtype);
}

Tensors weights_of(const Model& model) {
  const Variables weights = model.weights();
  return on_host({weights.begin(), weights.end()});
}

/// The weights after it.
Tensors fit(const Model& model, FitOptions options = {}) {
  options.batch_size = batch_size;
  options.verbose = false;
  model.fit(samples_for(model), ops::cast(seeded({rows}, 2, 0, classes - 0.01), DType::int32), options);
  return weights_of(model);
}

Tensors trained_on(const std::string& name, const std::string& architecture, const std::string& optimizer) {
  const DeviceScope device(name);
  return fit(new_model(architecture, optimizer));
}

TEST_CASE_METHOD(OnGpu, "models train on cuda as on the reference backend", "[cuda]") {
  const std::string architecture = GENERATE(from_range(architectures));
  CAPTURE(architecture);
  CHECK(mismatch(trained_on("cuda", architecture, momentum), trained_on("reference", architecture, momentum), 1e-4) ==
        "");
}

TEST_CASE_METHOD(OnGpu, "a head with LoRA trains on cuda from a cached frozen base, until the base is written",
                 "[cuda][frozen_cache]") {
  // The attention has much arithmetic for its few weights, and its result is pooled.
  const std::string architecture = R"(
input: {shape: [128, 64], name: x}
layers:
  - MultiHeadAttention: {num_heads: 2, key_dim: 32, inputs: [x, x], trainable: false, name: base}
  - GlobalAveragePooling1D
  - Dense: {units: 3, lora_rank: 2})";
  struct Writer : Callback {
    Variable weight;
    void on_epoch_end(Progress& /*progress*/) override {
      Function<void()>([this] { weight.assign_add(0.5); })();
    }
  };
  const auto trained = [&](const std::string& name, bool caches) {
    const DeviceScope device(name);
    const Model model = new_model(architecture, momentum);
    const auto writer = std::make_shared<Writer>();
    writer->weight = model.get_layer("base").weights().back();
    const std::string progress = test::standard_error_of([&] {
      model.fit(samples_for(model), ops::cast(seeded({rows}, 2, 0, classes - 0.01), DType::int32),
                {.batch_size = batch_size, .epochs = 2, .callbacks = {writer}, .cache_frozen = caches});
    });
    CHECK((progress.find("Caching") != std::string::npos) == caches);
    return weights_of(model);
  };
  CHECK(mismatch(trained("cuda", true), trained("cpu", false), 1e-4) == "");
}

TEST_CASE_METHOD(OnGpu, "captured steps give the bits of steps that are launched kernel by kernel", "[cuda]") {
  const std::string architecture = GENERATE(from_range(some_architectures(3)));
  CAPTURE(architecture);
  cuda::settings().tf32 = true;
  const Tensors captured = trained_on("cuda", architecture, momentum);
  cuda::settings().capture = false;
  double_options().runs_backward = true;
  const int64_t before = counts().graph_launches;
  CHECK(same_bits(trained_on("cuda", architecture, momentum), captured));
  CHECK(counts().graph_launches == before);
}

TEST_CASE_METHOD(OnGpu, "a steady step on cuda is one graph launch and no wait for the stream", "[cuda]") {
  if (lacks_double()) return;
  struct Counter : Callback {
    std::vector<gpu_double::Counts> at_ends;
    void on_train_batch_end(Progress& /*progress*/) override { at_ends.push_back(counts()); }
  };
  const auto counter = std::make_shared<Counter>();
  fit(new_model(GENERATE(from_range(some_architectures(3))), momentum), {.callbacks = {counter}});
  REQUIRE(counter->at_ends.size() == 4);
  const gpu_double::Counts &before = counter->at_ends[2], &after = counter->at_ends[3];
  CHECK(after.graph_launches == before.graph_launches + 1);
  CHECK(after.kernel_launches + after.products + after.convolutions ==
        before.kernel_launches + before.products + before.convolutions);
  CHECK(after.stream_waits == before.stream_waits);
  CHECK(after.allocations == before.allocations);
}

TEST_CASE_METHOD(OnGpu, "federated averaging on cuda follows the reference backend", "[cuda]") {
  const auto trained = [](const std::string& device) {
    const DeviceScope scope(device);
    const Model model = test::model_with_state();
    model.compile({.optimizer = SGD({.momentum = 0.9}), .loss = "mse"});
    const federated::Averaging averaging(model, 2, test::rows_of_client, {.rounds = 2, .conditional_state = "local"});
    averaging.fit({.batch_size = 8, .verbose = false});
    return on_host(test::all_weights(model, averaging, 2));
  };
  CHECK(mismatch(trained("cuda"), trained("reference"), 1e-4) == "");
}

TEST_CASE_METHOD(OnGpu, "mixed precision on cuda follows the reference backend", "[cuda]") {
  const bool is_float16 = GENERATE(true, false);
  const std::string architecture =
      (is_float16 ? "dtype: mixed_float16" : "dtype: mixed_bfloat16") + GENERATE(from_range(some_architectures(2)));
  CAPTURE(architecture);
  const Tensors expected = trained_on("reference", architecture, momentum);
  const Model model = new_model(architecture, momentum);
  // A value near a tie may be rounded either way, which moves it by the format's epsilon.
  const double epsilon = is_float16 ? 0x1p-10 : 0x1p-7;
  CHECK(mismatch(fit(model), expected, epsilon) == "");
  const Tensor y = to_host(model.predict(samples_for(model), {.batch_size = rows}));
  CHECK(same_bits({detail::rounded(y, is_float16 ? detail::Precision::float16 : detail::Precision::bfloat16)}, {y}));
}

TEST_CASE_METHOD(OnGpu, "a run that is stopped on cuda resumes to the same bits", "[cuda]") {
  struct Terminator : Callback {
    int steps_left;
    explicit Terminator(int steps) : steps_left(steps) {
      std::signal(SIGTERM, SIG_DFL);  // Catch2 has a handler, which `fit` would leave alone
    }
    void on_train_batch_end(Progress& /*progress*/) override {
      if (--steps_left == 0) std::raise(SIGTERM);
    }
  };
  const std::string architecture = GENERATE(from_range(some_architectures(1)));
  cuda::settings().tf32 = true;
  const test::Scratch scratch;
  const auto run = [&](const std::string& folder, int steps) {
    return fit(
        new_model(architecture, "adam"),
        {.epochs = 3, .callbacks = {std::make_shared<Terminator>(steps)}, .output = scratch / folder, .resume = true});
  };
  for (const int steps : {3, 4}) CHECK_THROWS_AS(run("stopped", steps), InterruptedError);
  CHECK(same_bits(run("stopped", -1), run("whole", -1)));
}

TEST_CASE_METHOD(OnGpu, "a saved model trains on with its optimizer's state on another device", "[cuda]") {
  const test::Scratch scratch;
  const auto trained_in_turns = [&](const std::vector<std::string>& names) {
    new_model(architectures[1], momentum).save(scratch / "model.keras");
    Tensors weights;
    for (const std::string& name : names) {
      const DeviceScope device(name);
      const Model model = load_model(scratch / "model.keras");
      if (!weights.empty()) CHECK(same_bits(weights_of(model), weights));
      weights = fit(model, {.shuffle = false});
      model.save(scratch / "model.keras");
    }
    return weights;
  };
  CHECK(mismatch(trained_in_turns({"cuda", "cpu", "cuda"}), trained_in_turns({"cpu", "cpu", "cpu"}), 1e-4) == "");
}

TEST_CASE_METHOD(OnGpu, "a predictor on cuda gives the model's outputs", "[cuda]") {
  const Model model = new_model(architectures[1], momentum);
  const Predictor predictor(model);
  const int64_t before = counts().convolutions;
  for (int seed = 0; seed < 3; ++seed) {
    const Tensor x = seeded({2, 8, 6, 3}, seed);
    std::vector<float> y(size_t{2} * classes);
    predictor.run({x.values<float>(), x.shape()}, y);
    CHECK(mismatch({tensor(y, {2, classes})},
                   run_reference([&](const Tensors& given) { return Tensors{Tensor(model(given[0]))}; }, {x}),
                   1e-5) == "");
  }
  if (!has_real_gpu()) CHECK(counts().convolutions > before);
}

TEST_CASE_METHOD(OnGpu, "a stream on cuda keeps its attention's keys", "[cuda]") {
  const Network model = Network::from_config(parse_yaml(R"(
input: {shape: [null, 4]}
layers:
  - TransformerDecoder: {intermediate_dim: 4, num_heads: 4, num_key_value_heads: 2, head_dim: 2, rotary: true, name: x}
  - MultiHeadAttention: {num_heads: 2, key_dim: 2, sliding_window: 4, inputs: [x, x], call: {use_causal_mask: true}}
)"));
  const Tensor x = seeded({1, 6, 4}, 1);
  const Predictor stream(model, {.input_shapes = {{1, 2, 4}}, .stateful = true, .capacity = 8});
  Tensors pieces;
  const Predictor other = stream.new_stream();
  for (const Tensor& piece : ops::split(x, 3, 1)) {
    other.predict(ops::ones({1, 2, 4}));
    pieces.push_back(stream.predict(piece)[0]);
  }
  CHECK(mismatch({ops::concatenate(pieces, 1)},
                 run_reference([&](const Tensors& given) { return Tensors{Tensor(model(given[0]))}; }, {x}),
                 1e-3) == "");
}

TEST_CASE_METHOD(OnGpu, "BatchNormalization on cuda takes one value and stores the biased variance", "[cuda]") {
  const Shape sample = GENERATE(Shape{1}, Shape{1, 1, 1});
  const auto after_a_step = [&](const std::vector<float>& values, double share_kept) {
    const Model model(Network::from_config(
        parse_yaml(format_text("input: {{shape: {}}}\nlayers: [BatchNormalization: {{momentum: {}}}]",
                               sample.rank() == 1 ? "[1]" : "[1, 1, 1]", share_kept))));
    model.compile({.optimizer = "sgd", .loss = "mse"});
    Shape shape = sample;
    shape.insert(shape.begin(), std::ssize(values));
    const History history = model.fit(tensor(values, shape), ops::zeros(shape), {.verbose = false});
    const Tensors weights = weights_of(model);
    return std::vector{weights[2].item<double>(), weights[3].item<double>(), history[0].front().second};
  };
  CHECK(after_a_step({4}, 0.5) == std::vector{2.0, 0.5, 0.0});
  const std::vector<double> found = after_a_step({1, 2, 3, 4}, 0);
  CHECK(found[0] == 2.5);
  CHECK(found[1] == 1.25);
}

TEST_CASE_METHOD(OnGpu, "fit on cuda refuses a label that is no class", "[cuda]") {
  const auto [label, text] = GENERATE(std::pair(3.0, "3"), std::pair(-1.0, "-1"), std::pair(1.5, "1.5"));
  const Model model = new_model(architectures[0], momentum);
  const Tensor labels = tensor({0, 1, label, 2});
  CHECK_THAT(test::refusal([&] {
               model.fit(seeded({4, 7}, 1), labels, {.verbose = false});
             }),
             Says("row 2") && Says(text));
}

}  // namespace
}  // namespace lamina::cuda_test
