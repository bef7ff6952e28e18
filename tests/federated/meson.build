test_sources += files('contract_test.cpp', 'executors_test.cpp', 'federating_test.cpp', 'values_test.cpp')
