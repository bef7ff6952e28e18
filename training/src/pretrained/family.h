#pragma once

// A family is an architecture that config.json names. Its file builds the layers, and names each weight's tensor.

#include "pretrained/assembly.h"

namespace lamina::detail {

struct Encoded {
  Tensor input;
  /// The state of each token or place, and one vector for each row, from layers named "tokens" and "features".
  Tensor tokens, features;
  /// Adds the head that predicts each next token. It is empty unless the checkpoint has one.
  std::function<Tensor()> logits = {};
};

/// A head up to its last Dense, which is the same in all families.
struct Head {
  Tensor input;
  /// That Dense's name in the checkpoint.
  std::string module;
  bool has_bias = true;
};

struct Family {
  const char* model_type;
  /// What the names of the base's tensors begin with where a checkpoint has a head: "bert.".
  const char* prefix;
  /// What its classes' names in Transformers begin with: "Bert".
  const char* class_prefix;
  bool takes_pictures;
  Encoded (*encoder)(Assembly& net);
  Head (*head)(Assembly& net, const Encoded& base);
  /// The rate in front of a head that classifies each token. Null if the family has no such head.
  double (*token_dropout)(const Assembly& net) = nullptr;
  /// Its head reads the features and then as many other values, to which a new head gives no weight.
  bool head_reads_more = false;
  /// The name in the checkpoint of the head that classifies each token.
  const char* token_module = "classifier";
  bool is_decoder = false;
};

/// Refuses a config.json of another family, and lists these.
Family family_of(const Config& config);

Family bert_family();
Family distilbert_family();
Family roberta_family();
Family gpt2_family();
Family llama_family();
Family mistral_family();
Family qwen2_family();
Family qwen3_family();
Family resnet_family();
Family timm_family();
Family vit_family();
Family dinov2_family();
Family dinov2_with_registers_family();

}  // namespace lamina::detail
