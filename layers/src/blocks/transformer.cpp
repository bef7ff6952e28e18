#include <lamina/layers/core.h>
#include <lamina/layers/merging.h>
#include <lamina/layers/transformer.h>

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

  void build_many(const Specs& inputs) override {
    require(inputs.size() == 1 && inputs[0].rank() == 3 && inputs[0].shape.back().known(),
            "it takes one input of shape (batch, steps, features), got {}.", inputs);
    const detail::DTypePolicyScope for_layers(policy);
    const Tensor x = Input({.shape = {unknown, inputs[0].shape.back()},
                            .dtype = inputs[0].dtype,
                            .name = detail::state_of(*this).name + "_input"});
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
  body->make_calls = [=](const Tensor& x, const Shape& given) { return make_calls(options, x, given); };
  return detail::adopt_layer(body, "models", "Functional", options.name, options.trainable, DType::float32,
                             detail::traits_of<SequenceBlockBody>());
}

Tensor add_positions(const PositionEmbeddingOptions& options, const Tensor& x, const Shape& given) {
  require(!given[1].known() || given[1] <= options.sequence_length,
          "its 'sequence_length' is {}, but its input has {} steps.", options.sequence_length, given[1]);
  const std::string& name = options.name;
  const Tensor steps = detail::keras_op("GetItem", name + "_steps", {x}, {{"key", Config::list({"...", 0})}});
  const Embedding table({.input_dim = options.sequence_length,
                         .output_dim = static_cast<int>(int64_t{given.back()}),
                         .embeddings_initializer = options.initializer,
                         .name = name + "_table"});
  // By Keras 3's rule a sum has no mask unless both its terms have one.
  return Add({.keras2_masks = true, .name = name + "_sum"})({x, table(detail::positions_of(steps, name + "_places"))});
}

Tensor encode_sequence(const TransformerEncoderOptions& options, const Tensor& x, const Shape& given) {
  return detail::EncoderBlock(options, given.back())(x);
}

}  // namespace

PositionEmbedding::PositionEmbedding(const PositionEmbeddingOptions& options)
    : Layer(make_sequence_block(options, "PositionEmbedding", add_positions)) {}
TransformerEncoder::TransformerEncoder(const TransformerEncoderOptions& options)
    : Layer(make_sequence_block(options, "TransformerEncoder", encode_sequence)) {}

void detail::add_transformer_layers(Registry<Layer>& registry) {
  registry.add<PositionEmbeddingOptions>("PositionEmbedding",
                                         [](const auto& options) { return PositionEmbedding(options); });
  registry.add<TransformerEncoderOptions>("TransformerEncoder",
                                          [](const auto& options) { return TransformerEncoder(options); });
}

}  // namespace lamina
