test_sources += files(
  'cases.cpp',
  'kernels_test.cpp',
  'network_cases.cpp',
  'oracle.cpp',
  'recurrence_cases.cpp',
  'rewrite_rules_test.cpp',
  'small_op_cases.cpp',
  'threads_test.cpp',
  'transformer_cases.cpp',
)
test_deps += [highway_dep, tbb_dep]
