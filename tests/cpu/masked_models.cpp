#include "masked_models.h"

#include <lamina/graph/gradient.h>
#include <lamina/graph/network_ops.h>

#include <array>
#include <cmath>

#include "ops/attention.h"
#include "ops/composites.h"
#include "ops/random.h"
#include "ops/recurrence.h"

namespace lamina::cpu_test {
namespace {

constexpr int64_t width = MaskedModel::width, heads = 3, depth = width / heads;

class Builder {
 public:
  Builder(const ModelForm& form, Dice& dice, Tensors& values) : form_(form), dice_(dice), values_(values) {}

  detail::Graph build() {
    const Shape positions = {form_.batch, form_.length};
    const Tensor mask = ops::not_equal(input(random_ids(positions, dice_)), 0);
    const Tensor labels = input(dice_.integers(positions, -1, MaskedModel::classes - 1));
    const GradientTape tape;
    Tensor x = weight({form_.batch, form_.length, width});
    x = x + weight({form_.length, width});
    if (!form_.cell.empty()) x = recurrence(x, mask);
    Tensor memory, memory_mask;
    if (form_.memory_length > 0) {
      memory_mask = ops::not_equal(input(random_ids({form_.batch, form_.memory_length}, dice_)), 0);
      memory = feed_forward(weight({form_.batch, form_.memory_length, width}));
      memory = normalized(memory + attention(memory, memory, memory_mask, memory_mask));
    }
    for (int64_t block = 0; block < form_.blocks; ++block) {
      x = normalized(x + dropped(attention(x, x, mask, mask)));
      if (memory.defined()) x = x + attention(normalized(x), memory, mask, memory_mask);
      x = normalized(x + dropped(feed_forward(x)));
    }
    Tensors results = pooled(x, mask, labels);
    if (form_.trains) {
      const Tensor loss = ops::sum(results[0] * input(dice_.floats(results[0].shape())));
      for (const Tensor& gradient : tape.gradients(loss, weights_)) results.push_back(gradient);
    }
    return trace_.finish(results);
  }

 private:
  Tensor input(const Tensor& value) { return trace_.add_input(values_.emplace_back(value).spec()); }
  Tensor weight(const Shape& shape, double size = 1) {
    return weights_.emplace_back(input(dice_.floats(shape, -size, size)));
  }

  Tensor dense(const Tensor& x, int64_t units) {
    const int64_t features = x.shape().back();
    return ops::matmul(x, weight({features, units}, 1.5 / std::sqrt(features))) + weight({units}, 0.2);
  }

  Tensor random_key() { return input(dice_.integers({2}, 0, 1000, DType::int64)); }
  Tensor dropped(const Tensor& x) {
    return form_.dropout > 0 ? Tensor(record(prim::Dropout{form_.dropout}, {x, random_key()})) : x;
  }

  Tensor normalized(const Tensor& x) {
    const int64_t kind = dice_.between(0, 3);
    if (kind == 0) return ops::rms_norm(x, weight({width}), 0.1);
    if (kind == 1) return (x - ops::mean(x, {-1, true})) * ops::rsqrt(ops::var(x, {-1, true}) + 0.1);
    const Tensor gamma = weight({width});
    return ops::layer_norm(x, gamma, weight({width}), 0.1);
  }

  Tensor feed_forward(const Tensor& x) {
    const Tensor up = dense(x, 4 * width);
    const auto half = [&](int64_t i) { return ops::slice(up, {2, 2 * i * width, 2 * (i + 1) * width}); };
    const int64_t kind = dice_.between(0, 3);
    if (kind == 0) return dense(detail::gelu(up), width);
    // The kink of a ReLU would turn a rounding into a whole term of a gradient, unless it is squared.
    if (kind == 1) return dense(ops::square(ops::relu(up)), width);
    return dense(kind == 2 ? half(0) * ops::sigmoid(half(1)) : ops::softmax(up) + ops::tanh(up), width);
  }

  Tensor recurrence(const Tensor& x, const Tensor& mask) {
    const prim::Recurrence op{form_.cell, dice_.coin()};
    const int64_t gates = op.gate_count() * width;
    const Tensor state = weight({form_.batch, width});
    return record(
        op, {dense(x, gates), weight({width, gates}, 0.1), state, op.is_lstm() ? state : weight({gates}), mask})[0];
  }

