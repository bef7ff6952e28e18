// What speed must not cost: steps that allocate, or results that depend on the threads.

#include <lamina/graph/internal/compiler.h>
#include <lamina/graph/random.h>
#include <lamina/io/yaml.h>
#include <lamina/training/model.h>

#include <atomic>
#include <cstdlib>
#include <thread>

#include "../cpu/oracle.h"
#include "../support/allocations.h"
#include "../support/catch.h"
#include "../support/tensors.h"

namespace lamina::test {
namespace {

using cpu_test::ThreadCountScope;

constexpr int batch_size = 32, classes = 5, words = 300;

struct Example {
  const char *name, *model, *optimizer;
  /// Ids are drawn from here on, and those below 0 become padding.
  int lowest_id = 0;
};

const std::vector<Example> examples = {
    {"dense", R"(
input: {shape: [200]}
layers:
  - Dense: {units: 300, activation: relu}
  - Dropout: {rate: 0.2}
  - Dense: {units: 130, activation: relu}
  - Dense: {units: 5})",
     "adam"},
    {"convolutional", R"(
input: {shape: [12, 12, 3]}
layers:
  - Conv2D: {filters: 16, kernel_size: 3, padding: same, use_bias: false}
  - BatchNormalization
  - ReLU: {name: stem}
  - Conv2D: {filters: 16, kernel_size: 3, padding: same, use_bias: false}
  - BatchNormalization: {name: main}
  - Add: {inputs: [main, stem]}
  - ReLU
  - DepthwiseConv2D: {kernel_size: 3, padding: same}
  - Conv2D: {filters: 40, kernel_size: 1}
  - BatchNormalization
  - ReLU
  - MaxPooling2D
  - Conv2D: {filters: 24, kernel_size: 3, strides: 2}
  - GlobalAveragePooling2D
  - Dense: {units: 5})",
     "{SGD: {learning_rate: 0.01, momentum: 0.9}}"},
    {"recurrent", R"(
input: {shape: [12], dtype: int32}
layers:
  - Embedding: {input_dim: 300, output_dim: 64}
  - LSTM: {units: 48, return_sequences: true}
  - GRU: {units: 40}
  - Dense: {units: 5})",
     "adam"},
    {"transformer", R"(
input: {shape: [20], dtype: int32}
layers:
  - Embedding: {input_dim: 300, output_dim: 32, name: x}
  - MultiHeadAttention: {num_heads: 2, key_dim: 16, inputs: [x, x], name: attended}
  - Add: {inputs: [x, attended]}
  - LayerNormalization: {name: normal}
  - Dense: {units: 96, activation: gelu}
  - Dense: {units: 32, name: fed}
  - Add: {inputs: [normal, fed]}
  - LayerNormalization
  - GlobalAveragePooling1D
  - Dense: {units: 5})",
     "adam"},
    {"masked", R"(
input: {shape: [20], dtype: int32}
layers:
  - Embedding: {input_dim: 300, output_dim: 64, mask_zero: true}
  - PositionEmbedding: {sequence_length: 20}
  - TransformerEncoder: {num_heads: 2, intermediate_dim: 128, dropout: 0.1}
  - GlobalAveragePooling1D
  - Dense: {units: 5})",
     "adam", -words},
};

/// The model after one epoch from a fixed seed.
Model trained(const Example& example, int rows, const Callbacks& callbacks = {}) {
  set_random_seed(3);
  Model model(Network::from_config(parse_yaml(example.model)));
  model.compile(CompileOptions::from_config(
      parse_yaml(std::string("loss: {SparseCategoricalCrossentropy: {from_logits: true}}\nmetrics: [accuracy]\n") +
                 "optimizer: " + example.optimizer)));
  Spec input = model.inputs()[0].spec();
  input.shape[0] = rows;
  const Tensor x = is_floating(input.dtype)
                       ? seeded(input.shape, 1)
                       : ops::cast(ops::relu(seeded(input.shape, 1, example.lowest_id, words - 1)), input.dtype);
  const Tensor y = ops::cast(seeded({rows}, 2, 0, classes - 0.01), DType::int32);
  model.fit(x, y, {.batch_size = batch_size, .verbose = false, .callbacks = callbacks});
  return model;
}

