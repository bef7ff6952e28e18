// scatter_add's kernels, and the optimizers' steps from sparse gradients.

#include <lamina/graph/function.h>
#include <lamina/graph/gradient.h>
#include <lamina/graph/ops.h>
#include <lamina/io/arrays.h>
#include <lamina/training/model.h>
#include <lamina/training/optimizers.h>

#include <random>

#include "../cpu/oracle.h"
#include "../support/catch.h"
#include "../support/tensors.h"
#include "gpu.h"
#include "ops/arrange.h"
#include "program.h"

namespace lamina::cuda_test {
namespace {

struct ScatterSizes {
  int64_t indices, rows, width;
};

enum class Spread : uint8_t { even, padded, one_row };

int64_t scatter_size(size_t on_gpu, size_t on_double) {
  return static_cast<int64_t>(share(on_gpu, on_double, on_double));
}

/// With `padded`, most indices are one of two rows, and those are neither the first nor the last.
Tensor scatter_indices(const ScatterSizes& sizes, Spread spread, uint32_t seed = 1) {
  std::mt19937 random(seed);
  Ints indices(sizes.indices);
  for (int64_t& index : indices) {
    index = spread == Spread::one_row ? sizes.rows - 1 : static_cast<int64_t>(random() % sizes.rows);
    if (spread == Spread::padded && random() % 8 != 0) index = sizes.rows / (random() % 8 != 0 ? 2 : 3);
  }
  const DeviceScope host("cpu");
  return ops::cast(tensor(indices, {sizes.indices}), DType::int32);
}

/// Whole numbers, whose sums are exact in any order.
Tensor whole_rows(const ScatterSizes& sizes, DType dtype = DType::float32) {
  const DeviceScope host("cpu");
  return ops::floor(test::seeded({sizes.indices, sizes.width}, 2, -3, 5, dtype));
}

/// A result is stored whole. With `is_read`, another op takes the sums, so they may stay sparse.
TensorFunction scatter_into(const ScatterSizes& sizes, bool is_read) {
  return [=](const Tensors& x) {
    const Tensor sums = record(prim::ScatterAdd{{sizes.rows, sizes.width}}, x);
    return Tensors{is_read ? -sums : ops::reshape(sums, {-1})};
  };
}

void check_scatter(const ScatterSizes& sizes, bool is_read, DType dtype = DType::float32) {
  const TensorFunction body = scatter_into(sizes, is_read);
  const auto compiled = function(body);
  const Tensor rows = whole_rows(sizes, dtype);
  for (const Spread spread : {Spread::even, Spread::padded, Spread::one_row}) {
    CAPTURE(sizes.indices, sizes.rows, sizes.width, is_read, spread);
    const Tensors inputs = {rows, scatter_indices(sizes, spread)};
    CHECK(test::mismatch(on_host(compiled(inputs)), run_reference(body, inputs)) == "");
  }
}

int64_t scatter_launches(const ScatterSizes& sizes) {
  const int64_t before = counts().kernel_launches;
  run_compiled(scatter_into(sizes, false), {whole_rows(sizes), scatter_indices(sizes, Spread::padded)});
  return counts().kernel_launches - before;
}

/// The real NVRTC compiles these kernels too.
struct Scatters : OnGpu {
  Scatters() { double_options().checks_with_nvrtc = true; }
};

TEST_CASE_METHOD(Scatters, "scatter_add into few rows on cuda gives the reference backend's sums", "[cuda]") {
  double_options().runs_backward = GENERATE(false, true);
  const int64_t pixels = scatter_size(32 << 16, 9001);
  for (const ScatterSizes& sizes :
       {ScatterSizes{1, 1, 1}, {pixels, 21, 1}, {pixels, 402, 1}, {700, 5, 3}, {scatter_size(16384, 300), 2, 70}})
    check_scatter(sizes, false);
  check_scatter({3000, 37, 2}, false, DType::float64);
}

TEST_CASE_METHOD(Scatters, "scatter_add into many rows on cuda gives the reference backend's sums", "[cuda]") {
  double_options().runs_backward = GENERATE(false, true);
  // One piece, one tile, one merge, and then more than one merge and more than one join of the pieces.
  for (const ScatterSizes& sizes : {ScatterSizes{1, 600, 2}, {100, 600, 3}, {2049, 3000, 5}, {33001, 40000, 2}}) {
    for (const bool is_read : {false, true}) check_scatter(sizes, is_read);
  }
  check_scatter({1500, 2000, 2}, true, DType::float64);
  if (!has_real_gpu()) return;
  for (const ScatterSizes& sizes : {ScatterSizes{6400, 10000, 128}, {16384, 10000, 1024}, {2000003, 3000000, 2}})
    check_scatter(sizes, true);
}

TEST_CASE_METHOD(OnGpu, "scatter_add on cuda gives the same bits in every run", "[cuda]") {
  const ScatterSizes sizes = {scatter_size(100000, 2500), GENERATE(7, 3000), scatter_size(64, 2)};
  const Tensors inputs = {test::seeded({sizes.indices, sizes.width}, 3), scatter_indices(sizes, Spread::padded)};
  const auto compiled = function(scatter_into(sizes, false));
  const Tensor first = to_host(compiled(inputs)[0]);
  for (size_t run = 0; run < share(10, 2, 1); ++run) {
    double_options().runs_backward = run % 2 == 0;
    CHECK(cpu_test::same_bits({to_host(compiled(inputs)[0])}, {first}));
  }
}

TEST_CASE_METHOD(OnGpu, "scatter_add on cuda refuses a bad index, with few rows and with many", "[cuda]") {
  const int rows = GENERATE(5, 900), bad = GENERATE(-1, 900);
  CHECK_THROWS_WITH(run_compiled(scatter_into({3, rows, 2}, true),
                                 {ops::ones({3, 2}), tensor({1, static_cast<double>(bad), 0}, DType::int32)}),
                    Says(format_text("index {} is out of range for {} rows", bad, rows)));
}

TEST_CASE_METHOD(OnGpu, "scatter_add on cuda takes few launches", "[cuda]") {
  if (lacks_double()) return;
  CHECK(scatter_launches({256, 21, 1}) == 1);
  CHECK(scatter_launches({100000, 21, 1}) == 2);
  CHECK(scatter_launches({16384, 10000, 1}) == 4);
}

Optimizer sparse_optimizer(const std::string& kind) {
  if (kind == "momentum") return SGD({.learning_rate = 0.1, .momentum = 0.9});
  if (kind == "loss_scale") return LossScaleOptimizer({SGD({.learning_rate = 0.1})});
  Config settings = Config::map({{"learning_rate", 0.1}});
  const size_t colon = kind.find(':');
  if (colon != std::string::npos) settings.set(kind.substr(colon + 1), 2);
  return Optimizer::from_config(Config::map({{kind.substr(0, colon), settings}}));
}

auto embedding_step(const Variable& table, const Optimizer& optimizer) {
  return function([=](const Tensor& indices) {
    const GradientTape tape;
    const Tensor loss = optimizer.scale_loss(ops::mean(ops::square(ops::gather(table, indices) + 2)) * 100);
    optimizer.apply(tape.gradients(loss, {table}), {table});
  });
}

Tensor trained_table(const ScatterSizes& sizes, const std::string& kind, const std::string& device) {
  const DeviceScope scope(device);
  const Variable table(test::seeded({sizes.rows, sizes.width}, 4));
  const auto step = embedding_step(table, sparse_optimizer(kind));
  // In the second step each index repeats. It does so only a few times, since the cpu's long sums are the less exact.
  for (const int64_t rows : {sizes.rows, sizes.indices / 8, sizes.rows - 1, sizes.rows - 2})
    step(scatter_indices({sizes.indices, rows, 1}, Spread::even, static_cast<uint32_t>(rows)));
  return to_host(table.read());
}

TEST_CASE_METHOD(OnGpu, "each optimizer steps an embedding on cuda as on the cpu", "[cuda]") {
  const std::string kind =
      GENERATE("SGD", "momentum", "Adam", "AdamW", "Adagrad", "Adadelta", "Adamax", "Nadam", "RMSprop", "Ftrl", "Lion",
               "Lamb", "Adafactor", "loss_scale", "Adam:clipnorm", "SGD:gradient_accumulation_steps");
  CAPTURE(kind);
  const ScatterSizes sizes = {scatter_size(6400, 70), scatter_size(10000, 600), scatter_size(128, 4)};
  CHECK(test::mismatch(trained_table(sizes, kind, "cuda"), trained_table(sizes, kind, "cpu"), 1e-5) == "");
}

TEST_CASE_METHOD(OnGpu, "a step that skips untouched rows of a large table on cuda agrees with the cpu", "[cuda]") {
  const std::string kind = GENERATE("SGD", "Adagrad", "loss_scale", "SGD:clipnorm");
  CAPTURE(kind);
  const ScatterSizes sizes = {scatter_size(6400, 40), scatter_size(100000, 1 << 14), 128};
  const int64_t replays = counts().graph_launches;
  CHECK(test::mismatch(trained_table(sizes, kind, "cuda"), trained_table(sizes, kind, "cpu"), 1e-5) == "");
  if (!has_real_gpu()) CHECK(counts().graph_launches - replays == 3);
}

TEST_CASE_METHOD(OnGpu, "an embedding's step on cuda has no room for a dense gradient", "[cuda]") {
  // Adadelta is left out: fusion stores the descent that two of its results share, whatever the gradient's kind.
  const std::string kind = GENERATE("SGD", "momentum", "Adam", "AdamW", "Adagrad", "Adamax", "Nadam", "Lion",
                                    "loss_scale", "Adam:clipnorm", "RMSprop", "Ftrl");
  CAPTURE(kind);
  const ScatterSizes sizes = {200, GENERATE(10000, 50000), 64};
  const Variable table(ops::zeros({sizes.rows, sizes.width}));
  CHECK(embedding_step(table, sparse_optimizer(kind)).prepare(scatter_indices(sizes, Spread::even)) <
        table.spec().bytes() / 10);
}

TEST_CASE_METHOD(Program, "two ranks on cuda exchange an embedding's rows, and match one process", "[cuda]") {
  if (lacks_double()) return;
  // A batch's shares have 3 and 2 rows, and the last one's 1 and 0.
  save_arrays(folder / "x.npy", ops::reshape(scatter_indices({48, 4096, 1}, Spread::padded), {16, 3}));
  save_arrays(folder / "y.npy", test::seeded({16, 1}, 5));
  folder.write("train.yaml", R"(
model:
  input: {shape: [3], dtype: int32}
  layers: [Embedding: {input_dim: 4096, output_dim: 16}, Flatten, Dense: {units: 1}]
compile: {optimizer: {SGD: {learning_rate: 0.2}}, loss: mse}
data: {train: {x: x.npy, y: y.npy}}
fit: {batch_size: 5, epochs: 2}
seed: 1
)");
  std::string log;
  const auto predictions = [&](const char* ranks, const std::string& turned_off) {
    fs::remove_all(folder / "run");
    const Outcome outcome = run({"LAMINA_TF32=0", "LAMINA_DOUBLE_LOG=1", "LAMINA_DOUBLE_DEVICES=2",
                                 "LAMINA_CUDA_OFF=" + turned_off, "LAMINA_CUDA_CACHE=" + double_folder() + "/cache"},
                                {"timeout", "600", test::source_path("tests/processes/on-ranks"), ranks, program_path(),
                                 "train", "train.yaml", "--output", "run", "--device", "cuda"});
    log = outcome.err;
    INFO(log.substr(log.size() - std::min<size_t>(log.size(), 2000)));
    REQUIRE(outcome.status == 0);
    return load_model(folder / "run/model.keras").predict(load_array(folder / "x.npy"))[0];
  };
  const Tensor expected = predictions("1", "");
  CHECK(test::mismatch(predictions("2", "nccl"), expected, 1e-5) == "");
#if __has_include(<nccl.h>)
  CHECK(test::mismatch(predictions("2", ""), expected, 1e-5) == "");
  CHECK_THAT(log, Says("captured sum over the ranks"));
  // The table has 262,144 bytes, and two slots of 9 indices and rows have 1,224.
  const std::string before_bytes = "sum over the ranks of ";
  for (size_t place = log.find(before_bytes); place != std::string::npos; place = log.find(before_bytes, place + 1))
    CHECK(std::stoi(log.substr(place + before_bytes.size(), 9)) < 2000);
#endif
}

}  // namespace
}  // namespace lamina::cuda_test
