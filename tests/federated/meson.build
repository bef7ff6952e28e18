test_sources += files('contract_test.cpp', 'executors_test.cpp', 'federating_test.cpp', 'values_test.cpp')
test_sources += files('averaging_test.cpp')

remote_test_sources = files('remote_runner_test.cpp', 'remote_test.cpp')
test_sources += remote_test_sources
