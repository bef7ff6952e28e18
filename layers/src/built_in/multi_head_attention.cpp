// MultiHeadAttention and GroupQueryAttention.

#include <lamina/graph/internal/ops.h>
#include <lamina/graph/network_ops.h>
#include <lamina/layers/attention.h>
#include <lamina/layers/dense.h>

#include "built_in/attention_inputs.h"
#include "built_in/axes.h"
#include "built_in/built_in.h"
#include "built_in/masks.h"
#include "core/layer_state.h"
#include "core/quantizable.h"

namespace lamina {
namespace {

/// Takes inputs with any attention axes to the four axes of `dot_product_attention`, and its results back. All axes
/// that are not attended over become the batch.
class Folding {
 public:
  Folding(const Shape& input, const Ints& given) : rank_(input.rank()) {
    const Ints all = detail::other_axes(rank_, {0, rank_ - 1});
    if (given.empty()) attended_ = all;
    for (const int64_t axis : given) attended_.push_back(input.axis(axis));
    const Ints sorted = detail::sorted_axes(input, attended_);
    require(sorted.empty() || sorted.back() < rank_ - 1, "its attention_axes [{}] hold the feature axis of {}.", given,
            input);
    batch_ = detail::other_axes(rank_ - 1, attended_);
  }

  int attended_count() const { return static_cast<int>(attended_.size()); }

  /// (…, heads, depth) to (batch, positions, heads, depth).
  Tensor fold(const Tensor& x) const {
    const Tensor moved = ops::transpose(x, order());
    return detail::merge_axes(detail::merge_axes(moved, batch_count(), rank_ - 1), 0, batch_count());
  }

  Tensor unfold(const Tensor& output, const Shape& query) const {
    Shape shape = lengths(query, detail::joined(batch_, attended_));
    shape.insert(shape.end(), output.shape().begin() + 2, output.shape().end());
    return ops::transpose(ops::reshape(output, shape), detail::inverse_order(order()));
  }

  /// An input's own mask, as (batch, 1, positions, 1).
  Tensor fold_mask_of(const Tensor& input) const {
    Shape shape = input.shape();
    shape.back() = 1;
    const Tensor mask = ops::broadcast_to(detail::mask_over(input), shape);
    return ops::transpose(fold(ops::expand_dims(mask, -1)), {0, 2, 1, 3});
  }

  /// Keras's: the batch axes, the heads, the query's attended axes, then the key's.
  Shape scores_shape(const Shape& query, Dim heads, const Shape& key) const {
    Shape shape = lengths(query, batch_);
    shape.push_back(heads);
    for (const Shape& part : {lengths(query, attended_), lengths(key, attended_)})
      shape.insert(shape.end(), part.begin(), part.end());
    return shape;
  }

  /// The axes that a mask lacks are the last ones before the attended ones.
  Tensor fold_attention_mask(Tensor mask, Shape scores) const {
    const int heads_axis = batch_count(), first_key_axis = heads_axis + 1 + attended_count();
    require(mask.rank() >= 2 * attended_count() && mask.rank() <= scores.rank(),
            "its attention_mask of shape {} does not fit the scores' {}.", mask.shape(), scores);
    while (mask.rank() < scores.rank()) mask = ops::expand_dims(mask, -2 * attended_count() - 1);
    if (batch_count() == 1 && attended_count() == 1) return mask;
    scores[heads_axis] = mask.shape()[heads_axis];
    mask = detail::merge_axes(ops::broadcast_to(mask, scores), first_key_axis, scores.rank());
    return detail::merge_axes(detail::merge_axes(mask, heads_axis + 1, first_key_axis), 0, heads_axis);
  }

  void check(const Shape& query, const Shape& value, const Shape& key) const {
    const bool fits = value.rank() == rank_ && key.rank() == rank_ &&
                      compatible(Shape(key.begin(), key.end() - 1), Shape(value.begin(), value.end() - 1)) &&
                      compatible(lengths(query, batch_), lengths(key, batch_));
    require(fits,
            "it needs a query (batch, queries, any), a value (batch, keys, any) and a key (batch, keys, any), got "
            "{}, {} and {}.",
            query, value, key);
  }

