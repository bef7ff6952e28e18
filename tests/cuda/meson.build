# The double switches stacks in assembly.
has_cuda_tests = cuda_dep.found() and host_machine.cpu_family() == 'x86_64'
cuda_double_names = []
cuda_test_sources = files('absent_test.cpp')
if has_cuda_tests
  # So that it is linted in this build too.
  static_library('cuda_absent_test', cuda_test_sources, dependencies: catch2_dep, build_by_default: false)
  subdir('double')
  cuda_test_sources = files(
    'attention_test.cpp',
    'convolution_test.cpp',
    'functions_test.cpp',
    'fusion_test.cpp',
    'gpu.cpp',
    'layouts_test.cpp',
    'models_test.cpp',
    'ops_test.cpp',
    'profile_test.cpp',
    'program_test.cpp',
    'ranks_test.cpp',
    'scatter_test.cpp',
  )
endif
test_sources += cuda_test_sources
