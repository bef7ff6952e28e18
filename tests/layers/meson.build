test_sources += files('composition_test.cpp', 'contract_test.cpp', 'tracker_property_test.cpp', 'tracker_rules_test.cpp', 'updates_test.cpp')
test_deps += [lamina_dep, declare_dependency(include_directories: layers_private_include)]
test_sources += files('recurrent_test.cpp')
