#include <lamina/layers/dense.h>
#include <lamina/layers/merging.h>
#include <lamina/layers/pooling.h>

#include "pretrained/patch_encoder.h"
#include "pretrained/picture_processor.h"

namespace lamina::detail {
namespace {

bool is_with_registers(const Assembly& net) { return net.option<std::string>("model_type", "") != "dinov2"; }

int register_count(const Assembly& net) {
  return is_with_registers(net) && net.option("num_register_tokens", 4) != 0 ? net.count("num_register_tokens", 4) : 0;
}

/// One Dense gives the gate and the values, as the checkpoint stores them.
void use_swiglu(EncoderBlock& block, int intermediate_size) {
  const int half = (intermediate_size * 2 / 3 + 7) / 8 * 8;
  const std::string name = block.up.name();
  block.up = Dense({.units = 2 * half, .name = name});
  block.activation = [=](const Tensor& both) {
    const auto part = [&](const char* role, int start) {
      const Config range = Config::map({{"start", start}, {"stop", start + half}});
      return keras_op("GetItem", name + role, {both}, {{"key", Config::list({"...", range})}});
    };
    return keras_op("Multiply", name + "_gated",
                    {keras_op("Silu", name + "_silu", {part("_gate", 0)}), part("_values", half)});
  };
}

/// In the place of dropout, a part's result is scaled by channel, and may be dropped for whole rows.
void scale_part(Assembly& net, BlockResidual& part, const std::string& name, const std::string& stored) {
  part.steps = {[&net, name, stored](const Tensor& y) {
    const Layer scale = layer_scale(y.shape().back(), name + "_scale");
    const Tensor scaled = scale(y);
    net.bind(scale, 0, stored);
    const double rate = net.rate("drop_path_rate", 0);
    return rate > 0 ? Tensor(stochastic_depth(rate, name + "_drop_path")(scaled)) : scaled;
  }};
}

Encoded dinov2_encoder(Assembly& net) {
  PatchEncoder encoder(net, "BitImageProcessor",
                       {.patch_size = is_with_registers(net) ? 16 : 14,
                        .epsilon = 1e-6,
                        .registers = register_count(net),
                        .antialiases = is_with_registers(net)});
  const double ratio = net.option("mlp_ratio", 4.0);
  require(ratio > 0 && ratio <= 1024, "'mlp_ratio' must be above 0 and at most 1024, got {}.", ratio);
  const int intermediate_size = static_cast<int>(encoder.width() * ratio);
  const bool has_gates = net.option("use_swiglu_ffn", false);
  for (int i = 0; i < net.count("num_hidden_layers", 12); ++i) {
    EncoderBlock block = encoder.block(i, intermediate_size);
    if (has_gates) use_swiglu(block, intermediate_size);
    const std::string name = format_text("block_{}", i), at = format_text("encoder.layer.{}.", i);
    scale_part(net, block.around_attention, name + "_attention", at + "layer_scale1.lambda1");
    scale_part(net, block.around_feed_forward, name, at + "layer_scale2.lambda1");
    encoder.add(block, i,
                {.attention_norm = "norm1",
                 .up = has_gates ? "mlp.weights_in" : "mlp.fc1",
                 .down = has_gates ? "mlp.weights_out" : "mlp.fc2",
                 .norm = "norm2"});
  }
  return encoder.finish();
}

/// It reads the first token, and then the mean of the patches.
Head dinov2_head(Assembly& net, const Encoded& base) {
  const Tensor patches = token_range(base.tokens, "head_patches", 1 + register_count(net));
  const Tensor mean = GlobalAveragePooling1D({.name = "head_mean"})(patches);
  return {Concatenate({.name = "head_input"})({base.features, mean}), "classifier"};
}

}  // namespace

Family dinov2_family() { return {"dinov2", "dinov2.", "Dinov2", true, dinov2_encoder, dinov2_head, nullptr, true}; }

Family dinov2_with_registers_family() {
  return {"dinov2_with_registers",
          "dinov2_with_registers.",
          "Dinov2WithRegisters",
          true,
          dinov2_encoder,
          dinov2_head,
          nullptr,
          true};
}

}  // namespace lamina::detail
