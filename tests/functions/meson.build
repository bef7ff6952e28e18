test_sources += files(
  'concrete_function_test.cpp',
  'container_test.cpp',
  'control_flow_test.cpp',
  'derivatives_test.cpp',
  'function_test.cpp',
  'registry_test.cpp',
  'sparse_gradient_test.cpp',
)
