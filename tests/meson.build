catch2_dep = dependency('catch2', include_type: 'system')

test_sources = []
test_deps = [catch2_dep, graph_dep]
subdir('support')
subdir('cpu')
subdir('cuda')
subdir('federated')
subdir('functions')
subdir('graph')
subdir('io')
subdir('layers')
subdir('plugins')
subdir('training')

lamina_tests = executable(
  'lamina-tests',
  test_sources,
  include_directories: graph_private_include,
  dependencies: test_deps,
  link_args: test_link_args + caller_link_args,
  # The tests run or load these, so building the tests must build them.
  link_depends: [lamina_program, test_plugins, cuda_double_names],
  cpp_pch: get_option('batches') ? 'pch/tests_pch.h' : [],
  kwargs: caller_settings,
)
test('C++', lamina_tests, depends: lamina_program, timeout: 1800, priority: 1)

# Only the [cuda] tests, for tools/cuda/pack-check.
executable(
  'lamina-cuda-tests',
  objects: lamina_tests.extract_objects(cuda_test_sources + cpu_case_sources + support_sources),
  dependencies: test_deps,
  link_language: 'cpp',
  build_by_default: false,
)

# Only the cpu backend's tests, which need no more than the graph library: for cross builds.
executable(
  'lamina-cpu-tests',
  objects: lamina_tests.extract_objects(cpu_case_sources + cpu_test_sources + tensor_sources),
  dependencies: [catch2_dep, test_main_dep, graph_dep, highway_dep, tbb_dep],
  link_language: 'cpp',
  build_by_default: false,
)

subdir('conformance')
subdir('examples')
subdir('files')
subdir('keras')
subdir('manual')
subdir('package')
subdir('processes')
subdir('releases')
