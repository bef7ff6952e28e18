test_sources += files('contract_test.cpp')
