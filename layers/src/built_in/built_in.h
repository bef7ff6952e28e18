#pragma once

#include <lamina/layers/layer.h>

namespace lamina::detail {

template <class Body>
Layer make_built_in(typename Body::Options options) {
  return make_layer<Body>(std::move(options), "layers");
}

template <class... Bodies>
void add_layers(Registry<Layer>& registry) {
  (registry.add<typename Bodies::Options>(Bodies::class_name, make_built_in<Bodies>), ...);
  (registry.set_traits(Bodies::class_name, traits_of<Bodies>()), ...);
}

/// For a class that takes less than its options say, since it shares them: `Narrow` corrects what `lamina help` shows.
template <class Body, void (*Narrow)(ArgumentList&)>
void add_narrowed_layer(Registry<Layer>& registry) {
  const auto make = [](const Config& arguments) {
    return make_built_in<Body>(read_options<typename Body::Options>(arguments, Body::class_name));
  };
  registry.add(Body::class_name, make, [] {
    ArgumentList arguments = arguments_of<typename Body::Options>();
    Narrow(arguments);
    return arguments;
  });
  registry.set_traits(Body::class_name, traits_of<Body>());
}

void add_built_in_layers(Registry<Layer>& registry);
void add_activation_layers(Registry<Layer>& registry);
void add_adaptive_pooling_layers(Registry<Layer>& registry);
void add_attention_layers(Registry<Layer>& registry);
void add_augmentation_layers(Registry<Layer>& registry);
void add_category_layers(Registry<Layer>& registry);
void add_convolution_layers(Registry<Layer>& registry);
void add_core_layers(Registry<Layer>& registry);
void add_dense_layers(Registry<Layer>& registry);
void add_dropout_layers(Registry<Layer>& registry);
void add_einsum_dense_layers(Registry<Layer>& registry);
void add_embedding_layers(Registry<Layer>& registry);
void add_feature_normalization_layers(Registry<Layer>& registry);
void add_integer_lookup_layers(Registry<Layer>& registry);
void add_merging_layers(Registry<Layer>& registry);
void add_multi_head_attention_layers(Registry<Layer>& registry);
void add_normalization_layers(Registry<Layer>& registry);
void add_pooling_layers(Registry<Layer>& registry);
void add_preprocessing_layers(Registry<Layer>& registry);
void add_recurrent_layers(Registry<Layer>& registry);
void add_reshaping_layers(Registry<Layer>& registry);
void add_resizing_layers(Registry<Layer>& registry);
void add_sample_normalization_layers(Registry<Layer>& registry);
void add_spectral_normalization_layers(Registry<Layer>& registry);
void add_text_layers(Registry<Layer>& registry);
void add_transformer_layers(Registry<Layer>& registry);

/// For `unsupported`.
Config without_quantization();

/// Repeats a single value for each of `rank` space axes, as Keras's files have it.
void spell_out(IntList& values, size_t rank, const char* class_name, const char* argument);
void require_space_axes(const Shape& input, int rank);
ops::Padding padding_named(const std::string& name);

}  // namespace lamina::detail
