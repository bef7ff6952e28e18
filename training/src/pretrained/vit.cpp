#include "pretrained/patch_encoder.h"

namespace lamina::detail {
namespace {

Encoded vit_encoder(Assembly& net) {
  PatchEncoder encoder(net, "ViTImageProcessor", {.patch_size = 16, .epsilon = 1e-12});
  for (int i = 0; i < net.count("num_hidden_layers", 12); ++i) {
    encoder.add(encoder.block(i, net.size("intermediate_size", 3072)), i,
                {.attention_norm = "layernorm_before",
                 .up = "intermediate.dense",
                 .down = "output.dense",
                 .norm = "layernorm_after"});
  }
  net.keep("pooler.dense.weight");
  net.keep("pooler.dense.bias");
  return encoder.finish();
}

Head vit_head(Assembly& /*net*/, const Encoded& base) { return {base.features, "classifier"}; }

}  // namespace

Family vit_family() { return {"vit", "vit.", "ViT", true, vit_encoder, vit_head}; }

}  // namespace lamina::detail
