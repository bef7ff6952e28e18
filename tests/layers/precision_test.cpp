// Layers under the mixed policies.

#include <lamina/graph/device.h>
#include <lamina/graph/function.h>
#include <lamina/graph/gradient.h>
#include <lamina/graph/internal/ops.h>
#include <lamina/io/yaml.h>
#include <lamina/layers/dense.h>
#include <lamina/layers/internal/core.h>

#include "../support/catch.h"
#include "../support/lambda_layer.h"
#include "../support/tensors.h"
#include "core/layer_state.h"
#include "layer_cases.h"

namespace lamina::test {
namespace {

using detail::Precision;

Layer layer_of(const std::string& yaml) { return Layer::from_config(parse_yaml(yaml)); }

TEST_CASE("each built-in layer rounds its outputs, keeps float32 weights and hands its policy on", "[precision]") {
  const LayerCase& each = GENERATE(from_range(layer_cases()));
  CAPTURE(each.yaml);
  const DTypePolicy policy = "mixed_bfloat16";
  Config config;
  {
    const detail::DTypePolicyScope scope(policy);
    config = layer_of(each.yaml).config();
  }
  const Layer layer = Layer::from_config(config);
  Tensors batch;
  for (Shape shape : each.inputs) {
    shape.insert(shape.begin(), 2);
    batch.push_back(seeded(shape, batch.size()));
  }
  const Tensors eager = layer(batch);
  const Tensors compiled = function([&](const Tensors& x) -> Tensors { return layer(x); })(batch);
  for (const Tensors& outputs : {eager, compiled}) {
    for (const Tensor& output : outputs) CHECK(mismatch(detail::rounded(output, policy.precision()), output) == "");
  }
  // Another order of a sum in float32 can move a value to its neighbour.
  CHECK(mismatch(compiled, eager, 0x1p-7) == "");
  for (const Variable& weight : layer.trainable_weights()) CHECK(weight.dtype() == DType::float32);
  for (const detail::LayerVariables& inner : detail::variables_by_path(layer)) {
    if (inner.layer.class_name() != "Sequential")
      CHECK(detail::state_of(inner.layer).dtype.config() == policy.config());
  }
}

TEST_CASE("a layer rounds by its own policy, whatever is around it", "[precision]") {
  // 257 lies between bfloat16's 256 and 258.
  const Tensor x = tensor({{1}});
  const auto dense = [](DTypePolicy policy) {
    return Dense({.units = 1, .kernel_initializer = initializers::Constant({257}), .dtype = policy});
  };
  const Layer plain = dense("float32"), mixed = dense("mixed_bfloat16");
  CHECK(mixed(x).item<float>() == 256);
  CHECK(mixed.weights()[0].item<float>() == 257);

  const detail::DTypePolicyScope scope("mixed_bfloat16");
  CHECK(lambda_layer("outer", [&](const Tensor& in) { return plain(in) - 256; }, {plain})(x).item<float>() == 1);
  CHECK(lambda_layer("shift", [](const Tensor& in) { return in - 256; })(tensor({{257}})).item<float>() == 0);
}

TEST_CASE("a layer rounds alike when it is called directly and in a function", "[precision]") {
  // That backend decomposes fused ops into products, which the layer's policy must not reach.
  const DeviceScope device("reference");
  const detail::DTypePolicyScope scope("mixed_bfloat16");
  const Layer layer = layer_of(GENERATE("LSTM: {units: 8}", "MultiHeadAttention: {num_heads: 2, key_dim: 5}"));
  const Tensors x(layer.class_name() == "LSTM" ? 1 : 2, seeded({3, 7, 5}, 1));
  const Tensors eager = layer(x);
  CHECK(mismatch(function([&](const Tensors& in) -> Tensors { return layer(in); })(x), eager) == "");
}

TEST_CASE("sublayers take their owner's policy, not the default one", "[precision]") {
  const detail::DTypePolicyScope scope("mixed_float16");
  const Layer layer = layer_of(
      GENERATE("LSTM: {units: 2, dtype: float32}", "MultiHeadAttention: {num_heads: 1, key_dim: 2, dtype: float32}"));
  layer(Tensors(layer.class_name() == "LSTM" ? 1 : 2, seeded({1, 2, 3}, 1)));
  REQUIRE_FALSE(layer.layers().empty());
  for (const Layer& inner : layer.layers()) CHECK(detail::state_of(inner).dtype.precision() == Precision::full);
}

TEST_CASE("set_dtype_policy holds for the layers that are made after it", "[precision]") {
  const Dense before({.units = 1});
  set_dtype_policy("mixed_float16");
  const Dense after({.units = 1});
  set_dtype_policy("float32");
  CHECK(before.config().arguments().at("dtype") == Config("float32"));
  CHECK(after.config().arguments().at("dtype") == Config("mixed_float16"));
  CHECK_THROWS_WITH(set_dtype_policy("int32"), Says("floating-point"));
}

TEST_CASE("initializers, statistics and penalties are not rounded", "[precision]") {
  const std::string arguments = "units: 4, kernel_initializer: {Orthogonal: {seed: 1}}, dtype: ";
  const auto kernel_after_a_step = [&](const std::string& policy) {
    set_random_seed(1);
    const Layer layer = layer_of(
        format_text("SpectralNormalization: {{layer: {{Dense: {{{}{}}}}}, dtype: {}}}", arguments, policy, policy));
    layer(seeded({2, 3}, 1), {.training = true});
    return layer.weights()[0].read();
  };
  CHECK(mismatch(kernel_after_a_step("mixed_bfloat16"), kernel_after_a_step("float32")) == "");

  const Layer penalized = layer_of("ActivityRegularization: {l1: 1, dtype: mixed_bfloat16}");
  penalized(tensor({{256, 1}}));
  CHECK(penalized.losses().at(0).item<float>() == 257);
}

TEST_CASE("rounding keeps masks, logits, ids and sparse gradients", "[precision]") {
  const detail::DTypePolicyScope scope("mixed_bfloat16");
  const Tensor masked = layer_of("Masking: {mask_value: -999.9}")(tensor({{{-999.9}, {1}}}));
  for (const char* activation : {"softmax", "sigmoid"}) {
    const Tensor y = layer_of("Dropout: {rate: 0.5}")(Dense({.units = 2, .activation = activation})(masked));
    REQUIRE(y.mask().defined());
    CHECK(y.mask().to_vector<float>() == std::vector<float>{0, 1});
    CHECK(detail::logits_of(y, activation).defined());
  }

  const Layer embedding = layer_of("Embedding: {input_dim: 300, output_dim: 1}");
  const GradientTape tape;
  const Tensor vectors = embedding(tensor({{257}}));
  const std::optional<SparseRows> gradient = sparse_rows(tape.gradient(vectors, embedding.weights()[0]));
  REQUIRE(gradient.has_value());
  CHECK(gradient->indices.item<int>() == 257);
}

TEST_CASE("LayerNormalization takes values that float16 cannot hold", "[precision]") {
  const Tensor y = layer_of("LayerNormalization: {dtype: mixed_float16}")(tensor({{1e5, 3e5}}));
  CHECK(mismatch(y, tensor({{-1, 1}})) == "");
}

TEST_CASE("Keras's cast to 16 bits rounds", "[precision]") {
  const Layer model = layer_of("Functional: {input: {shape: [1]}, layers: [ops.Cast: {dtype: bfloat16}]}");
  CHECK(model(tensor({{257}})).item<float>() == 256);
}

}  // namespace
}  // namespace lamina::test
