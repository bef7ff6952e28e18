#include <lamina/io/yaml.h>
#include <lamina/layers/core.h>
#include <lamina/layers/pooling.h>
#include <lamina/layers/transformer.h>
#include <lamina/training/model.h>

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
