// Kernels in int8 and in bfloat16, as a C++ caller meets them.

#include <lamina/graph/function.h>
#include <lamina/graph/gradient.h>
#include <lamina/graph/internal/narrow_storage.h>
#include <lamina/graph/math_ops.h>
#include <lamina/layers/attention.h>
#include <lamina/layers/core.h>
#include <lamina/layers/dense.h>
#include <lamina/training/model.h>

#include <limits>

#include "../support/catch.h"
#include "../support/tensors.h"

namespace lamina::test {
namespace {

Tensor rounded_to_int8(const Tensor& x, int axis) {
  const Tensor scale = 127 / (ops::max(ops::abs(x), {.axis = axis, .keepdims = true}) + 1e-7);
  return ops::round(x * scale) / scale;
}

std::vector<DType> types_of(const Layer& layer) {
  std::vector<DType> types;
  for (const Variable& weight : layer.weights()) types.push_back(weight.dtype());
  return types;
}

TEST_CASE("a function that was compiled before quantize computes in int8 afterwards", "[quantization]") {
  const DType dtype = GENERATE(DType::float32, DType::float64);
  const Dense dense({.units = 3, .dtype = dtype});
  const Tensor x = seeded({4, 5}, 1, -1, 1, dtype);
  const auto compiled = function([&](const Tensor& rows) { return dense(rows); });
  compiled(x);
  const Tensor kernel = rounded_to_int8(dense.weights()[0], 0);
  dense.quantize("int8");
  CHECK(mismatch(compiled(x), ops::matmul(rounded_to_int8(x, 1), kernel), 1e-6) == "");
  CHECK(types_of(dense) == std::vector{dtype, DType::int8, dtype});
  CHECK(dense.trainable_weights().size() == 1);

  GradientTape tape;
  const Tensor sum = ops::sum(dense(x));
  CHECK(mismatch(tape.gradient(sum, x)[0], ops::sum(kernel, {.axis = 1}), 1e-6) == "");
}

TEST_CASE("a kernel that is rounded in pieces gets the values of the whole", "[quantization]") {
  const Dense dense({.units = 700, .use_bias = false});
  dense(ops::zeros({1, 500}));
  const Tensor expected = rounded_to_int8(dense.weights()[0], 0);
  dense.quantize("int8");
  CHECK(mismatch(dense.weights()[0] / dense.weights()[1], expected) == "");

  const Embedding table({.input_dim = 700, .output_dim = 500});
  const Tensor ids = tensor({0, 523, 524, 699}, DType::int32), vectors = table(ids);
  table.quantize("int8");
  CHECK(mismatch(table(ids), rounded_to_int8(vectors, 1), 1e-7) == "");
}

TEST_CASE("a refusal to quantize leaves every layer as it was", "[quantization]") {
  const Sequential model({Input({.shape = {2}}), Dense({.units = 2}), Dense({.units = 2, .name = "last"})});
  model.get_layer("last").weights()[0].assign(std::numeric_limits<double>::infinity());
  CHECK_THROWS_WITH(model.quantize("int8"), Catch::Contains("'last': its kernel holds NaN or infinity"));
  CHECK(types_of(model) == std::vector(4, DType::float32));
  CHECK_THROWS_WITH(Dense({.units = 2}).quantize("int8"), Catch::Contains("no weights to quantize yet"));
}

TEST_CASE("a clone is quantized as its original is, which no config can say of one projection", "[quantization]") {
  const Tensor x = Input({.shape = {3, 4}});
  const MultiHeadAttention attention({.num_heads = 2, .key_dim = 2});
  const Model model(x, attention({x, x}));
  attention.layers()[1].quantize("int8");
  const Model clone = clone_model(model);
  CHECK(types_of(clone) == types_of(model));
  clone.set_weights(model.get_weights());
  CHECK(mismatch(clone(seeded({2, 3, 4}, 1)), model(seeded({2, 3, 4}, 1))) == "");
}

TEST_CASE("a kernel in bfloat16 is widened by a thaw or a write, and then trains in 32 bits", "[quantization]") {
  const Dense dense({.units = 3, .use_bias = false});
  const Sequential model({Input({.shape = {5}}), dense});
  const Variable kernel = dense.weights()[0];
  const Tensor x = seeded({4, 5}, 1), first = kernel;
  const Tensor narrow = ops::cast(ops::cast(first, DType::bfloat16), DType::float32);
  CHECK_THROWS_WITH(model.quantize("bfloat16"), Catch::Contains("only frozen kernels"));
  model.set_trainable(false);
  for (int round = 0; round < 2; ++round) {
    kernel.assign(first);
    CHECK(mismatch(Tensor(model.predict(x)), ops::matmul(x, first), 1e-6) == "");
    model.quantize("bfloat16");
    CHECK(detail::stored_value(kernel).dtype() == DType::bfloat16);
    CHECK(mismatch(kernel, narrow) == "");
    CHECK(mismatch(Tensor(model.predict(x)), ops::matmul(x, narrow), 1e-6) == "");
  }

  model.set_trainable(true);
  model.compile({.optimizer = SGD({.learning_rate = 1e-4}), .loss = "mse"});
  model.train_on_batch(x, ops::zeros({4, 3}));
  const Tensor gradient = ops::matmul(ops::transpose(x), ops::matmul(x, narrow)) * (2.0 / 12);
  CHECK(mismatch(kernel, narrow - gradient * 1e-4, 1e-7) == "");
}

}  // namespace
}  // namespace lamina::test
