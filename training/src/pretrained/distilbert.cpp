#include <lamina/layers/dense.h>

#include "pretrained/text_encoder.h"

namespace lamina::detail {
namespace {

double distilbert_dropout(const Assembly& net) { return net.rate("dropout", 0.1); }

/// With `sinusoidal_pos_embds`, the positions' vectors are stored like learned ones.
Encoded distilbert_encoder(Assembly& net) {
  constexpr double epsilon = 1e-12;
  const int width = net.size("dim", 768), positions = net.size("max_position_embeddings", 512);
  const TextEncoder text(net, width, positions, 0);
  Tensor x = text.embedded({text.words(30522), text.positions(positions_of(text.ids(), "positions"), positions)},
                           epsilon, distilbert_dropout(net));
  for (int i = 0; i < net.count("n_layers", 6); ++i) {
    EncoderBlock block = net.encoder_block({.intermediate_dim = net.size("hidden_dim", 3072),
                                            .num_heads = net.size("n_heads", 12),
                                            .dropout = distilbert_dropout(net),
                                            .attention_dropout = net.rate("attention_dropout", 0.1),
                                            .layer_norm_epsilon = epsilon,
                                            .name = format_text("block_{}", i)},
                                           width, "activation");
    block.around_attention.steps.clear();
    const BlockNames names = {.prefix = format_text("transformer.layer.{}.", i),
                              .query = "attention.q_lin",
                              .key = "attention.k_lin",
                              .value = "attention.v_lin",
                              .attention_output = "attention.out_lin",
                              .attention_norm = "sa_layer_norm",
                              .up = "ffn.lin1",
                              .down = "ffn.lin2",
                              .norm = "output_layer_norm"};
    x = net.add(block, names, x, text.attention_mask());
  }
  return text.finish(x);
}

Head distilbert_head(Assembly& net, const Encoded& base) {
  const Dense hidden({.units = net.size("dim", 768), .activation = "relu", .name = "pre_classifier"});
  return {with_dropout(net.add(hidden, "/pre_classifier", base.features), net.rate("seq_classif_dropout", 0.2),
                       "head_dropout"),
          "classifier"};
}

}  // namespace

Family distilbert_family() {
  return {"distilbert", "distilbert.", "DistilBert", false, distilbert_encoder, distilbert_head, distilbert_dropout};
}

}  // namespace lamina::detail
