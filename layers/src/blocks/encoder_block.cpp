#include "blocks/encoder_block.h"

#include <lamina/layers/attention.h>
#include <lamina/layers/dense.h>
#include <lamina/layers/dropout.h>
#include <lamina/layers/merging.h>
#include <lamina/layers/normalization.h>

#include "built_in/applications.h"
#include "keras_ops/keras_ops.h"

namespace lamina::detail {

EncoderBlock::EncoderBlock(const TransformerEncoderOptions& options, int64_t width)
    : normalizes_first(options.normalize_first) {
  require(width % options.num_heads == 0, "its {} features cannot be shared evenly among {} heads.", width,
          options.num_heads);
  const std::string& name = options.name;
  attention = MultiHeadAttention({.num_heads = options.num_heads,
                                  .key_dim = static_cast<int>(width / options.num_heads),
                                  .dropout = options.attention_dropout.value_or(options.dropout),
                                  .name = name + "_attention"});
  up = Dense({.units = options.intermediate_dim, .activation = options.activation, .name = name + "_up"});
  down = Dense({.units = static_cast<int>(width), .name = name + "_down"});
  const auto part = [&](const std::string& prefix, const std::string& sum, const std::string& norm) {
    Part made = {{}, Add({.name = sum}), LayerNormalization({.epsilon = options.layer_norm_epsilon, .name = norm})};
    if (options.dropout > 0) made.steps.emplace_back(Dropout({.rate = options.dropout, .name = prefix + "_dropout"}));
    return made;
  };
  around_attention = part(name + "_attention", name + "_attention_sum", name + "_attention_norm");
  around_feed_forward =
      normalizes_first ? part(name, name + "_output", name + "_norm") : part(name, name + "_sum", name + "_output");
}

Tensor EncoderBlock::operator()(const Tensor& x, const Tensor& attention_mask) const {
  const auto with_residual = [&](const Part& part, const Tensor& input, const auto& compute) -> Tensor {
    Tensor result = compute(normalizes_first ? part.norm(input) : input);
    for (const Step& step : part.steps) result = step(result);
    const Tensor sum = part.sum({input, result});
    return normalizes_first ? sum : part.norm(sum);
  };
  const Tensor attended = with_residual(around_attention, x, [&](const Tensor& input) -> Tensor {
    return attention({input, input}, {.attention_mask = attention_mask});
  });
  return with_residual(around_feed_forward, attended,
                       [&](const Tensor& input) { return down(activation ? activation(up(input)) : up(input)); });
}

Tensor keras_op(const std::string& op, const std::string& name, const Tensors& inputs,
                const std::vector<Config::Entry>& arguments) {
  Config all = Config::map(arguments);
  all.set("name", name);
  return make_keras_op(std::string(keras_op_prefix) + op, all)(inputs);
}

Layer layer_scale(int64_t channels, const std::string& name) {
  return make_application_layer("LayerScale", Config::map({{"projection_dim", channels}, {"name", name}}))
      .value_or(Layer());
}

Layer stochastic_depth(double rate, const std::string& name) {
  return make_application_layer("StochasticDepth", Config::map({{"drop_path_rate", rate}, {"name", name}}))
      .value_or(Layer());
}

Tensor positions_of(const Tensor& steps, const std::string& name) {
  const Tensor ones = keras_op("OnesLike", name + "_ones", {steps}, {{"dtype", "bool"}});
  return keras_op("Subtract", name, {keras_op("Cumsum", name + "_count", {ones}, {{"axis", 1}}), tensor(1)});
}

}  // namespace lamina::detail
