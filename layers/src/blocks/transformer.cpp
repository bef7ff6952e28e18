#include <lamina/layers/core.h>
#include <lamina/layers/merging.h>
#include <lamina/layers/transformer.h>

#include "blocks/decoder_block.h"
#include "blocks/encoder_block.h"
#include "built_in/built_in.h"
#include "core/names.h"
#include "network/network_body.h"

namespace lamina {
namespace {

/// A Functional of sequences, whose layers are made when the number of features is known.
struct SequenceBlockBody : detail::NetworkBody {
  std::function<Tensor(const Tensor& x, const Shape& given)> make_calls;
  DTypePolicy policy;
  bool takes_heads = false;

  void build_many(const Specs& inputs) override {
    const int rank = inputs[0].rank();
    require(inputs.size() == 1 && (rank == 3 || (rank == 4 && takes_heads)) && inputs[0].shape.back().known(),
            "it takes one input of shape (batch, steps, features){}, got {}.",
            takes_heads ? " or (batch, steps, heads, features)" : "", inputs);
    const detail::DTypePolicyScope for_layers(policy);
    Shape shape(inputs[0].shape.begin() + 1, inputs[0].shape.end());
    shape[0] = unknown;
    const Tensor x = Input({.shape = shape, .dtype = inputs[0].dtype, .name = detail::state_of(*this).name + "_input"});
    connect({x}, {make_calls(x, inputs[0].shape)});
    set_layers(graph.layers);
    for (const Layer& layer : graph.layers) layer.set_trainable(trainable());
  }
};

template <class Options>
Layer make_sequence_block(Options options, const char* class_name,
                          Tensor (*make_calls)(const Options&, const Tensor&, const Shape&)) {
  check_options(options, class_name);
  options.name = detail::layer_name(options.name, class_name);
  const auto body = std::make_shared<SequenceBlockBody>();
  body->policy = options.dtype;
  body->takes_heads = std::same_as<Options, RotaryEmbeddingOptions>;
  body->make_calls = [=](const Tensor& x, const Shape& given) { return make_calls(options, x, given); };
  return detail::adopt_layer(body, "models", "Functional", options.name, options.trainable, DType::float32,
                             detail::traits_of<SequenceBlockBody>());
}

/// The position of each step of `x`, as (batch, steps).
Tensor positions_along(const Tensor& x, const std::string& name) {
  std::vector<Config> key = {"..."};
  key.resize(x.rank() - 1, 0);
  const Tensor steps = detail::keras_op("GetItem", name + "_steps", {x}, {{"key", Config::list(key)}});
  return detail::positions_of(steps, name + "_places");
}

Tensor add_positions(const PositionEmbeddingOptions& options, const Tensor& x, const Shape& given) {
  require(!given[1].known() || given[1] <= options.sequence_length,
          "its 'sequence_length' is {}, but its input has {} steps.", options.sequence_length, given[1]);
  const std::string& name = options.name;
  const Tensor positions = positions_along(x, name);
  const Embedding table({.input_dim = options.sequence_length,
                         .output_dim = static_cast<int>(int64_t{given.back()}),
                         .embeddings_initializer = options.initializer,
                         .name = name + "_table"});
  // By Keras 3's rule a sum has no mask unless both its terms have one.
  return Add({.keras2_masks = true, .name = name + "_sum"})({x, table(positions)});
}

Tensor encode_sequence(const TransformerEncoderOptions& options, const Tensor& x, const Shape& given) {
  return detail::EncoderBlock(options, given.back())(x);
}

Tensor rotate_sequence(const RotaryEmbeddingOptions& options, const Tensor& x, const Shape& given) {
  const std::string& name = options.name;
  std::vector<float> frequencies = detail::rotary_frequencies(given.back(), options.max_wavelength);
  for (float& frequency : frequencies) frequency /= static_cast<float>(options.scaling_factor);
  detail::RotaryTables tables = detail::rotary_tables(positions_along(x, name), frequencies, x.rank(), x.dtype(), name);
  // The change is added to the input by a layer, since that keeps the mask.
  tables.cos = detail::keras_op("Subtract", name + "_cos_less_one", {tables.cos, tensor(1, x.dtype())});
  return Add({.keras2_masks = true, .name = name + "_sum"})({x, detail::rotated(x, tables, name + "_change")});
}

Tensor decode_sequence(const TransformerDecoderOptions& options, const Tensor& x, const Shape& /*given*/) {
  const detail::DecoderBlock block(options, x.spec());
  if (!options.rotary) return block(x);
  const std::string name = options.name + "_rotary";
  const std::vector<float> frequencies = detail::rotary_frequencies(block.head_dim, options.rotary_max_wavelength);
  return block(x, detail::rotary_tables(positions_along(x, name), frequencies, 4, x.dtype(), name));
}

}  // namespace

PositionEmbedding::PositionEmbedding(const PositionEmbeddingOptions& options)
    : Layer(make_sequence_block(options, "PositionEmbedding", add_positions)) {}
TransformerEncoder::TransformerEncoder(const TransformerEncoderOptions& options)
    : Layer(make_sequence_block(options, "TransformerEncoder", encode_sequence)) {}
RotaryEmbedding::RotaryEmbedding(const RotaryEmbeddingOptions& options)
    : Layer(make_sequence_block(options, "RotaryEmbedding", rotate_sequence)) {}
TransformerDecoder::TransformerDecoder(const TransformerDecoderOptions& options)
    : Layer(make_sequence_block(options, "TransformerDecoder", decode_sequence)) {}

void detail::add_transformer_layers(Registry<Layer>& registry) {
  registry.add<PositionEmbeddingOptions>("PositionEmbedding",
                                         [](const auto& options) { return PositionEmbedding(options); });
  registry.add<RotaryEmbeddingOptions>("RotaryEmbedding", [](const auto& options) { return RotaryEmbedding(options); });
  registry.add<TransformerDecoderOptions>("TransformerDecoder",
                                          [](const auto& options) { return TransformerDecoder(options); });
  registry.add<TransformerEncoderOptions>("TransformerEncoder",
                                          [](const auto& options) { return TransformerEncoder(options); });
}

}  // namespace lamina
