#include "built_in/built_in.h"

namespace lamina {
namespace detail {

void add_built_in_layers(Registry<Layer>& registry) {
  add_activation_layers(registry);
  add_adaptive_pooling_layers(registry);
  add_attention_layers(registry);
  add_augmentation_layers(registry);
  add_category_layers(registry);
  add_convolution_layers(registry);
  add_core_layers(registry);
  add_dense_layers(registry);
  add_dropout_layers(registry);
  add_einsum_dense_layers(registry);
  add_embedding_layers(registry);
  add_feature_normalization_layers(registry);
  add_integer_lookup_layers(registry);
  add_merging_layers(registry);
  add_multi_head_attention_layers(registry);
  add_normalization_layers(registry);
  add_pooling_layers(registry);
  add_preprocessing_layers(registry);
  add_recurrent_layers(registry);
  add_reshaping_layers(registry);
  add_resizing_layers(registry);
  add_sample_normalization_layers(registry);
  add_spectral_normalization_layers(registry);
  add_text_layers(registry);
  add_transformer_layers(registry);
}

Config without_quantization() { return Config::map({{"quantization_config", nullptr}}); }

void spell_out(IntList& values, size_t rank, const char* class_name, const char* argument) {
  require(values.size() == 1 || values.size() == rank, "{}'s '{}' needs 1 or {} numbers, got {}.", class_name, argument,
          rank, values.size());
  values.resize(rank, values[0]);
}

void require_space_axes(const Shape& input, int rank) {
  require(input.rank() == rank + 2, "it needs inputs with a batch axis, {} space axes and channels, got shape {}.",
          rank, input);
}

ops::Padding padding_named(const std::string& name) {
  return name == "same" ? ops::Padding::same : ops::Padding::valid;
}

}  // namespace detail

Registry<Layer>& layer_registry() {
  static Registry<Layer> registry("layer", detail::add_built_in_layers);
  return registry;
}

}  // namespace lamina
