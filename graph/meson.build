graph_include = include_directories('include')
graph_private_include = include_directories('src')

graph_sources = files(
  'src/config.cpp',
  'src/error.cpp',
  'src/options.cpp',
  'src/shape.cpp',
  'src/storage.cpp',
  'src/tensor.cpp',
  'src/text.cpp',
)

graph_library = static_library(
  'lamina_graph',
  graph_sources,
  include_directories: [graph_include, graph_private_include],
  dependencies: [dependency('fmt', include_type: 'system'), dependency('threads')],
)
graph_dep = declare_dependency(link_with: graph_library, include_directories: graph_include)
