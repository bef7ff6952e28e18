#include <lamina/io/yaml.h>
#include <lamina/layers/core.h>
#include <lamina/layers/pooling.h>
#include <lamina/layers/transformer.h>
#include <lamina/training/model.h>

#include <cmath>

#include "../support/catch.h"
#include "../support/scratch.h"
#include "../support/tensors.h"

namespace lamina::test {
namespace {

TEST_CASE("PositionEmbedding adds the first rows of its table", "[transformer]") {
  const PositionEmbedding positions({.sequence_length = 3});
  const Tensor x = tensor({{{1}, {2}}, {{3}, {4}}}, DType::float32);
  positions(x);
  positions.weights().at(0).assign(tensor({{10}, {20}, {30}}, DType::float32));
  CHECK(mismatch(positions(x), tensor({{{11}, {22}}, {{13}, {24}}})) == "");
  CHECK_THROWS_WITH(PositionEmbedding({.sequence_length = 1})(x), Says("'sequence_length' is 1, but its input has 2"));
}

TEST_CASE("TransformerEncoder normalizes before or after each part", "[transformer]") {
  const bool is_first = GENERATE(false, true);
  const TransformerEncoder block({.intermediate_dim = 3, .num_heads = 2, .normalize_first = is_first, .name = "b"});
  const Tensor x = seeded({2, 3, 4}, 1);
  block(x);
  uint64_t seed = 1;
  for (const Variable& weight : block.weights()) weight.assign(seeded(weight.shape(), ++seed));
  CHECK(block.count_params() == 4 * 20 + 2 * 8 + 15 + 16);

  std::map<std::string, Layer> parts;
  for (const Layer& layer : block.layers()) parts[layer.name()] = layer;
  const auto attend = [&](const Tensor& y) -> Tensor { return parts.at("b_attention")({y, y}); };
  const auto feed = [&](const Tensor& y) { return parts.at("b_down")(parts.at("b_up")(y)); };
  const Layer first_norm = parts.at("b_attention_norm"), second_norm = parts.at(is_first ? "b_norm" : "b_output");
  const Tensor y = is_first ? x + attend(first_norm(x)) : first_norm(x + attend(x));
  CHECK(mismatch(block(x), is_first ? y + feed(second_norm(y)) : second_norm(y + feed(y)), 1e-5) == "");
  CHECK_THROWS_WITH(TransformerEncoder({.intermediate_dim = 3, .num_heads = 3})(x), Says("evenly among 3 heads"));
}

TEST_CASE("padding changes nothing behind transformer layers, also after saving", "[transformer]") {
  const Model model(Network::from_config(parse_yaml(R"(
input: {shape: [null], dtype: int32}
layers:
  - Embedding: {input_dim: 6, output_dim: 4, mask_zero: true}
  - PositionEmbedding: {sequence_length: 8}
  - TransformerEncoder: {intermediate_dim: 5, num_heads: 2, dropout: 0.5}
  - TransformerEncoder: {intermediate_dim: 5, num_heads: 1, normalize_first: true, trainable: false}
  - GlobalAveragePooling1D
)")));
  CHECK(model.get_layer("transformer_encoder_1").trainable_weights().empty());
  const Tensor padded = tensor({{3, 1, 4, 0, 0}}, DType::int32);
  const Tensor wanted = model(tensor({{3, 1, 4}}, DType::int32));
  CHECK(mismatch(model(padded), wanted, 1e-5) == "");
  const Scratch folder;
  model.save(folder / "model.keras");
  CHECK(mismatch(load_model(folder / "model.keras")(padded), wanted, 1e-5) == "");
}

TEST_CASE("RotaryEmbedding turns each pair by an angle that grows with the step", "[transformer]") {
  // The pairs are the features 0 and 2, at 1/2 for each step, and 1 and 3, at 1/8.
  const RotaryEmbeddingOptions options = {.max_wavelength = 16, .scaling_factor = 2};
  const Tensor x = ops::broadcast_to(tensor({1, 0, 0, 3}, DType::float32), {1, 3, 4});
  std::vector<float> turned;
  for (const float step : {0.0F, 1.0F, 2.0F})
    turned.insert(turned.end(),
                  {std::cos(step / 2), -3 * std::sin(step / 8), std::sin(step / 2), 3 * std::cos(step / 8)});
  CHECK(mismatch(RotaryEmbedding(options)(x), tensor(turned, {1, 3, 4}), 1e-5) == "");
  CHECK(mismatch(RotaryEmbedding(options)(ops::expand_dims(x, 2)), tensor(turned, {1, 3, 1, 4}), 1e-5) == "");
  CHECK_THROWS_WITH(RotaryEmbedding()(seeded({1, 2, 3}, 1)), Says("an even number, got 3"));
}

TEST_CASE("a language model sees no later token and keeps its mask, also after saving", "[transformer]") {
  const std::string options = GENERATE("dropout: 0.5", "num_key_value_heads: 1, gated: true, normalization: rms",
                                       "rotary: true, head_dim: 6, dropout: 0.5, normalize_first: true");
  const Model built(Network::from_config(parse_yaml(R"(
input: {shape: [null], dtype: int32}
layers:
  - ReversibleEmbedding: {input_dim: 6, output_dim: 4, mask_zero: true, name: words}
  - RotaryEmbedding
  - TransformerDecoder: {intermediate_dim: 5, num_heads: 2, name: block, )" +
                                                    options + R"(}
  - Reuse: {layer: words, call: {reverse: true}, name: logits}
outputs: [block, logits]
)")));
  const Scratch folder;
  built.save(folder / "model.keras");
  const Tensor wanted = built({tensor({{3, 1}}, DType::int32)})[1];
  for (const Model& model : {built, load_model(folder / "model.keras")}) {
    const Tensors outputs = model({tensor({{3, 1, 4, 0}}, DType::int32)});
    CHECK(outputs[0].mask().to_vector<int>() == std::vector{1, 1, 1, 0});
    CHECK(mismatch(ops::slice(outputs[1], {.axis = 1, .stop = 2}), wanted, 1e-5) == "");
  }
}

TEST_CASE("TransformerDecoder attends to no masked step in front, also after saving", "[transformer]") {
  const std::string norm = GENERATE("layer", "rms"), is_first = GENERATE("false", "true");
  const std::string is_rotary = GENERATE("false", "true");
  const Model built(Network::from_config(parse_yaml(format_text(R"(
input: {{shape: [null], dtype: int32}}
layers:
  - Embedding: {{input_dim: 6, output_dim: 4, mask_zero: true, embeddings_initializer: he_normal}}
  - TransformerDecoder: {{intermediate_dim: 5, num_heads: 2, normalization: {}, normalize_first: {}, rotary: {}}}
  - GlobalAveragePooling1D
)",
                                                                norm, is_first, is_rotary))));
  const Scratch folder;
  built.save(folder / "model.keras");
  const Tensor wanted = built(tensor({{3, 1, 4}}, DType::int32));
  for (const Model& model : {built, load_model(folder / "model.keras")})
    CHECK(mismatch(model(tensor({{0, 0, 3, 1, 4}}, DType::int32)), wanted, 1e-5) == "");
}

TEST_CASE("TransformerDecoder refuses what it cannot build", "[transformer]") {
  const auto built = [](const TransformerDecoderOptions& options) {
    TransformerDecoder{options}(seeded({1, 2, 4}, 1));
  };
  CHECK_THROWS_WITH(built({.intermediate_dim = 3, .num_heads = 3}), Says("evenly among 3 heads"));
  CHECK_THROWS_WITH(built({.intermediate_dim = 3, .num_heads = 4, .num_key_value_heads = 3}), Says("3 heads of keys"));
  CHECK_THROWS_WITH(built({.intermediate_dim = 3, .num_heads = 2, .attention_dropout = 0.1, .rotary = true}),
                    Says("has no 'attention_dropout'"));
}

TEST_CASE("ReversibleEmbedding uses its adapted vectors in both directions", "[transformer]") {
  const ReversibleEmbedding words({.input_dim = 3, .output_dim = 2, .lora_rank = 1});
  const Tensor all = tensor({0, 1, 2}, DType::int32), x = seeded({4, 2}, 1);
  words(all);
  uint64_t seed = 1;
  for (const Variable& weight : words.weights()) weight.assign(seeded(weight.shape(), ++seed));
  const CallArgs reverse = {.keywords = {{"reverse", true}}};
  CHECK(mismatch(words(x, reverse), ops::matmul(x, ops::transpose(words(all))), 1e-5) == "");
  CHECK_THROWS_WITH(words(all, reverse), Says("in reverse it takes vectors of 2 features"));
}

TEST_CASE("ops.Cumsum sums along an axis", "[transformer]") {
  const auto summed = [](const char* dtype, const char* axis, const Tensor& x) {
    return Network::from_config(parse_yaml(
        format_text("{{input: {{shape: [3], dtype: {}}}, layers: [ops.Cumsum: {{axis: {}}}]}}", dtype, axis)))(x);
  };
  const Tensor x = tensor({{1, 0, 2}, {4, 8, 0}}, DType::int32);
  CHECK(mismatch(summed("int32", "1", x), tensor({{1, 1, 3}, {4, 12, 12}}, DType::int32)) == "");
  CHECK(mismatch(summed("int32", "0", x), tensor({{1, 0, 2}, {5, 8, 2}}, DType::int32)) == "");
  CHECK(mismatch(summed("bool", "-1", x > 0), tensor({{1, 1, 2}, {1, 2, 2}}, DType::int32)) == "");
}

}  // namespace
}  // namespace lamina::test
