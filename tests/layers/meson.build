test_sources += files(
  'attention_test.cpp',
  'augment_test.cpp',
  'categories_test.cpp',
  'composition_test.cpp',
  'constants_test.cpp',
  'contract_test.cpp',
  'features_test.cpp',
  'keywords_test.cpp',
  'lookup_test.cpp',
  'masks_test.cpp',
  'noise_test.cpp',
  'penalties_test.cpp',
  'precision_test.cpp',
  'recurrent_test.cpp',
  'spatial_test.cpp',
  'tracker_property_test.cpp',
  'tracker_rules_test.cpp',
  'traits_test.cpp',
  'transformer_test.cpp',
  'updates_test.cpp',
)
test_deps += [lamina_dep, declare_dependency(include_directories: layers_private_include)]
test_sources += files('initializers_test.cpp', 'layer_cases.cpp')
