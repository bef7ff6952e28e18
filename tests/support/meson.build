test_main = static_library('test_main', 'main.cpp', dependencies: catch2_dep, kwargs: caller_settings)
test_paths = static_library(
  'test_paths',
  'paths.cpp',
  cpp_args: [
    '-DLAMINA_SOURCE_DIR="@0@"'.format(meson.project_source_root()),
    '-DLAMINA_BUILD_DIR="@0@"'.format(meson.project_build_root()),
  ],
  override_options: ['optimization=0'],
)
test_main_dep = declare_dependency(link_whole: [test_main, test_paths])
test_deps += test_main_dep

tensor_sources = files('tensors.cpp')
support_sources = tensor_sources + files(
  'composed_cases.cpp',
  'control_cases.cpp',
  'finite_differences.cpp',
  'gradient_cases.cpp',
  'heap.cpp',
  'scratch.cpp',
)
test_sources += support_sources + files('allocations.cpp')

# For allocations.cpp. Replacing these functions outright would take them from the sanitizers.
test_link_args = []
foreach function : ['aligned_alloc', 'calloc', 'malloc', 'posix_memalign', 'realloc']
  test_link_args += '-Wl,--wrap=' + function
endforeach
