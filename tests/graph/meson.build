test_sources += files('compiler_test.cpp', 'gradients_test.cpp', 'ops_test.cpp', 'random_test.cpp', 'rounding_test.cpp')
test_sources += files('codec_test.cpp', 'dependence_test.cpp', 'planners_test.cpp', 'storage_types_test.cpp')
test_sources += files('schedule_test.cpp')
test_sources += files('composed_ops_test.cpp')
