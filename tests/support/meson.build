test_sources += files(
  'allocations.cpp',
  'control_cases.cpp',
  'finite_differences.cpp',
  'gradient_cases.cpp',
  'heap.cpp',
  'main.cpp',
  'scratch.cpp',
  'tensors.cpp',
)
