test_sources += files(
  'arrays_test.cpp',
  'files_test.cpp',
  'json_test.cpp',
  'keras_config_test.cpp',
  'model_file_test.cpp',
  'published_test.cpp',
  'table_test.cpp',
  'tokenizer_test.cpp',
  'yaml_test.cpp',
)
test_deps += [io_dep, declare_dependency(include_directories: io_private_include)]
test_sources += files('pictures_test.cpp')
test_deps += hdf5_dep
test_deps += dependency('libpng', include_type: 'system')
