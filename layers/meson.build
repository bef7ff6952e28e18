layers_include = include_directories('include')
layers_private_include = include_directories('src')

layers_batches = {
  'core': files(
    'src/built_in/activation_functions.cpp',
    'src/built_in/activations.cpp',
    'src/built_in/built_in.cpp',
    'src/built_in/core.cpp',
    'src/built_in/dense.cpp',
    'src/built_in/einsum_dense.cpp',
    'src/built_in/merging.cpp',
  ),
  'keras_ops': files(
    'src/keras_ops/arranging.cpp',
    'src/keras_ops/keras_ops.cpp',
    'src/keras_ops/math.cpp',
    'src/keras_ops/primitives.cpp',
  ),
  'layer': files(
    'src/call_args.cpp',
    'src/constants.cpp',
    'src/data_format.cpp',
    'src/dtype_policy.cpp',
    'src/given_values.cpp',
    'src/initializers.cpp',
    'src/layer.cpp',
    'src/layer_call.cpp',
    'src/names.cpp',
    'src/nested_numbers.cpp',
    'src/orthogonal.cpp',
    'src/penalties.cpp',
    'src/tracker.cpp',
  ),
  'lookup': files(
    'src/built_in/lookup/integer_lookup.cpp',
    'src/built_in/lookup/text_layers.cpp',
  ),
  'network': files(
    'src/adaptable_calls.cpp',
    'src/call_graph.cpp',
    'src/keras_export.cpp',
    'src/network.cpp',
    'src/network_extent.cpp',
    'src/network_freezing.cpp',
    'src/network_from_config.cpp',
    'src/network_to_config.cpp',
    'src/refusals.cpp',
    'src/target_scale.cpp',
    'src/text_inputs.cpp',
    'src/update_report.cpp',
  ),
  'normalization': files(
    'src/built_in/dropout.cpp',
    'src/built_in/feature_normalization.cpp',
    'src/built_in/normalization.cpp',
    'src/built_in/sample_normalization.cpp',
    'src/built_in/spectral_normalization.cpp',
  ),
  'sequence': files(
    'src/built_in/attention.cpp',
    'src/built_in/multi_head_attention.cpp',
    'src/built_in/recurrent/bidirectional.cpp',
    'src/built_in/recurrent/cell.cpp',
    'src/built_in/recurrent/gated_cells.cpp',
    'src/built_in/recurrent/rnn.cpp',
    'src/built_in/recurrent/time_distributed.cpp',
  ),
  'spatial': files(
    'src/built_in/applications.cpp',
    'src/built_in/augmentation.cpp',
    'src/built_in/convolution.cpp',
    'src/built_in/pooling.cpp',
    'src/built_in/preprocessing.cpp',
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
    pic: true,
    override_options: name in layers_hot_batches ? hot_options : batch_options,
  ).extract_all_objects(recursive: false)
endforeach
layers_library = static_library('lamina_layers', objects: layers_objects, dependencies: layers_private_deps, pic: true)
layers_dep = declare_dependency(link_with: layers_library, include_directories: layers_include, dependencies: graph_dep)
