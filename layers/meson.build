layers_include = include_directories('include')
layers_private_include = include_directories('src')

layers_sources = files(
  'src/built_in/activations.cpp',
  'src/built_in/built_in.cpp',
  'src/built_in/convolution.cpp',
  'src/built_in/dense.cpp',
  'src/built_in/dropout.cpp',
  'src/built_in/merging.cpp',
  'src/built_in/normalization.cpp',
  'src/built_in/pooling.cpp',
  'src/built_in/preprocessing.cpp',
  'src/built_in/recurrent/bidirectional.cpp',
  'src/built_in/recurrent/cell.cpp',
  'src/built_in/recurrent/gated_cells.cpp',
  'src/built_in/recurrent/rnn.cpp',
  'src/built_in/recurrent/time_distributed.cpp',
  'src/built_in/reshaping.cpp',
  'src/call_args.cpp',
  'src/call_graph.cpp',
  'src/initializers.cpp',
  'src/layer.cpp',
  'src/layer_call.cpp',
  'src/names.cpp',
  'src/network.cpp',
  'src/network_from_config.cpp',
  'src/network_to_config.cpp',
  'src/orthogonal.cpp',
  'src/penalties.cpp',
  'src/tracker.cpp',
  'src/update_report.cpp',
)

layers_library = static_library(
  'lamina_layers',
  layers_sources,
  include_directories: [layers_include, layers_private_include],
  dependencies: [graph_dep, dependency('eigen3', include_type: 'system')],
)
layers_dep = declare_dependency(link_with: layers_library, include_directories: layers_include, dependencies: graph_dep)
