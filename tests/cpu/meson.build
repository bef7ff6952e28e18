cpu_case_sources = files(
  'cases.cpp',
  'live_rows_cases.cpp',
  'network_cases.cpp',
  'oracle.cpp',
  'recurrence_cases.cpp',
  'small_op_cases.cpp',
  'stored_product_cases.cpp',
  'transformer_cases.cpp',
)
cpu_test_sources = files(
  'kernels_test.cpp',
  'live_rows_test.cpp',
  'masked_models.cpp',
  'products_test.cpp',
  'rewrite_rules_test.cpp',
  'sparse_product_test.cpp',
  'stored_products_test.cpp',
  'threads_test.cpp',
)
test_sources += cpu_case_sources + cpu_test_sources
test_deps += [highway_dep, tbb_dep]

# avx512/run.py compiles this for itself. It is listed so that clang-tidy knows its flags.
if host_machine.cpu_family() == 'x86_64'
  static_library(
    'avx512_intrinsics',
    'avx512/intrinsics.cpp',
    cpp_args: ['-mavx512f', '-mfma'],
    dependencies: highway_dep,
    build_by_default: false,
  )
endif
