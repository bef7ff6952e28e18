#include <lamina/layers/core.h>

#include "built_in/built_in.h"
#include "core/lora.h"
#include "core/quantizable.h"

namespace lamina {
namespace {

template <class TableOptions>
struct EmbeddingTable : detail::WithLora<LayerBody<TableOptions>>, detail::Quantizable {
  static constexpr bool reads_ids = true;
  using LayerBody<TableOptions>::options;
  using detail::LoraHost::kernel;

  void build(const Shape& /*input*/) override {
    kernel = this->add_weight({.shape = {options.input_dim, options.output_dim},
                               .initializer = options.embeddings_initializer,
                               .regularizer = options.embeddings_regularizer,
                               .constraint = options.embeddings_constraint,
                               .name = "embeddings"});
    declare_kernel(kernel, 0);
    this->build_adapter(options.embeddings_constraint);
  }

  Tensor call(const Tensor& ids, const CallArgs& /*args*/) override {
    // As in Keras, a float's fraction is cut off.
    const Tensor rows = is_floating(ids.dtype()) ? ops::sign(ids) * ops::floor(ops::abs(ids)) : ids;
    Tensor vectors = gathered(kernel, rows);
    if (const detail::AdapterBody* lora = this->adapter())
      vectors = vectors + ops::matmul(ops::gather(lora->a, rows) * lora->scale(), lora->b);
    return options.mask_zero ? vectors.with_mask(ops::not_equal(ids, 0)) : vectors;
  }
};

struct EmbeddingBody : EmbeddingTable<EmbeddingOptions> {
  static constexpr auto class_name = "Embedding";
};

struct ReversibleEmbeddingBody : EmbeddingTable<ReversibleEmbeddingOptions> {
  static constexpr auto class_name = "ReversibleEmbedding";
  static constexpr std::array keywords = {Keyword::value("reverse")};
  Variable reverse_kernel;

  void build(const Shape& input) override {
    EmbeddingTable::build(input);
    if (options.tie_weights) return;
    reverse_kernel = add_weight({.shape = {options.output_dim, options.input_dim},
                                 .initializer = options.embeddings_initializer,
                                 .name = "reverse_embeddings"});
    declare_kernel(reverse_kernel, 1);
  }

  Tensor call(const Tensor& x, const CallArgs& args) override {
    if (!args.value("reverse", false)) return EmbeddingTable::call(x, args);
    require(x.rank() >= 2 && is_floating(x.dtype()) && compatible(Shape{x.shape().back()}, Shape{options.output_dim}),
            "in reverse it takes vectors of {} features, got {}.", options.output_dim, x.spec());
    const Tensor logits = options.tie_weights ? tied_logits(x) : product(x, reverse_kernel);
    return options.logit_soft_cap ? ops::tanh(logits / *options.logit_soft_cap) * *options.logit_soft_cap : logits;
  }

  Tensor tied_logits(const Tensor& x) const {
    Tensor logits = product(x, kernel, /*is_transposed=*/true);
    if (const detail::AdapterBody* lora = adapter())
      logits = logits + ops::matmul(ops::matmul(x, ops::transpose(lora->b)) * lora->scale(), ops::transpose(lora->a));
    return logits;
  }
};

}  // namespace

Config EmbeddingOptions::unsupported() { return detail::without_quantization(); }
Config ReversibleEmbeddingOptions::unsupported() {
  Config arguments = EmbeddingOptions::unsupported();
  arguments.set("reverse_dtype", nullptr);
  return arguments;
}

Embedding::Embedding(EmbeddingOptions options) : Layer(detail::make_built_in<EmbeddingBody>(std::move(options))) {}
ReversibleEmbedding::ReversibleEmbedding(ReversibleEmbeddingOptions options)
    : Layer(detail::make_built_in<ReversibleEmbeddingBody>(std::move(options))) {}

void detail::add_embedding_layers(Registry<Layer>& registry) {
  add_layers<EmbeddingBody, ReversibleEmbeddingBody>(registry);
}

}  // namespace lamina
