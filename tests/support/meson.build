test_sources += files('finite_differences.cpp', 'gradient_cases.cpp', 'main.cpp', 'scratch.cpp', 'tensors.cpp')
test_sources += files('heap.cpp')