 private:
  int batch_count() const { return static_cast<int>(batch_.size()); }
  Ints order() const { return detail::joined(detail::joined(batch_, attended_), {rank_ - 1, rank_}); }

  static Shape lengths(const Shape& shape, const Ints& axes) {
    Shape picked;
    for (const int64_t axis : axes) picked.push_back(shape[axis]);
    return picked;
  }

  int rank_;
  Ints batch_, attended_;
};

/// What differs between the two layers.
struct HeadLayout {
  int query_heads, key_heads, key_dim, value_dim;
  Ints output_shape, attention_axes;
  /// The prefix of the sublayers' paths in Keras's files.
  std::string path_prefix;
};

template <class HeadOptions>
struct MultiHeadBody : LayerBody<HeadOptions> {
  static constexpr bool passes_mask = true;
  static constexpr std::array keywords = {"attention_mask", "return_attention_scores", "use_causal_mask"};
  static constexpr auto input_form = InputForm::query_value_key;
  using LayerBody<HeadOptions>::options;
  Layer query_dense, key_dense, gate_dense, value_dense, output_dense;
  std::optional<SeedGenerator> generator;

  virtual HeadLayout layout() const = 0;

  /// As in Keras, the activity regularizer is that of each projection.
  void set_up() override { detail::state_of(*this).activity_regularizer = {}; }

  /// From the last `from` axes to axes of these lengths.
  Layer add_projection(const std::string& attribute, const char* name, size_t from, const Ints& lengths,
                       const char* activation = "linear") {
    const std::string inputs = std::string("yz").substr(0, from);
    const std::string outputs = std::string("abcdefghijklmnopqrstuvwx").substr(0, lengths.size());
    Layer projection = this->add_sublayer(
        attribute, EinsumDense({.equation = format_text("...{},{}{}->...{}", inputs, inputs, outputs, outputs),
                                .output_shape = std::vector<Dim>(lengths.begin(), lengths.end()),
                                .activation = activation,
                                .bias_axes = options.use_bias ? std::optional(outputs) : std::nullopt,
                                .kernel_initializer = options.kernel_initializer,
                                .bias_initializer = options.bias_initializer,
                                .kernel_regularizer = options.kernel_regularizer,
                                .bias_regularizer = options.bias_regularizer,
                                .kernel_constraint = options.kernel_constraint,
                                .bias_constraint = options.bias_constraint,
                                .activity_regularizer = options.activity_regularizer,
                                .dtype = options.dtype,
                                .name = name}));
    // Keras has no place for a projection's quantization_config.
    detail::as_quantizable(projection)->is_int8_weights_in_keras = false;
    return projection;
  }

  void build_many(const Specs& inputs) override {
    const Shape query = detail::AttentionInputs(inputs).query.shape;
    require(query.rank() >= 2, "it needs a query of shape (batch, …, features), got {}.", query);
    const int64_t features = this->fix_input_axis(query, -1);
    const HeadLayout heads = layout();
    const std::string& prefix = heads.path_prefix;
    query_dense = add_projection(prefix + "query_dense", "query", 1, {heads.query_heads, heads.key_dim});
    key_dense = add_projection(prefix + "key_dense", "key", 1, {heads.key_heads, heads.key_dim});
    if (options.use_gate)
      gate_dense = add_projection("_gate_dense", "gate", 1, {heads.query_heads, heads.value_dim}, "sigmoid");
    value_dense = add_projection(prefix + "value_dense", "value", 1, {heads.key_heads, heads.value_dim});
    output_dense = add_projection(prefix + "output_dense", "attention_output", 2,
                                  heads.output_shape.empty() ? Ints{features} : heads.output_shape);
    if (options.dropout > 0) generator = this->add_seed_generator(options.seed);
  }

