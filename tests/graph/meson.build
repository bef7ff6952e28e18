test_sources += files('gradients_test.cpp')
