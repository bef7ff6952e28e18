// Layer normalization and attention.

#include "cases.h"
#include "ops/attention.h"
#include "ops/layer_norm.h"

namespace lamina::cpu_test {
namespace {

void add_layer_norm(Cases& cases, Dice& dice, const Shape& shape, bool centers, double offset = 0) {
  const Shape columns = {shape.back()};
  const Tensor x = dice.floats(shape, offset - 1, offset + 1), gamma = dice.floats(columns);
  cases.add(prim::LayerNorm{0.25, centers}, {x, gamma, dice.floats(columns)}, 4);
  cases.add(prim::LayerNormGrad{0.25, centers}, {x, gamma, dice.floats(shape)}, shape.elements() / shape.back() + 4);
}

void add_attention(Cases& cases, Dice& dice, int64_t queries, int64_t keys, int64_t depth) {
  const int64_t batch = dice.between(1, 2), shared_heads = dice.between(1, 2), group = dice.between(1, 3);
  const int64_t heads = shared_heads * group, value_depth = dice.one_of({1, 3, 16, depth});
  const prim::DotProductAttention op{.scale = 0.4,
                                     .is_causal = dice.coin(),
                                     .window = dice.one_of({0, 0, 1, 7, INT64_MAX / 2}),
                                     .zeroes_blind_queries = dice.coin()};
  Tensors inputs = {dice.floats({batch, queries, heads, depth}), dice.floats({batch, keys, shared_heads, depth}),
                    dice.floats({batch, keys, shared_heads, value_depth})};
  for (int64_t masks = dice.between(0, 2); masks > 0; --masks) {
    Shape shape = {batch, heads, queries, keys};
    for (Dim& length : shape) length = dice.coin() ? length : Dim(1);
    inputs.push_back(dice.integers(shape, 0, 3, DType::boolean));
  }
  cases.add(op, inputs, depth + 4);
  inputs.push_back(dice.floats({batch, queries, heads, value_depth}));
  cases.add(prim::DotProductAttentionGrad{op}, inputs, group * queries + depth + value_depth);
}

}  // namespace

void add_transformer_cases(Cases& cases, Dice& dice) {
  for (const int64_t columns : {1, 3, 8, 16, 17, 67}) {
    Shape shape = dice.shape(dice.between(0, 2), 9);
    shape.emplace_back(columns);
    for (const bool centers : {true, false}) add_layer_norm(cases, dice, shape, centers);
  }
  add_layer_norm(cases, dice, {1500, 35}, true);
  add_layer_norm(cases, dice, {5, 300}, true, 1e5);

  for (int round = 0; round < 24; ++round)
    add_attention(cases, dice, dice.between(1, 14), dice.one_of({1, 2, 5, 16, 19}), dice.one_of({1, 2, 5, 16, 17}));
  add_attention(cases, dice, 50, 70, 67);
  add_attention(cases, dice, 201, 33, 8);
}

}  // namespace lamina::cpu_test
