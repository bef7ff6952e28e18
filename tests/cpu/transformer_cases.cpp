// Layer normalization, attention, and the cross-entropy over a vocabulary.

#include <lamina/graph/ops.h>

#include <numeric>

#include "backends/cpu/rules/packed_attention.h"
#include "cases.h"
#include "ops/attention.h"
#include "ops/attention_cache.h"
#include "ops/layer_norm.h"
#include "ops/projected_cross_entropy.h"

namespace lamina::cpu_test {
namespace {

void add_layer_norm(Cases& cases, Dice& dice, const Shape& shape, bool centers, double offset = 0) {
  const Shape columns = {shape.back()};
  const Tensor x = dice.floats(shape, offset - 1, offset + 1), gamma = dice.floats(columns);
  cases.add(prim::LayerNorm{0.25, centers}, {x, gamma, dice.floats(columns)}, 4);
  cases.add(prim::LayerNormGrad{0.25, centers}, {x, gamma, dice.floats(shape)}, shape.elements() / shape.back() + 4);
}

/// Hides the start and the end of each row, as padding does.
Tensor padding_mask(Dice& dice, const Shape& shape) {
  Shape rows = shape;
  rows.back() = 1;
  const Tensor keys = ops::arange(shape.back());
  return ops::logical_and(keys >= dice.integers(rows, 0, shape.back() / 3),
                          keys < dice.integers(rows, 0, 2 * shape.back()));
}

/// An op with random attributes, and its inputs after the operands.
struct AttentionCall {
  AttentionCall(Dice& dice, const Shape& scores)
      : op{.scale = 0.4,
           .is_causal = dice.coin(),
           .window = dice.one_of({0, 0, 0, 1, 7, INT64_MAX / 2}),
           .zeroes_blind_queries = dice.coin(),
           .dropout = dice.coin() ? 0.25 : 0} {
    for (int64_t masks = dice.between(0, 2); masks > 0; --masks) {
      Shape shape = scores;
      for (Dim& length : shape) length = dice.coin() ? length : Dim(1);
      others.push_back(dice.coin() ? dice.integers(shape, 0, 3, DType::boolean) : padding_mask(dice, shape));
    }
    if (op.dropout > 0) others.push_back(dice.integers({2}, -1000, 1000, DType::int64));
  }

  Tensors inputs(Tensors first, const Tensors& last = {}) const {
    for (const Tensors& more : {others, last}) first.insert(first.end(), more.begin(), more.end());
    return first;
  }

