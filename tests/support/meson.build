test_main = files('main.cpp')
support_sources = test_main + files(
  'control_cases.cpp',
  'finite_differences.cpp',
  'gradient_cases.cpp',
  'scratch.cpp',
  'tensors.cpp',
)
test_sources += support_sources + files('allocations.cpp', 'heap.cpp')

# For allocations.cpp. Replacing these functions outright would take them from the sanitizers.
test_link_args = []
foreach function : ['aligned_alloc', 'calloc', 'malloc', 'posix_memalign', 'realloc']
  test_link_args += '-Wl,--wrap=' + function
endforeach
