#pragma once

// Seeded random models of padded sequences, as graphs that give their results and gradients.

#include <lamina/graph/internal/ir.h>

#include "cases.h"

namespace lamina::cpu_test {

/// What a model makes of its tokens.
enum class Head : uint8_t {
  mean_by_where,
  mean_by_product,
  maximum,
  first_token,
  filled_first_token,
  loss_of_each_token,
  filled_by_negation,
  mask_of_results,
  all_tokens,
};
inline constexpr int head_count = 9;

/// How attention learns of the padding.
enum class AttentionMask : uint8_t { keys, keys_and_queries, pairs, none };

struct ModelForm {
  int64_t batch = 4, length = 24, blocks = 2;
  Head head = Head::mean_by_where;
  AttentionMask mask = AttentionMask::keys;
  bool zeroes_blind_queries = false, is_causal = false;
  int64_t window = 0;
  double dropout = 0;
  /// The blocks also attend to a second sequence of this length, unless it is 0.
  int64_t memory_length = 0;
  /// Unless this is empty, a masked "lstm" or "gru" stands before the blocks.
  std::string cell = {};
  bool trains = true;

  static ModelForm random(Dice& dice);
};

struct MaskedModel {
  static constexpr int64_t width = 48, classes = 7;

  /// The dice choose the kinds of norms and activations, and the values.
  MaskedModel(const ModelForm& form, Dice& dice);

  /// Its inputs are the ids (0 for padding), the labels (-1 for none), the tokens' features, and then others.
  detail::Graph graph;
  Tensors inputs;
};

/// Ids for a batch whose sequences are padded on the right or the left, have holes, are full, or are all padding.
Tensor random_ids(const Shape& shape, Dice& dice);

}  // namespace lamina::cpu_test