/// The allocations from the end of one step to the end of the next, for each step after the first.
struct AllocationsByStep : Callback {
  std::vector<size_t> counts;
  size_t at_last_end = 0;

  void on_train_batch_end(Progress& progress) override {
    if (progress.step > 1) counts.push_back(allocation_count() - at_last_end);
    at_last_end = allocation_count();
  }
};

std::vector<size_t> allocations_by_step(const Example& example, Callbacks callbacks = {}) {
  const auto counter = std::make_shared<AllocationsByStep>();
  callbacks.push_back(counter);
  trained(example, 5 * batch_size, callbacks);
  return counter->counts;
}

TEST_CASE("a steady training step allocates nothing", "[steady]") {
  const Example example = GENERATE(from_range(examples));
  const int threads = GENERATE(1, 2);
  CAPTURE(example.name, threads);
  const ThreadCountScope scope(threads);
  CHECK(allocations_by_step(example) == std::vector<size_t>(4, 0));
}

TEST_CASE("one plan skips the padding of masked layers in every batch", "[steady]") {
  const detail::Profile profile;
  trained(examples.back(), 4 * batch_size);
  const auto kernels = [&](std::string_view op) {
    return std::ranges::count_if(profile.kernels(), [&](const auto& kernel) { return kernel.op->name() == op; });
  };
  CHECK(kernels("find_rows") == 1);
  CHECK(kernels("packed_attention_grad") == 1);
  // Only the classifier's three products take whole arrays.
  CHECK(kernels("matmul") + kernels("fused_matmul") == 3);
}

TEST_CASE("the count by step sees a callback that allocates", "[steady]") {
  struct Wasteful : Callback {
    std::unique_ptr<int> memory;
    void on_train_batch_begin(Progress& /*progress*/) override { memory = std::make_unique<int>(); }
  };
  CHECK(allocations_by_step(examples[0], {std::make_shared<Wasteful>()}) == std::vector<size_t>(4, 1));
}

TEST_CASE("the count of allocations sees each way to allocate, on another thread", "[steady]") {
  struct alignas(256) Aligned {};
  std::atomic<bool> may_start = false;
  std::thread other([&] {
    may_start.wait(false);
    void* aligned = nullptr;
    if (posix_memalign(&aligned, 64, 64) != 0) return;
    for (void* volatile memory : {aligned, std::aligned_alloc(64, 64), std::calloc(1, 8), std::malloc(8)})
      std::free(memory);
    const int* volatile number = new int();
    delete number;
    const Aligned* volatile block = new Aligned();
    delete block;
  });
  const size_t before = allocation_count();
  may_start = true;
  may_start.notify_one();
  other.join();
  const size_t count = allocation_count() - before;
  CHECK(count == 6);
}

TEST_CASE("a seed gives the same weights, bit for bit, on 1, 2 and 5 threads", "[steady]") {
  const Example example = GENERATE(from_range(examples));
  CAPTURE(example.name);
  const detail::Profile profile;
  const auto weights_on = [&](int threads) {
    const ThreadCountScope scope(threads);
    // The last batch is shorter.
    const Variables weights = trained(example, 3 * batch_size + 19).weights();
    return Tensors(weights.begin(), weights.end());
  };
  const Tensors on_one = weights_on(1);
  // Else there would be nothing to compare.
  CHECK(std::ranges::count_if(profile.kernels(), [](const detail::KernelProfile& kernel) {
          return kernel.times.serial < kernel.times.measured;
        }) >= 3);
  for (const int threads : {2, 5}) {
    CAPTURE(threads);
    CHECK(cpu_test::same_bits(weights_on(threads), on_one));
  }
}

}  // namespace
}  // namespace lamina::test
