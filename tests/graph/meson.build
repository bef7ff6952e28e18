test_sources += files('compiler_test.cpp', 'gradients_test.cpp', 'ops_test.cpp', 'random_test.cpp', 'rounding_test.cpp')
