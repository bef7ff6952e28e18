#include <lamina/layers/dense.h>

#include "pretrained/text_encoder.h"

namespace lamina::detail {
namespace {

Encoded roberta_encoder(Assembly& net) {
  const int positions = net.size("max_position_embeddings", 512), pad_id = net.option("pad_token_id", 1);
  if (pad_id < 0 || pad_id + 1 >= positions)
    refuse_at(net.config().where(), "a 'pad_token_id' of {} leaves none of its {} positions.", pad_id, positions);
  const TextEncoder text(net, net.size("hidden_size", 768), positions - pad_id - 1, pad_id);
  // Positions begin after the pad id, which is also the position of each pad token.
  const Tensor counts = keras_op("NotEqual", "has_position", {text.ids(), tensor(pad_id)});
  const Tensor so_far = keras_op("Cumsum", "positions_count", {counts}, {{"axis", 1}});
  const Tensor places = keras_op("Add", "positions",
                                 {keras_op("Where", "positions_offset", {counts, so_far, tensor(0)}), tensor(pad_id)});
  const Tensor words = text.words(50265);
  return bert_layers(net, text, words, text.positions(places, positions));
}

Head roberta_head(Assembly& net, const Encoded& base) {
  const Dense hidden({.units = net.size("hidden_size", 768), .activation = "tanh", .name = "pre_classifier"});
  const double rate = bert_head_dropout(net);
  const Tensor x = net.add(hidden, "/classifier.dense", with_dropout(base.features, rate, "features_dropout"));
  return {with_dropout(x, rate, "head_dropout"), "classifier.out_proj"};
}

}  // namespace

Family roberta_family() {
  return {"roberta", "roberta.", "Roberta", false, roberta_encoder, roberta_head, bert_head_dropout};
}

}  // namespace lamina::detail
