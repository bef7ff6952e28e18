test_sources += files('cli_test.cpp', 'fit_test.cpp', 'progress_test.cpp', 'saving_test.cpp')
test_deps += declare_dependency(include_directories: training_private_include)
test_sources += files('callbacks_test.cpp', 'sweep_test.cpp', 'trainer_test.cpp')
test_sources += files('predictor_test.cpp')
