#include <lamina/layers/dense.h>

#include "pretrained/text_encoder.h"

namespace lamina::detail {
namespace {

Encoded bert_encoder(Assembly& net) {
  const int positions = net.size("max_position_embeddings", 512);
  const TextEncoder text(net, net.size("hidden_size", 768), positions, 0);
  const Tensor words = text.words(30522);
  return bert_layers(net, text, words, text.positions(positions_of(text.ids(), "positions"), positions));
}

Head bert_head(Assembly& net, const Encoded& base) {
  const Dense pooler({.units = net.size("hidden_size", 768), .activation = "tanh", .name = "pooler"});
  return {with_dropout(net.add(pooler, "pooler.dense", base.features), bert_head_dropout(net), "head_dropout"),
          "classifier"};
}

}  // namespace

Encoded bert_layers(Assembly& net, const TextEncoder& text, const Tensor& words, const Tensor& positions) {
  net.require_option("position_embedding_type", "absolute");
  const double dropout = net.rate("hidden_dropout_prob", 0.1), epsilon = net.option("layer_norm_eps", 1e-12);
  Tensor x = text.embedded({words, text.token_types(net.size("type_vocab_size", 2)), positions}, epsilon, dropout);
  for (int i = 0; i < net.count("num_hidden_layers", 12); ++i) {
    const EncoderBlock block = net.encoder_block({.intermediate_dim = net.size("intermediate_size", 3072),
                                                  .num_heads = net.size("num_attention_heads", 12),
                                                  .dropout = dropout,
                                                  .attention_dropout = net.rate("attention_probs_dropout_prob", 0.1),
                                                  .layer_norm_epsilon = epsilon,
                                                  .name = format_text("block_{}", i)},
                                                 net.size("hidden_size", 768), "hidden_act");
    const BlockNames names = {.prefix = format_text("encoder.layer.{}.", i),
                              .query = "attention.self.query",
                              .key = "attention.self.key",
                              .value = "attention.self.value",
                              .attention_output = "attention.output.dense",
                              .attention_norm = "attention.output.LayerNorm",
                              .up = "intermediate.dense",
                              .down = "output.dense",
                              .norm = "output.LayerNorm"};
    x = net.add(block, names, x, text.attention_mask());
  }
  net.keep("pooler.dense.weight");
  net.keep("pooler.dense.bias");
  return text.finish(x);
}

double bert_head_dropout(const Assembly& net) {
  return net.rate("classifier_dropout", net.rate("hidden_dropout_prob", 0.1));
}

Family bert_family() { return {"bert", "bert.", "Bert", false, bert_encoder, bert_head, bert_head_dropout}; }

}  // namespace lamina::detail
