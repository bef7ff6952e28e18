// Attention and AdditiveAttention, which have one head and no projections.

#include <lamina/graph/internal/ops.h>
#include <lamina/graph/network_ops.h>
#include <lamina/layers/attention.h>

#include "built_in/attention_inputs.h"
#include "built_in/built_in.h"
#include "built_in/masks.h"

namespace lamina {
namespace {

using Inputs = detail::AttentionInputs<Tensor>;

/// (…, queries, keys, depth)
Tensor sums_of_pairs(const Inputs& inputs) {
  return ops::expand_dims(inputs.query, -2) + ops::expand_dims(inputs.key, -3);
}

void check_shapes(const Shape& query, const Shape& value, const Shape& key) {
  const bool fits = query.rank() >= 2 && key.rank() == query.rank() && value.rank() == query.rank() &&
                    compatible(query.back(), key.back()) && compatible(key.end()[-2], value.end()[-2]);
  require(fits,
          "it needs a query (batch, queries, depth), a value (batch, keys, any) and a key (batch, keys, depth), "
          "got {}, {} and {}.",
          query, value, key);
}

template <class OneHeadOptions>
struct OneHeadBody : LayerBody<OneHeadOptions> {
  static constexpr bool passes_mask = true;
  static constexpr std::array keywords = {"return_attention_scores", "use_causal_mask"};
  static constexpr auto input_form = InputForm::list;
  std::optional<SeedGenerator> generator;

  /// (…, queries, keys)
  virtual Tensor scores(const Inputs& inputs) const = 0;
  /// The output without the scores, if there is a way to it.
  virtual Tensor attend_directly(const Inputs& /*inputs*/, const ops::DotProductAttentionOptions& /*seen*/,
                                 const std::optional<SeedGenerator>& /*dropping*/) const {
    return {};
  }

  void build_many(const Specs& inputs) override {
    const detail::AttentionInputs specs(inputs);
    check_shapes(specs.query.shape, specs.value.shape, specs.key.shape);
    this->build(specs.query.shape);
    if (this->options.dropout > 0) generator = this->add_seed_generator(this->options.seed);
  }

  Tensors call_many(const Tensors& all, const CallArgs& args) override {
    const Inputs inputs(all);
    check_shapes(inputs.query.shape(), inputs.value.shape(), inputs.key.shape());
    ops::DotProductAttentionOptions seen = {.is_causal = args.use_causal_mask};
    if (inputs.value.mask().defined()) seen.masks = {ops::moveaxis(detail::mask_over(inputs.value), -1, -2)};

    const std::optional<SeedGenerator> dropping = args.training ? generator : std::nullopt;
    Tensor output = args.return_attention_scores ? Tensor() : attend_directly(inputs, seen, dropping), weights;
    if (!output.defined()) {
      weights = detail::softmax_of_seen(scores(inputs), seen);
      if (dropping) weights = random::dropout(weights, this->options.dropout, *dropping);
      output = ops::matmul(weights, inputs.value);
    }
    if (inputs.query.mask().defined()) output = ops::where(detail::mask_over(inputs.query), output, 0);
    return args.return_attention_scores ? Tensors{output, weights} : Tensors{output};
  }
};

struct AttentionBody : OneHeadBody<AttentionOptions> {
  static constexpr auto class_name = "Attention";
  Variable scale, concat_score_weight;

  void build(const Shape& /*query*/) override {
    if (options.use_scale) scale = add_weight({.initializer = "ones", .name = "scale"});
    if (options.score_mode == "concat")
      concat_score_weight = add_weight({.initializer = "ones", .name = "concat_score_weight"});
  }

  Tensor scaled(const Tensor& x) const { return scale.defined() ? x * scale : x; }

  Tensor scores(const Inputs& inputs) const override {
    if (options.score_mode == "dot") return ops::einsum("...qd,...kd->...qk", scaled(inputs.query), inputs.key);
    return concat_score_weight * ops::sum(ops::tanh(scaled(sums_of_pairs(inputs))), {.axis = -1});
  }

  Tensor attend_directly(const Inputs& inputs, const ops::DotProductAttentionOptions& seen,
                         const std::optional<SeedGenerator>& dropping) const override {
    if (options.score_mode != "dot" || inputs.query.rank() != 3) return {};
    ops::DotProductAttentionOptions for_one_head = seen;
    for_one_head.scale = 1;
    for (Tensor& mask : for_one_head.masks) mask = ops::expand_dims(mask, 1);
    const auto one_head = [](const Tensor& x) { return ops::expand_dims(x, 2); };
    return ops::squeeze(detail::attention_with_dropout(one_head(scaled(inputs.query)), one_head(inputs.key),
                                                       one_head(inputs.value), for_one_head, options.dropout, dropping),
                        2);
  }
};

struct AdditiveAttentionBody : OneHeadBody<AdditiveAttentionOptions> {
  static constexpr auto class_name = "AdditiveAttention";
  Variable scale;

  void build(const Shape& query) override {
    if (options.use_scale) scale = add_weight({.shape = {fix_input_axis(query, -1)}, .name = "scale"});
  }

  Tensor scores(const Inputs& inputs) const override {
    const Tensor terms = ops::tanh(sums_of_pairs(inputs));
    return ops::sum(scale.defined() ? terms * scale : terms, {.axis = -1});
  }
};

}  // namespace

Attention::Attention(AttentionOptions options) : Layer(detail::make_built_in<AttentionBody>(std::move(options))) {}
AdditiveAttention::AdditiveAttention(AdditiveAttentionOptions options)
    : Layer(detail::make_built_in<AdditiveAttentionBody>(std::move(options))) {}

void detail::add_attention_layers(Registry<Layer>& registry) {
  add_layers<AdditiveAttentionBody, AttentionBody>(registry);
}

}  // namespace lamina