  Tensors call_many(const Tensors& all, const CallArgs& args) override {
    const detail::AttentionInputs inputs(all);
    const HeadLayout heads = layout();
    const Folding folding(inputs.query.shape(), heads.attention_axes);
    folding.check(inputs.query.shape(), inputs.value.shape(), inputs.key.shape());
    const Shape scores_shape = folding.scores_shape(inputs.query.shape(), heads.query_heads, inputs.key.shape());
    const ops::DotProductAttentionOptions seen = what_is_seen(all, args, folding, scores_shape);

    const Tensor query = folding.fold(query_dense(inputs.query)), key = folding.fold(key_dense(inputs.key));
    const Tensor gate = options.use_gate ? gate_dense(inputs.query) : Tensor();
    const Tensor value = folding.fold(value_dense(inputs.value));
    const std::optional<SeedGenerator> dropping = args.training ? generator : std::nullopt;
    Tensor weights, output;
    if (args.return_attention_scores) {
      weights = detail::attention_weights(query, key, seen);
      output = detail::weigh_values(dropping ? random::dropout(weights, options.dropout, *dropping) : weights, value);
    } else {
      output = detail::attention_with_dropout(query, key, value, seen, options.dropout, dropping);
    }
    output = folding.unfold(output, inputs.query.shape());
    output = output_dense(options.use_gate ? output * gate : output);
    return args.return_attention_scores ? Tensors{output, ops::reshape(weights, scores_shape)} : Tensors{output};
  }

  ops::DotProductAttentionOptions what_is_seen(const Tensors& inputs, const CallArgs& args, const Folding& folding,
                                               const Shape& scores_shape) const {
    require(folding.attended_count() == 1 || !(args.use_causal_mask || options.sliding_window),
            "a causal mask or a sliding_window needs one attention axis, got {}.", folding.attended_count());
    // Keras has two ways to the result, which differ for a query that sees no key. This is how it picks one.
    const bool zeroes = options.dropout > 0 || args.return_attention_scores || inputs[0].rank() != 3;
    ops::DotProductAttentionOptions seen = {.is_causal = args.use_causal_mask,
                                            .window = options.sliding_window.value_or(0),
                                            .zeroes_blind_queries = zeroes};
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!inputs[i].mask().defined()) continue;
      const Tensor mask = folding.fold_mask_of(inputs[i]);
      seen.masks.push_back(i == 0 ? mask : ops::moveaxis(mask, 2, 3));
    }
    if (args.attention_mask.defined())
      seen.masks.push_back(folding.fold_attention_mask(ops::cast(args.attention_mask, DType::boolean), scores_shape));
    return seen;
  }
};

struct MultiHeadAttentionBody : MultiHeadBody<MultiHeadAttentionOptions> {
  static constexpr auto class_name = "MultiHeadAttention";

  HeadLayout layout() const override {
    return {options.num_heads,
            options.num_heads,
            options.key_dim,
            options.value_dim.value_or(options.key_dim),
            options.output_shape,
            options.attention_axes,
            ""};
  }
};

struct GroupQueryAttentionBody : MultiHeadBody<GroupQueryAttentionOptions> {
  static constexpr auto class_name = "GroupQueryAttention";

  void set_up() override {
    require(options.num_query_heads % options.num_key_value_heads == 0,
            "GroupQueryAttention's 'num_query_heads' must be a multiple of its 'num_key_value_heads', got {} and {}.",
            options.num_query_heads, options.num_key_value_heads);
    MultiHeadBody::set_up();
  }

  HeadLayout layout() const override {
    return {options.num_query_heads, options.num_key_value_heads, options.head_dim, options.head_dim, {}, {}, "_"};
  }
};

}  // namespace

Config MultiHeadAttentionOptions::unsupported() { return Config::map({{"flash_attention", nullptr}}); }
Config GroupQueryAttentionOptions::unsupported() { return MultiHeadAttentionOptions::unsupported(); }

MultiHeadAttention::MultiHeadAttention(MultiHeadAttentionOptions options)
    : Layer(detail::make_built_in<MultiHeadAttentionBody>(std::move(options))) {}
GroupQueryAttention::GroupQueryAttention(GroupQueryAttentionOptions options)
    : Layer(detail::make_built_in<GroupQueryAttentionBody>(std::move(options))) {}

void detail::add_multi_head_attention_layers(Registry<Layer>& registry) {
  add_layers<GroupQueryAttentionBody, MultiHeadAttentionBody>(registry);
}

}  // namespace lamina
