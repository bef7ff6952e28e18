layers_include = include_directories('include')
layers_private_include = include_directories('src')

layers_batches = {
  'augmentation': files(
    'src/built_in/augmentation/augmenter.cpp',
    'src/built_in/augmentation/bending.cpp',
    'src/built_in/augmentation/colors.cpp',
    'src/built_in/augmentation/filters.cpp',
    'src/built_in/augmentation/mixing.cpp',
    'src/built_in/augmentation/motion.cpp',
    'src/built_in/augmentation/tones.cpp',
  ),
  'basic': files(
    'src/built_in/activation_functions.cpp',
    'src/built_in/activations.cpp',
    'src/built_in/built_in.cpp',
    'src/built_in/core.cpp',
    'src/built_in/dense.cpp',
    'src/built_in/dropout.cpp',
    'src/built_in/einsum_dense.cpp',
    'src/built_in/embedding.cpp',
    'src/built_in/feature_normalization.cpp',
    'src/built_in/merging.cpp',
    'src/built_in/normalization.cpp',
    'src/built_in/sample_normalization.cpp',
    'src/built_in/spectral_normalization.cpp',
    'src/keras_ops/arranging.cpp',
    'src/keras_ops/keras_ops.cpp',
    'src/keras_ops/math.cpp',
    'src/keras_ops/primitives.cpp',
  ),
  'categories': files(
    'src/built_in/adaptive_pooling.cpp',
    'src/built_in/lookup/category_encoding.cpp',
    'src/built_in/lookup/discretization.cpp',
    'src/built_in/lookup/hashing.cpp',
    'src/built_in/lookup/numbers.cpp',
  ),
  'blocks': files(
    'src/blocks/decoder_block.cpp',
    'src/blocks/encoder_block.cpp',
    'src/blocks/rotary.cpp',
    'src/blocks/transformer.cpp',
  ),
  'core': files(
    'src/core/call_args.cpp',
    'src/core/layer.cpp',
    'src/core/layer_call.cpp',
    'src/core/lora.cpp',
    'src/core/names.cpp',
    'src/core/tracker.cpp',
    'src/network/adaptable_calls.cpp',
    'src/network/call_graph.cpp',
    'src/network/cloning.cpp',
    'src/network/constants.cpp',
    'src/network/extent.cpp',
    'src/network/freezing.cpp',
    'src/network/from_config.cpp',
    'src/network/keras_export.cpp',
    'src/network/layer_classes.cpp',
    'src/network/lora_choice.cpp',
    'src/network/network.cpp',
    'src/network/refusals.cpp',
    'src/network/target_scale.cpp',
    'src/network/text_inputs.cpp',
    'src/network/to_config.cpp',
    'src/network/tokenizers.cpp',
    'src/network/update_report.cpp',
    'src/options/data_format.cpp',
    'src/options/dtype_policy.cpp',
    'src/options/given_values.cpp',
    'src/options/initializers.cpp',
    'src/options/nested_numbers.cpp',
    'src/options/orthogonal.cpp',
    'src/options/penalties.cpp',
  ),
  'quantization': files(
    'src/core/quantizable.cpp',
    'src/core/quantizing.cpp',
  ),
  'lookup': files(
    'src/built_in/lookup/integer_lookup.cpp',
    'src/built_in/lookup/quantiles.cpp',
    'src/built_in/lookup/text_layers.cpp',
  ),
  'spatial_and_sequence': files(
    'src/built_in/applications.cpp',
    'src/built_in/attention.cpp',
    'src/built_in/convolution.cpp',
    'src/built_in/multi_head_attention.cpp',
    'src/built_in/pooling.cpp',
    'src/built_in/preprocessing.cpp',
    'src/built_in/recurrent/bidirectional.cpp',
    'src/built_in/recurrent/cell.cpp',
    'src/built_in/recurrent/gated_cells.cpp',
    'src/built_in/recurrent/rnn.cpp',
    'src/built_in/recurrent/time_distributed.cpp',
    'src/built_in/reshaping.cpp',
    'src/built_in/resizing.cpp',
  ),
}

layers_private_deps = [graph_dep, dependency('eigen3', include_type: 'system')]
layers_hot_batches = ['lookup']
layers_objects = []
foreach name, sources : layers_batches
  layers_objects += static_library(
    'layers_' + name,
    sources,
    include_directories: [layers_include, layers_private_include],
    dependencies: layers_private_deps,
    cpp_args: library_args,
    pic: true,
    override_options: name in layers_hot_batches ? hot_options : batch_options,
  ).extract_all_objects(recursive: false)
endforeach
layers_library = static_library('lamina_layers', objects: layers_objects, dependencies: layers_private_deps, pic: true)
layers_dep = declare_dependency(link_with: layers_library, include_directories: layers_include, dependencies: graph_dep)
