#include "blocks/encoder_block.h"

#include <lamina/layers/attention.h>
#include <lamina/layers/dense.h>
#include <lamina/layers/dropout.h>
#include <lamina/layers/merging.h>
#include <lamina/layers/normalization.h>

#include "built_in/applications.h"
#include "keras_ops/keras_ops.h"

namespace lamina::detail {

Tensor BlockResidual::operator()(const Tensor& x, const BlockStep& part) const {
  Tensor result = part(normalizes_first ? norm(x) : x);
  for (const BlockStep& step : steps) result = step(result);
  const Tensor total = sum({x, result});
  return normalizes_first ? total : norm(total);
}

std::pair<BlockResidual, BlockResidual> block_residuals(const std::string& name, bool normalizes_first, double dropout,
                                                        const std::function<Layer(const std::string&)>& make_sum,
                                                        const std::function<Layer(const std::string&)>& make_norm) {
  const auto residual = [&](const std::string& prefix, const char* sum, const char* norm) {
    BlockResidual made = {normalizes_first, {}, make_sum(prefix + sum), make_norm(prefix + norm)};
    if (dropout > 0) made.steps.emplace_back(Dropout({.rate = dropout, .name = prefix + "_dropout"}));
    return made;
  };
  return {residual(name + "_attention", "_sum", "_norm"),
          residual(name, normalizes_first ? "_output" : "_sum", normalizes_first ? "_norm" : "_output")};
}

EncoderBlock::EncoderBlock(const TransformerEncoderOptions& options, int64_t width) {
  require(width % options.num_heads == 0, "its {} features cannot be shared evenly among {} heads.", width,
          options.num_heads);
  const std::string& name = options.name;
  attention = MultiHeadAttention({.num_heads = options.num_heads,
                                  .key_dim = static_cast<int>(width / options.num_heads),
                                  .dropout = options.attention_dropout.value_or(options.dropout),
                                  .name = name + "_attention"});
  up = Dense({.units = options.intermediate_dim, .activation = options.activation, .name = name + "_up"});
  down = Dense({.units = static_cast<int>(width), .name = name + "_down"});
  std::tie(around_attention, around_feed_forward) = block_residuals(
      name, options.normalize_first, options.dropout, [](const std::string& sum) { return Add({.name = sum}); },
      [&](const std::string& norm) {
        return LayerNormalization({.epsilon = options.layer_norm_epsilon, .name = norm});
      });
}

Tensor EncoderBlock::operator()(const Tensor& x, const Tensor& attention_mask) const {
  const Tensor attended = around_attention(x, [&](const Tensor& input) -> Tensor {
    return attention({input, input}, {.attention_mask = attention_mask});
  });
  return around_feed_forward(attended,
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