  prim::DotProductAttention op;
  Tensors others;
};

void add_attention(Cases& cases, Dice& dice, int64_t queries, int64_t keys, int64_t depth, int64_t most = 2) {
  const int64_t batch = dice.between(1, most), shared_heads = dice.between(1, most), group = dice.between(1, most + 1);
  const int64_t heads = shared_heads * group, value_depth = dice.one_of({1, 3, 16, depth});
  const AttentionCall call(dice, {batch, heads, queries, keys});
  const Tensors operands = {dice.floats({batch, queries, heads, depth}),
                            dice.floats({batch, keys, shared_heads, depth}),
                            dice.floats({batch, keys, shared_heads, value_depth})};
  const Tensor doutput = dice.floats({batch, queries, heads, value_depth});
  const int64_t gradient_terms = group * queries + depth + value_depth;
  cases.add(call.op, call.inputs(operands), depth + 4);
  cases.add(prim::DotProductAttentionGrad{call.op}, call.inputs(operands, {doutput}), gradient_terms);
  if (keys < 50) return;
  // Random masks may leave little of a large call.
  const prim::DotProductAttention unmasked{.scale = -0.2};
  cases.add(unmasked, operands, depth + 4);
  cases.add(prim::DotProductAttentionGrad{unmasked}, {operands[0], operands[1], operands[2], doutput}, gradient_terms);
}

void add_cached_attention(Cases& cases, Dice& dice, int64_t count, int64_t steps, int64_t depth) {
  const int64_t batch = dice.between(1, 2), shared_heads = dice.between(1, 2);
  const int64_t heads = shared_heads * dice.between(1, 5), value_depth = dice.one_of({1, 19, depth});
  const prim::CachedAttention op = {0.4, dice.one_of({0, 0, 1, 4, 70}), dice.coin()};
  const int64_t slots = std::max<int64_t>(op.window > 0 ? op.window - 1 : count + dice.between(0, 3), 1);
  Tensors inputs = {tensor(static_cast<double>(count), DType::int32), dice.floats({batch, steps, heads, depth})};
  for (const int64_t width : {depth, value_depth}) {
    inputs.push_back(dice.floats({batch, steps, shared_heads, width}));
    inputs.push_back(dice.floats({batch, shared_heads, slots, width}));
  }
  if (dice.coin()) {
    const int64_t mask_heads = dice.one_of({1, heads}), odds = dice.one_of({1, 5});
    const Shape of_steps = {batch, steps, mask_heads, 1};
    for (const Shape& shape : {of_steps, of_steps, Shape{batch, mask_heads, slots, 1}})
      inputs.push_back(dice.integers(shape, 0, odds, DType::boolean));
  }
  cases.add(op, inputs, depth + 4);
  cases.add(prim::WriteCache{}, {inputs.back(), inputs.end()[-2], inputs[0]});
}

/// A table that names some of `rows` rows, in any order.
Tensor row_table(Dice& dice, int64_t batch, int64_t positions, int64_t rows) {
  std::vector<int32_t> table(std::max(batch * positions, rows), -1);
  std::iota(table.begin(), table.begin() + rows, 0);
  for (int64_t i = std::ssize(table) - 1; i > 0; --i) std::swap(table[i], table[dice.between(0, i)]);
  table.resize(batch * positions);
  return tensor(table, {batch, positions});
}

void add_packed_attention(Cases& cases, Dice& dice, int64_t queries, int64_t keys, int64_t depth) {
  const int64_t batch = dice.between(1, 2), shared_heads = dice.between(1, 2), group = dice.between(1, 2);
  const int64_t heads = shared_heads * group, value_depth = dice.one_of({5, depth});
  const int64_t query_rows = dice.between(1, batch * queries + 2), key_rows = dice.between(1, batch * keys + 2);
  const AttentionCall call(dice, {batch, heads, queries, keys});
  const Tensors operands = {dice.floats({query_rows, heads, depth}), dice.floats({1, key_rows, shared_heads, depth}),
                            dice.floats({1, key_rows, shared_heads, value_depth}),
                            row_table(dice, batch, queries, query_rows), row_table(dice, batch, keys, key_rows)};
  cases.add(cpu::PackedAttention{call.op}, call.inputs(operands), depth + 4);
  cases.add(cpu::PackedAttentionGrad{call.op}, call.inputs(operands, {dice.floats({query_rows, heads, value_depth})}),
            group * queries + depth + value_depth);
}

/// `counted` is the share of the rows that count.
void add_projected_cross_entropy(Cases& cases, Dice& dice, const Shape& places, int64_t depth, int64_t classes,
                                 double counted, DType stored = DType::float32) {
  const bool gives_dx = places.elements() > 100 || dice.between(0, 3) > 0, has_bias = dice.coin();
  const prim::ProjectedCrossEntropy op = {.transposed = dice.coin(),
                                          .has_scales = stored == DType::int8,
                                          .has_bias = has_bias,
                                          .gives_dx = gives_dx,
                                          .gives_dtable = gives_dx && stored == DType::float32,
                                          .gives_dbias = gives_dx && has_bias};
  Shape rows = places;
  rows.emplace_back(depth);
  const Shape table = op.transposed ? Shape{classes, depth} : Shape{depth, classes};
  const Tensor counts = dice.floats(places, 0, 1) < counted;
  Tensors inputs = {dice.floats(rows), counts, ops::where(counts, dice.integers(places, 0, classes - 1), -1),
                    ops::cast(op.has_scales ? dice.integers(table, -127, 127) : dice.floats(table), stored)};
  if (op.has_scales) inputs.push_back(dice.floats({classes}, 0.002, 0.008));
  if (has_bias) inputs.push_back(dice.floats({classes}));
  if (gives_dx) inputs.push_back(dice.floats(places));
  cases.add(op, inputs, depth + classes + places.elements());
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

  for (int round = 0; round < 40; ++round)
    add_attention(cases, dice, dice.between(1, 14), dice.one_of({1, 2, 5, 16, 19, 45}), dice.one_of({1, 2, 5, 16, 17}));
  add_attention(cases, dice, 50, 70, 67);
  add_attention(cases, dice, 201, 33, 8);
  // Several blocks of keys, whose gradient several tasks sum.
  add_attention(cases, dice, 100, 200, 16, 1);
  add_attention(cases, dice, 130, 101, 64, 1);
  // On two threads this gradient has two waves of tasks.
  const Tensor head = dice.floats({1, 280, 1, 24});
  cases.add(prim::DotProductAttentionGrad{{.scale = 0.4, .is_causal = true}}, {head, head, head, head}, 280 + 48);
  for (int round = 0; round < 16; ++round)
    add_packed_attention(cases, dice, dice.one_of({1, 7, 60}), dice.one_of({1, 9, 70}), dice.one_of({3, 16}));

  for (const DType stored : {DType::float32, DType::float32, DType::bfloat16, DType::int8}) {
    for (const int64_t classes : {1, 7, 67})
      add_projected_cross_entropy(cases, dice, dice.shape(dice.between(1, 2), 9), dice.one_of({1, 5, 70}), classes, 0.7,
                                  stored);
    // These have several pieces.
    add_projected_cross_entropy(cases, dice, {6, 101}, 40, 350, 0.9, stored);
  }
  add_projected_cross_entropy(cases, dice, {300}, 70, 1100, 0.05);
  add_projected_cross_entropy(cases, dice, {11, 12}, 5, 9, 0);

  for (int round = 0; round < 30; ++round)
    add_cached_attention(cases, dice, dice.one_of({0, 1, 9, 150}), dice.between(1, 6), dice.one_of({1, 5, 16, 64}));
  add_cached_attention(cases, dice, 30, 80, 130);
}

}  // namespace lamina::cpu_test