  Tensor attention(const Tensor& x, const Tensor& source, const Tensor& query_mask, const Tensor& key_mask) {
    const auto projected = [&](const Tensor& from) {
      return ops::reshape(dense(from, width), {form_.batch, from.shape()[1], heads, depth});
    };
    Tensors inputs = {projected(x), projected(source), projected(source)};
    const Tensor keys = ops::reshape(key_mask, {form_.batch, 1, 1, -1});
    const Tensor queries = ops::reshape(query_mask, {form_.batch, 1, -1, 1});
    if (form_.mask == AttentionMask::keys_and_queries) inputs.push_back(queries);
    if (form_.mask != AttentionMask::none)
      inputs.push_back(form_.mask == AttentionMask::pairs ? ops::logical_and(queries, keys) : keys);
    if (form_.dropout > 0) inputs.push_back(random_key());
    const prim::DotProductAttention op{0.25, form_.is_causal, form_.window, form_.zeroes_blind_queries, form_.dropout};
    return dense(ops::reshape(record(op, inputs), x.shape()), width);
  }

  Tensors pooled(const Tensor& x, const Tensor& mask, const Tensor& labels) {
    const Tensor over = ops::expand_dims(mask, -1), factors = ops::cast(over, DType::float32);
    const Tensor count = ops::maximum(ops::sum(factors, {.axis = 1}), 1), filled = ops::where(over, x, 0);
    const auto first = [&](const Tensor& tokens) { return dense(ops::slice(tokens, {.axis = 1, .stop = 1}), 5); };
    switch (form_.head) {
      case Head::mean_by_where: return {ops::sum(filled, {.axis = 1}) / count};
      case Head::mean_by_product: return {ops::sum(x * factors, {.axis = 1}) / count};
      case Head::maximum: return {ops::max(ops::where(over, x, -9), {.axis = 1})};
      case Head::first_token: return {first(x)};
      case Head::filled_first_token: return {first(filled)};
      case Head::filled_by_negation: return {ops::where(ops::logical_not(over), 3, x)};
      case Head::mask_of_results: {
        const Tensor is_token = ops::max(ops::not_equal(filled, 0), {-1, true});
        return {ops::where(is_token, feed_forward(filled), 0)};
      }
      case Head::all_tokens: return {ops::sum(filled, {.axis = 1}), x};
      case Head::loss_of_each_token: break;
    }
    const Tensor logits = dense(x, MaskedModel::classes);
    const Tensor counts = ops::cast(ops::logical_and(mask, labels >= 0), DType::float32);
    const Tensor losses = ops::sparse_softmax_cross_entropy(logits, ops::maximum(labels, 0));
    return {ops::sum(losses * counts),
            ops::sum(ops::cast(ops::equal(ops::argmax(logits), labels), DType::float32) * counts)};
  }

  const ModelForm& form_;
  Dice& dice_;
  Tensors& values_;
  detail::Trace trace_;
  Tensors weights_;
};

}  // namespace

ModelForm ModelForm::random(Dice& dice) {
  const int64_t length = dice.one_of({9, 16, 21, 48});
  return {.batch = dice.between(1, 4),
          .length = length,
          .blocks = dice.between(1, 3),
          .head = static_cast<Head>(dice.between(0, head_count - 1)),
          .mask = static_cast<AttentionMask>(dice.one_of({0, 0, 0, 1, 1, 2, 3})),
          .zeroes_blind_queries = dice.coin(),
          .is_causal = dice.between(0, 3) == 0,
          .window = dice.one_of({0, 0, 0, 3}),
          .dropout = dice.coin() ? 0.2 : 0,
          .memory_length = dice.one_of({0, 0, 0, 0, 13, length}),
          .cell = std::array{"lstm", "gru", "", "", "", ""}[dice.between(0, 5)],
          .trains = dice.between(0, 3) > 0};
}

MaskedModel::MaskedModel(const ModelForm& form, Dice& dice) { graph = Builder(form, dice, inputs).build(); }

Tensor random_ids(const Shape& shape, Dice& dice) {
  const int64_t length = shape[1];
  std::vector<int32_t> ids;
  for (int64_t row = 0; row < shape[0]; ++row) {
    const int64_t kind = dice.between(0, 5), tokens = dice.between(1, length);
    for (int64_t i = 0; i < length; ++i) {
      const std::array is_token = {i < tokens, i < tokens, i >= length - tokens, dice.coin(), true, false};
      ids.push_back(is_token[kind] ? 5 : 0);
    }
  }
  return tensor(ids, shape);
}

}  // namespace lamina::cpu_test
